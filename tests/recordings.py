"""Recordings encoded on the spot for the audio tests, and the means to read them back."""

import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from whisperdec.audio.preview import with_true_delay
from whisperdec.audio.source import SAMPLE_RATE, Audio

ROOT = Path(__file__).parents[1]
GARDEN = ROOT / "samples" / "garden.wav"
FORMATS = ROOT.parent / "shared" / "speech" / "formats"
SPEECH = soundfile.read(GARDEN, dtype="float32")[0]
PCM = soundfile.read(GARDEN, dtype="int16")[0]
TONE = 0.3 * np.sin(np.arange(len(SPEECH), dtype=np.float32) / 5)

CODECS = [
    ("ogg", "libopus"),
    ("webm", "libopus"),
    ("mp3", "libmp3lame"),
    ("mp4", "aac"),
    ("matroska", "flac"),
    ("flac", "flac"),
    ("wav", "pcm_s16le"),
    ("aiff", "pcm_s16be"),
]


class Pipe:
    """A stream that can only be read, and only a little at a time."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def read(self, size):
        return self._data.read(min(size, 999))


def read(source, sample_rate=None, track=None):
    with Audio(source, sample_rate, track=track) as audio:
        return joined(audio.blocks()), audio.notices


def joined(blocks):
    blocks = list(blocks)
    assert all(b.dtype == np.float32 and b.ndim == 1 for b in blocks)
    assert all(0 < len(b) < 10 * SAMPLE_RATE for b in blocks)
    return np.concatenate([np.zeros(0, np.float32), *blocks])


def at_rate(samples, rate):
    length = len(samples) * rate // SAMPLE_RATE
    return (np.fft.irfft(np.fft.rfft(samples), length) * rate / SAMPLE_RATE).astype(np.float32)


def lossless(samples, rate=SAMPLE_RATE, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=format, subtype=subtype)
    return file.getvalue()


def packets(stream, samples, layout="mono"):
    frame = av.AudioFrame.from_ndarray(np.atleast_2d(samples), format="fltp", layout=layout)
    rate = stream.codec_context.rate
    frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
    return stream.encode(frame) + stream.encode(None)


def encode(format, codec, samples=SPEECH, rate=SAMPLE_RATE, layout="mono", retime=None, **options):
    """`retime` gives a packet its new time from its old one, in seconds, or None to drop it."""
    file = io.BytesIO()
    with av.open(file, "w", format=format, container_options=options) as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        for packet in packets(stream, samples, layout):
            if retime:
                if (time := retime(float(packet.pts * packet.time_base))) is None:
                    continue
                packet.pts = packet.dts = round(time / packet.time_base)
            container.mux(packet)
    return with_true_delay(file.getvalue()) if format == "mp3" else file.getvalue()


def video(*tracks, default=None, delay=0, tags=(), flags=(), format="matroska"):
    file = io.BytesIO()
    with av.open(file, "w", format=format) as container:
        picture = container.add_stream("mpeg4", rate=1, width=16, height=16)
        streams = [container.add_stream("flac", rate=SAMPLE_RATE, layout="mono") for _ in tracks]
        for stream, metadata in zip(streams, tags, strict=False):
            stream.metadata.update(metadata)
        for stream, disposition in zip(streams, flags, strict=False):
            stream.disposition = disposition
        if default is not None:
            streams[default].disposition |= av.stream.Disposition.default
        black = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")
        container.mux(picture.encode(black) + picture.encode(None))
        for stream, samples in zip(streams, tracks, strict=True):
            for packet in packets(stream, samples):
                packet.pts = packet.dts = packet.pts + round(delay / packet.time_base)
                container.mux(packet)
    return file.getvalue()


def assert_holds(samples, speech=SPEECH, at=0.0, within=0.0, gain=0.9):
    """`speech` is in `samples` at the time `at`, with its polarity and about its level."""
    size = 1 << (len(samples) + len(speech)).bit_length()
    match = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(speech, size).conj())
    lag = (match.argmax() + size // 2) % size - size // 2
    assert lag / SAMPLE_RATE == pytest.approx(at, abs=within + 1e-6)
    assert gain < match.max() / np.square(speech).sum() < 1.1
