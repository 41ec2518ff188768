"""Compressed audio and video, decoded by FFmpeg through PyAV."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard

from whisperdec.audio.chunks import (
    DAMAGED,
    Chunk,
    Notify,
    check_layout,
    chunk_length,
    to_float,
)
from whisperdec.audio.readers.clock import Clock
from whisperdec.audio.readers.files import File, read_at, size_of
from whisperdec.audio.readers.tracks import check_track, main_track
from whisperdec.audio.readers.truncation import END_TOLERANCE, find_loss
from whisperdec.errors import AudioError

# A demuxer often finds its place again after an error, but may also repeat it for ever.
MAX_DEMUX_ERRORS = 100
# Damage with no more frames than this after it may be the torn end of a file that is cut short.
MAX_TAIL_FRAMES = 8
# A recording without samples is a header and some padding.
MAX_EMPTY_BYTES = 2**14
# These store no timestamps. FFmpeg makes some up, and gets them wrong after a change of rate.
BARE_FORMATS = {"aac", "ac3", "dts", "eac3", "loas", "mp3"}
# These store how long each packet is, so the only real gap is that of a packet that fails.
GAPLESS_FORMATS = {"caf"}
SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
# Tags need not be UTF-8. PyAV 18, the last for Python 3.11, has to be told so.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
# So a playlist or a reference in the file can open no path or address.
NO_PROTOCOLS = {"protocol_whitelist": "none"}

# Why a file cannot be opened, judged by how it starts.
SIGNATURE_BYTES = 512
CAUSES = {
    rb"#EXTM3U|ffconcat|.*<MPD": "it is a playlist; name the recordings themselves",
    rb".{4}ftyp": "its MP4 index is missing or damaged, as when a recording or copy is broken off",
    rb"": "it is not audio or video in a known format, or is damaged",
}


class ContainerReader:
    """Reads one audio track, with silence wherever a player would play none."""

    def __init__(self, file: File, notify: Notify, track: int | None = None) -> None:
        self._file = file
        self._notify = notify
        self._container = container = _open(file)
        try:
            self._track = _choose_track(container, track)
        except AudioError:
            container.close()
            raise
        self._format, self._damaged = container.format.name, False
        self._decoded = self._decoded_after_damage = 0  # frames
        self._frames = self._decode()
        self.channels = self._track.codec_context.channels or self._peek_channels()
        self.duration = container.duration / av.time_base if container.duration else None

    def chunks(self) -> Iterator[Chunk]:
        origin = (self._container.start_time or 0) / av.time_base
        clock = Clock(origin, size_of(self._file), self._notify)
        # A frame is some 20 ms, so frames are gathered in C and reach numpy a chunk at a time.
        fifo = av.AudioFifo()
        rate = length = 0
        for frame, following in pairwise(chain(self._frames, [None])):
            assert frame is not None
            self._decoded += 1
            self._decoded_after_damage += self._damaged
            duration = frame.samples / frame.sample_rate
            time = self._time(frame)
            if gap := clock.place(time, duration, following.time if following else None):
                yield from _drain(fifo)
                yield from _silence(gap, frame)
            frame.pts = None  # The FIFO would refuse jitter.
            try:
                fifo.write(frame)
            except ValueError:  # The rate, layout or sample type has changed.
                yield from _drain(fifo)
                fifo = av.AudioFifo()
                fifo.write(frame)
                length = 0
            if not length:
                channels, rate = frame.layout.nb_channels, frame.sample_rate
                check_layout(channels, rate)
                length = chunk_length(channels, rate)
            if fifo.samples >= length:
                yield from _drain(fifo)
        yield from _drain(fifo)

        self._report_loss(clock.now)

    def close(self) -> None:
        self._container.close()

    def _time(self, frame: av.AudioFrame) -> float | None:
        """The frame's timestamp, if it can tell of a gap."""
        if self._format in BARE_FORMATS or (self._format in GAPLESS_FORMATS and not self._damaged):
            return None
        return frame.time

    def _report_loss(self, end: float) -> None:
        if self._decoded_after_damage > MAX_TAIL_FRAMES:
            self._notify(DAMAGED)
            return
        loss = find_loss(self._file, self._container, self._track, end, self._decoded)
        notice = loss or (DAMAGED if self._damaged else None)
        if not self._decoded and (notice or self._promises_audio()):
            raise AudioError("it is damaged: none of its audio can be decoded")
        if notice:
            self._notify(notice)

    def _promises_audio(self) -> bool:
        filled = (self.duration or 0) > END_TOLERANCE or size_of(self._file) > MAX_EMPTY_BYTES
        return filled and len(self._container.streams) == 1

    def _peek_channels(self) -> int:
        """The channel count of a track that starts too late in a broadcast for FFmpeg's probe."""
        first = list(islice(self._frames, 1))
        self._frames = chain(first, self._frames)
        return first[0].layout.nb_channels if first else 1

    def _decode(self) -> Iterator[av.AudioFrame]:
        decode = self._track.codec_context.decode
        # PCM of unstated length always ends in a short packet, which FFmpeg marks as corrupt.
        packetised = not self._track.codec_context.name.startswith("pcm_")
        for _ in range(MAX_DEMUX_ERRORS):
            try:
                for packet in self._container.demux(self._track):
                    self._damaged |= packetised and packet.is_corrupt
                    try:
                        yield from decode(packet)
                    except av.FFmpegError:
                        self._damaged = True
                return
            except av.FFmpegError:
                self._damaged = True


class _Input:
    """Wraps a file for FFmpeg, so that a seek to a damaged index's offset fails without raising."""

    def __init__(self, file: File) -> None:
        # PyAV swallows a Ctrl-C that arrives in Python code, so reads go straight to the file.
        self.read, self._seek, self.tell = file.read, file.seek, file.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except OSError:
            return -1


def _open(file: File) -> InputContainer:
    file.seek(0)
    try:
        opened = av.open(_Input(file), "r", container_options=NO_PROTOCOLS, **ANY_TAGS)
        return cast(InputContainer, opened)
    except av.FFmpegError as error:
        start = read_at(file, 0, SIGNATURE_BYTES)
        causes = (cause for mark, cause in CAUSES.items() if re.match(mark, start, re.DOTALL))
        raise AudioError(next(causes)) from error


def _choose_track(container: InputContainer, number: int | None) -> av.AudioStream:
    if not (tracks := container.streams.audio):
        raise AudioError("it has no audio track")
    check_track(number, [track.metadata for track in tracks])
    track = main_track(tracks) if number is None else tracks[number - 1]
    if (codec := track.codec_context) is None:
        raise AudioError("its audio track uses a codec that cannot be decoded")
    if codec.sample_rate:  # Some streams state it only in their frames.
        check_layout(codec.channels, codec.sample_rate)
    for stream in container.streams:
        if stream is not track:
            stream.discard = Discard.all
    return track


def _drain(fifo: av.AudioFifo) -> Iterator[Chunk]:
    if frame := fifo.read():
        dtype = SAMPLE_TYPES[frame.format.packed.name]
        channels = frame.layout.nb_channels
        planes = cast(Sequence[bytes], frame.planes)  # They are buffers, though not typed as such.
        count = frame.samples * channels // len(planes)
        samples = np.stack([np.frombuffer(plane, dtype, count) for plane in planes])
        if frame.format.is_packed:
            samples = samples.reshape(-1, channels).T
        yield Chunk(to_float(samples), frame.sample_rate)


def _silence(seconds: float, like: av.AudioFrame) -> Iterator[Chunk]:
    rate = like.sample_rate
    check_layout(1, rate)
    total, step = round(seconds * rate), chunk_length(1, rate)
    for start in range(0, total, step):
        yield Chunk(np.zeros((0, min(step, total - start)), np.float32), rate)
