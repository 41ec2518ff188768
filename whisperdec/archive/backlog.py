"""The jobs that wait, and what becomes of those that were under way when something crashed."""

import threading
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from whisperdec.archive.journal import Journal
from whisperdec.archive.target import Target
from whisperdec.errors import AudioError, WhisperdecError
from whisperdec.options import Options
from whisperdec.pipeline.plan import Piece
from whisperdec.pipeline.recording import Resumed, Update

ATTEMPTS = 3


@dataclass(eq=False, slots=True)
class Job:
    target: Target
    journal: Journal | None = None
    pieces: list[Piece] = field(default_factory=list)
    """Those that are done, which another attempt starts after."""
    told: int = 0
    """How many segments have been passed on."""
    crashes: int = 0
    """Since its last new piece."""


class News(NamedTuple):
    job: Job
    update: Update
    number: int
    """Of the update's piece, if it has one."""


class Worker(Protocol):
    """A model, here or elsewhere. It draws a source whenever it has room for one."""

    def updates(
        self, sources: Iterable[Resumed], options: Options
    ) -> Generator[Update, None, None]: ...


class Backlog:
    """A crash takes a whole batch with it, so each of its jobs is then tried alone."""

    def __init__(self, jobs: Iterable[Job], options: Options) -> None:
        self._fresh, self._suspects = deque(jobs), deque[Job]()
        self._unfinished, self._options = len(self._fresh), options
        self._changed = threading.Condition()

    def work(self, worker: Worker) -> Generator[News, None, None]:
        """News of the jobs that fall to `worker`, until no worker has any left."""
        crashes = 0
        while self._wait():
            held = deque[Job]()
            try:
                yield from self._attempt(worker, held)
                crashes = 0
            except (WhisperdecError, OSError):
                raise
            except Exception as error:
                if self._options.trace:  # Another attempt would overwrite the evidence.
                    raise
                crashes = 0 if held else crashes + 1
                if crashes == ATTEMPTS:
                    raise WhisperdecError(f"cannot start: {_cause(error)}") from error
                yield from self._settle(held, error)

    def close(self) -> None:
        self._finish(self._unfinished)

    def _wait(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._fresh or self._suspects or self._unfinished <= 0)
            return self._unfinished > 0

    def _attempt(self, worker: Worker, held: deque[Job]) -> Iterator[News]:
        seen = 0
        with closing(worker.updates(self._sources(held), self._options)) as updates:
            for update in updates:
                job = held[0]
                # An attempt replays the segments of those before it.
                news = replace(update, segments=update.segments[max(job.told - seen, 0) :])
                seen += len(update.segments)
                job.told = max(job.told, seen)
                number = len(job.pieces)
                if update.piece:
                    job.pieces.append(update.piece)
                    job.crashes = 0
                if update.outcome is not None:
                    held.popleft().pieces.clear()
                    seen = 0
                    self._finish(1)
                yield News(job, news, number)

    def _sources(self, held: deque[Job]) -> Iterator[Resumed]:
        """One suspect, or else fresh jobs until there is a suspect."""
        with self._changed:
            jobs = [self._suspects.popleft()] if self._suspects else iter(self._next_fresh, None)
        for job in jobs:
            held.append(job)
            yield Resumed(job.target.recording(), tuple(job.pieces))

    def _next_fresh(self) -> Job | None:
        with self._changed:
            return self._fresh.popleft() if self._fresh and not self._suspects else None

    def _settle(self, held: deque[Job], error: Exception) -> Iterator[News]:
        for job in held:
            job.crashes += 1
            if job.crashes == ATTEMPTS or job.target.is_piped:
                self._finish(1)
                failure = AudioError(f"cannot transcribe {job.target.source}: {_cause(error)}")
                yield News(job, Update(outcome=failure), 0)
            else:
                with self._changed:
                    self._suspects.append(job)
                    self._changed.notify_all()

    def _finish(self, jobs: int) -> None:
        with self._changed:
            self._unfinished -= jobs
            self._changed.notify_all()


def in_order(jobs: Iterable[Job], mixed: Iterator[News]) -> Iterator[News]:
    """Each job's news together, in the order of `jobs`."""
    early = defaultdict[Job, deque[News]](deque)
    for job in jobs:
        finished = False
        while not finished:
            while not early[job]:
                news = next(mixed)
                early[news.job].append(news)
            yield (news := early[job].popleft())
            finished = news.update.outcome is not None
        del early[job]


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
