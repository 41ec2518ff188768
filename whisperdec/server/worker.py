"""The one thread that runs the model. It takes the requests' generators in turn.

The model's own threads already fill the cores, so further ones would only fight them.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum, auto
from itertools import count
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

import numpy as np
from starlette.requests import ClientDisconnect

from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.options import Options
from whisperdec.pipeline.model import Model

T = TypeVar("T")

LONG_SHARE = 32
"""Long jobs get one turn in this many while there are short ones.

Any turn steps all windows, but a long job's own may start another, and all wait for its encoder.
"""
SPARE_SLOTS = 2
"""Long jobs leave these for the next short one, unless short ones are there to take them."""


class Pace(Enum):
    LONG = auto()
    """A generator yields this to say that it will take a while, and should give way."""


Steps = Generator[T | Pace | None, None, None]


class Task(Generic[T]):
    """A generator on the worker, as seen from the event loop. None never wakes that."""

    def __init__(self, steps: Steps[T]) -> None:
        self.steps, self.cancelled = steps, False
        self._events = asyncio.get_running_loop()
        self._items = asyncio.Queue[T | Exception]()

    def cancel(self) -> None:
        self.cancelled = True

    def deliver(self, item: T | Exception) -> None:
        with suppress(RuntimeError):  # The event loop has closed.
            self._events.call_soon_threadsafe(self._items.put_nowait, item)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if isinstance(item := await self._items.get(), Exception):
            raise item
        return item


class Worker:
    def __init__(self, load: Callable[[], Model]) -> None:
        """Returns once the model is loaded and warm."""
        self._arrivals = SimpleQueue[Task[Any] | None]()
        self._short, self._long = deque[Task[Any]](), deque[Task[Any]]()
        ready = Future[None]()
        self._thread = threading.Thread(target=self._run, args=(load, ready), daemon=True)
        self._thread.start()
        ready.result()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def start(self, steps: Steps[T]) -> Task[T]:
        self._arrivals.put(job := Task(steps))
        return job

    async def call(self, function: Callable[[], T]) -> T:
        def once() -> Steps[T]:
            yield function()

        return await anext(self.start(once()))

    def close(self) -> None:
        self._arrivals.put(None)
        self._thread.join()

    def _run(self, load: Callable[[], Model], ready: Future[None]) -> None:
        try:
            self.model = load()
            self.loop = self.model.loop(Options())
            _warm_up(self.model)
        except BaseException as error:
            ready.set_exception(error)
            return
        ready.set_result(None)
        with self.model.threads.working():  # once, and not at every turn
            self._serve()

    def _serve(self) -> None:
        for turn in count(1):
            while not (self._short or self._long) or not self._arrivals.empty():
                if not self._admit():
                    return
            long = self._long and not (self._short and turn % LONG_SHARE)
            self._take_turn(self._long if long else self._short)

    def _admit(self) -> bool:
        if job := self._arrivals.get():
            self._short.append(job)
        return job is not None

    def _take_turn(self, line: deque[Task[Any]]) -> None:
        crowded = not self._short and self.loop.load >= max(self.loop.slots - SPARE_SLOTS, 1)
        # A job that is cancelled goes first, since closing it frees its slots.
        job = next((job for job in line if job.cancelled), line[0])
        line.remove(job)
        try:
            if job.cancelled:
                raise ClientDisconnect
            if crowded:
                self.loop.advance()
                line.appendleft(job)
                return
            if (item := next(job.steps)) is Pace.LONG:
                line = self._long
            elif item is not None:
                job.deliver(item)
            line.append(job)
        except StopIteration:
            job.deliver(StopAsyncIteration())
        except Exception as error:
            job.steps.close()
            job.deliver(error)


def _warm_up(model: Model) -> None:
    """Load the VAD, and compile or load the kernels, before anyone waits for them."""
    noise = np.random.default_rng(0).normal(0, 0.1, 3 * SAMPLE_RATE).astype(np.float32)
    model.transcribe(noise, words=True)
    model.generate([model.encode(noise)] * 2, max_tokens=4, ignore_eos=True)
