"""Going through a recording again without holding it in memory. A pipe can be read only once."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from whisperdec.audio.chunks import Samples
from whisperdec.audio.source import Audio, Source

BLOCK_BYTES = 2**20


class SpooledAudio(Audio):
    """A recording that is copied to `file` as it is read."""

    def __init__(
        self, source: Source, sample_rate: int | None, file: IO[bytes], *, track: int | None = None
    ) -> None:
        super().__init__(source, sample_rate, track=track)
        self._file = file

    def blocks(self, channel: int | None = None) -> Iterator[Samples]:
        self._file.seek(0)
        self._file.truncate()
        for block in super().blocks(channel):
            self._file.write(block.tobytes())
            yield block


def replay(file: IO[bytes]) -> Iterator[Samples]:
    file.seek(0)
    while data := file.read(BLOCK_BYTES):
        yield np.frombuffer(data, np.float32)
