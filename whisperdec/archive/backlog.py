"""The queue of files to transcribe, and the retrying of those in flight during a crash."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from whisperdec.archive.journal import Journal
from whisperdec.archive.target import Target
from whisperdec.errors import AudioError, WhisperdecError
from whisperdec.options import Options
from whisperdec.pipeline.recording.plan import WindowResult
from whisperdec.pipeline.recording.state import Resumed, Update

MAX_CRASHES = 3
"""A file, or a worker that holds no file, is given up after this many crashes in a row."""

Transcribe = Callable[[Iterable[Resumed], Options], Generator[Update, None, None]]
"""A model's `updates`, local or remote. It takes the next source whenever its batch has room."""


@dataclass(eq=False, slots=True)
class WorkItem:
    """One file to transcribe, and its progress so far."""

    target: Target
    journal: Journal | None = None
    results: list[WindowResult] = field(default_factory=list)
    """The finished windows. A retry resumes after them."""
    segments_sent: int = 0
    """The number of segments already yielded, which a retry must not yield again."""
    crashes: int = 0
    """The number of crashes since a window was last finished."""


class ItemUpdate(NamedTuple):
    """An update, with the work item that it is about."""

    item: WorkItem
    update: Update
    window_index: int
    """The position in the recording of the window that the update finishes, if any."""


class Backlog:
    """A work queue that several threads can draw on, one for each worker.

    A crash loses a whole batch. Each of its files is then retried alone, to find the one at fault.
    """

    def __init__(self, items: Iterable[WorkItem], options: Options) -> None:
        self._new, self._retries = deque(items), deque[WorkItem]()
        self._unfinished, self._options = len(self._new), options
        self._changed = threading.Condition()

    def work(self, transcribe: Transcribe) -> Generator[ItemUpdate, None, None]:
        """Feed items to one worker and yield their updates, until all items are finished."""
        crashes = 0
        while self._wait():
            in_flight = deque[WorkItem]()
            try:
                yield from self._attempt(transcribe, in_flight)
                crashes = 0
            except (WhisperdecError, OSError):
                raise
            except Exception as error:
                if self._options.trace:  # A retry would overwrite the trace of the crash.
                    raise
                crashes = 0 if in_flight else crashes + 1
                if crashes == MAX_CRASHES:
                    raise WhisperdecError(f"cannot start: {_first_line(error)}") from error
                yield from self._retry_or_fail(in_flight, error)

    def close(self) -> None:
        """Make each `work` call return after its current attempt."""
        self._finish(self._unfinished)

    def _wait(self) -> bool:
        """Block until an item is queued, or all are finished. Returns False in the latter case."""
        with self._changed:
            self._changed.wait_for(lambda: self._new or self._retries or self._unfinished <= 0)
            return self._unfinished > 0

    def _attempt(self, transcribe: Transcribe, in_flight: deque[WorkItem]) -> Iterator[ItemUpdate]:
        seen = 0
        with closing(transcribe(self._sources(in_flight), self._options)) as updates:
            for update in updates:
                item = in_flight[0]
                # A retry begins by repeating the segments of the finished windows.
                unsent = update.segments[max(item.segments_sent - seen, 0) :]
                seen += len(update.segments)
                item.segments_sent = max(item.segments_sent, seen)
                index = len(item.results)
                if update.result:
                    item.results.append(update.result)
                    item.crashes = 0
                if update.outcome is not None:
                    in_flight.popleft().results.clear()
                    seen = 0
                    self._finish(1)
                yield ItemUpdate(item, replace(update, segments=unsent), index)

    def _sources(self, in_flight: deque[WorkItem]) -> Iterator[Resumed]:
        """Yield one item to retry, alone, or else new items until a retry is queued."""
        with self._changed:
            items = [self._retries.popleft()] if self._retries else iter(self._next_new, None)
        for item in items:
            in_flight.append(item)
            yield Resumed(item.target.recording(), tuple(item.results))

    def _next_new(self) -> WorkItem | None:
        with self._changed:
            return self._new.popleft() if self._new and not self._retries else None

    def _retry_or_fail(self, in_flight: deque[WorkItem], error: Exception) -> Iterator[ItemUpdate]:
        """Queue each crashed item for a retry, or yield its failure if it can have none."""
        for item in in_flight:
            item.crashes += 1
            if item.crashes == MAX_CRASHES or item.target.is_piped:
                self._finish(1)
                message = f"cannot transcribe {item.target.source}: {_first_line(error)}"
                yield ItemUpdate(item, Update(outcome=AudioError(message)), 0)
            else:
                with self._changed:
                    self._retries.append(item)
                    self._changed.notify_all()

    def _finish(self, count: int) -> None:
        with self._changed:
            self._unfinished -= count
            self._changed.notify_all()


def in_order(items: Iterable[WorkItem], interleaved: Iterator[ItemUpdate]) -> Iterator[ItemUpdate]:
    """Reorder interleaved updates so that each item's come together, in the order of `items`."""
    buffered = defaultdict[WorkItem, deque[ItemUpdate]](deque)
    for item in items:
        finished = False
        while not finished:
            while not buffered[item]:
                each = next(interleaved)
                buffered[each.item].append(each)
            yield (each := buffered[item].popleft())
            finished = each.update.outcome is not None
        del buffered[item]


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
