"""Timing given words in a window, by prefilling the decoder with them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whisperdec.audio.windows import Window
from whisperdec.decoding.request import Job
from whisperdec.model.config import TEXT_POSITIONS
from whisperdec.pipeline.window.decoder import Aligner
from whisperdec.pipeline.window.encoded import EncodedWindow
from whisperdec.records import Word
from whisperdec.timing.words import TimedWord

MOST_TOKENS = TEXT_POSITIONS - 4
"""The most text tokens in one prefill. The prompt takes the other positions."""
SHORTEST_TO_HALVE = 1.0
"""The shortest window to halve, in seconds. Text that still does not fit was never said in it."""


class Given(NamedTuple):
    word: TimedWord
    near: float
    """Roughly when it is said, on the recording's clock."""
    language: str


def split_at(words: Sequence[Given], seconds: float) -> int:
    """How many of the words come before a time."""
    return bisect_left(words, seconds, key=lambda given: given.near)


@dataclass(frozen=True)
class Forcer:
    encode: Callable[[Window], Job[EncodedWindow]]
    aligner: Aligner | None

    def time(self, window: Window, given: Sequence[Given]) -> Job[list[Word]]:
        """One timed word for each that is given."""
        if not given:
            return []
        words, language = [g.word for g in given], given[len(given) // 2].language
        if sum(len(word.tokens) for word in words) <= MOST_TOKENS:
            encoded = yield from self.encode(window)
            words = yield from encoded.time(words, language, weigh=True)
            if self.aligner:
                words = yield from self.aligner(words, encoded, language)
        elif window.duration >= SHORTEST_TO_HALVE:
            first, second = window.halves()
            cut = split_at(given, second.start)
            timed = yield from self.time(first, given[:cut])
            return timed + (yield from self.time(second, given[cut:]))
        else:
            spans = pairwise(np.linspace(0, window.duration, len(words) + 1).tolist())
            words = [
                replace(word, start=start, end=end, probability=0.0)
                for word, (start, end) in zip(words, spans, strict=True)
            ]
        return [word.on_clock(window) for word in words]
