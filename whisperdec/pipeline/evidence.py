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

from whisperdec.audio.windows import CERTAIN, FRAME_SECONDS, SPEECH_STARTS, Window
from whisperdec.pipeline.prompting import Attempt, Impression
from whisperdec.timing.voice import Voice
from whisperdec.timing.words import FOCUSED, UNFOCUSED, Spoken
from whisperdec.tokenizer import TIMESTAMP_STEP

LIKELY_WORD, VERY_LIKELY_WORD = 0.3, 0.7
LONE_WORD = 0.45
CONVINCING_WORDS = 3
"""So many different words, focused and likely, are speech whatever the detector says."""
CONVINCING_LANGUAGE = 0.75
GUESS_NO_SPEECH, GUESS_LOGPROB, HOPELESS_LOGPROB = 0.3, -0.65, -1.5

SHORTEST_TOKEN = 0.06
"""Seconds. Nobody keeps up a faster pace."""
SEVERAL_WORDS = 3
"""Enough for their focus to be trusted."""
FOCUSED_PHRASE = 1 / 3


class Detected(IntEnum):
    """What the detector makes of a window."""

    NOTHING = 0
    PERHAPS = 1
    """As much as it also hears in some music, and in animals."""
    A_WORD = 2
    SPEECH = 3


_DETECTED_BY = {  # a probability, and the seconds that must lie above it
    Detected.SPEECH: (CERTAIN, 1.0),
    Detected.A_WORD: (CERTAIN, 0.06),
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
        sounds_like_language(impression)
        and any(word.probability >= VERY_LIKELY_WORD for word in clear)
    )


def sounds_like_language(impression: Impression) -> bool:
    return impression.confidence >= CONVINCING_LANGUAGE


def are_lone_words(words: Sequence[Spoken]) -> bool:
    """For the text of a brief sound, where nothing else vouches for any word of it."""
    likely = all(word.probability >= LIKELY_WORD for word in words)
    return likely and any(word.probability >= LONE_WORD for word in _clear(words))


def is_a_guess(attempt: Attempt, words: Sequence[Spoken], impression: Impression) -> bool:
    """For sound that the model has passed over once: often it had reason, as with an "um"."""
    if len(words) < SEVERAL_WORDS:
        return not are_lone_words(words)
    doubt = impression.no_speech_prob > GUESS_NO_SPEECH
    return attempt.result.avg_logprob < (GUESS_LOGPROB if doubt else HOPELESS_LOGPROB)


def made_up(phrase: Sequence[Spoken], voice: Voice, heard: Detected, verbatim: bool) -> list[bool]:
    """For each word of a phrase, in a window where someone speaks, whether it was never said.

    The words of a translation are not `verbatim`: some have no sound of their own, and rightly so.
    """
    if _lies_on_other_sound(phrase, voice, heard):
        return [True] * len(phrase)
    verdicts = []
    for unfocused, group in groupby(phrase, key=lambda word: word.focus < UNFOCUSED):
        run = list(group)
        pace = median((word.end - word.start) / sum(word.sounded) for word in run)
        long_enough = len(run) == len(phrase) or (verbatim and len(run) >= SEVERAL_WORDS)
        verdicts += [unfocused and long_enough and pace < SHORTEST_TOKEN] * len(run)
    return verdicts


def _lies_on_other_sound(phrase: Sequence[Spoken], voice: Voice, heard: Detected) -> bool:
    spans = (slice(int(w.start / TIMESTAMP_STEP), int(w.end / TIMESTAMP_STEP) + 1) for w in phrase)
    voiced = np.concatenate([voice.voiced[span] for span in spans])
    focus = fmean(word.focus for word in phrase)
    if voiced.max() < CERTAIN and len(phrase) >= SEVERAL_WORDS and focus < FOCUSED_PHRASE:
        return True
    # Where the detector does hear the window's speech, its doubt has more weight.
    doubtful = focus < UNFOCUSED or (heard == Detected.SPEECH and not _clear(phrase))
    return doubtful and bool(voiced.mean() < SPEECH_STARTS)


def _clear(words: Sequence[Spoken]) -> list[Spoken]:
    return [word for word in words if word.focus >= FOCUSED and word.probability >= LIKELY_WORD]


def _convincing(clear: Sequence[Spoken]) -> bool:
    spellings = {"".join(filter(str.isalnum, word.text.casefold())) for word in clear}
    return len(spellings) >= CONVINCING_WORDS
