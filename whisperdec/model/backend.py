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


class Slots(NamedTuple):
    """The cache slot of each row of a batch."""

    slots: Tensor
    span: slice
    """The run of slots that covers them all, known without asking the device."""

    @classmethod
    def of(cls, slots: list[int], device: torch.device) -> "Slots":
        return cls(torch.tensor(slots, device=device), slice(min(slots), max(slots) + 1))

    def lanes(self, held: int, used: int) -> "Slots":
        """The first `used` lanes of each slot, where a slot has `held`."""
        if held == 1:
            return self
        lanes = self.slots[:, None] * held + torch.arange(used, device=self.slots.device)
        return Slots(lanes.flatten(), slice(self.span.start * held, self.span.stop * held))


class AudioMask(NamedTuple):
    """Which encoder frames each slot holds."""

    lengths: Tensor
    bias: Tensor
    """[slots, capacity], added to attention scores; minus infinity past a slot's length."""


class Backend(Protocol):
    """The operations that a back end supplies, on activations of [rows, tokens, width].

    Layers and cross-attention KV caches have whatever layout the back end likes. A self-attention
    KV cache is always a tensor of [2, lanes, heads, positions, 64].
    """

    device: torch.device
    dtype: torch.dtype

    def layer(self, weights: Weights, name: str) -> Any:
        """Load a linear layer, with the layer norm before it if it has one."""

    def linear(self, x: Tensor, layer: Any, residual: Tensor | None = None) -> Tensor: ...

    def mlp(self, x: Tensor, up: Any, down: Any) -> Tensor:
        """`x + down(gelu(up(x)))`"""

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor, layer: Any, kept: Tensor) -> Tensor:
        """`gelu(x @ weight.T + bias)` for frames `x`, then `layer` as a convolution over them.

        That is three frames wide, with a stride of two, and is wanted at the positions `kept`.
        """

    def attend_self(self, qkv: Tensor, bias: Tensor | None) -> Tensor:
        """Attention among one window's frames, with `bias` [frames] added to the scores."""

    def new_cross_cache(self, slots: int, heads: int, capacity: int) -> Any: ...

    def store_cross(self, cross_cache: Any, slot: int, frames: Tensor) -> None:
        """Cache the keys and values that are the last columns of `frames` [1, frames, columns]."""

    def keys(self, cross_cache: Any, slot: int, length: int) -> Tensor:
        """A slot's keys, as float32 [heads, length, 64]. Each head's may be offset by a vector."""

    def attend(self, queries: Tensor, cross_cache: Any, frames: AudioMask, rows: Slots) -> Tensor:
        """Cross-attention to each row's cached frames, from the first columns of `queries`."""

    def new_self_cache(self, lanes: int, heads: int) -> Tensor: ...

    def attend_causal(self, qkv: Tensor, self_cache: Tensor, starts: Tensor, rows: Slots) -> Tensor:
        """Causal self-attention, after adding the tokens to each row's KV cache at `starts`."""


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor
    gain: Tensor | None = None
    shift: Tensor | None = None


@dataclass
class TorchBackend:
    """The plain torch back end. It runs on any device, and the others are tested against it."""

    device: torch.device
    dtype: torch.dtype
    head_width: int = HEAD_WIDTH
    """The width of a head. Only `attend_self` supports any but Whisper's."""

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

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor, layer: Layer, kept: Tensor
    ) -> Tensor:
        x = functional.pad(functional.gelu(functional.linear(x, weight, bias)), (0, 0, 1, 1))
        triples = x.flatten().unfold(0, 3 * x.shape[1], 2 * x.shape[1])
        return self.linear(triples.index_select(0, kept)[None], layer)

    def attend_self(self, qkv: Tensor, bias: Tensor | None) -> Tensor:
        mask = None if bias is None else bias[None, None, None].to(self.dtype)
        queries, keys, values = _split_heads(qkv, self.head_width).chunk(3, dim=1)
        return _join_heads(functional.scaled_dot_product_attention(queries, keys, values, mask))

    def new_cross_cache(self, slots: int, heads: int, capacity: int) -> Tensor:
        return self._zeros(2, slots, heads, capacity, HEAD_WIDTH)

    def store_cross(self, cross_cache: Tensor, slot: int, frames: Tensor) -> None:
        heads, length = cross_cache.shape[2], frames.shape[1]
        keys_and_values = _split_heads(frames)[0, -2 * heads :]
        cross_cache[:, slot, :, :length] = keys_and_values.unflatten(0, (2, heads))

    def keys(self, cross_cache: Tensor, slot: int, length: int) -> Tensor:
        return cross_cache[0, slot, :, :length].float()

    def attend(
        self, queries: Tensor, cross_cache: Tensor, frames: AudioMask, rows: Slots
    ) -> Tensor:
        length = self._reach(frames.lengths[rows.slots], cross_cache)
        bias = frames.bias[rows.slots, None, None, :length].to(self.dtype)
        heads = _split_heads(queries)[:, : cross_cache.shape[2]]
        return _join_heads(self._attend(heads, cross_cache[..., :length, :], bias, rows))

    def new_self_cache(self, lanes: int, heads: int) -> Tensor:
        return self._zeros(2, lanes, heads, TEXT_POSITIONS, HEAD_WIDTH)

    def attend_causal(self, qkv: Tensor, self_cache: Tensor, starts: Tensor, rows: Slots) -> Tensor:
        queries, keys, values = _split_heads(qkv).chunk(3, dim=1)
        positions = starts[:, None] + torch.arange(qkv.shape[1], device=self.device)
        self_cache[0, rows.slots[:, None], :, positions] = keys.transpose(1, 2)
        self_cache[1, rows.slots[:, None], :, positions] = values.transpose(1, 2)
        length = self._reach(positions + 1, self_cache)
        visible = torch.arange(length, device=self.device) <= positions[:, None, :, None]
        return _join_heads(self._attend(queries, self_cache[..., :length, :], visible, rows))

    def _zeros(self, *shape: int) -> Tensor:
        if self.device.type != "cpu":
            return torch.zeros(shape, device=self.device, dtype=self.dtype)
        # Unlike torch's zeros, numpy's take no memory until they are used.
        return torch.from_numpy(np.zeros(shape, f"i{self.dtype.itemsize}")).view(self.dtype)

    def _reach(self, lengths: Tensor, cache: Tensor) -> int:
        """How many of the cache's positions to read."""
        return int(lengths.max())

    def _attend(self, queries: Tensor, cache: Tensor, mask: Tensor, rows: Slots) -> Tensor:
        """Attend with the queries moved to their slots, since gathering slots would copy caches."""
        keys, values = cache[:, rows.span]
        places = rows.slots - rows.span.start
        owners = places.new_zeros(len(keys))
        owners[places] = torch.arange(len(places), device=self.device)
        mixed = functional.scaled_dot_product_attention(queries[owners], keys, values, mask[owners])
        return mixed[places]


def _split_heads(x: Tensor, width: int = HEAD_WIDTH) -> Tensor:
    return torch.unflatten(x, -1, (-1, width)).transpose(1, 2)


def _join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)
