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
        return cls(network, network.new_cache(1, lasting=False), 0)

    def listen(self, features: Features) -> None:
        """Set the audio for all that follows in this slot."""
        self.network.listen(features, self.cache, self.index)

    def read(self, tokens: Sequence[int]) -> Tensor:
        """Hidden states [tokens, width] for a whole sequence, which replaces the first past."""
        return self._read(tokens)[0]

    def queries(self, tokens: Sequence[int]) -> list[Tensor]:
        """As `read`, but giving each layer's cross-attention queries."""
        return self._read(tokens, queries=True)

    def predictions(
        self, prompt: Sequence[int], tokens: Sequence[int], held: bool = False
    ) -> Iterator[Tensor]:
        """The logits before each of `tokens` and after the last, some rows at a time.

        If `held`, the past already begins with the prompt.
        """
        known = len(prompt) - 1
        start = known if held else 0
        (hidden,) = self._read([*prompt, *tokens][start:], start)
        return map(self.network.logits, hidden[known - start :].split(LOGITS_AT_ONCE))

    def logprobs(
        self, prompt: Sequence[int], tokens: Sequence[int], among: int, held: bool = False
    ) -> list[float]:
        """Of each of `tokens` in turn, among the ids below `among`."""
        wanted = torch.tensor(tokens, device=self.network.device)[:, None].split(LOGITS_AT_ONCE)
        pairs = zip(self.predictions(prompt, tokens[:-1], held), wanted, strict=True)
        parts = [logits[:, :among].log_softmax(dim=1).gather(1, ids) for logits, ids in pairs]
        return torch.cat(parts)[:, 0].tolist()

    def keys(self, layer: int) -> Tensor:
        """One layer's cross-attention keys, [heads, frames, 64]."""
        length = int(self.cache.frames.lengths[self.index])
        return self.network.backend.keys(self.cache.memories[layer], self.index, length)

    def _read(self, tokens: Sequence[int], start: int = 0, queries: bool = False) -> list[Tensor]:
        runner, device = self.cache.runner, self.network.device
        rows = Rows.of([self.index], device)

        def read(sequence: Tensor, starts: Tensor, slots: Tensor) -> list[Tensor]:
            asked: list[Tensor] = []
            hidden = self.network.decode(
                sequence, starts, self.cache, Rows(slots, rows.span), asked
            )
            return asked if queries else [hidden]

        # Attention is causal, so padding at the end changes nothing before it.
        sequence = torch.tensor([runner.padded(tokens)[: TEXT_POSITIONS - start]], device=device)
        outputs = runner.run(
            ("read", queries), read, sequence, torch.full_like(rows.slots, start), rows.slots
        )
        return [output[0, : len(tokens)] for output in outputs]
