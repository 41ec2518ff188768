"""WebVTT."""

import html
from functools import partial

from whisperdec.layout import Layout
from whisperdec.records import TranscriptRecord
from whisperdec.subtitles.clock import MILLISECOND, clock
from whisperdec.subtitles.cues import displays, lay_out
from whisperdec.subtitles.labels import channel_name

_escape = partial(html.escape, quote=False)


def render(transcript: TranscriptRecord, layout: Layout) -> str:
    cues = lay_out(transcript, layout, MILLISECOND)
    return "WEBVTT\n\n" + "".join(
        f"{clock(start)} --> {clock(end)}\n{_voiced(text, channel)}\n\n"
        for start, end, text, channel in displays(cues, layout, _escape, ("<u>", "</u>"))
    )


def _voiced(text: str, channel: int | None) -> str:
    return text if channel is None else f"<v {channel_name(channel)}>{text}</v>"
