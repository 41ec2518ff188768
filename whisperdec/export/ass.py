"""Advanced SubStation Alpha."""

from whisperdec.export.escaping import escape_overrides
from whisperdec.layout import Layout
from whisperdec.records import TranscriptRecord
from whisperdec.subtitles.clock import CENTISECOND, clock
from whisperdec.subtitles.cues import events, lay_out
from whisperdec.subtitles.labels import prefix

# White with a black outline, at the bottom centre; 42 columns fill about 60% of the width.
_HEADER = """\
[Script Info]
ScriptType: v4.00+
PlayResX: 1920
PlayResY: 1080
ScaledBorderAndShadow: yes

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, \
Bold, Italic, Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, \
Alignment, MarginL, MarginR, MarginV, Encoding
Style: Default,Arial,64,&H00FFFFFF,&H00FFFFFF,&H00000000,&H80000000,\
0,0,0,0,100,100,0,0,1,3,1,2,60,60,54,1

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


def render(transcript: TranscriptRecord, layout: Layout) -> str:
    cues = lay_out(transcript, layout, CENTISECOND)
    return _HEADER + "".join(
        f"Dialogue: 0,{_time(start)},{_time(end)},Default,{_name(label)},0,0,0,,"
        f"{_escape(prefix(label))}{text}\n"
        for start, end, text, label in events(cues, layout, _escape, (r"{\u1}", r"{\u0}"))
    )


def _escape(text: str) -> str:
    return escape_overrides(text).replace("\n", r"\N")


def _name(label: str) -> str:
    """A label for the Name field, which a comma would end."""
    return label.replace(",", ";")


def _time(ms: int) -> str:
    """H:MM:SS.cc"""
    return clock(ms).removeprefix("0")[:-1]
