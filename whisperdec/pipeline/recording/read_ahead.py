"""Reading ahead on a thread, so that a GPU need not wait for the audio."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
AHEAD = 4


@contextmanager
def read_ahead(items: Iterator[T]) -> Iterator[Iterator[T]]:
    """Prefetch `items`, none of which may be None. On exit, the thread has stopped using them."""
    thread = ThreadPoolExecutor(1)
    coming = deque(thread.submit(next, items, None) for _ in range(AHEAD))

    def take() -> T | None:
        coming.append(thread.submit(next, items, None))
        return coming.popleft().result()

    try:
        yield iter(take, None)
    finally:
        thread.shutdown(cancel_futures=True)
