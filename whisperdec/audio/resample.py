"""The streaming resampler. It is FFmpeg's, so the samples are those that openai-whisper hears."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import av
import numpy as np

from whisperdec.audio.chunks import Chunk, Samples


def resample(chunks: Iterable[Chunk], rate: int) -> Iterator[Samples]:
    """Mono chunks, whose rate may change along the way, as blocks at `rate`."""
    for _, run in groupby(chunks, key=lambda chunk: chunk.rate):
        resampler = av.AudioResampler(rate=rate)
        for frame in chain(map(_to_frame, run), [None]):
            for resampled in resampler.resample(frame):
                yield np.asarray(resampled.to_ndarray()[0], np.float32)


def _to_frame(chunk: Chunk) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(chunk.samples, format="fltp", layout="mono")
    frame.sample_rate = chunk.rate
    return frame
