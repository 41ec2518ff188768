"""SubRip."""

import re

from whisperdec.export.escaping import WORD_JOINER, escape_overrides
from whisperdec.layout import Layout
from whisperdec.records import TranscriptRecord
from whisperdec.subtitles.clock import MILLISECOND, clock
from whisperdec.subtitles.cues import events, lay_out
from whisperdec.subtitles.labels import prefix

# SRT has no escapes. These are the spots that a parser could take for something other than text.
_MARKUP = re.compile(
    r"""
      <                         # a tag
    | --(?=>)                   # the arrow of a timing line
    | \d:(?=\d+:\d+[.,]\d)      # its times
    | \n(?=\d+\Z)               # the number of the next cue
    """,
    re.VERBOSE,
)


def render(transcript: TranscriptRecord, layout: Layout) -> str:
    entries = events(lay_out(transcript, layout, MILLISECOND), layout, _escape, ("<u>", "</u>"))
    return "".join(
        f"{number}\n{clock(start, ',')} --> {clock(end, ',')}\n{_escape(prefix(label))}{text}\n\n"
        for number, (start, end, text, label) in enumerate(entries, start=1)
    )


def _escape(text: str) -> str:
    # Most players draw SRT with an ASS renderer, and obey its overrides.
    return _MARKUP.sub(rf"\g<0>{WORD_JOINER}", escape_overrides(text))
