"""A window in a slot: encoded once, then decoded and timed as often as need be."""

from collections.abc import Sequence
from functools import cached_property

import torch

from whisperdec.audio.mel import window_mel
from whisperdec.audio.windows import Window
from whisperdec.decoding.slot import Slot
from whisperdec.model.folding import UNFOLDED, Folding, safe_folding
from whisperdec.pipeline.prompting import Impression, Prompter
from whisperdec.timing.attention import attention_maps
from whisperdec.timing.voice import Voice, frame_count
from whisperdec.timing.words import Spoken, time_words


class Hearing:
    """Lasts until its slot is given another window."""

    def __init__(self, window: Window, slot: Slot, prompter: Prompter) -> None:
        self.window, self.slot, self.prompter = window, slot, prompter
        self._mel = window_mel(torch.from_numpy(window.samples), slot.network.config.mel_bins)
        self._encode(safe_folding(slot.network.config))

    def of(self, window: Window) -> "Hearing":
        """Move on to another window in the same slot."""
        return Hearing(window, self.slot, self.prompter)

    @cached_property
    def impression(self) -> Impression:
        return self.prompter.impression(self.slot)

    def unfold(self) -> bool:
        """Encode again with all of the padding, unless that is what we have."""
        if folded := bool(self.slot.bias.any()):
            self._encode(UNFOLDED)
        return folded

    def time(self, words: Sequence[Spoken], language: str) -> list[Spoken]:
        if not words:
            return []
        special = self.prompter.special
        text = [token for word in words for token in word.tokens if token < special.eot]
        prompt = [
            *special.start_sequence(language, self.prompter.options.task),
            special.no_timestamps,
        ]
        maps = attention_maps(self.slot, prompt, text, frame_count(self.window))
        return time_words(words, maps, self.voice)

    def _encode(self, folding: Folding) -> None:
        features = self.slot.network.encode(self._mel, frame_count(self.window), folding)
        self.slot.listen(features)
        self.voice = Voice.of(self.window, self._mel, features.frames[0])
