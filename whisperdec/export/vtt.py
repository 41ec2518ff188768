"""WebVTT."""

import html
from functools import partial

from whisperdec.layout import Layout
from whisperdec.records import TranscriptRecord
from whisperdec.subtitles.clock import MILLISECOND, clock
from whisperdec.subtitles.cues import events, lay_out

_escape = partial(html.escape, quote=False)


def render(transcript: TranscriptRecord, layout: Layout) -> str:
    cues = lay_out(transcript, layout, MILLISECOND)
    return "WEBVTT\n\n" + "".join(
        f"{clock(start)} --> {clock(end)}\n{_with_voice(text, label)}\n\n"
        for start, end, text, label in events(cues, layout, _escape, ("<u>", "</u>"))
    )


def _with_voice(text: str, label: str) -> str:
    return f"<v {_escape(label)}>{text}</v>" if label else text
