"""Whether a container was cut short. FFmpeg takes an early end of file for an ordinary one."""

import os
from typing import IO

import av
from av.container import InputContainer

from whisperdec.audio.files import read_at

# Seconds by which a whole track may fall short of its stated end, through padding and rounding.
END_TOLERANCE = 0.25

OGG_PAGE_MARK = b"OggS\x00"
OGG_HEADER_BYTES = 27
OGG_MAX_PAGE_BYTES = 65_307
OGG_LAST_PAGE_FLAG = 0x04


def is_cut_short(
    file: IO[bytes], container: InputContainer, track: av.AudioStream, end: float
) -> bool:
    """`end` is the timestamp, in seconds, at which decoding stopped."""
    if container.format.name == "ogg":
        return not _ends_with_last_page(file)
    stated = _stated_end(container, track)
    return stated is not None and end < stated - END_TOLERANCE


def _stated_end(container: InputContainer, track: av.AudioStream) -> float | None:
    """Where the header says that the track ends. FFmpeg's guesses from a bit rate do not count."""
    names = container.format.name.split(",")
    if "matroska" in names:
        if clock := track.metadata.get("DURATION"):
            return _seconds(clock)
        if container.duration and len(container.streams) == 1:
            return container.duration / av.time_base
    # An MP3 starts after 0 when it has the header that states its priming and its length.
    exact = "mp4" in names or "flac" in names or ("mp3" in names and track.start_time)
    if exact and track.duration and track.time_base:
        return float(((track.start_time or 0) + track.duration) * track.time_base)
    return None


def _seconds(clock: str) -> float | None:
    try:
        hours, minutes, seconds = map(float, clock.split(":"))
    except ValueError:
        return None
    return 3600 * hours + 60 * minutes + seconds


def _ends_with_last_page(file: IO[bytes]) -> bool:
    size = file.seek(0, os.SEEK_END)
    tail = read_at(file, max(0, size - OGG_MAX_PAGE_BYTES), OGG_MAX_PAGE_BYTES)
    page = tail[tail.rfind(OGG_PAGE_MARK) :]
    header, rest = page[:OGG_HEADER_BYTES], page[OGG_HEADER_BYTES:]
    if len(header) < OGG_HEADER_BYTES:
        return False
    # The header ends with the number of segments; their sizes follow, and then they do.
    flags, segments = header[len(OGG_PAGE_MARK)], header[-1]
    return bool(flags & OGG_LAST_PAGE_FLAG) and len(rest) >= segments + sum(rest[:segments])
