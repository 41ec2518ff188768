"""What every reader of audio yields, and the limits that all of them keep."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from whisperdec.errors import AudioError

MIN_RATE = 1_000
MAX_RATE = 768_000
MAX_CHANNELS = 64
# Full scale is 1. Float recorders and lossy codecs overshoot it, but not by 30 dB.
MAX_PEAK = 32.0
INT16_PEAK = 2**15

CHUNK_SECONDS = 4
# Keeps a chunk small when it has many channels at a high rate.
MAX_CHUNK_VALUES = 2**21

Samples: TypeAlias = NDArray[np.float32]
# Takes a notice for the user.
Notify: TypeAlias = Callable[[str], None]

CUT_SHORT = "the file is cut short; the part that is there was read"
DAMAGED = "parts of the audio are damaged and were left out"


class Chunk(NamedTuple):
    """A few seconds of a recording as it is stored.

    `samples` is [channels, time]. The silence that fills a hole has no channels at all.
    """

    samples: Samples
    rate: int

    def channel(self, index: int) -> "Chunk":
        """One channel, which is silent if this part of the recording lacks it."""
        if index < len(self.samples):
            return Chunk(self.samples[index : index + 1], self.rate)
        return Chunk(np.zeros((1, self.samples.shape[1]), np.float32), self.rate)


class Reader(Protocol):
    """One pass over a recording. Its errors give the cause alone: the caller knows the name."""

    channels: int

    @property
    def duration(self) -> float | None:
        """The length in seconds, as the header claims it. Ask before reading."""

    def chunks(self) -> Iterator[Chunk]: ...

    def close(self) -> None: ...


def check_layout(channels: int, rate: int) -> None:
    if channels > MAX_CHANNELS:
        raise AudioError(f"{channels} channels are more than the limit of {MAX_CHANNELS}")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")


def check_scale(peak: float) -> None:
    if peak > MAX_PEAK:
        raise AudioError(
            f"float samples must lie between -1 and 1, but these reach {peak:.0f}; "
            f"if they are at int16 scale, divide them by {INT16_PEAK}"
        )


def peak_of(samples: Samples) -> float:
    """The largest amplitude, or NaN if any sample is NaN. Unlike `abs`, this makes no copy."""
    return float(np.maximum(samples.max(initial=0), -samples.min(initial=0)))


def chunk_length(channels: int, rate: int) -> int:
    return min(CHUNK_SECONDS * rate, MAX_CHUNK_VALUES // channels)


def to_float(samples: NDArray[Any]) -> Samples:
    """A float32 copy in which the full scale of an integer type is 1."""
    with np.errstate(over="ignore"):
        floats = samples.astype(np.float32, order="C")
    if samples.dtype.kind != "f":
        floats /= 2.0 ** (8 * samples.dtype.itemsize - 1)
    if samples.dtype.kind == "u":
        floats -= 1
    return floats
