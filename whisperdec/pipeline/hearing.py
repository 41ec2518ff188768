"""A window in a slot: encoded once, then decoded and timed as often as need be."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from statistics import fmean

import numpy as np
import torch

from whisperdec.audio.detector import FRAME
from whisperdec.audio.mel import excerpt, window_mel
from whisperdec.audio.pauses import audible
from whisperdec.audio.windows import Window
from whisperdec.decoding.slot import Slot
from whisperdec.model.config import AUDIO_POSITIONS
from whisperdec.model.thrift import CAREFUL, EXACT, Thrift, safe_thrift
from whisperdec.pipeline.encodings import FORGETFUL, Encodings
from whisperdec.pipeline.prompting import Impression, Prompter
from whisperdec.timing.attention import attention_to_audio
from whisperdec.timing.voice import FRAME_SAMPLES, Voice, frame_count
from whisperdec.timing.words import Spoken, time_words
from whisperdec.tokenizer import TIMESTAMP_STEP


class Hearing:
    """Lasts until its slot is given another window."""

    def __init__(
        self, window: Window, slot: Slot, prompter: Prompter, encodings: Encodings = FORGETFUL
    ) -> None:
        self.window, self.slot, self.prompter = window, slot, prompter
        self._encodings = encodings
        middles = (np.arange(frame_count(window)) + 0.5) * FRAME_SAMPLES
        heard = audible(window).take(middles.astype(int) // FRAME, mode="clip")
        self._kept = np.flatnonzero(heard)
        """The 20 ms frames that are encoded. The model's clock counts only these."""
        self._frames = len(self._kept)
        merge = prompter.options.preset != "accurate"
        thrift = safe_thrift(slot.network.config, self._frames, merge)
        self._closer: Thrift | None = EXACT if thrift == CAREFUL else CAREFUL
        self._encode(thrift)

    def of(self, window: Window) -> "Hearing":
        """Move on to another window in the same slot."""
        return Hearing(window, self.slot, self.prompter)

    def model_time(self, seconds: float) -> float:
        """A time in the window, as the model would write it."""
        frame = min(round(seconds / TIMESTAMP_STEP), frame_count(self.window))
        return seconds - (frame - int(self._kept.searchsorted(frame))) * TIMESTAMP_STEP

    @cached_property
    def impression(self) -> Impression:
        return self.prompter.impression(self.slot)

    def listen_closer(self) -> bool:
        """Encode again with more frames. Gives False if that has been done, or none are missing."""
        if possible := self._closer and len(self._counts) < AUDIO_POSITIONS:
            self._encode(self._closer)
        self._closer = None
        return bool(possible)

    def time(self, words: Sequence[Spoken], language: str, weigh: bool = False) -> list[Spoken]:
        """With `weigh`, the words also get their probabilities afresh."""
        if not words:
            return []
        special = self.prompter.special
        text = [token for word in words for token in word.tokens if token < special.eot]
        reading = self.slot.after(self.prompter.prompt(language, timed=False), text[:-1])
        if weigh:
            chances = map(math.exp, self.slot.logprobs(reading, text, among=special.eot))
            words = [replace(w, probability=fmean(islice(chances, len(w.tokens)))) for w in words]
        attention = attention_to_audio(self.slot, self._counts, reading.queries, self._frames)
        where = np.zeros((len(text), frame_count(self.window)), np.float32)
        where[:, self._kept] = attention.where
        return time_words(words, attention._replace(where=where), self.voice)

    def _encode(self, thrift: Thrift) -> None:
        network = self.slot.network
        device = network.device if network.runner.steady else None
        mel = window_mel(
            torch.as_tensor(self.window.samples, device=device), network.config.mel_bins
        )
        key = self.window.offset, len(self.window.samples), thrift
        heard = excerpt(mel, torch.from_numpy(2 * self._kept[:, None] + [0, 1]).flatten())
        features = self._encodings.get(key, partial(network.encode, heard, self._frames, thrift))
        self.slot.listen(features)
        nearest = self._kept.searchsorted(np.arange(frame_count(self.window)), "right") - 1
        encoded = features.frames[0, torch.repeat_interleave(features.counts)[nearest.clip(0)]]
        self.voice, self._counts = Voice.of(self.window, mel, encoded), features.counts
