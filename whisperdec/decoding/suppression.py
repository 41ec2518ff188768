"""Processors that rule out or favour fixed tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from whisperdec.decoding.state import State, ban
from whisperdec.decoding.tables import Tables


@dataclass(frozen=True)
class SuppressBlank:
    """Bans end-of-text and a bare space, whose id is `blank`, as the first token."""

    blank: int

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        for token in (self.blank, state.special.eot):
            ban(logits[:, token : token + 1], state.at_start)
        return logits


@dataclass(frozen=True)
class SuppressTokens(Tables):
    """Bans the given ids at every step."""

    tokens: Iterable[int]

    def build(self) -> list[Tensor]:
        return [torch.tensor(sorted(self.tokens), dtype=torch.long)]

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        (tokens,) = self.on(logits.device)
        return logits.index_fill_(1, tokens, -torch.inf)


@dataclass(frozen=True)
class LogitBias(Tables):
    """Adds to the logits of some tokens."""

    biases: Sequence[tuple[int, float]]

    def build(self) -> list[Tensor]:
        tokens, amounts = zip(*self.biases, strict=True)
        return [torch.tensor(tokens), torch.tensor(amounts, dtype=torch.float32)]

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        tokens, amounts = self.on(logits.device)
        return logits.index_add_(1, tokens, amounts.expand(len(logits), -1))


def never_ends(logits: Tensor, state: State) -> Tensor:
    """Ban end-of-text, so that only a stop rule or the token limit ends a row."""
    logits[:, state.special.eot].fill_(-torch.inf)
    return logits
