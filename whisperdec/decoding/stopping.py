"""Stop rules: each looks at one row's sampled tokens, and gives a reason to stop or None."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

StopRule = Callable[[Sequence[int]], str | None]


class Failure(str):
    """A reason to stop that also rejects the sequence, so that the window is tried again."""


END_OF_TEXT = "end of text"
TOKEN_LIMIT = "token limit"
REPETITION = Failure("repetition")
ACCEPTED, REJECTED = "accept pattern", Failure("fail pattern")

LOOP_COPIES = 3
LOOP_TOKENS = 24
"""A loop has at least this many copies of a phrase, and this many tokens in all."""


@dataclass(frozen=True)
class TokenPattern:
    """Stops a row whose tokens end in `pattern`, in which None stands for any one token."""

    pattern: Sequence[int | None]
    reason: str = ACCEPTED

    def __call__(self, tokens: Sequence[int]) -> str | None:
        pairs = zip(reversed(self.pattern), reversed(tokens), strict=False)
        matches = len(tokens) >= len(self.pattern) and all(p in (None, t) for p, t in pairs)
        return self.reason if matches else None


@dataclass(frozen=True)
class Repetition:
    """Stops a row whose text ends in a loop, whatever timestamps lie between the copies."""

    eot: int
    known: int = 0
    """How many tokens at the start are known to be speech, and are exempt however they repeat."""
    shortest: int = LOOP_TOKENS

    def __call__(self, tokens: Sequence[int]) -> str | None:
        text = [token for token in tokens[self.known :] if token < self.eot]
        return REPETITION if surplus_tokens(text, self.shortest) else None


def surplus_tokens(text: Sequence[int], shortest: int = LOOP_TOKENS) -> int:
    """If `text` ends in a loop, how many of its tokens come after the first copy."""
    for period in range(1, len(text) // LOOP_COPIES + 1):
        if text[-1] == text[-1 - period]:
            length = max(LOOP_COPIES * period, shortest)
            if length <= len(text) and text[period - length :] == text[-length:-period]:
                return length - period
    return 0
