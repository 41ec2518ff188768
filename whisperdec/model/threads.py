"""How many CPU threads a model works with, and keeping torch to that only while it works."""

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

from whisperdec.errors import WhisperdecError
from whisperdec.model.openmp import OpenMp

T = TypeVar("T")


@dataclass(frozen=True)
class Threads:
    count: int
    kind: str
    """What runs the network: "int8", or else torch on this type of device.

    The int8 kernels have threads of their own, and torch is then kept to the caller's.
    """

    @contextmanager
    def working(self) -> Iterator[None]:
        """Use these threads for what the calling thread does in here."""
        if _process.forked_at_work:
            raise WhisperdecError(
                "this process was forked while another thread was using a model, and may hold its"
                " locks: fork when no call is running, or start processes with spawn"
            )
        caller = threading.get_ident()
        if (outer := _process.working.get(caller)) == self:
            yield
            return
        try:
            _process.working[caller] = self
            # OpenMP would wait for ever for the threads that a fork left behind.
            alone = self.kind == "int8" or caller == _process.forked_by
            if self.kind == "cpu" and not alone:
                _process.openmp.watch(_process.uses_openmp)
            with _process.openmp.limited(1 if alone else self.count):
                yield
        finally:
            if outer:
                _process.working[caller] = outer
            else:
                del _process.working[caller]

    def driving(self, items: Generator[T, None, None]) -> Generator[T, None, None]:
        """Yield `items`, each made on these threads. Between them the caller's setting holds."""
        with closing(items):
            while True:
                with self.working():
                    try:
                        item = next(items)
                    except StopIteration:
                        return
                yield item


def usable_cores() -> int:
    """Torch's count, which is one a core unless set, within the affinity mask and the CPU quota."""
    from joblib import cpu_count  # type: ignore[import-untyped]

    return min(_process.openmp.count(), int(cpu_count()))


def current_count() -> int:
    """The number of threads for the calling thread's work."""
    threads = _process.working.get(threading.get_ident())
    return threads.count if threads else torch.get_num_threads()


class _Process:
    def __init__(self) -> None:
        self.working: dict[int, Threads] = {}
        self.openmp = OpenMp()
        self.forked_by: int | None = None
        self.forked_at_work = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._note_fork)

    def uses_openmp(self) -> bool:
        return any(threads.kind == "cpu" for threads in self.working.copy().values())

    def _note_fork(self) -> None:
        self.forked_by, self.openmp = threading.get_ident(), OpenMp()
        self.forked_at_work |= bool(self.working.keys() - {self.forked_by})


_process = _Process()
