"""Turning down the channels that hold only music or noise, while somebody speaks in another.

The speech detector decides, not the layout: an array states none, and six microphones are often
stored as 5.1.
"""

from collections.abc import Iterable, Iterator
from itertools import tee
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whisperdec.audio.channels.multichannel import in_context
from whisperdec.audio.chunks import Samples
from whisperdec.audio.vad import VAD_FRAME, Vad

# In VAD frames of 32 ms.
PHRASE = 8
"""Speech keeps the VAD certain for this long either way. Music triggers it only briefly."""
MARGIN = 16
"""A channel is left alone this close to its speech, whose edges the detector misses."""
HOLD = 96
"""The others stay down this close to any speech, so that they do not swell between sentences."""
LIKELY, CERTAIN = 0.5, 0.9
# A channel's background is the level that it stays under for this share of the time. So a short
# word that the detector misses is no background, and its channel is not turned down.
BACKGROUND_QUANTILE = 0.7
# Each background is brought down to this much of the speech's power: 50 dB less.
BACKGROUND_RATIO = 1e-5


def duck(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """The same [channels, time] blocks at 16 kHz, with the backgrounds turned down."""
    blocks, copy = tee(blocks)
    for block, (measures, own) in zip(blocks, in_context(_measures(copy)), strict=True):
        gains = _gains(*measures)
        times = (np.arange(gains.shape[1]) + 0.5 - own.start) * VAD_FRAME
        curves = [np.interp(np.arange(block.shape[1]), times, channel) for channel in gains]
        yield block * np.array(curves, np.float32)


def _measures(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """The probability of speech and the power, as [2, channels, frames]."""
    vads: list[Vad] = []
    for block in blocks:
        vads = vads or [Vad() for _ in block]
        voice = [vad(channel) for vad, channel in zip(vads, block, strict=True)]
        frames = np.pad(block, [(0, 0), (0, -block.shape[1] % VAD_FRAME)])
        yield np.stack([voice, frames.reshape(len(block), -1, VAD_FRAME).var(-1)])


def _gains(voice: Samples, power: Samples) -> Samples:
    certain = _around(voice, PHRASE).mean(-1).max(1, keepdims=True) > CERTAIN
    speaking = certain & (voice > LIKELY)
    if not speaking.any():
        return np.ones_like(power)
    allowed = BACKGROUND_RATIO * power[speaking].mean()
    background = np.quantile(power * ~speaking, BACKGROUND_QUANTILE, axis=1, keepdims=True)
    lowered = np.sqrt(allowed / np.maximum(background, max(allowed, np.finfo(np.float32).tiny)))
    # In a pause, the channel that spoke last or speaks next stays as it is.
    distance = np.full(power.shape, HOLD)
    for reach in range(HOLD - MARGIN, 0, -MARGIN):
        distance[_around(speaking, reach).any(-1)] = reach
    gains: Samples = np.where(distance == distance.min(0), 1, lowered).astype(np.float32)
    return gains


def _around(values: NDArray[Any], reach: int) -> NDArray[Any]:
    """For each frame, those within `reach` of it, along a new last axis."""
    return sliding_window_view(np.pad(values, [(0, 0), (reach, reach)], "edge"), 2 * reach + 1, 1)
