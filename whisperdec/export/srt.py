"""SubRip."""

import re

from whisperdec.export.ass import disarm_overrides
from whisperdec.export.channels import label
from whisperdec.export.clock import MILLISECOND, clock
from whisperdec.export.cues import displays, lay_out
from whisperdec.export.text import WORD_JOINER
from whisperdec.layout import Layout
from whisperdec.transcript import Transcript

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


def render(transcript: Transcript, layout: Layout) -> str:
    shown = displays(lay_out(transcript, layout, MILLISECOND), layout, _escape, ("<u>", "</u>"))
    return "".join(
        f"{number}\n{clock(start, ',')} --> {clock(end, ',')}\n{label(channel)}{text}\n\n"
        for number, (start, end, text, channel) in enumerate(shown, start=1)
    )


def _escape(text: str) -> str:
    # Most players draw SRT with an ASS renderer, and obey its overrides.
    return _MARKUP.sub(rf"\g<0>{WORD_JOINER}", disarm_overrides(text))
