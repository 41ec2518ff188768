"""The threads that run the kernels.

OpenMP deals a share of each loop to every thread and then waits for them all, so one thread that
the system has set aside stalls the rest, thousands of times a second. Here the caller posts its
tasks on a *board*, and it and the workers take them from there. It waits only for tasks that were
taken, and does them all itself if no worker gets a core.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from whisperdec.model.int8.atomics import (
    add,
    call_task,
    compare_and_swap,
    load,
    task_addresses,
    yield_cpu,
)
from whisperdec.model.int8.caching import cached, serial

Board = NDArray[np.int64]

# The words of a board. Those that threads watch are in different cache lines.
UNTAKEN, FUNCTION, ARGUMENTS, THREADS = 0, 1, 2, 3
UNFINISHED, FAILURES, IN_USE = 16, 17, 32
BOARD_WORDS = 48
FIRST = 1 << 32
"""The range of untaken tasks is one word: `first * FIRST + stop`."""

SPINS = 50_000
"""Looks at the board before a waiting thread offers its core to others: some 20 microseconds."""
YIELDS = 5_000
"""Offers before an idle worker sleeps: a millisecond or two, if no other thread wants the core."""


class Pool:
    def __init__(self, threads: int) -> None:
        """`threads` includes the caller."""
        self._threads = threads
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def board(self) -> Board:
        """Wake the workers, and return the board to pass to a kernel."""
        if not self._awake.is_set():
            self._awake.set()
            while self._unstarted:
                self._unstarted -= 1
                threading.Thread(target=self._work, name="whisperdec-int8", daemon=True).start()
        return self._board

    def _reset(self) -> None:
        self._board = np.zeros(BOARD_WORDS, np.int64)
        self._board[THREADS] = self._threads
        self._awake, self._unstarted = threading.Event(), self._threads - 1
        # Compiled here, so that no fork can find a worker holding the compiler's lock.
        _serve(self._board, 0)

    def _work(self) -> None:
        while self._awake.wait():
            _serve(self._board, SPINS + YIELDS)
            self._awake.clear()


pool_of = cache(Pool)
"""Models with the same number of threads share them."""


def parallel(function: Callable[..., None]) -> Any:
    """Turn `function(task, *arguments)` into `function(board, count, *arguments)`.

    That is for compiled code to call. It runs the tasks from 0 to `count` on the board's threads.
    """
    task = serial(function)

    def typer(_typing: Any, board: Any, count: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _call: Any, values: Any) -> Any:
            addresses = task_addresses(context, builder, compiled, values[2])
            signature = types.void(board, types.int64, types.int64, types.int64)
            return context.compile_internal(builder, _run, signature, [*values[:2], *addresses])

        arguments = tuple(map(types.unliteral, arguments))
        compiled = task.get_compile_result(types.void(types.int64, *arguments))
        return types.void(board, types.int64, types.StarArgTuple.from_types(arguments)), generate

    typer.__name__ = function.__name__
    return intrinsic(typer)


def _run(board: Board, count: int, function: int, arguments: int) -> None:
    failures = 0
    if count > 1 and compare_and_swap(board, IN_USE, 0, 1):
        board[FUNCTION], board[ARGUMENTS] = function, arguments
        board[UNFINISHED], board[FAILURES] = count, 0
        compare_and_swap(board, UNTAKEN, 0, count)
        _take_tasks(board, True)
        looks = 0
        while load(board, UNFINISHED):
            looks = _wait(looks)
        failures = board[FAILURES]
        add(board, IN_USE, -1)
    else:  # There is nothing to share, or another caller has the workers.
        for task in range(count):
            failures += call_task(function, task, arguments)
    if failures:
        raise MemoryError  # Nothing else that a task does can fail.


@cached
def _serve(board: Board, patience: int) -> None:
    """Take tasks, until there have been none for `patience` looks."""
    looks = 0
    while looks < patience:
        looks = 0 if _take_tasks(board, False) else _wait(looks)


@serial
def _take_tasks(board: Board, from_front: bool) -> int:
    """Run tasks until none is left to take, and return how many.

    Runs of tasks get shorter as fewer are left, so that all threads end together. The caller and
    the workers start at opposite ends, and so tend to find their last rows still in their caches.
    """
    done = failures = 0
    untaken = load(board, UNTAKEN)
    while untaken:
        first, stop = divmod(untaken, FIRST)
        size = max((stop - first) // (2 * board[THREADS]), 1)
        rest = untaken + size * FIRST if from_front else untaken - size
        if compare_and_swap(board, UNTAKEN, untaken, rest if size < stop - first else 0):
            # The caller cannot leave, nor the addresses change, until these tasks are reported.
            start = first if from_front else stop - size
            for task in range(start, start + size):
                failures += call_task(board[FUNCTION], task, board[ARGUMENTS])
            done += size
        untaken = load(board, UNTAKEN)
    if done:
        add(board, FAILURES, failures)
        add(board, UNFINISHED, -done)
    return done


@serial
def _wait(looks: int) -> int:
    if looks >= SPINS:
        yield_cpu()
    return looks + 1
