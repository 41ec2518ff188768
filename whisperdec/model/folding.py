"""Folding a short window's padding into a few frames that stand for all of it.

Whisper was trained on 30 s windows and fails if the padding is cut off. But padding frames differ
only by position, so one in every few can stand for its neighbours, with the log of their number
added to its attention scores.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from whisperdec.model.config import AUDIO_POSITIONS, Config


@dataclass(frozen=True)
class Folding:
    whole: int
    """Padding frames kept as they are, next to the audio."""
    stride: int
    """Of the rest, one in this many is kept."""

    def frames(self, audio_frames: int) -> tuple[Tensor, Tensor]:
        """The positions to keep, and how many frames each stands for."""
        folded = min(audio_frames + self.whole, AUDIO_POSITIONS)
        runs = torch.arange(folded, AUDIO_POSITIONS, self.stride)
        starts = torch.cat([torch.arange(folded), runs])
        counts = starts.diff(append=torch.tensor([AUDIO_POSITIONS]))
        return starts + counts // 2, counts


UNFOLDED = Folding(whole=AUDIO_POSITIONS, stride=1)
TIGHT = Folding(whole=50, stride=16)
CAREFUL = Folding(whole=200, stride=13)


def safe_folding(config: Config) -> Folding:
    """Tight for the shapes on which it was measured to cost nothing. It sends turbo into loops."""
    shape = config.width, config.encoder_layers, config.decoder_layers
    return TIGHT if shape in {(384, 4, 4), (512, 6, 6), (768, 12, 12)} else CAREFUL
