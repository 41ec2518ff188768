"""An uploaded file on its way through the model, held to the limit on its length."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from starlette.datastructures import UploadFile

from whisperdec.audio.chunks import Samples
from whisperdec.audio.source import SAMPLE_RATE, Audio
from whisperdec.errors import AudioError
from whisperdec.options import Options
from whisperdec.pipeline.model import Model
from whisperdec.pipeline.recording import Update
from whisperdec.server.problems import Problem
from whisperdec.server.worker import Pace, Steps

LONG_SECONDS = 90
LEAST_BYTES_PER_SECOND = 1000
"""Of speech in practice. Anything smaller with a false header is caught while it is transcribed."""


class _Limited(Audio):
    def __init__(self, upload: UploadFile, limit: float) -> None:
        with upload.file:  # `Audio` makes a copy.
            super().__init__(upload.file)
        self._limit, self.seconds_read = limit, 0.0

    def blocks(self, channel: int | None = None) -> Iterator[Samples]:
        check_duration(int(self.expected_duration or 0), self._limit)  # Headers are a little off.
        self.seconds_read = 0.0
        for block in super().blocks(channel):
            self.seconds_read += len(block) / SAMPLE_RATE
            check_duration(round(self.seconds_read, 3), self._limit)
            yield block


def check_duration(seconds: float, limit: float) -> None:
    if seconds > limit:
        message = f"the audio is longer than this server's limit of {limit:g} seconds"
        raise Problem(message, code="audio_too_long")


def updates(model: Model, upload: UploadFile, options: Options, limit: float) -> Steps[Update]:
    """The last update has the transcript as its outcome."""
    with _Limited(upload, limit) as audio, closing(model.turns([audio], options)) as turns:
        # Measuring costs a second decoding, so it is only for files that may well be too long.
        if not audio.expected_duration or (upload.size or 0) > limit * LEAST_BYTES_PER_SECOND:
            yield from (None for _ in audio.blocks())
            audio.expected_duration = audio.seconds_read
        long = False
        for update in chain([None], turns):  # A long file gives way before its first window.
            if update and isinstance(update.outcome, AudioError):
                raise update.outcome
            if not long and max(audio.expected_duration, audio.seconds_read) > LONG_SECONDS:
                long = True
                yield Pace.LONG
            yield update
