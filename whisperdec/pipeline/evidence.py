"""Telling text that was spoken from text that the model made up. Its wording plays no part.

The best sign is focus: a spoken word's attention falls on its own sound, while an invented one's
is spread thin, or falls on the padding or on another word. A bark or a sneeze can hold attention
too, so the less sure the detector is, the more the words themselves have to show.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby
from statistics import fmean, median

import numpy as np

from whisperdec.audio.windows import FRAME_SECONDS, Window
from whisperdec.pipeline.prompting import Impression
from whisperdec.timing.voice import Voice
from whisperdec.timing.words import FOCUSED, UNFOCUSED, Spoken
from whisperdec.tokenizer import TIMESTAMP_STEP

LIKELY_WORD, VERY_LIKELY_WORD = 0.3, 0.7
CONVINCING_WORDS = 3
"""So many different words, focused and likely, are speech whatever the detector says."""
CONVINCING_LANGUAGE = 0.75

SHORTEST_TOKEN = 0.06
"""Seconds. Nobody keeps up a faster pace."""
SQUEEZED_WORDS = 3


class Detected(IntEnum):
    """What the detector makes of a window."""

    NOTHING = 0
    PERHAPS = 1
    """As much as it also hears in some music, and in animals."""
    A_WORD = 2
    SPEECH = 3


_DETECTED_BY = {  # a probability, and the seconds that must lie above it
    Detected.SPEECH: (0.99, 1.0),
    Detected.A_WORD: (0.99, 0.06),
    Detected.PERHAPS: (0.9, 0.15),
}


def detected(window: Window) -> Detected:
    for verdict, (probability, seconds) in _DETECTED_BY.items():
        if (window.voice > probability).sum() * FRAME_SECONDS >= seconds:
            return verdict
    return Detected.NOTHING


def someone_speaks(heard: Detected, words: Sequence[Spoken], impression: Impression) -> bool:
    clear = _clear(words)
    match heard:
        case Detected.SPEECH:
            return True
        case Detected.A_WORD:
            return any(word.focus >= UNFOCUSED for word in words)
        case Detected.PERHAPS:
            return bool(clear)
    return _convincing(clear) or (
        impression.confidence >= CONVINCING_LANGUAGE
        and any(word.probability >= VERY_LIKELY_WORD for word in clear)
    )


def made_up(phrase: Sequence[Spoken], voice: Voice, heard: Detected) -> list[bool]:
    """For each word of a phrase, in a window where someone speaks, whether it was never said."""
    spans = (slice(int(w.start / TIMESTAMP_STEP), int(w.end / TIMESTAMP_STEP) + 1) for w in phrase)
    if np.concatenate([voice.voiced[span] for span in spans]).mean() < 0.5:
        if fmean(word.focus for word in phrase) < UNFOCUSED:
            return [True] * len(phrase)
        # The detector does hear this recording's speech, so its doubt has weight.
        if heard == Detected.SPEECH and not _clear(phrase):
            return [True] * len(phrase)
    verdicts = []
    for unfocused, group in groupby(phrase, key=lambda word: word.focus < UNFOCUSED):
        run = list(group)
        pace = median((word.end - word.start) / sum(word.sounded) for word in run)
        long_enough = len(run) >= min(SQUEEZED_WORDS, len(phrase))
        verdicts += [unfocused and long_enough and pace < SHORTEST_TOKEN] * len(run)
    return verdicts


def _clear(words: Sequence[Spoken]) -> list[Spoken]:
    return [word for word in words if word.focus >= FOCUSED and word.probability >= LIKELY_WORD]


def _convincing(clear: Sequence[Spoken]) -> bool:
    spellings = {"".join(filter(str.isalnum, word.text.casefold())) for word in clear}
    return len(spellings) >= CONVINCING_WORDS
