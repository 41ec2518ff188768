"""The streaming resampler. It is FFmpeg's, so the samples are those that openai-whisper gets."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import av
import numpy as np

from whisperdec.audio.chunks import Chunk, Samples


class Resampler:
    """Takes mono chunks of one rate, until it is flushed."""

    def __init__(self, rate: int) -> None:
        self._rate, self._resampler = rate, av.AudioResampler(rate=rate)

    def push(self, chunk: Chunk) -> list[Samples]:
        frame = av.AudioFrame.from_ndarray(chunk.samples, format="fltp", layout="mono")
        frame.sample_rate = chunk.rate
        return _samples(self._resampler.resample(frame))

    def flush(self) -> list[Samples]:
        used, self._resampler = self._resampler, av.AudioResampler(rate=self._rate)
        return _samples(used.resample(None))


def resample(chunks: Iterable[Chunk], rate: int) -> Iterator[Samples]:
    """Mono chunks, whose rate may change along the way, as blocks at `rate`."""
    resampler = Resampler(rate)
    for _, run in groupby(chunks, key=lambda chunk: chunk.rate):
        for chunk in run:
            yield from resampler.push(chunk)
        yield from resampler.flush()


def _samples(frames: list[av.AudioFrame]) -> list[Samples]:
    return [np.asarray(frame.to_ndarray()[0], np.float32) for frame in frames]
