"""Word times from the decoder's attention, with the pauses left to no word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from whisperdec.timing.attention import Attention
from whisperdec.timing.path import Scores, best_path
from whisperdec.timing.voice import Voice
from whisperdec.tokenizer import TIMESTAMP_STEP

ATTENTION_LEAD = 3
"""Frames by which attention runs ahead of the sound."""
ATTENTION_FLOOR = 1e-4
CHANGE_WEIGHT = 3.0
"""How strongly a word's start is drawn to a change in the sound."""
LONGEST_TOKEN = 50
"""Frames. A word that takes more for each token has absorbed speech that the text leaves out."""
FOCUS_MARGIN = 10


@dataclass(frozen=True)
class Spoken:
    """A word in a window. Times are seconds from the window's start."""

    text: str
    tokens: tuple[int, ...]
    """With the timestamps that open and close a segment at this word."""
    sounded: tuple[bool, ...]
    """For each text token, whether it is more than punctuation."""
    probability: float
    start: float = 0.0
    end: float = 0.0
    focus: float = 0.0
    """The share of its tokens' attention that falls on its own sound."""


def time_words(words: Sequence[Spoken], attention: Attention, voice: Voice) -> list[Spoken]:
    """Give times to `words`, from the attention of their text tokens."""
    sounded = [flag for word in words for flag in word.sounded]
    within, on_audio = (part[sounded] for part in attention)
    counts = [sum(word.sounded) for word in words]
    frames = np.arange(within.shape[1])
    likelihood = within[:, (frames - ATTENTION_LEAD).clip(min=0)] + ATTENTION_FLOOR
    spans = share_frames(np.log(likelihood), counts, voice)

    timed = []
    tokens = pairwise([0, *accumulate(counts)])
    for word, (first, last), (start, end) in zip(words, tokens, spans, strict=True):
        if end - start > (longest := LONGEST_TOKEN * (last - first)):
            mass = likelihood[first:last, int(start) : int(end)].sum(axis=0)
            start += int(np.convolve(mass, np.linspace(1, 2, longest), "valid").argmax())
            end = start + longest
        near = slice(max(int(start) - FOCUS_MARGIN, 0), int(end) + FOCUS_MARGIN)
        focus = float(np.mean(within[first:last, near].sum(axis=1) * on_audio[first:last]))
        timed.append(
            replace(word, start=start * TIMESTAMP_STEP, end=end * TIMESTAMP_STEP, focus=focus)
        )
    return timed


def share_frames(scores: Scores, counts: Sequence[int], voice: Voice) -> list[tuple[float, float]]:
    """Each word's first frame and end, given `counts` rows of `scores` [rows, frames] a word."""
    frames = scores.shape[1]
    if len(scores) > frames:
        # More text than can be said in the time. It still needs an order.
        return list(pairwise(np.linspace(0, frames, len(counts) + 1).tolist()))
    firsts = np.cumsum([0, *counts])
    states = np.insert(scores, firsts, voice.pause, axis=0)
    pauses = firsts + np.arange(len(firsts))
    entry = np.zeros_like(states)
    entry[pauses[:-1] + 1] = CHANGE_WEIGHT * voice.change
    edges = best_path(states, np.isin(np.arange(len(states)), pauses), entry)
    return list(zip(edges[pauses[:-1] + 1].tolist(), edges[pauses[1:]].tolist(), strict=True))
