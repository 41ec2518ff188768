"""Telling text that was spoken from text that the model made up. Its wording plays no part.

The best sign is focus: a spoken word's attention falls on its own sound, while an invented one's
is spread thin, or falls on the padding or on another word. A bark or a sneeze can hold attention
too, so someone must first be shown to speak in the window at all.
"""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

import numpy as np

from whisperdec.audio.windows import FRAME_SECONDS, Window
from whisperdec.pipeline.prompting import Impression
from whisperdec.timing.voice import Voice
from whisperdec.timing.words import Spoken
from whisperdec.tokenizer import TIMESTAMP_STEP

SURE, CERTAIN = 0.9, 0.99
"""The detector's probabilities. Music and animals reach the first, but briefly."""
SURE_SECONDS = 0.5
CERTAIN_SECONDS = 0.06

FOCUSED, UNFOCUSED = 0.4, 0.2
LIKELY_WORD = 0.3
CONVINCING_WORDS = 3
"""So many different words, focused and likely, are speech whatever the detector says."""
CONVINCING_LANGUAGE = 0.75
CONVINCING_WORD = 0.7

SHORTEST_TOKEN = 0.06
"""Seconds. Nobody keeps up a faster pace."""
SQUEEZED_WORDS = 3


def detector_is_sure(window: Window) -> bool:
    sure, certain = ((window.voice > level).sum() * FRAME_SECONDS for level in (SURE, CERTAIN))
    return bool(sure >= SURE_SECONDS or certain >= CERTAIN_SECONDS)


def model_is_sure(words: Sequence[Spoken], impression: Impression) -> bool:
    """Whether the words alone show that someone speaks, as in song or a far-off voice."""
    clear = [word for word in words if word.focus >= FOCUSED and word.probability >= LIKELY_WORD]
    if (
        len({"".join(filter(str.isalnum, word.text.casefold())) for word in clear})
        >= CONVINCING_WORDS
    ):
        return True
    likeliest = max((word.probability for word in clear), default=0)
    return impression.confidence >= CONVINCING_LANGUAGE and likeliest >= CONVINCING_WORD


def made_up(phrase: Sequence[Spoken], voice: Voice) -> list[bool]:
    """For each word of a phrase, in a window where someone speaks, whether it was never said."""
    frames = [voice.voiced[int(w.start / TIMESTAMP_STEP) :][: _length(w)] for w in phrase]
    unvoiced = np.concatenate(frames).mean() < 0.5
    if unvoiced and fmean(word.focus for word in phrase) < UNFOCUSED:
        return [True] * len(phrase)
    verdicts = []
    for unfocused, group in groupby(phrase, key=lambda word: word.focus < UNFOCUSED):
        run = list(group)
        pace = np.median([(word.end - word.start) / sum(word.sounded) for word in run])
        long_enough = len(run) >= min(SQUEEZED_WORDS, len(phrase))
        verdicts += [bool(unfocused and long_enough and pace < SHORTEST_TOKEN)] * len(run)
    return verdicts


def _length(word: Spoken) -> int:
    return max(round((word.end - word.start) / TIMESTAMP_STEP), 1)
