"""Any recording as a stream of 16 kHz mono blocks."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import groupby
from typing import Self, TypeAlias, cast

import numpy as np

from whisperdec.audio.channels.crosstalk import without_crosstalk
from whisperdec.audio.channels.downmix import Downmixer
from whisperdec.audio.channels.multichannel import channel_blocks
from whisperdec.audio.chunks import DAMAGED, MAX_PEAK, Chunk, Reader, Samples, peak_of
from whisperdec.audio.readers.arrays import Array, ArrayReader, is_array
from whisperdec.audio.readers.files import STDIN, Encoded, open_file, size_of
from whisperdec.audio.readers.links import LinkReader, links_of
from whisperdec.audio.readers.tracks import check_track
from whisperdec.audio.resample import resample
from whisperdec.errors import AudioError, OptionError

SAMPLE_RATE = 16_000
STEREO = 2

# A few bytes can describe years of sound: a script for FFmpeg's tone generator, or an index that
# lists one packet over and over. Even digital silence in FLAC takes some 20 bytes a second.
FREE_SECONDS = 1800
MIN_BYTES_PER_SECOND = 4

CHANNELS_CHANGE = "the number of channels changes; a channel is silent wherever it is missing"

Source: TypeAlias = "Encoded | Array"


class Audio:
    """An open recording, which can be read any number of times, one pass after the other.

    `source` is a path, "-" for standard input, bytes, a binary file object (read from its current
    position, and left open), or an array or tensor at `sample_rate`, by default 16 kHz.
    `track` counts the audio tracks from 1; without it, the main one is read.
    """

    name: str
    """What to call the recording in messages."""
    channels: int
    """The number of channels. It rises during the first pass if a stream gains some midway."""
    expected_duration: float | None
    """Seconds, as the header claims: a hint for progress bars."""
    notices: list[str]
    """What the user should know about the audio. Complete once the last block has been read."""

    def __init__(
        self, source: Source, sample_rate: int | None = None, *, track: int | None = None
    ) -> None:
        self.name = _name(source)
        self.notices = []
        self._open: Callable[[], Reader]
        self._reader: Reader | None = None
        self._max_sound = math.inf
        with self._naming_errors(), ExitStack() as stack:
            if is_array(source):
                check_track(track)
                array = ArrayReader(source, SAMPLE_RATE if sample_rate is None else sample_rate)
                self._open = lambda: array
            elif sample_rate is None:
                file = stack.enter_context(open_file(cast(Encoded, source)))
                self._open = partial(LinkReader, links_of(file, self._notify), self._notify, track)
                self._max_sound = FREE_SECONDS + size_of(file) / MIN_BYTES_PER_SECOND
            else:
                raise OptionError(f"sample_rate is only for arrays; {self.name} states its own")
            with closing(self._open()) as reader:
                self.channels, self.expected_duration = reader.channels, reader.duration
            self._resources = stack.pop_all()

    def blocks(self, channel: int | None = None) -> Iterator[Samples]:
        """Float32 blocks of up to a few seconds, none empty, that join up to the player's clock.

        They hold a mix of all channels that favours speech. Or they hold one `channel`, counted
        from 1, without what bleeds into it from the others.
        """
        mono = self._mixed() if channel is None else self._channel(channel)
        with self._naming_errors():
            yield from resample(mono, SAMPLE_RATE)

    def close(self) -> None:
        self._end_pass()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _mixed(self) -> Iterator[Chunk]:
        downmixer = Downmixer(self._notify)
        for channels, run in groupby(self._chunks(), key=lambda chunk: len(chunk.samples)):
            yield from map(downmixer.mix, _ducked(run, channels))

    def _channel(self, number: int) -> Iterator[Chunk]:
        if number not in range(1, self.channels + 1):
            raise AudioError(f"it has no channel {number!r}; its last is channel {self.channels}")
        counts = set()
        for channels, run in groupby(self._chunks(), key=lambda chunk: len(chunk.samples)):
            counts.add(channels)
            if len(counts - {0}) > 1:
                self._notify(CHANNELS_CHANGE)
            # Also where the channel is missing, so that all of them keep the same length.
            blocks = channel_blocks(run, max(channels, number), SAMPLE_RATE)
            for samples in without_crosstalk(blocks, number - 1):
                yield Chunk(samples[None], SAMPLE_RATE)

    def _chunks(self) -> Iterator[Chunk]:
        # A decoder that is opened afresh gives the same samples again; one that seeks may not.
        self._end_pass()
        self._reader = reader = self._open()
        sound = 0.0
        for chunk in reader.chunks():
            if chunk.samples.size:  # The clock has its own limit for holes.
                sound += chunk.samples.shape[1] / chunk.rate
            if sound > self._max_sound:
                raise AudioError("it unpacks to far more audio than a file of its size can hold")
            self.channels = max(self.channels, len(chunk.samples))
            yield self._repaired(chunk)
            if self._reader is not reader:  # All passes share one position in the file.
                raise RuntimeError(f"{self.name} was closed or read again during this pass")

    def _end_pass(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _repaired(self, chunk: Chunk) -> Chunk:
        """The chunk with damaged floats silenced, since one NaN would spread through a window."""
        if peak_of(chunk.samples) <= MAX_PEAK:
            return chunk
        self._notify(DAMAGED)
        return Chunk(np.where(abs(chunk.samples) <= MAX_PEAK, chunk.samples, 0), chunk.rate)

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


def _ducked(chunks: Iterator[Chunk], channels: int) -> Iterator[Chunk]:
    if channels <= STEREO:
        return chunks
    from whisperdec.audio.channels.ducking import (
        duck,  # It needs torch, which other reading does not.
    )

    blocks = duck(channel_blocks(chunks, channels, SAMPLE_RATE))
    return (Chunk(block, SAMPLE_RATE) for block in blocks)


def _name(source: Source) -> str:
    if isinstance(source, str) and source == STDIN:
        return "standard input"
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    if not isinstance(path, str | os.PathLike):
        return f"<{type(source).__name__}>"
    name = os.fsdecode(path)
    # A line break in a name would split a one-line message.
    return name if name and name.isprintable() else repr(name)
