"""The timed lines printed while a recording is transcribed."""

from whisperdec.export.clock import clock, milliseconds
from whisperdec.export.text import one_line
from whisperdec.transcript import Segment, Word


def timed_line(item: Segment | Word) -> str:
    """`[00:00.000 --> 00:04.000] text`, with hours only once there are any."""
    start, end = (clock(milliseconds(t)).removeprefix("00:") for t in (item.start, item.end))
    return f"[{start} --> {end}] {one_line(item.text if isinstance(item, Segment) else item.word)}"
