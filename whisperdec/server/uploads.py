"""An uploaded file on its way through the model, held to the limit on its length."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import IO

import numpy as np
from starlette.requests import ClientDisconnect

from whisperdec.audio.chunks import Samples
from whisperdec.audio.source import SAMPLE_RATE, Audio
from whisperdec.options import Options
from whisperdec.pipeline.model import Model
from whisperdec.pipeline.recording.state import Update
from whisperdec.server.problems import Problem
from whisperdec.server.worker import Pace, Steps

LONG_SECONDS = 90
BLOCK_BYTES = 2**18


class _Decoded(Audio):
    """An upload that is decoded once, into `store`, so that its blocks cost next to nothing."""

    def __init__(
        self, upload: IO[bytes], store: IO[bytes], limit: float, has_left: Callable[[], bool]
    ) -> None:
        with upload:  # `Audio` makes a copy.
            super().__init__(upload)
        self._store, length = store, 0
        with self:
            check_duration(int(self.expected_duration or 0), limit)  # Headers are a little off.
            for block in super().blocks():
                if has_left():
                    raise ClientDisconnect
                length += len(block)
                check_duration(round(length / SAMPLE_RATE, 3), limit)
                store.write(block.tobytes())
        self.expected_duration: float = length / SAMPLE_RATE

    def blocks(self, channel: int | None = None) -> Iterator[Samples]:
        self._store.seek(0)
        while data := self._store.read(BLOCK_BYTES):
            yield np.frombuffer(data, np.float32).copy()


def check_duration(seconds: float, limit: float) -> None:
    if seconds > limit:
        message = f"the audio is longer than this server's limit of {limit:g} seconds"
        raise Problem(message, code="audio_too_long")


def updates(
    model: Model, upload: IO[bytes], options: Options, limit: float, has_left: Callable[[], bool]
) -> Steps[Update]:
    """Transcribe an upload. The last update has the transcript as its outcome.

    The first step decodes the file. A file can make that as slow as it likes, so take that step on
    another thread than the model's.
    """
    with tempfile.TemporaryFile() as store:
        # Mixing surround sound calls the speech detector, and so torch.
        with replace(model.threads, count=1).working():
            audio = _Decoded(upload, store, limit, has_left)
        yield None
        if audio.expected_duration > LONG_SECONDS:
            yield Pace.LONG
        with closing(model.turns([audio], options)) as turns:
            yield from turns
