"""A live stream fed from an iterator, which may wait for its audio."""

import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing

from whisperdec.audio.readers.arrays import Array
from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.caption import Caption
from whisperdec.pipeline.live.stream import Live

MOST_WAITING = 60 * SAMPLE_RATE
"""The most samples to buffer. Beyond that the source is left to wait, as a file or a pipe can."""
POLL = 0.01


def captions(
    live: Live, pieces: "Iterable[bytes | Array]", stop: threading.Event
) -> Iterator[Caption]:
    """Yield captions for `pieces`, which a thread reads so that each step has all audio so far.

    Setting `stop` ends the stream with the audio so far.
    """
    read = Future[None]()

    def read_all() -> None:
        try:
            for piece in pieces:
                live.feed.put(piece)
                while live.feed.waiting > MOST_WAITING and not stop.wait(POLL):
                    pass
                if stop.is_set():
                    break
            read.set_result(None)
        except BaseException as error:
            read.set_exception(error)

    # A daemon, since nothing can interrupt a source that waits for ever.
    threading.Thread(target=read_all, daemon=True).start()
    try:
        ended = False
        while not ended:
            if (ended := read.done() or stop.is_set()) or live.has_work:
                with closing(live.steps(flush=ended)) as steps:
                    yield from (event for event in steps if isinstance(event, Caption))
            else:
                time.sleep(POLL)
        if read.done():
            read.result()  # The audio before a source's error still got its text.
    finally:
        stop.set()
