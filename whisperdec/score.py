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
    """The seconds of the window in which it was read."""


@dataclass(frozen=True)
class Score:
    tokens: tuple[ScoredToken, ...]
    language: str

    @property
    def logprob(self) -> float:
        """Of the whole text. Use this to choose between texts for one recording."""
        return sum(token.logprob for token in self.tokens)

    @property
    def perplexity(self) -> float:
        """1 for a text that the model is sure of. Use this to compare recordings."""
        return math.exp(-self.logprob / len(self.tokens))
