"""What the sound itself says about where words begin and end, for each 20 ms frame."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.audio.windows import FRAME_SECONDS, Window
from whisperdec.timing.path import Scores
from whisperdec.tokenizer import TIMESTAMP_STEP

FRAME_SAMPLES = round(TIMESTAMP_STEP * SAMPLE_RATE)
RUMBLE_BINS = 4
"""The lowest mel bins, which hold more hum than speech."""
NEARBY_FRAMES = 25
QUIET_DB = 35.0
"""How far below the loudest nearby frame a pause begins, give or take `QUIET_SPREAD_DB`."""
QUIET_SPREAD_DB = 8.0
PAUSE_IN_SPEECH, UNVOICED_BONUS, QUIET_BONUS = -8.5, 3.5, 6.0


@dataclass(frozen=True)
class Voice:
    pause: Scores
    """The log of the attention that a token must pay a frame to claim it from a pause."""
    voiced: Scores
    """The detector's probability of speech."""
    change: Scores
    """How much the encoder's output changes as each frame begins, in standard deviations."""

    @classmethod
    def of(cls, window: Window, mel: Tensor, encoded: Tensor) -> "Voice":
        frames = frame_count(window)
        power = 10 ** (4 * mel[RUMBLE_BINS:, : 2 * frames] - 4)
        level = 10 * power.sum(dim=0).view(-1, 2).amax(dim=1).log10()
        loudest = functional.max_pool1d(level[None], 2 * NEARBY_FRAMES + 1, 1, NEARBY_FRAMES)[0]
        quiet = ((loudest - level - QUIET_DB) / (2 * QUIET_SPREAD_DB) + 0.5).clamp(0, 1).numpy()
        middles = (np.arange(frames) + 0.5) * TIMESTAMP_STEP
        voiced = np.interp(
            middles, (np.arange(len(window.voice)) + 0.5) * FRAME_SECONDS, window.voice
        )
        pause = PAUSE_IN_SPEECH + UNVOICED_BONUS * (1 - voiced) + QUIET_BONUS * quiet
        return cls(pause, voiced, _change(encoded.float()))


def frame_count(window: Window) -> int:
    return -(-len(window.samples) // FRAME_SAMPLES)


def _change(encoded: Tensor) -> Scores:
    """The two frames before each boundary, against the two after it."""
    padded = functional.pad(functional.normalize(_standardized(encoded), dim=1), (0, 0, 2, 2))
    pairs = padded[:-1] + padded[1:]
    return _standardized(-torch.linalg.vecdot(pairs[:-3], pairs[2:-1])).cpu().numpy()


def _standardized(x: Tensor) -> Tensor:
    centred = x - x.mean(dim=0)
    return centred * (centred.square().mean(dim=0) + 1e-12).rsqrt()
