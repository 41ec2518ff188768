"""How a transcript is cut into subtitle cues."""

from dataclasses import dataclass
from math import inf

from whisperdec.errors import OptionError
from whisperdec.options.declaring import Checked, option

_MIN_LINE_WIDTH = 2  # one wide character
_MIN_CUE_DURATION = 0.1


@dataclass(frozen=True)
class Layout(Checked):
    """Limits for SRT, VTT, ASS and LRC cues. The defaults are those of broadcast guides."""

    max_line_width: int = option(
        42,
        "Most columns in a subtitle line; wide characters take two.",
        range=(_MIN_LINE_WIDTH, inf),
    )
    max_line_count: int = option(2, "Most lines in a subtitle cue.", range=(1, inf))
    max_words_per_line: int | None = option(None, "Most words in a subtitle line.", range=(1, inf))
    max_cue_duration: float = option(
        7.0, "Most seconds that a subtitle cue stays on screen.", range=(_MIN_CUE_DURATION, inf)
    )
    highlight_words: bool = option(False, "Mark each word as it is spoken; needs word times.")
    cue_per_segment: bool = option(
        False, "Keep each segment as one cue with its own times, however long."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_cue_duration == inf:
            raise OptionError("max_cue_duration must be a finite number of seconds")
        if self.cue_per_segment:
            self.refuse("cue_per_segment", "max_line_count", "max_cue_duration")
