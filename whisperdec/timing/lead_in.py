"""Telling a window's own words from those of its lead-in, which the window before has given."""

from collections.abc import Sequence

from whisperdec.audio.windows import VAD_FRAME_SECONDS, Window
from whisperdec.timing.words import TimedWord

MOST_STRAYS = 2
UNFINISHED = 0.5
"""Seconds of the lead-in's speech that follow its last word, if that word does not belong there."""


def own_words(words: Sequence[TimedWord], window: Window) -> list[TimedWord]:
    """The words that lie mostly after the window's lead-in."""
    return [word for word in words if word.start + word.end > 2 * window.lead * VAD_FRAME_SECONDS]


def has_strays(words: Sequence[TimedWord], window: Window) -> bool:
    """Whether the text leaves the lead-in out, and yet its first words were timed there.

    Attention for a first word rests on the start of the window, wherever the word is said.
    """
    count = len(words) - len(own_words(words, window))
    if not 0 < count <= min(MOST_STRAYS, len(words) - 1) or words[count - 1].ends_clause:
        return False
    return window.part(0, window.lead).speech_end - words[count - 1].end > UNFINISHED
