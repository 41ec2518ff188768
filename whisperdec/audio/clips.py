"""Chosen stretches of a recording."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from whisperdec.audio.chunks import Samples
from whisperdec.audio.source import SAMPLE_RATE

_NEVER = 2**62


def clipped(
    blocks: Iterable[Samples], clips: Sequence[tuple[float, float]]
) -> Iterator[tuple[int, Iterator[Samples]]]:
    """Each clip's offset in samples, and its blocks. Nothing past the last clip is read."""
    spans = [[round(min(time * SAMPLE_RATE, _NEVER)) for time in clip] for clip in clips]
    for offset, parts in groupby(_parts(blocks, spans), key=lambda part: part[0]):
        yield offset, (samples for _, samples in parts)


def _parts(blocks: Iterable[Samples], spans: list[list[int]]) -> Iterator[tuple[int, Samples]]:
    position = 0
    for block in blocks:
        for start, stop in spans:
            if max(start, position) < min(stop, position + len(block)):
                yield start, block[max(start - position, 0) : stop - position]
        position += len(block)
        if position >= spans[-1][1]:
            return
