"""Finding speech that no word covers."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from whisperdec.audio.windows import SPEECH_ENDS, VAD_FRAME_SECONDS, Window, runs, vad_frames
from whisperdec.timing.words import TimedWord

LEFT_OUT_SPEECH = 1.0
"""The fewest seconds that count as left-out speech. Less is a breath, a filler or a short time."""
LEFT_OUT_AT_A_CUT = 0.2
"""The same after text that was cut off, where more is known to follow."""
LEFT_OUT_OF_TRANSLATION = 4.0
"""The same for a translation, which moves and condenses whole clauses."""
HINT = SPEECH_ENDS
APART, HINT_MARGIN = vad_frames(1.0), vad_frames(0.5)
"""VAD frames that part a hint from words and other hints, and that are cut out on each side."""


def uncovered(
    window: Window, words: Sequence[TimedWord], verbatim: bool, cut_off: bool = False
) -> Iterator[Window]:
    """The parts of the window, between and around `words`, in which someone speaks."""
    usual = LEFT_OUT_SPEECH if verbatim or not words else LEFT_OUT_OF_TRANSLATION
    for gap in _gaps(window, words):
        if gap.speech_seconds >= (
            LEFT_OUT_AT_A_CUT if cut_off and gap.end == window.end else usual
        ):
            yield gap


def left_after(window: Window, words: Sequence[TimedWord], cut_off: bool = False) -> list[Window]:
    """The speech after the last word, if there is any."""
    gaps = uncovered(window, words[-1:], verbatim=True, cut_off=cut_off)
    return [gap for gap in gaps if gap.start >= window.clock(words[-1].end)]


def hints(window: Window, words: Sequence[TimedWord]) -> Iterator[Window]:
    """Yield *hints*: excerpts around brief sounds, apart from `words`, that may be a word or two.

    In a long window the model skips these, or loses its place among other noises.
    """
    for gap in _gaps(window, words):
        if gap.speech_seconds >= LEFT_OUT_SPEECH or len(gap.voice) < 2 * APART:
            continue
        widened = np.convolve(gap.voice >= HINT, np.ones(2 * HINT_MARGIN + 1), "same") > 0
        for start, stop in runs(widened).tolist():
            if start > 0 and stop < len(gap.voice):
                yield gap.part(start, stop)


def _gaps(window: Window, words: Sequence[TimedWord]) -> Iterator[Window]:
    """The stretches between and around `words`, after the lead-in."""
    edges = [0.0, *(time for word in words for time in (word.start, word.end)), window.duration]
    for start, end in list(pairwise(edges))[::2]:
        first = max(math.ceil(start / VAD_FRAME_SECONDS), window.lead)
        stop = int(end / VAD_FRAME_SECONDS) if end < window.duration else len(window.voice)
        if (stop - first) * VAD_FRAME_SECONDS >= LEFT_OUT_AT_A_CUT:
            yield window.part(first, stop)
