"""Running many recordings through one loop, and yielding their results in order."""

from collections import deque
from collections.abc import Generator, Iterator
from functools import partial

from whisperdec.decoding.loop import Loop
from whisperdec.pipeline.recording.state import Recording, Update

WAITING_PER_SLOT = 8
"""Finished recordings wait for those before them. This bounds how many."""


def run(
    recordings: Iterator[Recording], loop: Loop, abreast: int = 1
) -> Generator[Update | None, None, None]:
    """Yield updates, and None after each small unit of work so that a caller can do other things.

    Windows are drawn from `abreast` recordings at a time, or from more if those have to wait.
    """
    queue, owner = deque[Recording](), object()

    def next_with_work() -> Recording | None:
        ready = [recording for recording in queue if recording.has_work]
        wanted = len(ready) < abreast and len(queue) < WAITING_PER_SLOT * loop.slots
        if wanted and (opened := next(recordings, None)):
            queue.append(opened)
            return opened
        return min(ready[:abreast], key=lambda recording: len(recording.tasks), default=None)

    try:
        while True:
            if loop.has_room(owner) and (recording := next_with_work()):
                if recording.has_work:
                    recording.give(partial(loop.submit, owner=owner))
            elif not queue:
                return
            else:
                loop.advance()
            for recording in queue:
                recording.collect()
            while queue and queue[0].updates:
                update = queue[0].updates.popleft()
                if update.outcome is not None:
                    queue.popleft()
                yield update
            yield None
    finally:
        for recording in queue:
            recording.close()
