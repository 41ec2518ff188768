"""One place in the decoder's batch, as the job that holds it sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from whisperdec.model.backend import Rows
from whisperdec.model.network import Cache, Features, Network


@dataclass(frozen=True)
class Slot:
    network: Network
    cache: Cache
    index: int

    def listen(self, features: Features) -> None:
        """Set the audio for all that follows in this slot."""
        self.network.listen(features, self.cache, self.index)

    def read(self, tokens: Sequence[int], queries: list[Tensor] | None = None) -> Tensor:
        """Hidden states [tokens, width] for a whole sequence, which replaces the slot's past."""
        device = self.network.device
        sequence, start = torch.tensor([tokens], device=device), torch.tensor([0], device=device)
        return self.network.decode(
            sequence, start, self.cache, Rows.of([self.index], device), queries
        )[0]

    def keys(self, layer: int) -> Tensor:
        """One layer's cross-attention keys, [heads, frames, 64]."""
        length = int(self.cache.frames.lengths[self.index])
        return self.network.backend.keys(self.cache.memories[layer], self.index, length)
