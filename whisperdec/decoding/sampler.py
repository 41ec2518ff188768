"""Choosing each row's next token: the likeliest, or a draw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whisperdec.model.config import TEXT_POSITIONS

BLOCK = 256


@dataclass(frozen=True)
class Sampling:
    """One row's settings. A temperature of zero is greedy, and a `top_k` of zero keeps all."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: tuple[int, ...] = (0,)


class Sampler:
    """Serves one batch. A row's draws depend on its seed and step, never on the other rows."""

    def __init__(self, rows: Sequence[Sampling], device: torch.device | None = None) -> None:
        drawn = [row for row in rows if row.temperature > 0]

        def column(values: Sequence[float]) -> Tensor:
            return torch.tensor(values, device=device)[:, None]

        self.drawn = torch.tensor([row.temperature > 0 for row in rows]).nonzero()[:, 0].to(device)
        self.temperature = column([row.temperature for row in drawn])
        self.top_k = column([row.top_k or torch.inf for row in drawn])
        self.top_p = column([row.top_p for row in drawn])
        self.truncates = any(row.top_k or row.top_p < 1 for row in drawn)
        streams = [np.random.default_rng(row.seed).random(TEXT_POSITIONS, "f") for row in drawn]
        self.uniform = torch.tensor(np.array(streams, np.float32), device=device)

    def __call__(self, logits: Tensor, steps: Tensor, fallback: int) -> tuple[Tensor, Tensor]:
        """Tokens and their log-probabilities, which take no account of the temperature.

        A row that the processors left with nothing to choose gets `fallback`.
        """
        peak, tokens = _best(logits)
        stuck = ~peak.isfinite()
        if len(self.drawn):
            tokens[self.drawn] = self._draw(logits[self.drawn], steps[self.drawn])
        tokens.masked_fill_(stuck, fallback)
        logprobs = logits.log_softmax(dim=1).gather(1, tokens[:, None])[:, 0]
        return tokens, logprobs.masked_fill_(stuck, 0.0)

    def _draw(self, logits: Tensor, steps: Tensor) -> Tensor:
        # The peak is taken off first so that a tiny temperature cannot overflow.
        weights = ((logits - logits.amax(dim=1, keepdim=True)) / self.temperature).exp()
        if self.truncates:
            weights = self._truncated(weights)
        mass = weights.cumsum(dim=1)
        return torch.searchsorted(
            mass, (1 - self.uniform.gather(1, steps[:, None])) * mass[:, -1:]
        )[:, 0]

    def _truncated(self, weights: Tensor) -> Tensor:
        """Keep the best `top_k`, then the fewest of those that hold `top_p` of their mass."""
        ranked, order = weights.sort(dim=1, descending=True, stable=True)
        ranked *= torch.arange(ranked.shape[1], device=ranked.device) < self.top_k
        mass = ranked.cumsum(dim=1)
        ranked *= mass - ranked <= self.top_p * mass[:, -1:]
        return weights.scatter(1, order, ranked)


def _best(logits: Tensor) -> tuple[Tensor, Tensor]:
    """`logits.max(dim=1)` in two stages, since on a CPU only `amax` is vectorised."""
    spare = -logits.shape[1] % BLOCK
    blocks = functional.pad(logits, (0, spare), value=-torch.inf).unflatten(1, (-1, BLOCK))
    peak, block = blocks.amax(dim=2).max(dim=1)
    within = blocks.take_along_dim(block[:, None, None], dim=1)[:, 0].argmax(dim=1)
    return peak, block * BLOCK + within
