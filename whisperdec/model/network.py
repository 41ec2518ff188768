"""Whisper's encoder and decoder, written once against a back end's fused operations.

The network holds only weights. Whatever a transcription changes lives in a `Cache`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.model.backend import AudioMask, Backend, Slots, Weights
from whisperdec.model.config import AUDIO_POSITIONS, Config
from whisperdec.model.frame_reduction import EXACT, FrameReduction
from whisperdec.model.pacing import ON_CPU, Pacing
from whisperdec.model.replay import Eager

CROSS_POSITIONS = AUDIO_POSITIONS + -AUDIO_POSITIONS % 128
"""Positions in a cross-attention KV cache, rounded up to whole groups of frames."""


class EncoderBlock(NamedTuple):
    qkv: Any
    out: Any
    up: Any
    down: Any


class DecoderBlock(NamedTuple):
    qkv: Any
    out: Any
    cross_q: Any
    cross_kv: Any
    cross_out: Any
    up: Any
    down: Any


class EncoderInput(NamedTuple):
    mel: Tensor  # [bins, 3000]
    audio_frames: int = 0
    """How many of its 20 ms frames are audio rather than padding."""
    reduction: FrameReduction = EXACT


class Features(NamedTuple):
    """An encoded window."""

    frames: Tensor  # [1, frames, width], before the final norm
    counts: Tensor  # [frames]: how many of the window's 1500 each stands for


@dataclass(frozen=True)
class Cache:
    """The decoder's keys and values for some slots, allocated once and written in place."""

    lanes: int
    """Self-attention KV caches in a slot: one for each beam. Beams share the cross-attention one.
    """
    audio_mask: AudioMask
    cross_caches: list[Any]
    self_caches: list[Tensor]
    runner: Eager
    """Runs the work on this cache. Each cache has its own, since a graph holds its addresses."""

    def copy_self_caches(self, copies: Sequence[tuple[int, int, int]]) -> None:
        """Copy keys and values between lanes. Each copy is (to lane, from lane, position)."""
        if copies:
            targets, sources, positions = torch.tensor(copies, device=self.self_caches[0].device).T
            for self_cache in self.self_caches:
                self_cache[:, targets, :, positions] = self_cache[:, sources, :, positions]


class Network:
    def __init__(
        self,
        config: Config,
        weights: Weights,
        backend: Backend,
        runner: Callable[[], Eager] = Eager,
        pacing: Pacing = ON_CPU,
    ) -> None:
        self.config, self.backend, self.device = config, backend, backend.device
        self.runner, self._new_runner = runner(), runner
        self.pacing = pacing

        def tensor(name: str) -> Tensor:
            return weights[name].to(backend.device, backend.dtype)

        def layers(name: str, parts: tuple[str, ...]) -> list[Any]:
            return [backend.layer(weights, f"{name}.{part}") for part in parts]

        self.mel_filter, self.mel_bias = tensor("mel_filter"), tensor("mel_bias")
        self.audio_positions = tensor("audio_positions")
        self.text_positions = tensor("text_positions")
        self.embeddings = weights["embeddings"].to(backend.device)
        self.downsample = backend.layer(weights, "downsample")
        self.output = backend.layer(weights, "logits")
        self.encoder = [
            EncoderBlock(*layers(f"encoder.{index}", EncoderBlock._fields))
            for index in range(config.encoder_layers)
        ]
        self.decoder = [
            DecoderBlock(*layers(f"decoder.{index}", DecoderBlock._fields))
            for index in range(config.decoder_layers)
        ]

    def encode_batch(self, windows: Sequence[EncoderInput]) -> list[Features]:
        """Encode windows together. They share each linear layer, and each attends to itself."""
        shapes, tensors = [], list[Tensor]()
        for mel, audio_frames, reduction in windows:
            if self.runner.fixed_shapes:
                audio_frames, reduction = reduction.in_fixed_shape(audio_frames)
            shapes.append((audio_frames, reduction))
            tensors += (tensor.to(self.device) for tensor in (mel, *reduction.fold(audio_frames)))
        # A batch hides the cost of launching kernels, and would need a graph for each shape.
        runner = self.runner if len(windows) == 1 else Eager()
        outputs = runner.run(tuple(shapes), partial(self._encode, shapes), *tensors)
        return list(map(Features, outputs[: len(windows)], outputs[len(windows) :]))

    def new_cache(self, slots: int, lanes: int = 1) -> Cache:
        ops, heads = self.backend, self.config.heads
        bias = torch.zeros(slots, CROSS_POSITIONS, device=self.device)
        mask = AudioMask(torch.zeros(slots, dtype=torch.long, device=self.device), bias)
        cross_caches = [ops.new_cross_cache(slots, heads, CROSS_POSITIONS) for _ in self.decoder]
        self_caches = [ops.new_self_cache(slots * lanes, heads) for _ in self.decoder]
        return Cache(lanes, mask, cross_caches, self_caches, self._new_runner())

    def cache_audio(self, windows: Sequence[Features], cache: Cache, slots: Sequence[int]) -> None:
        """Store each window's cross-attention keys and values in its slot."""
        ops, (lengths, bias) = self.backend, cache.audio_mask
        sizes = [len(window.counts) for window in windows]
        for slot, size, window in zip(slots, sizes, windows, strict=True):
            lengths[slot], bias[slot] = size, -torch.inf
            bias[slot, :size] = window.counts.log()
        frames = _packed([window.frames.to(self.device, ops.dtype) for window in windows])
        for block, cross_cache in zip(self.decoder, cache.cross_caches, strict=True):
            projected = ops.linear(frames, block.cross_kv).split(sizes, dim=1)
            for slot, keys_and_values in zip(slots, projected, strict=True):
                ops.store_cross(cross_cache, slot, keys_and_values)

    def decode(
        self,
        tokens: Tensor,
        starts: Tensor,
        cache: Cache,
        rows: Slots,
        queries: list[Tensor] | None = None,
    ) -> Tensor:
        """Hidden states for `tokens` [sequences, count], each one's first at position `starts`.

        The slots in `rows` have the same number of sequences, one slot's after another's.
        Each layer's cross-attention queries are appended to `queries`, if given.
        """
        ops, slots = self.backend, len(rows.slots)
        lanes = rows.lanes(cache.lanes, len(tokens) // slots)
        positions = starts[:, None] + torch.arange(tokens.shape[1], device=self.device)
        x = self.embeddings[tokens].to(ops.dtype) + self.text_positions[positions]
        for block, cross_cache, self_cache in zip(
            self.decoder, cache.cross_caches, cache.self_caches, strict=True
        ):
            attended = ops.attend_causal(ops.linear(x, block.qkv), self_cache, starts, lanes)
            x = ops.linear(attended, block.out, residual=x)
            query = ops.linear(x, block.cross_q)
            if queries is not None:
                queries.append(query)
            crossed = ops.attend(
                query.view(slots, -1, x.shape[2]), cross_cache, cache.audio_mask, rows
            )
            x = ops.linear(crossed.reshape(x.shape), block.cross_out, residual=x)
            x = ops.mlp(x, block.up, block.down)
        return x

    def logits(self, hidden: Tensor) -> Tensor:
        return self.backend.linear(hidden, self.output)[..., : self.config.vocab_size].float()

    def _encode(
        self, shapes: Sequence[tuple[int, FrameReduction]], *tensors: Tensor
    ) -> list[Tensor]:
        """Take each window's mel, positions and counts. Return all frames, and then all counts."""
        ops, counts = self.backend, list(tensors[2::3])
        parts = [
            self._convolve(mel, positions, audio_frames + reduction.whole)
            + self.audio_positions.index_select(0, positions)
            for (audio_frames, reduction), mel, positions in zip(
                shapes, tensors[::3], tensors[1::3], strict=True
            )
        ]
        for depth, block in enumerate(self.encoder, start=1):
            x, sizes = _packed(parts), list(map(len, counts))
            # The fastest attention kernels take no bias.
            biases = [each.log() if len(each) < AUDIO_POSITIONS else None for each in counts]
            mixed = map(ops.attend_self, ops.linear(x, block.qkv).split(sizes, dim=1), biases)
            x = ops.linear(_packed(list(mixed)), block.out, residual=x)
            parts = list(ops.mlp(x, block.up, block.down).split(sizes, dim=1))
            for i, (audio_frames, reduction) in enumerate(shapes):
                if depth == reduction.merge_after:
                    parts[i], counts[i] = reduction.merge(parts[i], counts[i], audio_frames)
        return [*parts, *counts]

    def _convolve(self, mel: Tensor, positions: Tensor, distinct: int) -> Tensor:
        """The two convolutions at `positions`. Past `distinct` frames the result stays the same."""
        mel = mel[:, : 2 * distinct + 2].to(self.backend.dtype)
        x = functional.pad(mel, (1, 1)).unfold(1, 3, 1).transpose(0, 1).flatten(1)
        filters, kept = (
            (self.mel_filter.flatten(1), self.mel_bias),
            positions.clamp(max=distinct - 1),
        )
        return functional.gelu(self.backend.convolve(x, *filters, self.downsample, kept))


def _packed(windows: Sequence[Tensor]) -> Tensor:
    """Several windows' frames [1, frames, width], one after another."""
    return windows[0] if len(windows) == 1 else torch.cat(list(windows), dim=1)
