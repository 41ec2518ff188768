"""Acoustic signs of where words begin and end, for each 20 ms encoder frame."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.audio.windows import VAD_FRAME_SECONDS, Window
from whisperdec.timing.path import Scores
from whisperdec.tokenizer import TIMESTAMP_STEP

ENCODER_FRAME = round(TIMESTAMP_STEP * SAMPLE_RATE)
RUMBLE_BINS = 4
"""The lowest mel bins, which hold more hum than speech."""
NEARBY_FRAMES, AROUND_FRAMES = 25, 100
"""How far to look for the loudest frame: near for speech, so a soft voice counts, else far."""
QUIET_DB = 35.0
"""How far below the loudest nearby frame a pause begins, give or take `QUIET_SPREAD_DB`."""
QUIET_SPREAD_DB = 8.0
PAUSE_IN_SPEECH, UNVOICED_BONUS, QUIET_BONUS = -8.5, 3.5, 6.0
"""The terms of `Voice.pause`. Unvoiced sound may be song, so a pause must be quiet too."""


@dataclass(frozen=True)
class Voice:
    pause: Scores
    """The log of the attention that a token must pay a frame to claim it from a pause."""
    voiced: Scores
    """The detector's probability of speech."""
    change: Scores
    """How much the encoder's output changes as each frame begins, in standard deviations."""
    spectrum: Scores
    """[frames, mel bins]"""
    encoded: Tensor
    """[frames, width]"""

    @classmethod
    def of(cls, window: Window, mel: Tensor, encoded: Tensor) -> "Voice":
        frames = frame_count(window)
        power = 10 ** (4 * mel[RUMBLE_BINS:, : 2 * frames] - 4)
        level = 10 * power.sum(dim=0).view(-1, 2).amax(dim=1).log10().cpu()
        middles = (np.arange(frames) + 0.5) * TIMESTAMP_STEP
        voiced = np.interp(
            middles, (np.arange(len(window.voice)) + 0.5) * VAD_FRAME_SECONDS, window.voice
        )
        nearby, around = (_loudest(level, reach) for reach in (NEARBY_FRAMES, AROUND_FRAMES))
        below = voiced * nearby + (1 - voiced) * around - level.numpy()
        quiet = ((below - QUIET_DB) / (2 * QUIET_SPREAD_DB) + 0.5).clip(0, 1)
        pause = PAUSE_IN_SPEECH + UNVOICED_BONUS * (1 - voiced) + QUIET_BONUS * quiet
        spectrum, encoded = mel[:, : 2 * frames : 2].T.cpu().numpy(), encoded.float()
        return cls(pause, voiced, _change(encoded), spectrum, encoded.half())


def frame_count(window: Window) -> int:
    return max(round(len(window.samples) / ENCODER_FRAME), 1)


def _loudest(level: Tensor, reach: int) -> Scores:
    return functional.max_pool1d(level[None], 2 * reach + 1, 1, reach)[0].numpy()


def _change(encoded: Tensor) -> Scores:
    """How much the two frames before each boundary differ from the two after it."""
    unit = functional.normalize(_standardized(encoded), dim=1)
    padded = torch.cat([unit[:1], unit[:1], unit, unit[-1:], unit[-1:]])
    pairs = padded[:-1] + padded[1:]
    return _standardized(-torch.linalg.vecdot(pairs[:-3], pairs[2:-1])).cpu().numpy()


def _standardized(x: Tensor) -> Tensor:
    centred = x - x.mean(dim=0)
    return centred * (centred.square().mean(dim=0) + 1e-12).rsqrt()
