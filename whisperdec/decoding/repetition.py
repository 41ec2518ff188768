"""Processors that discourage a window's text from repeating itself. Timestamps are exempt."""

from dataclasses import dataclass

import torch
from torch import Tensor

from whisperdec.decoding.state import NO_TOKEN, State


@dataclass(frozen=True)
class RepeatPenalty:
    """Penalises the `last` text tokens: divides positive logits by `penalty`, multiplies others."""

    penalty: float
    last: int

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        recent = state.text[:, -self.last :]
        # Padding points at end-of-text, which is no text token, and writes back what it read.
        tokens = recent.masked_fill(recent == NO_TOKEN, state.special.eot)
        before = logits.gather(1, tokens)
        after = torch.where(before > 0, before / self.penalty, before * self.penalty)
        return logits.scatter_(1, tokens, torch.where(recent == NO_TOKEN, before, after))


@dataclass(frozen=True)
class NoRepeatedNgrams:
    """Bans any token that would repeat an n-gram of `size` text tokens."""

    size: int

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        runs = state.text.unfold(1, self.size, 1)
        would_repeat = (runs[:, :, :-1] == runs[:, -1:, 1:]).all(dim=2) & (
            runs[:, :, 0] != NO_TOKEN
        )
        bans = torch.where(would_repeat, -torch.inf, 0.0)
        return logits.scatter_add_(1, runs[:, :, -1].clamp(min=0), bans)
