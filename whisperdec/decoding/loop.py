"""The one loop. It gives slots to jobs, runs their requests in batches, and knows no rule.

It has no thread of its own: whichever caller is waiting for a result advances it, for all.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from whisperdec.decoding import batch
from whisperdec.decoding.passes import Pass
from whisperdec.decoding.request import Decode, Fork, Job, Wait, Work
from whisperdec.decoding.search import Begin, Search
from whisperdec.decoding.slot import Slot
from whisperdec.errors import ModelError
from whisperdec.model.network import Cache, Network
from whisperdec.model.pacing import Stage
from whisperdec.model.threads import Threads

T = TypeVar("T")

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
    request: Pass | Search | Wait | None = None
    slot: Slot | None = None
    forked: list["_Task"] = field(default_factory=list)

    def cancel_forked(self, _: object = None) -> None:
        while self.forked:
            self.forked.pop().outcome.cancel()


class Loop:
    def __init__(self, network: Network, threads: Threads, slots: int, lanes: int = 1) -> None:
        self.network, self.threads, self.slots, self.lanes = network, threads, slots, lanes
        self._all_slots, self._shrunk_at = slots, 0.0
        self._cache: Cache | None = None
        self._tasks: list[_Task] = []  # in the order in which they get slots
        self._turn = threading.Lock()

    @property
    def load(self) -> int:
        """The jobs that hold a slot or wait for one."""
        return len(self._unfinished())

    def has_room(self, owner: Hashable) -> bool:
        """Callers get equal shares of the slots, and queue one batch for the encoder."""
        tasks = self._unfinished()
        own = [task for task in tasks if task.owner is owner]
        share = self.slots / len({owner, *(task.owner for task in tasks)})
        queued = sum(not task.job for task in own)
        return len(own) < share and queued < self.network.pacing.batch_sizes[Stage.ENCODE]

    def submit(self, work: Work[T], owner: Hashable) -> Future[T]:
        """Cancelling the future gives up the job and its slot."""
        self._tasks.append(task := _Task(work, owner))
        return task.outcome

    def results(self, works: Iterable[Work[T]]) -> Iterator[T]:
        """Run jobs, and yield what they return in order. `works` is drawn on as slots come free."""
        waiting, running, owner = iter(works), deque[Future[T]](), object()
        try:
            while True:
                if self.has_room(owner) and (work := next(waiting, None)):
                    running.append(self.submit(work, owner))
                elif not running:
                    return
                elif running[0].done():
                    yield running.popleft().result()
                else:
                    self.advance()
        finally:
            for outcome in running:
                outcome.cancel()

    def advance(self) -> None:
        """Run one batch of passes if any wait, or else take one decoding step."""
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
                task.job = task.request = task.slot = None
                task.cancel_forked()
            if not isinstance(error, torch.OutOfMemoryError):
                raise
            self._shrink()
        finally:
            for task in self._tasks.copy():
                if task.outcome.done():
                    self._tasks.remove(task)
            self._turn.release()

    def _advance(self) -> None:
        self._admit()
        tasks = [(task, task.request, task.slot) for task in self._unfinished() if task.slot]
        if passes := [
            (t, request, slot) for t, request, slot in tasks if isinstance(request, Pass)
        ]:
            self._run(passes)
        else:
            self._step({task: search for task, search, _ in tasks if isinstance(search, Search)})

    def _admit(self) -> None:
        """Give the free slots to the first jobs in line, and wake those whose wait is over."""
        tasks = self._unfinished()
        free = set(range(self.slots)) - {task.slot.index for task in tasks if task.slot}
        if self.slots < self._all_slots and time.monotonic() - self._shrunk_at >= REGROW_AFTER:
            # A larger cache can be made only once the jobs in this one have ended.
            if len(free) == self.slots:
                self.slots, self._cache = self._all_slots, None
            free.clear()
        for task in tasks:
            with _blaming(task):
                if isinstance(task.request, Wait):
                    if all(future.done() for future in task.request.futures):
                        self._resume(task, [future.result() for future in task.request.futures])
                elif free and not task.slot:
                    self._cache = self._cache or self.network.new_cache(self.slots, self.lanes)
                    free.remove(index := min(free))
                    task.slot = Slot(self.network, self._cache, index)
                    if not task.job:
                        self._resume(task, None)

    def _run(self, waiting: list[tuple[_Task, Pass, Slot]]) -> None:
        """One batch of the earliest stage, so that later stages find fuller batches."""
        first = min((request for _, request, _ in waiting), key=lambda request: request.stage)
        alike = [each for each in waiting if each[1].kind == first.kind]
        size = self.network.pacing.batch_sizes[first.stage]
        tasks, requests, slots = zip(*alike[:size], strict=True)
        with _blaming(*tasks):
            for task, request, slot, output in zip(
                tasks, requests, slots, first.run(requests, slots), strict=True
            ):
                with _blaming(task):
                    self._resume(task, request.answer(output, slot))

    def _step(self, searches: dict[_Task, Search]) -> None:
        alike = defaultdict[Hashable, list[_Task]](list)
        for task, search in searches.items():
            alike[batch.kind(search)].append(task)
        for group in alike.values():
            with _blaming(*group):
                batch.Batch([searches[task] for task in group]).advance()
        for task, search in searches.items():
            if not task.outcome.done():
                with _blaming(task):
                    self._resume(task, search)

    def _resume(self, task: _Task, answer: Any) -> None:
        """Run a job up to its next request. It is sent a search's result once there is one."""
        if isinstance(answer, Search):
            task.request = answer
            if not (answer := answer.result):
                return
        job = task.job = task.job or task.work()
        try:
            while isinstance(request := job.send(answer), Fork):
                answer = self._fork(task, request)
        except StopIteration as ending:
            with suppress(InvalidStateError):  # It was cancelled meanwhile.
                task.outcome.set_result(ending.value)
            return
        task.request = Begin(request) if isinstance(request, Decode) else request
        if isinstance(request, Wait) and not request.keep_slot:
            task.slot = None

    def _fork(self, task: _Task, request: Fork) -> list[Future[Any]]:
        forked = [_Task(work, task.owner) for work in request.works]
        place = self._tasks.index(task) + 1
        self._tasks[place:place] = forked
        task.forked += forked
        task.outcome.add_done_callback(task.cancel_forked)
        return [each.outcome for each in forked]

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
