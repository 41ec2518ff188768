"""The fused operations on the int8 kernels: tensors in and out, numpy views within."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.model import backend
from whisperdec.model.backend import AudioMask, Weights
from whisperdec.model.config import HEAD_WIDTH, TEXT_POSITIONS
from whisperdec.model.int8 import kernels
from whisperdec.model.int8.kernels import Array, CrossCache, Layer
from whisperdec.model.int8.pool import Board, pool_of
from whisperdec.model.int8.products import GROUP, OFFSET, PANEL, Panels
from whisperdec.model.threads import current_count

_NO_NORM = torch.empty(0)
_NO_RESIDUAL = np.empty((0, 0), np.float32)


def quantize_layer(name: str, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
    """The tensors that stand in for a weight and a bias, with outputs padded to a group."""
    spare = -len(weight) % GROUP
    weight = functional.pad(weight.float(), (0, 0, 0, spare)).contiguous()
    panels = _new_panels((), len(weight), weight.shape[1] // GROUP, GROUP)
    kernels.pack_weights(_board(), weight.numpy(), panels)
    return {
        f"{name}.codes": torch.from_numpy(panels.codes),
        f"{name}.scales": torch.from_numpy(panels.scales),
        f"{name}.bias": functional.pad(bias.float(), (0, spare)),
    }


class Int8Backend:
    device = torch.device("cpu")
    dtype = torch.float32

    def layer(self, weights: Weights, name: str) -> Layer:
        return Layer(*(weights.get(f"{name}.{part}", _NO_NORM).numpy() for part in Layer._fields))

    def linear(self, x: Tensor, layer: Layer, residual: Tensor | None = None) -> Tensor:
        rows, added = _rows(x), _NO_RESIDUAL if residual is None else _rows(residual)
        out = np.empty((len(rows), len(layer.bias)), np.float32)
        kernels.linear(_board(), rows, layer, added, out)
        return torch.from_numpy(out.reshape(*x.shape[:-1], -1))

    def mlp(self, x: Tensor, up: Layer, down: Layer) -> Tensor:
        out = np.empty_like(rows := _rows(x))
        kernels.mlp(_board(), rows, up, down, out)
        return torch.from_numpy(out.reshape(x.shape))

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor, layer: Layer, kept: Tensor
    ) -> Tensor:
        out = np.empty((len(kept), len(layer.bias)), np.float32)
        columns = _rows(weight.T)
        kernels.convolve(_board(), _rows(x), columns, bias.numpy(), layer, kept.numpy(), out)
        return torch.from_numpy(out)[None]

    def attend_self(self, qkv: Tensor, bias: Tensor | None) -> Tensor:
        length, heads = qkv.shape[1], qkv.shape[2] // (3 * HEAD_WIDTH)
        bias = torch.zeros(length) if bias is None else bias
        bias = functional.pad(bias, (0, -length % GROUP), value=-torch.inf)
        cross_cache = self.new_cross_cache(1, heads, len(bias))
        self.store_cross(cross_cache, 0, qkv)
        frames = AudioMask(torch.tensor([length]), bias[None])
        return self.attend(qkv, cross_cache, frames, backend.Slots.of([0], self.device))

    def new_cross_cache(self, slots: int, heads: int, capacity: int) -> CrossCache:
        keys = _new_panels((slots, heads), capacity, 1, HEAD_WIDTH)
        values = _new_panels((slots, heads), HEAD_WIDTH, capacity // GROUP, GROUP)
        return CrossCache(*keys, *values)

    def store_cross(self, cross_cache: CrossCache, slot: int, frames: Tensor) -> None:
        kernels.pack_cross_cache(_board(), frames.numpy()[0], cross_cache, slot)

    def keys(self, cross_cache: CrossCache, slot: int, length: int) -> Tensor:
        panels = slice(-(-length // PANEL))
        # Turn whole words of four codes, which is quicker than turning bytes.
        words = torch.from_numpy(cross_cache.keys[slot, :, panels, 0]).view(torch.int32)
        codes = (
            torch.unflatten(words, 2, (-1, PANEL))
            .transpose(2, 3)
            .contiguous()
            .flatten(1, 2)
            .view(torch.uint8)
        )
        scales = torch.from_numpy(cross_cache.key_scales[slot, :, panels]).flatten(1)
        return codes.float().sub_(OFFSET).mul_(scales[..., None])[:, :length]

    def attend(
        self, queries: Tensor, cross_cache: CrossCache, frames: AudioMask, rows: backend.Slots
    ) -> Tensor:
        out = np.empty((*queries.shape[:2], cross_cache.keys.shape[1] * HEAD_WIDTH), np.float32)
        bias, lengths = frames.bias.numpy(), frames.lengths.numpy()
        kernels.attend(
            _board(), queries.numpy(), rows.slots.numpy(), cross_cache, bias, lengths, out
        )
        return torch.from_numpy(out)

    def new_self_cache(self, lanes: int, heads: int) -> Tensor:
        return torch.empty(2, lanes, heads, TEXT_POSITIONS, HEAD_WIDTH, dtype=self.dtype)

    def attend_causal(
        self, qkv: Tensor, self_cache: Tensor, starts: Tensor, rows: backend.Slots
    ) -> Tensor:
        out = np.empty((*qkv.shape[:2], qkv.shape[2] // 3), np.float32)
        arrays = (tensor.numpy() for tensor in (qkv, rows.slots, starts, self_cache))
        kernels.attend_causal(_board(), *arrays, out)
        return torch.from_numpy(out)


def _board() -> Board:
    return pool_of(current_count()).board()


def _rows(x: Tensor) -> Array:
    return x.contiguous().numpy().reshape(-1, x.shape[-1])


def _new_panels(leading: tuple[int, ...], columns: int, groups: int, size: int) -> Panels:
    # torch aligns to cache lines, which numpy does not.
    shape = (*leading, columns // PANEL, groups)
    codes = torch.empty(*shape, size * PANEL, dtype=torch.uint8)
    return Panels(codes.numpy(), torch.empty(*shape, PANEL, dtype=torch.float32).numpy())
