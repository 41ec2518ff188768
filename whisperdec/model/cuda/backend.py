"""The torch back end, with decoder attention in Triton and an int8 cross-attention KV cache."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from whisperdec.model.backend import AudioMask, Slots, TorchBackend
from whisperdec.model.config import HEAD_WIDTH
from whisperdec.model.cuda import kernels


class Stored(NamedTuple):
    values: Tensor
    scales: Tensor | None = None


class TritonBackend(TorchBackend):
    def new_cross_cache(self, slots: int, heads: int, capacity: int) -> Any:
        # Every step reads all of it, so its size sets the pace of a full batch.
        scales = torch.empty(2, slots, heads, capacity, device=self.device)
        return Stored(scales.new_empty(*scales.shape, HEAD_WIDTH, dtype=torch.int8), scales)

    def store_cross(self, cross_cache: Any, slot: int, frames: Tensor) -> None:
        slots, starts = (torch.full([1], value, device=self.device) for value in (slot, 0))
        self._launch(kernels.store, frames, slots, starts, cross_cache)

    def keys(self, cross_cache: Any, slot: int, length: int) -> Tensor:
        codes, scales = (part[0, slot, :, :length] for part in cross_cache)
        return torch.mul(codes, scales[..., None])

    def attend(self, queries: Tensor, cross_cache: Any, frames: AudioMask, rows: Slots) -> Tensor:
        return self._attention(queries, rows, frames.lengths, cross_cache, frames.bias)

    def attend_causal(self, qkv: Tensor, self_cache: Tensor, starts: Tensor, rows: Slots) -> Tensor:
        self._launch(kernels.store, qkv, rows.slots, starts, Stored(self_cache))
        return self._attention(qkv, rows, starts, Stored(self_cache), None)

    def _attention(
        self, queries: Tensor, rows: Slots, bounds: Tensor, cache: Stored, bias: Tensor | None
    ) -> Tensor:
        out = queries.new_empty(*queries.shape[:2], cache.values.shape[2] * HEAD_WIDTH)
        self._launch(kernels.attend, queries, rows.slots, bounds, cache, bias, out)
        return out

    def _launch(
        self, kernel: Any, source: Tensor, slots: Tensor, bounds: Tensor, cache: Stored, *rest: Any
    ) -> None:
        (count, tokens, columns), (_, held, heads, capacity, _) = source.shape, cache.values.shape
        grid = count, heads, -(-tokens // kernels.TOKENS.value)
        source, slots, bounds = (tensor.contiguous() for tensor in (source, slots, bounds))
        # Triton launches on the current device, wherever the tensors are.
        with torch.cuda.device_of(source):
            kernel[grid](
                source, tokens, columns, slots, bounds, *cache, capacity, held * heads * capacity,
                *rest,
            )  # fmt: skip
