"""The shape of a Whisper network."""

from dataclasses import dataclass

HEAD_WIDTH = 64
NORM_EPSILON = 1e-5
AUDIO_POSITIONS = 1500
"""Encoder frames in a full window, 20 ms each."""
TEXT_POSITIONS = 448


@dataclass(frozen=True)
class Config:
    width: int
    encoder_layers: int
    decoder_layers: int
    mel_bins: int
    vocab_size: int

    @property
    def heads(self) -> int:
        return self.width // HEAD_WIDTH
