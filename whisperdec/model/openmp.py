"""Torch's OpenMP threads: their number for one caller, and their spinning on a busy machine.

Between operations they spin for milliseconds. That saves some 15% on an idle machine, but on a busy
one they hold the very cores that the threads they wait for need. GNU OpenMP reads its settings only
as it loads, but it all but stops spinning while it has more threads than there are cores: see
GOMP_SPINCOUNT in its manual. So while our threads queue for cores, we keep a spare team of its
threads asleep. Work is split as before, and results stay the same.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

TICK = 0.1
MOST_QUEUING = 0.2 * TICK
"""Seconds in a tick that our threads, all told, may wait for a core on a machine that is idle."""
SHARED_OUT = 1 << 17
"""Elements enough for torch to start its threads."""


class OpenMp:
    def __init__(self) -> None:
        self._setting, self._first = threading.Lock(), threading.Lock()
        self._wanted = threading.Event()

    def count(self) -> int:
        """Torch's number of threads for the calling thread."""
        with self._setting:
            return torch.get_num_threads()

    @contextmanager
    def limited(self, count: int) -> Iterator[None]:
        """Set torch's number of threads, for the calling thread alone."""
        if (own := self.count()) == count:
            yield
            return
        try:
            with self._setting:
                torch.set_num_threads(count)
                # New threads would now start with that count too. Only another can undo that.
                _in_a_thread(lambda: torch.set_num_threads(own))
            yield
        finally:
            torch.set_num_threads(own)

    def watch(self, needed: Callable[[], bool]) -> None:
        """For as long as `needed`, stop the spinning whenever the machine is busy."""

        def run() -> None:
            while self._wanted.wait():
                if _is_busy():
                    _in_a_thread(self._hold_spare_team)
                self._wanted.clear()
                if needed():
                    self._wanted.set()

        self._wanted.set()
        if self._first.acquire(blocking=False):
            threading.Thread(target=run, name="whisperdec-openmp", daemon=True).start()

    def _hold_spare_team(self) -> None:
        """Start an oversized OpenMP team, and keep it while the machine is busy.

        The team lasts as long as the thread that calls this.
        """
        with self.limited((os.cpu_count() or 1) + 1):
            torch.ones(SHARED_OUT)
        while _is_busy():
            pass


def _is_busy() -> bool:
    """Whether our threads have to queue for cores. It takes one `TICK` to measure."""
    before = _queued_seconds()
    time.sleep(TICK)
    after = _queued_seconds()
    return sum(seconds - before.get(id, 0) for id, seconds in after.items()) > MOST_QUEUING


def _queued_seconds() -> dict[str, float]:
    """How long each thread has waited for a core. Only Linux, where OpenMP is GNU's, tells."""
    waits = {}
    for task in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # The thread has ended.
            waits[task.name] = int((task / "schedstat").read_bytes().split()[1]) / 1e9
    return waits


def _in_a_thread(function: Callable[[], None]) -> None:
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()
