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

from whisperdec.model.backend import Backend, Frames, Rows, Weights
from whisperdec.model.config import AUDIO_POSITIONS, Config
from whisperdec.model.replay import Eager
from whisperdec.model.thrift import EXACT, Thrift

MEMORY_FRAMES = AUDIO_POSITIONS + -AUDIO_POSITIONS % 128
"""Memories hold whole groups of frames."""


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


class Features(NamedTuple):
    """An encoded window."""

    frames: Tensor  # [1, frames, width], before the final norm
    counts: Tensor  # [frames]: how many of the window's 1500 each stands for


@dataclass(frozen=True)
class Cache:
    """The decoder's keys and values for some slots, allocated once and written in place."""

    lanes: int
    """Pasts for each slot. Beams have one each, and share the slot's memory."""
    frames: Frames
    memories: list[Any]
    pasts: list[Tensor]
    runner: Eager
    """For work on this cache, whose addresses a graph holds."""

    def copy_pasts(self, copies: Sequence[tuple[int, int, int]]) -> None:
        """Each copy is of one position: (to lane, from lane, position)."""
        if copies:
            targets, sources, positions = torch.tensor(copies, device=self.pasts[0].device).T
            for past in self.pasts:
                past[:, targets, :, positions] = past[:, sources, :, positions]


class Network:
    def __init__(
        self,
        config: Config,
        weights: Weights,
        backend: Backend,
        runner: Callable[[], Eager] = Eager,
    ) -> None:
        self.config, self.backend, self.device = config, backend, backend.device
        self.runner, self._new_runner = runner(), runner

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

    def encode(self, mel: Tensor, audio_frames: int = 0, thrift: Thrift = EXACT) -> Features:
        """Encode a 30 s mel [bins, 3000], in which only the first `audio_frames` * 20 ms vary."""
        if self.runner.steady:
            audio_frames, thrift = thrift.steadied(audio_frames)
        encode = partial(self._encode, audio_frames, thrift)
        inputs = (tensor.to(self.device) for tensor in (mel, *thrift.fold(audio_frames)))
        return Features(*self.runner.run((audio_frames, thrift), encode, *inputs))

    def new_cache(self, slots: int, lanes: int = 1, lasting: bool = True) -> Cache:
        """Graphs are worth capturing only for one that is `lasting`."""
        ops, heads = self.backend, self.config.heads
        bias = torch.zeros(slots, MEMORY_FRAMES, device=self.device)
        frames = Frames(torch.zeros(slots, dtype=torch.long, device=self.device), bias)
        memories = [ops.new_memory(slots, heads, MEMORY_FRAMES) for _ in self.decoder]
        pasts = [ops.new_past(slots * lanes, heads) for _ in self.decoder]
        return Cache(lanes, frames, memories, pasts, self._new_runner() if lasting else Eager())

    def listen(self, features: Features, cache: Cache, slot: int) -> None:
        """Make `features` what the decoder hears in `slot`."""
        lengths, bias = cache.frames
        lengths[slot], bias[slot] = len(features.counts), -torch.inf
        bias[slot, : len(features.counts)] = features.counts.log()
        for block, memory in zip(self.decoder, cache.memories, strict=True):
            self.backend.memorize(
                memory, slot, self.backend.linear(features.frames, block.cross_kv)
            )

    def decode(
        self,
        tokens: Tensor,
        starts: Tensor,
        cache: Cache,
        rows: Rows,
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
        for block, memory, past in zip(self.decoder, cache.memories, cache.pasts, strict=True):
            said = ops.attend_past(ops.linear(x, block.qkv), past, starts, lanes)
            x = ops.linear(said, block.out, residual=x)
            query = ops.linear(x, block.cross_q)
            if queries is not None:
                queries.append(query)
            heard = ops.attend(query.view(slots, -1, x.shape[2]), memory, cache.frames, rows)
            x = ops.linear(heard.reshape(x.shape), block.cross_out, residual=x)
            x = ops.mlp(x, block.up, block.down)
        return x

    def logits(self, hidden: Tensor) -> Tensor:
        return self.backend.linear(hidden, self.output)[..., : self.config.vocab_size].float()

    def _encode(
        self, audio_frames: int, thrift: Thrift, mel: Tensor, positions: Tensor, counts: Tensor
    ) -> Features:
        ops = self.backend
        x = self._convolve(mel, positions, audio_frames + thrift.whole)
        x += self.audio_positions.index_select(0, positions)
        for depth, block in enumerate(self.encoder, start=1):
            # The fastest attention kernels take no bias.
            bias = counts.log() if len(counts) < AUDIO_POSITIONS else None
            x = ops.linear(ops.attend_self(ops.linear(x, block.qkv), bias), block.out, residual=x)
            x = ops.mlp(x, block.up, block.down)
            if depth == thrift.merge_after:
                x, counts = thrift.merge(x, counts, audio_frames)
        return Features(x, counts)

    def _convolve(self, mel: Tensor, positions: Tensor, distinct: int) -> Tensor:
        """The two convolutions at `positions`. Past `distinct` frames the result stays the same."""
        mel = mel[:, : 2 * distinct + 2].to(self.backend.dtype)
        x = functional.pad(mel, (1, 1)).unfold(1, 3, 1).transpose(0, 1).flatten(1)
        filters, kept = (
            (self.mel_filter.flatten(1), self.mel_bias),
            positions.clamp(max=distinct - 1),
        )
        return functional.gelu(self.backend.convolve(x, *filters, self.downsample, kept))
