"""Tab-separated values: one segment a row, with times in milliseconds."""

import re
from collections.abc import Iterator
from operator import itemgetter

from whisperdec.records import TranscriptRecord
from whisperdec.subtitles.clock import MILLISECOND, snap
from whisperdec.subtitles.labels import timelines
from whisperdec.subtitles.text import one_line

_COLUMNS = ("start", "end", "text", "channel")

# What a spreadsheet would run. Speech often starts with a dash or a sign, so those count only
# before a call to a function or another program.
_FORMULA = re.compile(r"=|[-+@].*(?:\w\(|\|)")


def render(transcript: TranscriptRecord) -> str:
    rows = sorted((row for part in timelines(transcript) for row in _rows(part)), key=itemgetter(0))
    # The channel comes last, so that the other columns are where a reader expects them.
    has_channels = any(segment.channel is not None for segment in transcript.segments)
    width = len(_COLUMNS) if has_channels else len(_COLUMNS) - 1
    return "".join("\t".join(map(str, row[:width])) + "\n" for row in [_COLUMNS, *rows])


def _rows(transcript: TranscriptRecord) -> Iterator[tuple[int, int, str, int | str]]:
    spoken = [segment for segment in transcript.segments if one_line(segment.text)]
    times = snap([(s.start, s.end) for s in spoken], transcript.duration, MILLISECOND)
    for segment, (start, end) in zip(spoken, times, strict=True):
        yield start, end, _cell(one_line(segment.text)), segment.channel or ""


def _cell(text: str) -> str:
    if _FORMULA.match(text):
        return "'" + text
    # Only an opening quote misleads a CSV reader; all other rows can simply be split at tabs.
    if text.startswith('"'):
        return '"' + text.replace('"', '""') + '"'
    return text
