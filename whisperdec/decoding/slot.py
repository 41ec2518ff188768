"""One place in the decoder's batch, as the job that holds it sees it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from whisperdec.model.backend import Rows
from whisperdec.model.config import TEXT_POSITIONS
from whisperdec.model.network import Cache, Features, Network

LOGITS_AT_ONCE = 64


@dataclass(frozen=True)
class Slot:
    network: Network
    cache: Cache
    index: int

    @classmethod
    def alone(cls, network: Network) -> "Slot":
        """One of its own, for work that only reads known text."""
        return cls(network, network.new_cache(1), 0)

    def listen(self, features: Features) -> None:
        """Set the audio for all that follows in this slot."""
        self.network.listen(features, self.cache, self.index)

    def read(self, tokens: Sequence[int]) -> Tensor:
        """Hidden states [tokens, width] for a whole sequence, which replaces the first past."""
        return self._read(tokens, queries=False)[0]

    def queries(self, tokens: Sequence[int]) -> list[Tensor]:
        """As `read`, but giving each layer's cross-attention queries."""
        return self._read(tokens, queries=True)

    def predictions(self, prompt: Sequence[int], tokens: Sequence[int]) -> Iterator[Tensor]:
        """The logits before each of `tokens` and after the last, some rows at a time."""
        hidden = self.read([*prompt, *tokens])[len(prompt) - 1 :]
        return map(self.network.logits, hidden.split(LOGITS_AT_ONCE))

    def keys(self, layer: int) -> Tensor:
        """One layer's cross-attention keys, [heads, frames, 64]."""
        length = int(self.cache.frames.lengths[self.index])
        return self.network.backend.keys(self.cache.memories[layer], self.index, length)

    def _read(self, tokens: Sequence[int], queries: bool) -> list[Tensor]:
        runner, device = self.cache.runner, self.network.device
        rows = Rows.of([self.index], device)

        def read(sequence: Tensor, slots: Tensor) -> list[Tensor]:
            asked: list[Tensor] = []
            own, start = Rows(slots, rows.span), torch.zeros_like(slots)
            hidden = self.network.decode(sequence, start, self.cache, own, asked)
            return asked if queries else [hidden]

        # Attention is causal, so padding at the end changes nothing before it.
        sequence = torch.tensor([runner.padded(tokens)[:TEXT_POSITIONS]], device=device)
        outputs = runner.run(("read", queries), read, sequence, rows.slots)
        return [output[0, : len(tokens)] for output in outputs]
