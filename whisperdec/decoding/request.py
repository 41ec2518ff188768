"""What a job asks of the loop, and what it gets back."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from whisperdec.decoding.sampler import Sampling
from whisperdec.decoding.state import Stack
from whisperdec.decoding.stopping import END_OF_TEXT, TOKEN_LIMIT, Failure, StopRule


@dataclass(frozen=True)
class Width:
    """How many sequences are decoded at once: beams at temperature zero, otherwise samples."""

    count: int = 1
    patience: float = 1.0
    length_penalty: float | None = None


@dataclass(frozen=True)
class Decode:
    """Generate a sequence: a prefill, and then steps. The answer is a `Result`."""

    prompt: Sequence[int]
    stack: Stack
    limit: int
    """The most tokens that the result may have."""
    sampling: Sampling = field(default_factory=Sampling)
    width: Width = field(default_factory=Width)
    stop_rules: Sequence[StopRule] = ()
    forced: Sequence[int] = ()
    """Tokens that the result begins with, and that processors see as sampled."""
    draft: Sequence[int] = ()
    """A guess at the next tokens, verified as in speculative decoding. It only saves time."""
    offset: float = 0.0
    """Seconds of the recording before the window."""
    audio_end: float = 30.0
    speech_end: float = 0.0

    @property
    def uses_beams(self) -> bool:
        return self.width.count > 1 and not self.sampling.temperature


@dataclass
class Result:
    tokens: list[int] = field(default_factory=list)
    """The generated ids, without the prompt and end-of-text."""
    logprobs: list[float] = field(default_factory=list)
    """One for each token, and one more for end-of-text if it was generated."""
    stop_reason: str | None = None

    @property
    def avg_logprob(self) -> float:
        return sum(self.logprobs) / (len(self.tokens) + 1)

    @property
    def failed(self) -> bool:
        return isinstance(self.stop_reason, Failure)

    def copy(self) -> "Result":
        return Result(self.tokens.copy(), self.logprobs.copy(), self.stop_reason)

    def add(self, token: int, logprob: float, request: Decode) -> None:
        """Append a token and apply the stop rules. Does nothing once the sequence has stopped."""
        if self.stop_reason:
            return
        self.logprobs.append(logprob)
        if token == request.stack.special.eot:
            self.stop_reason = END_OF_TEXT
            return
        self.tokens.append(token)
        reasons = filter(None, (rule(self.tokens) for rule in request.stop_rules))
        self.stop_reason = next(reasons, TOKEN_LIMIT if len(self.tokens) >= request.limit else None)


T = TypeVar("T")
Job = Generator[Any, Any, T]
"""Yields requests, and is sent each one's answer: a `Decode`, a `Pass`, a `Fork` or a `Wait`."""
Work = Callable[[], Job[T]]
"""Makes a job. It may be called again, to start over, so a job changes nothing until it returns."""


@dataclass(frozen=True)
class Fork:
    """Run more jobs beside this one. The answer, which comes at once, is a future for each."""

    works: Sequence[Work[Any]]


@dataclass(frozen=True)
class Wait:
    """The answer is the futures' results, once they all have one."""

    futures: Sequence[Future[Any]]
    keep_slot: bool = True
    """False frees the slot and its cached audio, as a job that waits for later jobs must."""
