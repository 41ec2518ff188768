"""A small copy of a recording that any browser plays, and the outline of its waveform."""

import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from whisperdec.audio.chunks import Samples
from whisperdec.audio.readers.files import STDIN
from whisperdec.audio.source import SAMPLE_RATE, Audio, Source

# MP3 plays in every browser, and at a constant bit rate a seek lands where it was aimed.
BIT_RATE = 24_000
_EFFORT = {"compression_level": "7"}  # LAME's fast setting: half the time of its default
LAME_DELAY, _DELAY_FIELD = 576, 141
"""Samples before the sound, and where the 12 bits that state them lie in the Info header."""

PEAK_RATE = 50
_PEAK_SAMPLES = SAMPLE_RATE // PEAK_RATE


@dataclass(frozen=True)
class Preview:
    """An MP3 and a waveform, made from the model's input and so on the transcript's clock."""

    name: str
    """The file's name without its folders, which a shared page should not give away."""
    duration: float
    mp3: bytes
    peaks: bytes
    """The greatest amplitude in each `1 / peak_rate` seconds, where the loudest is 255."""
    peak_rate: int = PEAK_RATE


def preview(source: Source, sample_rate: int | None = None, *, track: int | None = None) -> Preview:
    """Read `source`, which is anything that `Audio` takes, once."""
    file, peaks, length = io.BytesIO(), [np.zeros(0, np.float32)], 0
    with (
        Audio(source, sample_rate, track=track) as audio,
        av.open(file, "w", format="mp3") as container,
    ):
        stream = container.add_stream("libmp3lame", SAMPLE_RATE, _EFFORT, layout="mono")
        stream.codec_context.bit_rate = BIT_RATE
        for block in _in_whole_peaks(audio.blocks()):
            peaks.append(np.maximum.reduceat(abs(block), range(0, len(block), _PEAK_SAMPLES)))
            container.mux(stream.encode(_frame(block, length)))
            length += len(block)
        container.mux(stream.encode(None))
    name = Path(source).name if isinstance(source, str | os.PathLike) and source != STDIN else ""
    mp3 = with_true_delay(file.getvalue())
    return Preview(name, length / SAMPLE_RATE, mp3, _bytes(np.concatenate(peaks)))


def with_true_delay(mp3: bytes) -> bytes:
    """Below 32 kHz, FFmpeg 9.1 puts 47 samples in the header, and players then run 33 ms late."""
    if (header := mp3.find(b"Info", 0, 512)) < 0:
        return mp3
    at = header + _DELAY_FIELD
    return mp3[:at] + bytes([LAME_DELAY >> 4, mp3[at + 1] & 15]) + mp3[at + 2 :]


def _in_whole_peaks(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """The same samples, cut so that no peak's stretch lies across two blocks."""
    rest = np.zeros(0, np.float32)
    for block in blocks:
        joined = np.concatenate([rest, block])
        whole, rest = np.split(joined, [len(joined) - len(joined) % _PEAK_SAMPLES])
        if len(whole):
            yield whole
    if len(rest):
        yield rest


def _frame(block: Samples, position: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(block[None].clip(-1, 1), format="fltp", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, position
    return frame


def _bytes(peaks: Samples) -> bytes:
    loudest = peaks.max(initial=0) or 1
    return bytes(np.rint(peaks / loudest * 255).astype(np.uint8))
