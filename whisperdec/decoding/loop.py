"""The one decoding loop. It gives slots to jobs and steps their requests, and knows no rule.

It has no thread of its own: whichever caller is waiting for a result advances it, for all.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from whisperdec.decoding import batch, search
from whisperdec.decoding.request import Job, Result
from whisperdec.decoding.search import Search
from whisperdec.decoding.slot import Slot
from whisperdec.errors import ModelError
from whisperdec.model.network import Cache, Network
from whisperdec.model.threads import Threads

T = TypeVar("T")
Work = Callable[[Slot], Job[T]]
"""Makes a job. It may be called again, to start over, so a job changes nothing until it returns."""

TURN_WAIT = 0.01
"""Seconds after which a caller that has not had its turn looks to its own results."""
REGROW_AFTER = 60.0
"""Seconds after running out of memory, until the whole batch is tried again."""


@dataclass(eq=False)
class _Task:
    work: Work[Any]
    owner: Hashable
    outcome: Future[Any] = field(default_factory=Future)
    job: Job[Any] | None = None
    search: Search | None = None


class Loop:
    def __init__(self, network: Network, threads: Threads, slots: int, lanes: int = 1) -> None:
        self.network, self.threads, self.slots, self.lanes = network, threads, slots, lanes
        self._all_slots, self._shrunk_at = slots, 0.0
        self._cache: Cache | None = None
        self._tasks: list[_Task] = []  # in order of arrival, so those that run come first
        self._turn = threading.Lock()

    @property
    def load(self) -> int:
        """The jobs that hold a slot or wait for one."""
        return len(self._unfinished())

    def has_room(self, owner: Hashable) -> bool:
        """Callers get equal shares of the slots, and queue one job at a time."""
        tasks = self._unfinished()
        own = [task for task in tasks if task.owner is owner]
        share = self.slots / len({owner, *(task.owner for task in tasks)})
        return len(own) < share and all(task.job for task in own)

    def submit(self, work: Work[T], owner: Hashable) -> Future[T]:
        """Cancelling the future gives up the job and its slot."""
        self._tasks.append(task := _Task(work, owner))
        return task.outcome

    def advance(self) -> None:
        """Start the next job if a slot is free, or else take a step."""
        with self.threads.working():
            self._take_turn()

    def _take_turn(self) -> None:
        if not self._turn.acquire(timeout=TURN_WAIT):
            return
        try:
            with torch.inference_mode():
                self._advance()
        except BaseException as error:
            # Sequences may be half updated, and other callers' must not suffer for it.
            for task in self._tasks.copy():
                task.job = task.search = None
            if not isinstance(error, torch.OutOfMemoryError):
                raise
            self._shrink()
        finally:
            for task in self._tasks.copy():
                if task.outcome.done():
                    self._tasks.remove(task)
            self._turn.release()

    def _advance(self) -> None:
        tasks = self._unfinished()
        searches = {task: task.search for task in tasks if task.search}
        free = set(range(self.slots)) - {each.slot.index for each in searches.values()}
        if self.slots < self._all_slots and time.monotonic() - self._shrunk_at >= REGROW_AFTER:
            # A larger cache can be made only once the jobs in this one have ended.
            free.clear()
            if not searches:
                self.slots, self._cache = self._all_slots, None
        if free and (task := next((task for task in tasks if not task.search), None)):
            self._cache = self._cache or self.network.new_cache(self.slots, self.lanes)
            with _blaming(task):
                self._resume(task, Slot(self.network, self._cache, min(free)), None)
            return
        alike = defaultdict[Hashable, list[_Task]](list)
        for task, each in searches.items():
            alike[batch.kind(each)].append(task)
        for group in alike.values():
            with _blaming(*group):
                batch.Batch([searches[task] for task in group]).advance()
        for task, each in searches.items():
            with _blaming(task):
                if not task.outcome.done() and (result := each.result):
                    self._resume(task, each.slot, result)

    def _resume(self, task: _Task, slot: Slot, result: Result | None) -> None:
        job = task.job = task.job or task.work(slot)
        try:
            # A draft that holds to its end leaves no step to take.
            while True:
                task.search = search.begin(job.send(result) if result else next(job), slot)
                if not (result := task.search.result):
                    return
        except StopIteration as ending:
            with suppress(InvalidStateError):  # It was cancelled meanwhile.
                task.outcome.set_result(ending.value)

    def _shrink(self) -> None:
        self._cache, self._shrunk_at = None, time.monotonic()
        if self.slots > 1:
            self.slots //= 2
            return
        for task in self._unfinished():
            _fail(task, ModelError("the device has no memory left for even one window"))

    def _unfinished(self) -> list[_Task]:
        return [task for task in self._tasks.copy() if not task.outcome.done()]


@contextmanager
def _blaming(*tasks: _Task) -> Iterator[None]:
    """An error goes to the callers whose work it was, and not to whoever has the turn."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        for task in tasks:
            _fail(task, error)


def _fail(task: _Task, error: Exception) -> None:
    with suppress(InvalidStateError):
        task.outcome.set_exception(error)
