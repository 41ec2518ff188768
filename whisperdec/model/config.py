"""The shape of a Whisper network, and what else is known of its checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from whisperdec.model.checkpoints.generation_config import GenerationConfig
from whisperdec.tokenizer import SpecialTokens

HEAD_WIDTH = 64
NORM_EPSILON = 1e-5
AUDIO_POSITIONS = 1500
"""Encoder frames in a full window, 20 ms each."""
TEXT_POSITIONS = 448

_HUB_KEYS = "d_model", "encoder_layers", "decoder_layers", "num_mel_bins", "vocab_size"
_OPENAI_KEYS = "n_audio_state", "n_audio_layer", "n_text_layer", "n_mels", "n_vocab"


@dataclass(frozen=True)
class Config:
    width: int
    encoder_layers: int
    decoder_layers: int
    mel_bins: int
    vocab_size: int
    generation: GenerationConfig = field(default=GenerationConfig(), repr=False, kw_only=True)
    release: str | None = field(default=None, repr=False, kw_only=True)
    """The release's name, such as "small", if the weights are known to be OpenAI's own."""

    def __post_init__(self) -> None:
        if not all(type(size) is int and size > 0 for size in self.to_hub().values()):
            raise ValueError(f"{self} holds something other than a size")

    @classmethod
    def from_hub(cls, settings: Mapping[str, int], generation: Mapping[str, Any]) -> Self:
        shape = cls(*(settings[key] for key in _HUB_KEYS))
        special = SpecialTokens(shape.vocab_size)
        return replace(shape, generation=GenerationConfig.from_hub(dict(generation), special))

    @classmethod
    def from_openai(cls, dims: Mapping[str, int]) -> Self:
        return cls(*(dims[key] for key in _OPENAI_KEYS))

    def to_hub(self) -> dict[str, int]:
        sizes = self.width, self.encoder_layers, self.decoder_layers, self.mel_bins, self.vocab_size
        return dict(zip(_HUB_KEYS, sizes, strict=True))

    @property
    def heads(self) -> int:
        return self.width // HEAD_WIDTH
