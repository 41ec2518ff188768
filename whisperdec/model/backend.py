"""The few fused operations that the network is written against, and their plain torch form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.model.config import HEAD_WIDTH, NORM_EPSILON, TEXT_POSITIONS

Weights = Mapping[str, Tensor]


class Rows(NamedTuple):
    """The cache slot of each row of a batch."""

    slots: Tensor
    span: slice
    """The run of slots that covers them all, known without asking the device."""

    @classmethod
    def of(cls, slots: list[int], device: torch.device) -> "Rows":
        return cls(torch.tensor(slots, device=device), slice(min(slots), max(slots) + 1))


class Frames(NamedTuple):
    """Which encoder frames each slot holds."""

    lengths: Tensor
    bias: Tensor
    """[slots, capacity], added to attention scores; minus infinity past a slot's length."""


class Backend(Protocol):
    """Activations are tensors of [rows, tokens, width]. Layers and caches are the back end's own.

    A *memory* holds the keys and values of encoder frames, and a *past* those of decoded tokens.
    """

    device: torch.device
    dtype: torch.dtype

    def layer(self, weights: Weights, name: str) -> Any:
        """Load a linear layer, with the layer norm before it if it has one."""

    def linear(self, x: Tensor, layer: Any, residual: Tensor | None = None) -> Tensor: ...

    def mlp(self, x: Tensor, up: Any, down: Any) -> Tensor:
        """`x + down(gelu(up(x)))`"""

    def new_memory(self, slots: int, heads: int, capacity: int) -> Any: ...

    def memorize(self, memory: Any, slot: int, frames: Tensor) -> None:
        """Keep the keys and values that are the last columns of `frames` [1, frames, columns]."""

    def keys(self, memory: Any, slot: int, length: int) -> Tensor:
        """Float32 [heads, length, 64]. Each head's keys may all be moved by one vector."""

    def attend(self, queries: Tensor, memory: Any, frames: Frames, rows: Rows) -> Tensor:
        """Attend to a memory from the first columns of `queries`."""

    def new_past(self, slots: int, heads: int) -> Any: ...

    def attend_past(self, qkv: Tensor, past: Any, starts: Tensor, rows: Rows) -> Tensor:
        """Add tokens to each row's past from position `starts`, and attend to it causally."""


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor
    gain: Tensor | None = None
    shift: Tensor | None = None


@dataclass
class TorchBackend:
    """Runs on any device, and is the oracle for the other back ends."""

    device: torch.device
    dtype: torch.dtype

    def layer(self, weights: Weights, name: str) -> Layer:
        parts = {
            part: weights[key].to(self.device, self.dtype)
            for part in Layer._fields
            if (key := f"{name}.{part}") in weights
        }
        return Layer(**parts)

    def linear(self, x: Tensor, layer: Layer, residual: Tensor | None = None) -> Tensor:
        if layer.gain is not None:
            x = functional.layer_norm(x, x.shape[-1:], layer.gain, layer.shift, NORM_EPSILON)
        x = functional.linear(x, layer.weight, layer.bias)
        return x if residual is None else x.add_(residual)

    def mlp(self, x: Tensor, up: Layer, down: Layer) -> Tensor:
        return self.linear(functional.gelu(self.linear(x, up)), down, residual=x)

    def new_memory(self, slots: int, heads: int, capacity: int) -> Tensor:
        shape = (2, slots, heads, capacity, HEAD_WIDTH)
        if self.device.type != "cpu":
            return torch.zeros(shape, device=self.device, dtype=self.dtype)
        # Unlike torch's zeros, numpy's take no memory until they are used.
        return torch.from_numpy(np.zeros(shape, f"i{self.dtype.itemsize}")).view(self.dtype)

    def memorize(self, memory: Tensor, slot: int, frames: Tensor) -> None:
        heads, length = memory.shape[2], frames.shape[1]
        keys_and_values = _split_heads(frames)[0, -2 * heads :]
        memory[:, slot, :, :length] = keys_and_values.unflatten(0, (2, heads))

    def keys(self, memory: Tensor, slot: int, length: int) -> Tensor:
        return memory[0, slot, :, :length].float()

    def attend(self, queries: Tensor, memory: Tensor, frames: Frames, rows: Rows) -> Tensor:
        length = int(frames.lengths[rows.slots].max())
        bias = frames.bias[rows.span, None, None, :length].to(self.dtype)
        heads = _split_heads(queries)[:, : memory.shape[2]]
        return _attend_in_place(heads, memory[..., :length, :], bias, rows)

    def new_past(self, slots: int, heads: int) -> Tensor:
        return self.new_memory(slots, heads, TEXT_POSITIONS)

    def attend_past(self, qkv: Tensor, past: Tensor, starts: Tensor, rows: Rows) -> Tensor:
        queries, keys, values = _split_heads(qkv).chunk(3, dim=1)
        positions = starts[:, None] + torch.arange(qkv.shape[1], device=self.device)
        past[0, rows.slots[:, None], :, positions] = keys.transpose(1, 2)
        past[1, rows.slots[:, None], :, positions] = values.transpose(1, 2)
        length = int(positions.max()) + 1
        visible = torch.arange(length, device=self.device) <= _by_slot(positions, rows)[..., None]
        return _attend_in_place(queries, past[..., :length, :], visible[:, None], rows)


def _split_heads(x: Tensor) -> Tensor:
    return torch.unflatten(x, -1, (-1, HEAD_WIDTH)).transpose(1, 2)


def _by_slot(x: Tensor, rows: Rows) -> Tensor:
    spread = x.new_zeros(rows.span.stop - rows.span.start, *x.shape[1:])
    return spread.index_copy_(0, rows.slots - rows.span.start, x)


def _attend_in_place(queries: Tensor, cache: Tensor, mask: Tensor, rows: Rows) -> Tensor:
    """Bring the queries to their slots, since gathering the slots would copy whole caches."""
    keys, values = cache[:, rows.span]
    mixed = functional.scaled_dot_product_attention(_by_slot(queries, rows), keys, values, mask)
    return mixed[rows.slots - rows.span.start].transpose(1, 2).flatten(2)
