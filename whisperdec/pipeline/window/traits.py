"""A checkpoint's capabilities and defaults, from its files and from probing the network."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, Self

import torch

from whisperdec.audio.mel import window_mel
from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.audio.vad import CPU
from whisperdec.decoding.loop import Loop
from whisperdec.decoding.passes import CacheAudio, Encode, NextLogits
from whisperdec.decoding.request import Job
from whisperdec.errors import OptionError
from whisperdec.model.checkpoints import hub
from whisperdec.model.checkpoints.generation_config import GenerationConfig
from whisperdec.model.config import Config
from whisperdec.model.frame_reduction import CAREFUL
from whisperdec.model.network import EncoderInput
from whisperdec.tokenizer import TIMESTAMP_STEP, Tokenizer

Task = Literal["transcribe", "translate"]

LEAST_TIMESTAMP_CHANCE = 0.05
"""The least timestamp probability of a model that writes them.

OpenAI's models give about 0.5, and 200 steps of training without timestamps leave 0.02.
"""

_ONLY_TRANSCRIBE = {hub.MODELS["turbo"], *(r for r in hub.MODELS.values() if "/distil-" in r)}


@dataclass(frozen=True)
class Traits:
    name: str
    config: Config
    front_end: torch.device
    """Where the mel is computed and speech is detected."""
    generation: GenerationConfig = field(default_factory=GenerationConfig)
    timestamps: bool = True
    """Whether it writes timestamp tokens."""
    translates: bool | None = True
    """Whether it can translate, or None if that is unknown."""

    @classmethod
    def of(cls, name: str | Path, loop: Loop, tokenizer: Tokenizer) -> Self:
        network, config, translates = loop.network, loop.network.config, None
        repository = hub.MODELS.get(config.release or str(name), str(name))
        if repository in _ONLY_TRANSCRIBE or not tokenizer.special.multilingual:
            translates = False
        # A pruned decoder comes from one of those, and may or may not have been taught again.
        elif config.generation.translates or config.decoder_layers >= config.encoder_layers:
            translates = True
        timestamps = bool(config.release) or all(
            loop.results([partial(_writes_timestamps, config, tokenizer)])
        )
        front_end = network.device if network.pacing.front_end_on_device else CPU
        return cls(str(name), config, front_end, config.generation, timestamps, translates)

    def stock(self) -> Self:
        """The traits without the checkpoint's own settings, as openai-whisper runs any model."""
        return replace(self, generation=GenerationConfig(), timestamps=True)

    def task(self, given: Task | None) -> Task:
        """The task that was given, if the model can do it, or else the model's own."""
        if given == "translate" and self.translates is False:
            raise OptionError(f"{self.name} cannot translate: use small, medium or large-v3")
        return given or ("translate" if self.generation.translates else "transcribe")

    def notices(self, task: Task) -> list[str]:
        if task == "translate" and self.translates is None:
            return [f"{self.name} has a pruned decoder, and translates only if it was trained to"]
        return []


def _writes_timestamps(config: Config, tokenizer: Tokenizer) -> Job[bool]:
    """Whether the network opens and closes a segment with timestamps when no rule forces it.

    No file records how a model was trained. The answer hardly depends on the audio, so a second of
    silence serves.
    """
    special, mel = tokenizer.special, window_mel(torch.zeros(SAMPLE_RATE), config.mel_bins)
    yield CacheAudio((yield Encode(EncoderInput(mel, round(1 / TIMESTAMP_STEP), CAREFUL))))
    prompt = special.start_sequence(config.generation.language or "en", "transcribe")
    opening = yield NextLogits(prompt)
    closing = yield NextLogits(prompt, [special.timestamp(0), *tokenizer.encode(" Thank you.")])
    chances = (
        torch.sigmoid(logits[special.first_timestamp :].logsumexp(0) - logits[alternative])
        for logits, alternative in ((opening, special.no_timestamps), (closing, special.eot))
    )
    return all(chance >= LEAST_TIMESTAMP_CHANCE for chance in chances)
