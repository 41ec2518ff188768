"""Audio that arrives in pieces, on one thread, and is taken as 16 kHz samples on another."""

import threading
from collections import deque

import numpy as np

from whisperdec.audio.channels.downmix import Downmixer
from whisperdec.audio.chunks import Chunk, Samples
from whisperdec.audio.readers.arrays import Array, ArrayReader, is_array
from whisperdec.audio.resample import Resampler
from whisperdec.audio.source import SAMPLE_RATE
from whisperdec.errors import AudioError


class Feed:
    def __init__(self, sample_rate: int = SAMPLE_RATE) -> None:
        ArrayReader(np.empty(0, np.float32), sample_rate)  # for its check of the rate
        self._rate, self._odd_byte = sample_rate, b""
        self._downmixer, self._resampler = Downmixer(lambda _: None), Resampler(SAMPLE_RATE)
        self._blocks = deque[Samples]()
        self._lock = threading.Lock()
        self.waiting = 0
        """Samples that have come and have not been taken."""

    def put(self, piece: "bytes | Array") -> None:
        """Add an array, or mono 16-bit little-endian PCM that may be cut anywhere."""
        if isinstance(piece, bytes | bytearray | memoryview):
            data = self._odd_byte + bytes(piece)
            piece, self._odd_byte = (
                np.frombuffer(data, "<i2", len(data) // 2),
                data[len(data) & ~1 :],
            )
        if not is_array(piece):
            raise AudioError(f"live audio is bytes or an array, not {type(piece).__name__}")
        for chunk in ArrayReader(piece, self._rate).chunks():
            self._add(self._downmixer.mix(chunk))

    def flush(self) -> None:
        """Release the last few samples, which the resampler holds back."""
        self._add(None)

    def take(self, count: int) -> Samples:
        with self._lock:
            parts, wanted = [np.empty(0, np.float32)], count
            while wanted and self._blocks:
                block = self._blocks.popleft()
                parts.append(block[:wanted])
                if len(block) > wanted:
                    self._blocks.appendleft(block[wanted:])
                wanted -= len(parts[-1])
            self.waiting -= count - wanted
        return np.concatenate(parts)

    def _add(self, chunk: Chunk | None) -> None:
        with self._lock:
            for block in self._resampler.flush() if chunk is None else self._resampler.push(chunk):
                self._blocks.append(block.copy())  # Callers often fill one buffer again and again.
                self.waiting += len(block)
