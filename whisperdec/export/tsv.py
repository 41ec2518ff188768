"""Tab-separated values: one segment a row, with times in milliseconds."""

import re

from whisperdec.export.clock import MILLISECOND, snap
from whisperdec.export.text import one_line
from whisperdec.transcript import Transcript

# Speech opens with a dash or a sign often enough, so those count as a formula only before a call
# to a function or another program.
_FORMULA = re.compile(r"=|[-+@].*(?:\w\(|\|)")


def render(transcript: Transcript) -> str:
    spoken = [segment for segment in transcript.segments if one_line(segment.text)]
    times = snap([(s.start, s.end) for s in spoken], transcript.duration, MILLISECOND)
    return "start\tend\ttext\n" + "".join(
        f"{start}\t{end}\t{_cell(one_line(segment.text))}\n"
        for segment, (start, end) in zip(spoken, times, strict=True)
    )


def _cell(text: str) -> str:
    if _FORMULA.match(text):
        return "'" + text
    # Only an opening quote misleads a CSV reader; all other rows can simply be split at tabs.
    if text.startswith('"'):
        return '"' + text.replace('"', '""') + '"'
    return text
