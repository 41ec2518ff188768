"""Choosing each row's next token, greedily or by sampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from whisperdec.model.config import TEXT_POSITIONS

BLOCK = 256
ROWS_IN_CACHE = 8


@dataclass(frozen=True)
class Sampling:
    """One row's settings. A temperature of zero is greedy, and a `top_k` of zero keeps all."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: tuple[int, ...] = (0,)


class Sampler(NamedTuple):
    """Samples for one batch. A row's draws depend on its seed and step, never on other rows."""

    drawn: Tensor
    """The rows that are not greedy. The other fields have a row for each of these."""
    temperature: Tensor
    uniform: Tensor
    cutoffs: Tensor
    """`top_k` and `top_p`, or empty if no row has either."""

    @classmethod
    def of(cls, rows: Sequence[Sampling], device: torch.device | None = None) -> "Sampler":
        drawn = {index: row for index, row in enumerate(rows) if row.temperature > 0}
        streams = [
            np.random.default_rng(r.seed).random(TEXT_POSITIONS, "f") for r in drawn.values()
        ]
        cutoffs = [(row.top_k or torch.inf, row.top_p) for row in drawn.values()]
        cutoffs = cutoffs if any(pair != (torch.inf, 1) for pair in cutoffs) else []
        floats = [[row.temperature] for row in drawn.values()], streams, cutoffs
        return cls(
            torch.tensor(list(drawn), dtype=torch.long, device=device),
            *(torch.tensor(np.array(values, np.float32), device=device) for values in floats),
        )

    def __call__(self, logits: Tensor, steps: Tensor, fallback: int) -> tuple[Tensor, Tensor]:
        """Tokens and their log-probabilities, which take no account of the temperature.

        A row that the processors left with nothing to choose gets `fallback`.
        """
        peak, tokens = (part[:, 0] for part in _top(logits, 1))
        stuck = ~peak.isfinite()
        if len(self.drawn):
            tokens[self.drawn] = self._draw(logits[self.drawn], steps[self.drawn])
        tokens.masked_fill_(stuck, fallback)
        logprobs = logprobs_at(logits, tokens[:, None])[:, 0]
        return tokens, logprobs.masked_fill_(stuck, 0.0)

    def _draw(self, logits: Tensor, steps: Tensor) -> Tensor:
        # The peak is taken off first so that a tiny temperature cannot overflow.
        weights = ((logits - logits.amax(dim=1, keepdim=True)) / self.temperature).exp()
        if len(self.cutoffs):
            weights = self._truncated(weights)
        mass = weights.cumsum(dim=1)
        return torch.searchsorted(
            mass, (1 - self.uniform.gather(1, steps[:, None])) * mass[:, -1:]
        )[:, 0]

    def _truncated(self, weights: Tensor) -> Tensor:
        """Keep the best `top_k`, then the fewest of those that hold `top_p` of their mass."""
        top_k, top_p = self.cutoffs.chunk(2, dim=1)
        ranked, order = weights.sort(dim=1, descending=True, stable=True)
        ranked *= torch.arange(ranked.shape[1], device=ranked.device) < top_k
        mass = ranked.cumsum(dim=1)
        ranked *= mass - ranked <= top_p * mass[:, -1:]
        return weights.scatter(1, order, ranked)


def likeliest(logits: Tensor, count: int, fallback: int) -> tuple[Tensor, Tensor]:
    """Each row's best tokens and their log-probabilities, both [rows, count].

    A row that the processors left with nothing to choose has only `fallback`.
    """
    peaks, tokens = _top(logits, count)
    logprobs = logprobs_at(logits, tokens)
    stuck = ~peaks[:, :1].isfinite()
    logprobs.masked_fill_(stuck | ~peaks.isfinite(), -torch.inf)[:, :1].masked_fill_(stuck, 0.0)
    return tokens.masked_fill_(stuck, fallback), logprobs


def logprobs_at(logits: Tensor, tokens: Tensor) -> Tensor:
    """The log-probabilities of `tokens`. On a CPU, a few rows at a time stay within its cache."""
    rows = ROWS_IN_CACHE if logits.is_cpu else len(logits)
    pairs = zip(logits.split(rows), tokens.split(rows), strict=True)
    return torch.cat([part.log_softmax(dim=1).gather(1, ids) for part, ids in pairs])


def _top(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`logits.topk(count)` in two stages, since on a CPU only `amax` is vectorised."""
    size = logits.shape[1]
    if size < count * BLOCK:
        return logits.topk(count)
    best = logits.unfold(1, BLOCK, BLOCK).amax(dim=2).topk(count).indices
    within = best[:, :, None] * BLOCK + torch.arange(BLOCK, device=logits.device)
    rest = torch.arange(size - size % BLOCK, size, device=logits.device).expand(len(logits), -1)
    tokens = torch.cat([within.flatten(1), rest], dim=1)
    peaks, places = logits.gather(1, tokens).topk(count)
    return peaks, tokens.gather(1, places)
