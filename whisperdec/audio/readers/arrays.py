"""Audio that is already in memory, as a numpy array or a torch tensor."""

import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from whisperdec.audio.chunks import (
    INT16_PEAK,
    MAX_RATE,
    MIN_RATE,
    Chunk,
    check_layout,
    check_scale,
    chunk_length,
    to_float,
)
from whisperdec.errors import AudioError, OptionError

if TYPE_CHECKING:
    import torch

Array: TypeAlias = "NDArray[Any] | torch.Tensor"

# A peak this low in a wide integer type means 16-bit values that were cast without scaling.
UNSCALED_PEAK = INT16_PEAK / 2**31


def is_array(source: object) -> TypeGuard[Array]:
    # Whoever holds a tensor has imported torch already.
    torch = sys.modules.get("torch")
    return isinstance(source, np.ndarray) or (
        torch is not None and isinstance(source, torch.Tensor)
    )


class ArrayReader:
    """Converts a chunk at a time, so the caller's array is neither changed nor copied whole."""

    def __init__(self, array: Array, rate: float) -> None:
        if not (isinstance(rate, int | float | np.number) and MIN_RATE <= rate <= MAX_RATE):
            raise OptionError(f"sample_rate must be from {MIN_RATE} to {MAX_RATE} Hz, not {rate!r}")
        self._rate = round(rate)
        self._array = _channels_first(array)
        self.channels = len(self._array)
        check_layout(self.channels, self._rate)
        self._check_values()
        self.duration: float | None = self._array.shape[1] / self._rate

    def chunks(self) -> Iterator[Chunk]:
        channels, length = self._array.shape
        step = chunk_length(channels, self._rate)
        for start in range(0, length, step):
            yield Chunk(to_float(_to_numpy(self._array[:, start : start + step])), self._rate)

    def close(self) -> None:
        pass

    def _check_values(self) -> None:
        dtype = _to_numpy(self._array[:, :0]).dtype
        if dtype.kind not in "fiu":
            raise AudioError(f"samples must be floats or integers, not {dtype}")
        peak = float(np.max([np.abs(chunk.samples).max() for chunk in self.chunks()], initial=0))
        if not math.isfinite(peak):
            raise AudioError("the samples include NaN or infinity")
        check_scale(peak)
        if dtype.kind != "f" and 0 < peak <= UNSCALED_PEAK:
            raise AudioError(
                f"the samples use almost none of the range of {dtype}; "
                "convert them to the type that they were recorded in, such as int16"
            )


def _channels_first(array: Array) -> Array:
    """A [channels, time] view. Time is the longer axis."""
    if 0 in array.shape:
        return array.reshape(1, 0)
    squeezed = array.squeeze()
    if squeezed.ndim > 2:
        raise AudioError(f"shape {tuple(array.shape)} has more axes than time and channels")
    if squeezed.ndim < 2:
        return squeezed.reshape(1, -1)
    return squeezed.T if squeezed.shape[0] > squeezed.shape[1] else squeezed


def _to_numpy(array: Array) -> NDArray[Any]:
    if isinstance(array, np.ndarray):
        return array
    # numpy has no bfloat16.
    return (array.float() if array.is_floating_point() else array).numpy(force=True)
