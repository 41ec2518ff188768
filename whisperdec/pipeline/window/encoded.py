"""A window in a job's slot: encoded once, then decoded and aligned any number of times."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean
from typing import Self

import numpy as np
import torch
from torch import Tensor

from whisperdec.audio.mel import excerpt, window_mel
from whisperdec.audio.pauses import audible
from whisperdec.audio.vad import VAD_FRAME
from whisperdec.audio.windows import Window
from whisperdec.decoding.passes import CacheAudio
from whisperdec.decoding.request import Job
from whisperdec.model.config import AUDIO_POSITIONS
from whisperdec.model.frame_reduction import CAREFUL, EXACT, FrameReduction, safe_reduction
from whisperdec.model.network import EncoderInput
from whisperdec.pipeline.window.encoder_cache import NO_CACHE, EncoderCache
from whisperdec.pipeline.window.probabilities import Probabilities
from whisperdec.pipeline.window.prompting import Prompter
from whisperdec.timing.attention import Align, Attention
from whisperdec.timing.lead_in import has_strays
from whisperdec.timing.voice import ENCODER_FRAME, Voice, frame_count
from whisperdec.timing.words import TimedWord, time_words
from whisperdec.tokenizer import TIMESTAMP_STEP


class EncodedWindow:
    """An encoded window, valid until its job encodes another. Make one with `of`."""

    voice: Voice
    _counts: Tensor

    def __init__(self, window: Window, prompter: Prompter, cache: EncoderCache) -> None:
        self.window, self.prompter, self._cache = window, prompter, cache
        middles = (np.arange(frame_count(window)) + 0.5) * ENCODER_FRAME
        self._kept = np.flatnonzero(
            audible(window).take(middles.astype(int) // VAD_FRAME, mode="clip")
        )
        """The encoder frames left once pauses are shortened. Timestamp tokens count only these."""
        merge = prompter.options.bundle.merges_frames
        self._reduction = safe_reduction(prompter.traits.config, len(self._kept), merge)
        self._can_refine = True
        self._probabilities: Probabilities | None = None

    @classmethod
    def of(cls, window: Window, prompter: Prompter, cache: EncoderCache = NO_CACHE) -> Job[Self]:
        encoded = cls(window, prompter, cache)
        yield from encoded._encode(encoded._reduction)
        return encoded

    def model_time(self, seconds: float) -> float:
        """Convert a time in the window to the model's clock, on which pauses are shortened."""
        frame = min(round(seconds / TIMESTAMP_STEP), frame_count(self.window))
        return seconds - (frame - int(self._kept.searchsorted(frame))) * TIMESTAMP_STEP

    def probabilities(self) -> Job[Probabilities]:
        self._probabilities = self._probabilities or (yield from self.prompter.probabilities())
        return self._probabilities

    def refine(self) -> Job[bool]:
        """Encode again with less frame reduction. Returns False if already done, or needless."""
        if possible := self._can_refine and len(self._counts) < AUDIO_POSITIONS:
            yield from self._encode(EXACT if self._reduction == CAREFUL else CAREFUL)
        self._can_refine = False
        return possible

    def time(
        self, words: Sequence[TimedWord], language: str, weigh: bool = False
    ) -> Job[list[TimedWord]]:
        """The words with times from cross-attention and, with `weigh`, new probabilities."""
        if not words:
            return []
        eot, prompt = self.prompter.special.eot, self.prompter.prompt(language, timed=False)
        text = [token for word in words for token in word.tokens if token < eot]
        attention: Attention = yield Align(prompt, text, self._counts, len(self._kept), eot * weigh)
        if weigh:
            token_probs = map(math.exp, attention.logprobs)
            words = [
                replace(w, probability=fmean(islice(token_probs, len(w.tokens)))) for w in words
            ]
        where = np.zeros((len(text), frame_count(self.window)), np.float32)
        where[:, self._kept] = attention.where
        timed = time_words(words, attention._replace(where=where), self.voice)
        if has_strays(timed, self.window):
            where[:, : self.window.lead * VAD_FRAME // ENCODER_FRAME] = 0
            return time_words(words, attention._replace(where=where), self.voice)
        return timed

    def _encode(self, reduction: FrameReduction) -> Job[None]:
        window, traits = self.window, self.prompter.traits
        samples = torch.as_tensor(window.samples, device=traits.front_end)
        mel = window_mel(samples, traits.config.mel_bins)
        kept = torch.from_numpy(2 * self._kept[:, None] + [0, 1]).flatten()
        features = yield from self._cache.get(
            (window.offset, len(window.samples), reduction),
            EncoderInput(excerpt(mel, kept), len(self._kept), reduction),
        )
        yield CacheAudio(features)
        nearest = self._kept.searchsorted(np.arange(frame_count(window)), "right") - 1
        frames = features.frames[0, torch.repeat_interleave(features.counts)[nearest.clip(0)]]
        self.voice, self._counts = Voice.of(window, mel, frames), features.counts
