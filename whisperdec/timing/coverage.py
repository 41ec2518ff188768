"""Finding speech that no word covers."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from whisperdec.audio.windows import FRAME_SECONDS, Window
from whisperdec.timing.words import Spoken

LEFT_OUT_SPEECH = 1.0
"""Seconds. Less than this is a breath, a filler or a word timed short."""
LEFT_OUT_AT_A_CUT = 0.2
"""After text that was cut off, more is known to follow."""
LEFT_OUT_OF_TRANSLATION = 4.0
"""A translation moves and condenses whole clauses."""


def uncovered(
    window: Window, words: Sequence[Spoken], verbatim: bool, cut_off: bool = False
) -> Iterator[Window]:
    """The parts of the window, between and around `words`, in which someone speaks."""
    usual = LEFT_OUT_SPEECH if verbatim or not words else LEFT_OUT_OF_TRANSLATION
    edges = [0.0, *(time for word in words for time in (word.start, word.end)), window.duration]
    for start, end in list(pairwise(edges))[::2]:
        least = LEFT_OUT_AT_A_CUT if cut_off and end == window.duration else usual
        if end - start >= least:
            stop = int(end / FRAME_SECONDS) if end < window.duration else None
            gap = window.part(-int(-start // FRAME_SECONDS), stop)
            if gap.speech_seconds >= least:
                yield gap
