"""Matrices as small integers, with a scale for each run of 32 weights along a row.

What `Blocks` means is part of the file format. How `quantize` chooses the numbers is not.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

BLOCK = 32
Coding = Literal["int8", "q4_0", "q4_1"]

_MIDDLE = 8
"""The 4-bit code of zero, in blocks that have no minimum."""
_STRETCHES = (0.95, 1.0, 1.06)
"""First guesses at a block's step. Refining finds only the nearest optimum, so we try a few."""
_REFINEMENTS = 2
_BLOCKS_AT_ONCE = 2048
"""Blocks to fit at once: few enough to stay in the CPU's cache through the search."""


@dataclass(frozen=True)
class Blocks:
    codes: Tensor
    """int8 [rows, blocks, 32], or uint8 [rows, blocks, 16] with the earlier weight's bits low."""
    scales: Tensor
    """float16 [rows, blocks]"""
    minimums: Tensor | None = None
    """As `scales`."""

    def __post_init__(self) -> None:
        size = {torch.int8: BLOCK, torch.uint8: BLOCK // 2}.get(self.codes.dtype)
        numbers = [part for part in (self.scales, self.minimums) if part is not None]
        if self.codes.shape[2:] != (size,) or any(
            (part.dtype, part.shape) != (torch.half, self.codes.shape[:2]) for part in numbers
        ):
            raise ValueError("the codes and their scales do not fit together")

    @property
    def shape(self) -> torch.Size:
        rows, blocks = self.scales.shape
        return torch.Size((rows, blocks * BLOCK))

    def named(self, name: str) -> dict[str, Tensor]:
        """The tensors that stand for the matrix `name` in a file."""
        return {f"{name}.{key}": part for key, part in vars(self).items() if part is not None}

    def dequantize(self) -> Tensor:
        codes = self.codes
        if codes.dtype == torch.uint8:
            codes = torch.stack([codes & 15, codes >> 4], dim=-1).flatten(2).to(torch.int8)
            codes -= _MIDDLE if self.minimums is None else 0
        weights = codes.float().mul_(self.scales[..., None].float())
        if self.minimums is not None:
            weights += self.minimums[..., None].float()
        return weights.flatten(1)


def gather(tensors: dict[str, Tensor]) -> dict[str, Tensor | Blocks]:
    """Undo `Blocks.named` for each matrix in a file."""
    rest, matrices = dict(tensors), {}
    for name in [key.removesuffix(".codes") for key in tensors if key.endswith(".codes")]:
        parts = rest.pop(f"{name}.codes"), rest.pop(f"{name}.scales")
        matrices[name] = Blocks(*parts, rest.pop(f"{name}.minimums", None))
    return {**rest, **matrices}


def dense(weights: Tensor | Blocks) -> Tensor:
    return weights.dequantize() if isinstance(weights, Blocks) else weights


def quantize(matrix: Tensor, coding: Coding) -> Blocks:
    if coding == "int8":  # With 8 bits the plain choice is already far finer than the model needs.
        x = matrix.unflatten(1, (-1, BLOCK)).to(torch.float32, copy=True)
        scales = (x.amax(-1).maximum(-x.amin(-1)) / 127).half()
        x /= scales.where(scales != 0, 1)[..., None]
        return Blocks(x.round_().clamp_(-127, 127).to(torch.int8), scales)
    runs = matrix.reshape(-1, BLOCK).split(_BLOCKS_AT_ONCE)
    fitted = zip(*(_fit(run.float(), coding) for run in runs), strict=True)
    codes, scales, minimums = (
        torch.unflatten(torch.cat(parts), 0, (len(matrix), -1)) for parts in fitted
    )
    codes = (codes + (_MIDDLE if coding == "q4_0" else 0)).to(torch.uint8)
    codes = codes[..., 0::2] | codes[..., 1::2] << 4
    return Blocks(codes, scales[..., 0], minimums[..., 0] if coding == "q4_1" else None)


def _fit(x: Tensor, coding: Coding) -> tuple[Tensor, Tensor, Tensor]:
    """4-bit codes, scales and minimums for `x` [blocks, 32], with the least squared error found."""
    low, high = (0, 15) if coding == "q4_1" else (-_MIDDLE, _MIDDLE - 1)
    least, most = x.amin(-1, keepdim=True), x.amax(-1, keepdim=True)

    def nearest(scale: Tensor, minimum: Tensor) -> Tensor:
        return (x - minimum).div_(scale.where(scale != 0, 1)).round_().clamp_(low, high)

    stretch = torch.tensor(_STRETCHES)[:, None, None]
    if coding == "q4_1":
        scale = (most - least) / (high * stretch)
        minimum = (most + least - high * scale) / 2
    else:
        # The scale's sign gives the largest weight the longer side of the codes.
        scale = most.where(most > -least, least) / (low * stretch)
        minimum = torch.zeros_like(scale)
    for _ in range(_REFINEMENTS):
        scale, minimum = _regress(x, nearest(scale, minimum), intercept=coding == "q4_1")

    # The final codes make up for the rounding of what is stored.
    scale, minimum = scale.half().float(), minimum.half().float()
    codes = nearest(scale, minimum)
    errors = (codes * scale).add_(minimum).sub_(x).square_().sum(-1)
    best = errors.min(0).indices, torch.arange(len(x))
    return codes[best].to(torch.int8), scale[best].half(), minimum[best].half()


def _regress(x: Tensor, codes: Tensor, intercept: bool) -> tuple[Tensor, Tensor]:
    """The slope and intercept of the least-squares line from each block's codes to its weights."""
    centre, level = (part.mean(-1, keepdim=True) * intercept for part in (codes, x))
    codes = codes - centre
    slope = (codes * x).sum(-1, keepdim=True) / codes.square().sum(-1, keepdim=True).clamp(1e-6)
    return slope, level - slope * centre
