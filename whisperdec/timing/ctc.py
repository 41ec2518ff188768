"""Sharper word times, from a CTC network's forced alignment of the letters."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from types import ModuleType

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from whisperdec.errors import ModelError
from whisperdec.timing.alphabet import Alphabet
from whisperdec.timing.voice import Voice
from whisperdec.timing.words import TimedWord, share_frames
from whisperdec.tokenizer import TIMESTAMP_STEP

WILDCARD_LOGPROB = -1.0
"""The score of an extra letter that fits any sound. It stands for a word with no spelling."""
LETTER_MARGIN = 1
"""Frames that a word holds for free around its letters, which mark only a part of their sound."""
PINNED = 100.0
"""A score that outweighs whatever the sound says about a frame."""

Spans = NDArray[np.intp]
"""Rows of [first frame, frame after the last]."""


def import_torchaudio() -> ModuleType:
    """Import torchaudio on demand, since everything else works without it."""
    try:
        import torchaudio
    except (ImportError, OSError, RuntimeError) as error:  # the last two: built for another torch
        raise ModelError(
            "the ctc aligner needs a torchaudio built for this torch: install both from the same "
            "index, as with pip install --force-reinstall torch torchaudio"
        ) from error
    module: ModuleType = torchaudio
    return module


def sharpen(
    words: Sequence[TimedWord], logprobs: Tensor, alphabet: Alphabet, voice: Voice
) -> list[TimedWord]:
    """Time `words` again by `logprobs` [frames, letters], if `alphabet` can spell them."""
    spellings = [alphabet.spell(word.text) for word in words]
    spelled = np.array([bool(letters) for letters in spellings])
    if not spelled.any() or (spans := _letter_spans(spellings, logprobs, alphabet)) is None:
        return list(words)
    spans[~spelled] = _kept_spans(words, spans, spelled)[~spelled]

    # A word loses a point for each frame of distance from its span, and the voice does the rest.
    frames = np.arange(len(logprobs))
    distance = np.maximum(spans[:, :1] - frames, frames + 1 - spans[:, 1:])
    scores = np.where(
        spelled[:, None],
        -(distance - LETTER_MARGIN).clip(min=0),
        np.where(distance > 0, -PINNED, PINNED),
    )
    return [
        replace(word, start=start * TIMESTAMP_STEP, end=end * TIMESTAMP_STEP)
        for word, (start, end) in zip(
            words, share_frames(scores, words, [1] * len(words), voice), strict=True
        )
    ]


def _letter_spans(
    spellings: Sequence[list[int]], logprobs: Tensor, alphabet: Alphabet
) -> Spans | None:
    """Each word's span from first letter to last, or None if there are too few frames."""
    wildcard = logprobs.shape[1]
    targets: list[int] = []
    places = []
    for letters in spellings:
        first = len(targets)
        targets += letters or [wildcard]
        places.append((first, len(targets) - 1))
        targets += alphabet.separator
    # A doubled letter needs a blank in between.
    if len(targets) + sum(a == b for a, b in pairwise(targets)) > len(logprobs):
        return None
    ctc = import_torchaudio().functional
    emissions = functional.pad(logprobs, (0, 1), value=WILDCARD_LOGPROB)
    path, scores = ctc.forced_align(emissions[None], torch.tensor([targets]), blank=alphabet.blank)
    aligned = ctc.merge_tokens(path[0], scores[0], blank=alphabet.blank)
    return np.array([(aligned[first].start, aligned[last].end) for first, last in places])


def _kept_spans(words: Sequence[TimedWord], spans: Spans, spelled: NDArray[np.bool_]) -> Spans:
    """The words' own times, as far as they keep clear of the letters of the `spelled` ones."""
    own = np.rint([(w.start / TIMESTAMP_STEP, w.end / TIMESTAMP_STEP) for w in words]).astype(int)
    earliest = np.maximum.accumulate(np.where(spelled, spans[:, 1], 0))
    latest = np.minimum.accumulate(np.where(spelled, spans[:, 0], own.max())[::-1])[::-1]
    kept = own.clip(earliest[:, None], latest[:, None])
    return np.where(kept[:, :1] < kept[:, 1:], kept, spans)
