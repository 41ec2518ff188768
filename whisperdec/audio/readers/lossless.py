"""WAV, FLAC and AIFF files, read in large blocks by libsndfile."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from io import FileIO

import numpy as np
import soundfile

from whisperdec.audio.chunks import (
    INT16_PEAK,
    MAX_PEAK,
    Chunk,
    Notify,
    Samples,
    check_layout,
    check_scale,
    chunk_length,
    peak_of,
)
from whisperdec.audio.readers.containers import ContainerReader
from whisperdec.audio.readers.files import read_at

HEADER_BYTES = 512
# Two kinds of WAV are left to FFmpeg. One was written to a pipe: its sizes are all ones, and it may
# run past 4 GB. The other holds MP3 (format 0x55), for which libsndfile's decoder prints warnings.
SIGNATURE = re.compile(
    rb"fLaC|FORM.{4}AIF[FC]|(RIFF(?!\xff{4})|RF64).{4}WAVE(?!.*fmt .{4}\x55\x00)", re.DOTALL
)
UNKNOWN_LENGTH = 2**63 - 1
# Of floats at int16 scale, far more than this share are out of range.
STRAY_SHARE = 0.01


def is_lossless(file: FileIO) -> bool:
    return SIGNATURE.match(read_at(file, 0, HEADER_BYTES)) is not None


class LosslessReader:
    def __init__(self, file: FileIO, notify: Notify) -> None:
        self._file = file
        self._notify = notify
        file.seek(0)
        # libsndfile closes a descriptor that it fails to read, so it gets one of its own.
        self._sound = sound = soundfile.SoundFile(os.dup(file.fileno()))
        self.channels: int = sound.channels
        check_layout(sound.channels, sound.samplerate)
        self.duration = sound.frames / sound.samplerate if sound.frames < UNKNOWN_LENGTH else None

    def chunks(self) -> Iterator[Chunk]:
        sound = self._sound
        length = chunk_length(sound.channels, sound.samplerate)
        done = 0
        while done < sound.frames:
            try:
                samples = sound.read(length, dtype="float32", always_2d=True)
            except soundfile.LibsndfileError:
                break
            if not len(samples):
                break
            _check_scale(samples)
            done += len(samples)
            yield Chunk(np.ascontiguousarray(samples.T), sound.samplerate)
        if done < sound.frames or done == 0:
            yield from self._salvage(done)

    def close(self) -> None:
        self._sound.close()

    def _salvage(self, start: int) -> Iterator[Chunk]:
        """The samples from `start` on, by FFmpeg.

        libsndfile gives up at the first damaged FLAC frame or AIFF header. FFmpeg reads on.
        """
        with closing(ContainerReader(self._file, self._notify)) as reader:
            for samples, rate in reader.chunks():
                if start < samples.shape[1]:
                    yield Chunk(samples[:, start:], rate)
                start = max(0, start - samples.shape[1])


def _check_scale(samples: Samples) -> None:
    """Raise if floats are at int16 scale. A few stray values, or any beyond int16, are damage."""
    peak = peak_of(samples)
    if MAX_PEAK < peak <= INT16_PEAK and (abs(samples) > MAX_PEAK).mean() > STRAY_SHARE:
        check_scale(peak)
