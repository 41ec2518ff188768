"""Adapters for the logits processors of other libraries."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from whisperdec.decoding.state import NO_TOKEN, State


@dataclass(frozen=True)
class FromTransformers:
    """Runs a transformers `LogitsProcessor`, or a list of them.

    Those expect rows of equal length, so each row is passed on its own. Its `input_ids` are
    start-of-transcript and then the tokens sampled so far.
    """

    processor: Callable[[Tensor, Tensor], Tensor]

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        start = state.tokens.new_tensor([state.special.sot])
        histories = (torch.cat([start, row[row != NO_TOKEN]]) for row in state.tokens)
        pairs = zip(histories, logits, strict=True)
        return torch.cat([self.processor(ids[None], scores[None]) for ids, scores in pairs])
