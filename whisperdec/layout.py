"""How a transcript is cut into subtitle cues."""

import math
from dataclasses import dataclass, field

from whisperdec.errors import OptionError

_MIN_LINE_WIDTH = 2  # one wide character
_MIN_CUE_DURATION = 0.1


@dataclass(frozen=True)
class Layout:
    """Limits for SRT, VTT, ASS and LRC cues. The defaults are those of broadcast guides."""

    max_line_width: int = field(
        default=42, metadata={"help": "Most columns in a subtitle line; wide characters take two."}
    )
    max_line_count: int = field(default=2, metadata={"help": "Most lines in a subtitle cue."})
    max_words_per_line: int | None = field(
        default=None, metadata={"help": "Most words in a subtitle line."}
    )
    max_cue_duration: float = field(
        default=7.0, metadata={"help": "Most seconds that a subtitle cue stays on screen."}
    )
    highlight_words: bool = field(
        default=False, metadata={"help": "Mark each word as it is spoken; needs word times."}
    )
    cue_per_segment: bool = field(
        default=False,
        metadata={"help": "Keep each segment as one cue with its own times, however long."},
    )

    def __post_init__(self) -> None:
        self._check_count("max_line_width", least=_MIN_LINE_WIDTH)
        self._check_count("max_line_count", least=1)
        if self.max_words_per_line is not None:
            self._check_count("max_words_per_line", least=1)
        seconds = self.max_cue_duration
        if not (isinstance(seconds, int | float) and _MIN_CUE_DURATION <= seconds < math.inf):
            raise OptionError(
                f"max_cue_duration must be a finite number of seconds, {_MIN_CUE_DURATION} or "
                f"more, not {seconds!r}"
            )
        for name in ("max_line_count", "max_cue_duration"):
            if self.cue_per_segment and getattr(self, name) != getattr(Layout, name):
                raise OptionError(f"{name} cannot be kept with cue_per_segment; drop one of them")

    def _check_count(self, name: str, least: int) -> None:
        value = getattr(self, name)
        if not isinstance(value, int) or value < least:
            raise OptionError(f"{name} must be a whole number, {least} or more, not {value!r}")
