"""Any recording as a stream of 16 kHz mono blocks."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import IO, Self, TypeAlias, cast

import numpy as np
import soundfile

from whisperdec.audio.arrays import Array, ArrayReader, is_array
from whisperdec.audio.chunks import DAMAGED, MAX_PEAK, Chunk, Reader, Samples
from whisperdec.audio.containers import ContainerReader
from whisperdec.audio.downmix import Downmixer
from whisperdec.audio.files import STDIN, Encoded, open_file
from whisperdec.audio.lossless import LosslessReader, is_lossless
from whisperdec.audio.resample import resample
from whisperdec.errors import AudioError, OptionError

SAMPLE_RATE = 16_000

Source: TypeAlias = "Encoded | Array"


class Audio:
    """An open recording, to be read once.

    `source` is a path, "-" for standard input, bytes, a binary file object (read from its current
    position, and left open), or an array or tensor at `sample_rate`, by default 16 kHz.
    """

    name: str
    """What to call the recording in messages."""
    expected_duration: float | None
    """Seconds, as the header claims: a hint for progress bars."""
    notices: list[str]
    """What the user should know about the audio. Complete once the last block has been read."""

    def __init__(self, source: Source, sample_rate: int | None = None) -> None:
        self.name = _name(source)
        self.notices = []
        self._reader: Reader
        with self._naming_errors(), ExitStack() as stack:
            if is_array(source):
                rate = SAMPLE_RATE if sample_rate is None else sample_rate
                self._reader = ArrayReader(source, rate)
            elif sample_rate is None:
                file = stack.enter_context(open_file(cast(Encoded, source)))
                self._reader = stack.enter_context(closing(self._file_reader(file)))
            else:
                raise OptionError(f"sample_rate is only for arrays; {self.name} states its own")
            self._resources = stack.pop_all()
        self.expected_duration = self._reader.duration

    def blocks(self) -> Iterator[Samples]:
        """Float32 blocks of up to a few seconds, none empty, that join up to the player's clock."""
        downmixer = Downmixer(self._notify)
        mono = (downmixer.mix(self._repaired(chunk)) for chunk in self._reader.chunks())
        with self._naming_errors():
            yield from resample(mono, SAMPLE_RATE)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _file_reader(self, file: IO[bytes]) -> Reader:
        if is_lossless(file):
            # A WAV or AIFF file can wrap codecs that only FFmpeg knows.
            with suppress(soundfile.LibsndfileError):
                return LosslessReader(file, self._notify)
        return ContainerReader(file, self._notify)

    def _repaired(self, chunk: Chunk) -> Chunk:
        """Damaged floats are silenced: one NaN would spread through a whole window."""
        sound = np.abs(chunk.samples) <= MAX_PEAK
        if sound.all():
            return chunk
        self._notify(DAMAGED)
        return Chunk(np.where(sound, chunk.samples, 0), chunk.rate)

    def _notify(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (AudioError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise AudioError(f"cannot read {self.name}: {cause}") from error


def _name(source: Source) -> str:
    if isinstance(source, str) and source == STDIN:
        return "standard input"
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    if not isinstance(path, str | os.PathLike):
        return f"<{type(source).__name__}>"
    name = os.fsdecode(path)
    # A line break in a name would split a one-line message.
    return name if name and name.isprintable() else repr(name)
