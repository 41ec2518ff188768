"""Workers as Ray actors, which Ray places on the cluster's nodes and restarts if they die."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, cast

import ray
from ray.exceptions import RayError, RayTaskError

from whisperdec.archive.transcriber import Transcriber
from whisperdec.cluster.pool import END, NEXT_SOURCE, Pool, WorkerDied, shares
from whisperdec.errors import WhisperdecError
from whisperdec.options import Hardware, Options
from whisperdec.pipeline.recording.state import Resumed, Update

CHUNK_BYTES = 2**25


def actor_pool(count: int | None, model: str | None, hardware: Hardware, task: str | None) -> Pool:
    """A pool of `count` actors, or of as many as fit, on the cluster that Ray is connected to."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    count, threads, gpus = shares(nodes, count, hardware)
    actor_class = ray.remote(TranscriberActor).options(
        num_cpus=threads,
        num_gpus=gpus,
        max_restarts=-1,
        max_concurrency=2,  # `give` is called while `messages` runs
        scheduling_strategy="SPREAD",
    )
    hardware = replace(hardware, threads=threads, device="cuda" if gpus else "cpu")
    workers = [ActorWorker(actor_class.remote(model, hardware, task)) for _ in range(count)]
    # On a busy cluster some may wait long for a node, so begin with whichever starts first.
    starts = {worker.started(): worker for worker in workers}
    (first,), _ = ray.wait(list(starts))
    for worker in workers:
        worker.load()
    return Pool(workers, first=starts[first])


class TranscriberActor:
    """The remote side of an `ActorWorker`."""

    def __init__(self, model: str | None, hardware: Hardware, task: str | None) -> None:
        # Loaded later: Ray would endlessly restart an actor that is killed in its constructor.
        self._load = partial(Transcriber, model, hardware, task)
        self._loading = threading.Lock()

    @cached_property
    def _transcriber(self) -> Transcriber:
        return self._load()

    def ping(self) -> None:
        """Does nothing. It returns once the actor is running."""

    def identity(self) -> str:
        with self._loading:
            return self._transcriber.identity

    def messages(self, options: Options) -> Iterator[Update | str]:
        """Decodes on a second thread, so that a request for a source can be yielded meanwhile."""
        self._inbox = inbox = SimpleQueue[Resumed | None]()
        outbox = SimpleQueue[Update | str | Exception]()

        def next_source() -> Resumed | None:
            outbox.put(NEXT_SOURCE)
            return inbox.get()

        def decode() -> None:
            try:
                for update in self._transcriber.updates(iter(next_source, None), options):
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


class ActorWorker:
    """A `Worker` in a Ray actor.

    Ray retries only the wait for the actor to start. It would retry `messages` with its first
    arguments, whereas `Backlog` resumes each file after its last finished window.
    """

    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def started(self) -> Any:
        """An object ref that is ready once Ray has started or restarted the actor."""
        return self._actor.ping.options(max_task_retries=-1).remote()

    def load(self) -> Any:
        """Start loading the model. Returns an object ref to its identity."""
        return self._actor.identity.remote()

    def identity(self) -> str:
        with _translated_errors():
            ray.get(self.started())
            return cast(str, ray.get(self.load()))

    def messages(self, options: Options) -> Iterator[Update | str]:
        with _translated_errors():
            yield from map(ray.get, self._actor.messages.remote(options))

    def give(self, source: Resumed | None) -> None:
        if source:
            source = replace(source, source=cast(IO[bytes], ObjectStoreFile(str(source.source))))
        with _translated_errors():
            ray.get(self._actor.give.remote(source))

    def stop(self) -> None:
        ray.kill(self._actor)


class ObjectStoreFile:
    """A file copied to Ray's object store in chunks, which any node can read once through."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._chunks: list[Any] = []
        self._error: OSError | None = None
        try:
            with Path(name).open("rb") as file:
                self._chunks += map(ray.put, iter(partial(file.read, CHUNK_BYTES), b""))
        except OSError as error:
            self._error = error  # Raised by `read`, so that it is reported as for a local file.

    def read(self, size: int) -> bytes:
        if self._error:
            raise self._error
        return cast(bytes, ray.get(self._chunks.pop(0))) if size and self._chunks else b""


@contextmanager
def _translated_errors() -> Iterator[None]:
    """Replace Ray's errors with the one that the actor raised, or else with `WorkerDied`."""
    try:
        yield
    except RayTaskError as error:
        raise error.cause from error
    except RayError as error:
        if getattr(error, "actor_init_failed", False):  # as where whisperdec is not installed
            cause = str(error).strip().splitlines()[-1]
            raise WhisperdecError(f"cannot start a worker: {cause}") from error
        raise WorkerDied from error
