"""What scoring a given text returns."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ScoredToken:
    id: int
    text: str
    """Empty for the end-of-text that closes each window, and for the first part of a character."""
    logprob: float
    start: float
    end: float
    """With `start`, the span in seconds of the window in which the token was scored."""


@dataclass(frozen=True)
class Score:
    tokens: tuple[ScoredToken, ...]
    language: str

    @property
    def logprob(self) -> float:
        """The whole text's log-probability. Use it to choose between texts for one recording."""
        return sum(token.logprob for token in self.tokens)

    @property
    def perplexity(self) -> float:
        """The perplexity: 1 for a text that the model is sure of. Use it to compare recordings."""
        return math.exp(-self.logprob / len(self.tokens))
