"""Whether a container lost a part. FFmpeg takes an early end of file for an ordinary one."""

import re
import struct
from itertools import islice
from uuid import UUID

import av
from av.container import InputContainer

from whisperdec.audio.chunks import CUT_SHORT
from whisperdec.audio.readers.files import File, read_at, search
from whisperdec.audio.readers.framing import matroska_flaw, ogg_flaw

# Seconds by which a whole track may fall short of its stated end, through padding and rounding.
END_TOLERANCE = 0.25

WALKS = {"ogg": ogg_flaw, "matroska,webm": matroska_flaw}

# The first frame of an MP3 file has no sound, but this mark, and then a count of frames and bytes.
XING = re.compile(rb"\0\0\0\0(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]")
XING_FIELDS = struct.Struct(">12xII")
# Where in that frame the mark stands depends on the rate and the channels.
XING_SLACK_BYTES = 32
MAX_XING_HEADERS = 2**14
# Encoders differ on whether they count that frame, and priming and padding are never played.
XING_TOLERANCE = 8

ASF_HEADER_BYTES = 2**16
ASF_PROPERTIES = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
# What follows that mark: the duration in 100 ns, the part of it that is preroll in ms, and flags.
ASF_FIELDS = struct.Struct("<48xQ8xQI")
ASF_BROADCAST_FLAG = 0x01


def find_loss(
    file: File, container: InputContainer, track: av.AudioStream, end: float, frames: int
) -> str | None:
    """A notice of loss, or None. Decoding gave `frames` frames and stopped at timestamp `end`."""
    if container.format.name == "mp3":
        return CUT_SHORT if frames < _mp3_frames(file) - XING_TOLERANCE else None
    if (walk := WALKS.get(container.format.name)) and (flaw := walk(file)):
        return flaw
    stated = _stated_end(file, container, track)
    return CUT_SHORT if stated is not None and end < stated - END_TOLERANCE else None


def _stated_end(file: File, container: InputContainer, track: av.AudioStream) -> float | None:
    """Where the header says that the track ends. FFmpeg's guesses from a bit rate do not count."""
    names = container.format.name.split(",")
    if "matroska" in names:
        if clock := track.metadata.get("DURATION"):
            return _seconds(clock)
        if container.duration and len(container.streams) == 1:
            return container.duration / av.time_base
    if "asf" in names and len(container.streams) == 1:
        return _asf_duration(file)
    if ("mp4" in names or "flac" in names) and track.duration and track.time_base:
        return float(((track.start_time or 0) + track.duration) * track.time_base)
    return None


def _mp3_frames(file: File) -> int:
    """The frames that the headers of all joined MP3s state. FFmpeg only guesses from a bit rate."""
    total = covered = 0
    for start in islice(search(file, XING), MAX_XING_HEADERS):
        fields = read_at(file, start, XING_FIELDS.size)
        # A remuxer's header counts the frames of those that it has copied.
        if start >= covered and len(fields) == XING_FIELDS.size:
            frames, size = XING_FIELDS.unpack(fields)
            total, covered = total + frames, start + size - XING_SLACK_BYTES
    return total


def _seconds(clock: str) -> float | None:
    try:
        hours, minutes, seconds = map(float, clock.split(":"))
    except ValueError:
        return None
    return 3600 * hours + 60 * minutes + seconds


def _asf_duration(file: File) -> float | None:
    """The duration in an ASF header. FFmpeg guesses instead exactly when a part is lost."""
    fields = read_at(file, 0, ASF_HEADER_BYTES).partition(ASF_PROPERTIES)[2]
    if len(fields) < ASF_FIELDS.size:
        return None
    duration, preroll, flags = ASF_FIELDS.unpack_from(fields)
    return None if flags & ASF_BROADCAST_FLAG else float(duration / 1e7 - preroll / 1e3)
