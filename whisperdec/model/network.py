"""Whisper's encoder and decoder, written once against a back end's fused operations.

The network holds only weights. Whatever a transcription changes lives in a `Cache`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.model.backend import Backend, Frames, Rows, Weights
from whisperdec.model.config import AUDIO_POSITIONS, Config
from whisperdec.model.thrift import EXACT, Thrift

FRAME_GROUP = 128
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

    frames: Frames
    memories: list[Any]
    pasts: list[Any]


class Network:
    def __init__(self, config: Config, weights: Weights, backend: Backend) -> None:
        self.config, self.backend, self.device = config, backend, backend.device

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
        ops = self.backend
        positions, counts = (part.to(self.device) for part in thrift.fold(audio_frames))
        x = self._convolve(mel, positions, audio_frames + thrift.whole)
        x += self.audio_positions.index_select(0, positions)

        frames, row = self._new_frames(1, len(counts)), Rows.of([0], self.device)
        _set_frames(frames, 0, counts)
        memory = ops.new_memory(1, self.config.heads, frames.bias.shape[1])
        for depth, block in enumerate(self.encoder, start=1):
            qkv = ops.linear(x, block.qkv)
            ops.memorize(memory, 0, qkv)
            x = ops.linear(ops.attend(qkv, memory, frames, row), block.out, residual=x)
            x = ops.mlp(x, block.up, block.down)
            if depth == thrift.merge_after:
                x, counts = thrift.merge(x, counts, audio_frames)
                _set_frames(frames, 0, counts)
        return Features(x, counts)

    def new_cache(self, slots: int) -> Cache:
        ops, heads = self.backend, self.config.heads
        frames = self._new_frames(slots, AUDIO_POSITIONS)
        memories = [ops.new_memory(slots, heads, frames.bias.shape[1]) for _ in self.decoder]
        return Cache(frames, memories, [ops.new_past(slots, heads) for _ in self.decoder])

    def listen(self, features: Features, cache: Cache, slot: int) -> None:
        """Make `features` what the decoder hears in `slot`."""
        _set_frames(cache.frames, slot, features.counts)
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
        """Hidden states for `tokens` [rows, count], each row's first at position `starts`.

        Each layer's cross-attention queries are appended to `queries`, if given.
        """
        ops = self.backend
        positions = starts[:, None] + torch.arange(tokens.shape[1], device=self.device)
        x = self.embeddings[tokens].to(ops.dtype) + self.text_positions[positions]
        for block, memory, past in zip(self.decoder, cache.memories, cache.pasts, strict=True):
            said = ops.attend_past(ops.linear(x, block.qkv), past, starts, rows)
            x = ops.linear(said, block.out, residual=x)
            query = ops.linear(x, block.cross_q)
            if queries is not None:
                queries.append(query)
            heard = ops.attend(query, memory, cache.frames, rows)
            x = ops.linear(heard, block.cross_out, residual=x)
            x = ops.mlp(x, block.up, block.down)
        return x

    def logits(self, hidden: Tensor) -> Tensor:
        return self.backend.linear(hidden, self.output)[..., : self.config.vocab_size].float()

    def _convolve(self, mel: Tensor, positions: Tensor, distinct: int) -> Tensor:
        """The two convolutions at `positions`. Past `distinct` frames the result stays the same."""
        mel = mel[:, : 2 * distinct + 2].to(self.device, self.backend.dtype)
        x = functional.pad(mel, (1, 1)).unfold(1, 3, 1).transpose(0, 1).flatten(1)
        x = functional.gelu(functional.linear(x, self.mel_filter.flatten(1), self.mel_bias))
        triples = (
            functional.pad(x, (0, 0, 1, 1)).flatten().unfold(0, 3 * x.shape[1], 2 * x.shape[1])
        )
        kept = triples.index_select(0, positions.clamp(max=distinct - 1))
        return functional.gelu(self.backend.linear(kept[None], self.downsample))

    def _new_frames(self, slots: int, capacity: int) -> Frames:
        bias = torch.zeros(slots, capacity + -capacity % FRAME_GROUP, device=self.device)
        return Frames(torch.zeros(slots, dtype=torch.long, device=self.device), bias)


def _set_frames(frames: Frames, slot: int, counts: Tensor) -> None:
    frames.lengths[slot] = len(counts)
    frames.bias[slot] = -torch.inf
    frames.bias[slot, : len(counts)] = counts.log()
