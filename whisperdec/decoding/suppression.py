"""Processors that rule out fixed tokens."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from whisperdec.decoding.state import State, ban


@dataclass(frozen=True)
class SuppressBlank:
    """A window does not open with a bare space, whose id is `blank`, or end at once."""

    blank: int

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        for token in (self.blank, state.special.eot):
            ban(logits[:, token : token + 1], state.at_start)
        return logits


class SuppressTokens:
    """The given ids are never chosen."""

    def __init__(self, tokens: Iterable[int]) -> None:
        self.tokens = torch.tensor(sorted(tokens), dtype=torch.long)

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        self.tokens = self.tokens.to(logits.device)
        return logits.index_fill_(1, self.tokens, -torch.inf)
