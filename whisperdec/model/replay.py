"""Running a function of tensors eagerly, or by replaying its kernels as a CUDA graph does."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor

T = TypeVar("T")
Function = Callable[..., Sequence[Tensor]]
Recorder = Callable[[Callable[[], Sequence[Tensor]]], tuple[Callable[[], None], Sequence[Tensor]]]
"""Records a call, and gives the means to replay it and the tensors that each replay fills."""

MOST_RECORDINGS = 64


class Eager:
    """Runs each call as it comes."""

    fixed_shapes = False
    """Whether callers must keep to a few shapes, and ask the device nothing within a call."""

    def padded(self, items: Sequence[T]) -> Sequence[T]:
        """A batch, with its last item repeated up to a size that can be run."""
        return items

    def run(self, key: Hashable, function: Function, *inputs: Tensor) -> Sequence[Tensor]:
        """Call `function(*inputs)`, which must not change them. `key` names all else it uses."""
        return function(*inputs)


@dataclass
class _Recording:
    inputs: list[Tensor]
    replay: Callable[[], None]
    outputs: Sequence[Tensor]
    latest: Sequence[Tensor]
    """What `inputs` were last filled from."""


class Replaying(Eager):
    """Records a call the first time that its key and shapes are seen."""

    fixed_shapes = True

    def __init__(self, record: Recorder) -> None:
        self._record = record
        self._recordings = OrderedDict[Hashable, _Recording]()
        self._lock = threading.Lock()

    def padded(self, items: Sequence[T]) -> Sequence[T]:
        size = 1 << (len(items) - 1).bit_length()
        return [*items, *[items[-1]] * (size - len(items))]

    def run(self, key: Hashable, function: Function, *inputs: Tensor) -> Sequence[Tensor]:
        key = key, *(tensor.shape for tensor in inputs)
        with self._lock:
            if key not in self._recordings:
                fixed = [tensor.clone() for tensor in inputs]
                replay, outputs = self._record(lambda: function(*fixed))
                self._recordings[key] = _Recording(fixed, replay, outputs, inputs)
                if len(self._recordings) > MOST_RECORDINGS:
                    self._recordings.popitem(last=False)
            self._recordings.move_to_end(key)
            recording = self._recordings[key]
            for target, before, tensor in zip(
                recording.inputs, recording.latest, inputs, strict=True
            ):
                if tensor is not before:
                    target.copy_(tensor)
            recording.latest = inputs
            recording.replay()
            # Recordings share their memory, so the next replay of any may overwrite these.
            return [tensor.clone() for tensor in recording.outputs]
