"""A slot, which is one job's share of the KV caches, and batched prefill into slots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from whisperdec.decoding.sampler import logprobs_at
from whisperdec.model.backend import Slots
from whisperdec.model.config import TEXT_POSITIONS
from whisperdec.model.network import Cache, Network
from whisperdec.model.replay import Eager

LOGITS_AT_ONCE = 64


class Prefilled(NamedTuple):
    """The decoder's states for known tokens. Each tensor is [tokens, width]."""

    hidden: Tensor
    queries: list[Tensor]
    """The cross-attention queries of each layer."""

    def since(self, position: int) -> "Prefilled":
        return Prefilled(self.hidden[position:], [layer[position:] for layer in self.queries])


@dataclass(frozen=True)
class Slot:
    network: Network
    cache: Cache
    index: int

    def logits(self, prefilled: Prefilled) -> Iterator[Tensor]:
        """Yield the logits in chunks of `LOGITS_AT_ONCE` rows."""
        return map(self.network.logits, prefilled.hidden.split(LOGITS_AT_ONCE))

    def logprobs(self, prefilled: Prefilled, tokens: Sequence[int], among: int) -> list[float]:
        """The log-probability of each row's token, normalised over the ids below `among`."""
        wanted = torch.tensor(tokens, device=self.network.device)[:, None].split(LOGITS_AT_ONCE)
        pairs = zip(self.logits(prefilled), wanted, strict=True)
        return torch.cat([logprobs_at(each[:, :among], ids) for each, ids in pairs])[:, 0].tolist()

    def keys(self, layer: int) -> Tensor:
        """One layer's cross-attention keys, [heads, frames, 64]."""
        length = int(self.cache.audio_mask.lengths[self.index])
        return self.network.backend.keys(self.cache.cross_caches[layer], self.index, length)


def prefill(
    sequences: Sequence[Sequence[int]], start: int, slots: Sequence[Slot]
) -> list[Prefilled]:
    """Run each sequence in its slot's first lane, from position `start` on, all in one pass."""
    network, cache = slots[0].network, slots[0].cache
    # A batch hides the cost of launching kernels, and would need a graph for each of its shapes.
    runner = cache.runner if len(slots) == 1 else Eager()
    rows = Slots.of([slot.index for slot in slots], network.device)

    def run(tokens: Tensor, starts: Tensor, indices: Tensor) -> list[Tensor]:
        queries: list[Tensor] = []
        return [network.decode(tokens, starts, cache, Slots(indices, rows.span), queries), *queries]

    # Attention is causal, so padding at the end changes nothing before it.
    width = min(len(runner.padded(max(sequences, key=len))), TEXT_POSITIONS - start)
    padded = [[*sequence, *[0] * (width - len(sequence))] for sequence in sequences]
    tokens, starts = torch.tensor(padded, device=network.device), torch.full_like(rows.slots, start)
    hidden, *queries = runner.run("prefill", run, tokens, starts, rows.slots)
    return [
        Prefilled(hidden[row, :length], [layer[row, :length] for layer in queries])
        for row, length in enumerate(map(len, sequences))
    ]
