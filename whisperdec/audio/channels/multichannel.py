"""Several channels side by side, in blocks of one length, for work that compares them."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import numpy as np

from whisperdec.audio.chunks import Chunk, Samples
from whisperdec.audio.resample import Resampler

# Four seconds at 16 kHz, and a whole number of the speech detector's frames.
BLOCK = 64_000


def channel_blocks(chunks: Iterable[Chunk], channels: int, rate: int) -> Iterator[Samples]:
    """[channels, BLOCK] arrays at `rate`, and a last one that may be shorter."""
    rest = np.zeros((channels, 0), np.float32)
    for part in _resampled(chunks, channels, rate):
        rest = np.concatenate([rest, part], axis=1)
        while rest.shape[1] >= BLOCK:
            yield rest[:, :BLOCK]
            rest = rest[:, BLOCK:]
    if rest.size:
        yield rest


def in_context(blocks: Iterable[Samples]) -> Iterator[tuple[Samples, slice]]:
    """Each block joined to those before and after it along the last axis, and its place there."""
    before = current = None
    for after in chain(blocks, [None]):
        if current is not None:
            start = 0 if before is None else before.shape[-1]
            joined = np.concatenate([b for b in (before, current, after) if b is not None], -1)
            yield joined, slice(start, start + current.shape[-1])
        before, current = current, after


def _resampled(chunks: Iterable[Chunk], channels: int, rate: int) -> Iterator[Samples]:
    resamplers = [Resampler(rate) for _ in range(channels)]
    for _, run in groupby(chunks, key=lambda chunk: chunk.rate):
        for chunk in run:
            pushed = (each.push(chunk.channel(i)) for i, each in enumerate(resamplers))
            yield from map(np.stack, zip(*pushed, strict=True))
        yield from map(np.stack, zip(*(each.flush() for each in resamplers), strict=True))
