"""Word times from the decoder's cross-attention. Pauses belong to no word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from whisperdec.audio.windows import Window
from whisperdec.records import Word
from whisperdec.timing.attention import Attention
from whisperdec.timing.path import Scores, best_path
from whisperdec.timing.voice import Voice
from whisperdec.tokenizer import TIMESTAMP_STEP

ATTENTION_LEAD = 2
"""Frames by which attention runs ahead of the sound."""
RESTING_FRAMES = 2
"""Frames at a window's start that are ignored, since attention with no target rests on them."""
ATTENTION_FLOOR = 1e-4
CHANGE_WEIGHT = 3.0
"""How strongly a word's start is drawn to a change in the sound."""
LEFT_OUT, LEFT_OUT_COST = -6.0, 30.0
"""The log-attention below which frames go to left-out speech, and the cost to begin such a run."""
UNMARKED_PAUSE_COST = 8.0
"""The cost of a pause where the text has no punctuation."""
TRUSTED_VAD = 5.0
"""Added to a pause's score where the VAD finds no speech, if it finds speech at all the tokens."""
FOCUS_MARGIN = 10
"""Frames on each side of a word that count as its own."""
FOCUSED = 0.4
"""The focus from which a word is taken to lie on its own sound."""
STRAY_PAUSE = 1.0
"""Seconds of pause from which the word before it may be misplaced."""


@dataclass(frozen=True)
class TimedWord:
    """A word in a window. Times are seconds from the window's start."""

    text: str
    tokens: tuple[int, ...]
    """Its tokens, with any timestamps that open or close a segment at this word."""
    sounded: tuple[bool, ...]
    """For each text token, whether it is more than punctuation."""
    probability: float
    start: float = 0.0
    end: float = 0.0
    focus: float = 0.0
    """The share of its tokens' attention that falls on its own sound."""

    @property
    def ends_clause(self) -> bool:
        return not self.sounded[-1]

    def on_clock(self, window: Window) -> Word:
        return Word(self.text, window.clock(self.start), window.clock(self.end), self.probability)


def time_words(words: Sequence[TimedWord], attention: Attention, voice: Voice) -> list[TimedWord]:
    """Give times to `words`, from the attention of their text tokens."""
    sounded = [flag for word in words for flag in word.sounded]
    within, on_audio = attention.where[sounded], attention.on_audio[sounded]
    counts = [sum(word.sounded) for word in words]
    frames = np.arange(within.shape[1])
    sources = (frames - ATTENTION_LEAD).clip(RESTING_FRAMES, None).clip(None, len(frames) - 1)
    likelihood = within[:, sources] + ATTENTION_FLOOR
    trust = TRUSTED_VAD * np.mean(within @ voice.voiced) ** 2
    voice = replace(voice, pause=voice.pause + trust * (1 - voice.voiced) ** 2)
    spans = share_frames(np.log(likelihood), words, counts, voice)

    timed = []
    tokens = pairwise([0, *accumulate(counts)])
    for word, (first, last), (start, end) in zip(words, tokens, spans, strict=True):
        near = slice(max(int(start) - FOCUS_MARGIN, 0), int(end) + FOCUS_MARGIN)
        focus = float(np.mean(within[first:last, near].sum(axis=1) * on_audio[first:last]))
        timed.append(
            replace(word, start=start * TIMESTAMP_STEP, end=end * TIMESTAMP_STEP, focus=focus)
        )
    return _without_strays(timed)


def _without_strays(words: list[TimedWord]) -> list[TimedWord]:
    """Move unfocused words across a long pause: their attention lingered on some other sound."""
    for index, (word, following) in enumerate(pairwise(words)):
        pause = following.start - word.end
        if pause > STRAY_PAUSE and word.focus < FOCUSED and not word.ends_clause:
            words[index] = replace(word, start=word.start + pause, end=following.start)
    return words


def share_frames(
    scores: Scores, words: Sequence[TimedWord], counts: Sequence[int], voice: Voice
) -> list[tuple[float, float]]:
    """Each word's first frame and end, given `counts` rows of `scores` [rows, frames] a word."""
    frames = scores.shape[1]
    if len(scores) > frames:
        # More text than can be said in the time. It still needs an order.
        return list(pairwise(np.linspace(0, frames, len(counts) + 1).tolist()))
    # Before and after each word comes a pause, or left-out speech, or neither.
    between = np.stack([voice.pause, np.maximum(voice.pause, LEFT_OUT)])
    own = np.split(scores, np.cumsum(counts)[:-1])
    states = np.concatenate([between, *(rows for word in own for rows in (word, between))])
    pauses = np.cumsum([0, *counts]) + len(between) * np.arange(len(counts) + 1)
    firsts = pauses[:-1] + len(between)
    entry, optional = np.zeros_like(states), np.zeros(len(states), bool)
    entry[firsts], entry[pauses + 1] = CHANGE_WEIGHT * voice.change, -LEFT_OUT_COST
    entry[pauses[1:-1][[not word.ends_clause for word in words[:-1]]]] = -UNMARKED_PAUSE_COST
    optional[pauses] = optional[pauses + 1] = True
    edges = best_path(states, optional, entry)
    return list(zip(edges[firsts].tolist(), edges[pauses[1:]].tolist(), strict=True))
