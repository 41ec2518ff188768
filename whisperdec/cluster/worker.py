"""A model in a Ray actor, and its stand-in on the driver."""

import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, cast

import ray
from ray.exceptions import RayError, RayTaskError

from whisperdec.archive.transcriber import Transcriber
from whisperdec.errors import ModelError, WhisperdecError
from whisperdec.options import Hardware, Options
from whisperdec.pipeline.recording import Resumed, Update

CHUNK_BYTES = 2**25
ROOM, END = "room", "end"


class WorkerDied(Exception):
    """Ray starts another in its place."""


class Host:
    """The actor. One thread decodes, just as on a single machine, while calls come and go."""

    def __init__(self, model: str | None, hardware: Hardware, task: str | None) -> None:
        self._load = partial(Transcriber, model, hardware, task)

    @cached_property
    def _model(self) -> Transcriber:
        return self._load()

    def ping(self) -> None:
        """Returns once the actor runs."""

    def identity(self) -> str:
        return self._model.identity

    def updates(self, options: Options) -> Iterator[Update | str]:
        """Also ROOM whenever the batch has some, to which the answer is a call of `give`."""
        self._inbox = inbox = SimpleQueue[Resumed | None]()
        outbox = SimpleQueue[Update | str | Exception]()

        def ask() -> Resumed | None:
            outbox.put(ROOM)
            return inbox.get()

        def decode() -> None:
            try:
                for update in self._model.updates(iter(ask, None), options):
                    outbox.put(update)
                outbox.put(END)
            except Exception as error:
                outbox.put(error)

        threading.Thread(target=decode, daemon=True).start()
        for message in iter(outbox.get, END):
            if isinstance(message, Exception):
                raise message
            yield message

    def give(self, source: Resumed | None) -> None:
        self._inbox.put(source)


class Parcel:
    """A file in Ray's object store, read a chunk at a time by a node that lacks the disk."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._chunks: list[Any] = []
        self._error: OSError | None = None
        try:
            with Path(name).open("rb") as file:
                self._chunks += map(ray.put, iter(partial(file.read, CHUNK_BYTES), b""))
        except OSError as error:
            self._error = error  # The worker reports it in its turn, as it would its own.

    def read(self, size: int) -> bytes:
        if self._error:
            raise self._error
        return cast(bytes, ray.get(self._chunks.pop(0))) if size and self._chunks else b""


class Remote:
    """Has the `updates` of a model, and raises `WorkerDied` if its actor dies meanwhile."""

    def __init__(self, actor: Any, identity: str, same_disk: bool) -> None:
        self._actor, self._identity, self._same_disk = actor, identity, same_disk

    def updates(
        self, sources: Iterable[Resumed], options: Options
    ) -> Generator[Update, None, None]:
        sendable = iter(sources) if self._same_disk else map(_packed, sources)
        with plain_errors():
            if identity_of([self._actor]) != self._identity:
                raise ModelError("the workers differ in their model files or in their precision")
            for message in map(ray.get, self._actor.updates.remote(options)):
                if isinstance(message, Update):
                    yield message
                else:
                    ray.get(self._actor.give.remote(next(sendable, None)))


def identity_of(actors: Sequence[Any]) -> str:
    """Have the actors load their models, and ask the first that Ray has started or replaced.

    Only the wait is retried without end: a model too large for its node would kill it for ever.
    """
    pings = {actor.ping.options(max_task_retries=-1).remote(): actor for actor in actors}
    (ping,), _ = ray.wait(list(pings))
    loads = {each: actor.identity.remote() for each, actor in pings.items()}
    ray.get(ping)
    return cast(str, ray.get(loads[ping]))


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        raise error.cause from error
    except RayError as error:
        if getattr(error, "actor_init_failed", False):  # as where whisperdec is not installed
            cause = str(error).strip().splitlines()[-1]
            raise WhisperdecError(f"cannot start a worker: {cause}") from error
        raise WorkerDied("the worker died, perhaps for lack of memory") from error


def _packed(given: Resumed) -> Resumed:
    return replace(given, source=cast(IO[bytes], Parcel(str(given.source))))
