"""LRC lyrics: one line a cue, with the enhanced form's word times when highlighting."""

from itertools import zip_longest

from whisperdec.export.escaping import WORD_JOINER
from whisperdec.layout import Layout
from whisperdec.records import TranscriptRecord
from whisperdec.subtitles.clock import CENTISECOND
from whisperdec.subtitles.cues import Cue, lay_out
from whisperdec.subtitles.labels import prefix

# Parsers look for times in brackets anywhere, and swallow a bracket that follows the line's own.
_ESCAPES = str.maketrans({"[": f"{WORD_JOINER}[{WORD_JOINER}", "<": f"<{WORD_JOINER}"})


def render(transcript: TranscriptRecord, layout: Layout) -> str:
    cues = lay_out(transcript, layout, CENTISECOND, wrap=False)
    lines, end = [], 0
    for cue, following in zip_longest(cues, cues[1:]):
        lines.append((cue.start, prefix(cue.label).translate(_ESCAPES) + _text(cue, layout)))
        # A line has no end of its own: an empty one clears it, once every cue so far has ended.
        end = max(end, cue.end)
        if following is None or following.start > end:
            lines.append((end, ""))
    return "".join(f"[{_time(ms)}]{text}\n" for ms, text in lines)


def _text(cue: Cue, layout: Layout) -> str:
    words = [word.translate(_ESCAPES) for word in cue.words]
    if not layout.highlight_words:
        return "".join(words)
    return "".join(f"<{_time(ms)}>{word}" for ms, word in zip(cue.onsets, words, strict=True))


def _time(ms: int) -> str:
    """MM:SS.cc, where minutes run past the hour."""
    return f"{ms // 60_000:02}:{ms % 60_000 / 1000:05.2f}"
