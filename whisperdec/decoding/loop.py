"""The one decoding loop: step, processors, sampler, stop rules. It knows no rule itself.

A *job* is a generator that holds a slot. It yields a `Request` for each sequence that it wants
and is sent the `Result`. When it returns, the slot is free for the next job, from any recording.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import torch

from whisperdec.decoding.sampler import Sampler, Sampling
from whisperdec.decoding.slot import Slot
from whisperdec.decoding.state import Processor, State
from whisperdec.decoding.stopping import END_OF_TEXT, StopRule
from whisperdec.errors import OptionError
from whisperdec.model.backend import Rows
from whisperdec.model.network import Network
from whisperdec.tokenizer import SpecialTokens


@dataclass(frozen=True)
class Request:
    prompt: Sequence[int]
    sampling: Sampling
    stop_rules: Sequence[StopRule]
    audio_end: float = 30.0
    speech_end: float = 0.0


@dataclass
class Result:
    tokens: list[int] = field(default_factory=list)
    """Without the prompt and without end-of-text."""
    logprobs: list[float] = field(default_factory=list)
    """Of each token, and then of end-of-text if that came."""
    stop_reason: str | None = None

    @property
    def avg_logprob(self) -> float:
        return sum(self.logprobs) / (len(self.tokens) + 1)


T = TypeVar("T")
Job = Generator[Request, Result, T]


@dataclass
class _Row:
    slot: Slot
    job: Job[None]
    request: Request
    result: Result = field(default_factory=Result)

    def record(self, token: int, logprob: float, eot: int) -> None:
        self.result.logprobs.append(logprob)
        if token == eot:
            self.result.stop_reason = END_OF_TEXT
            return
        self.result.tokens.append(token)
        reasons = (rule(self.result.tokens) for rule in self.request.stop_rules)
        self.result.stop_reason = next(filter(None, reasons), None)


class _Batch:
    """The rows' inputs as tensors, which last until a row joins or leaves."""

    def __init__(self, rows: list[_Row], special: SpecialTokens, device: torch.device) -> None:
        requests, histories = [row.request for row in rows], [row.result.tokens for row in rows]
        sequences = [[*row.request.prompt, *row.result.tokens] for row in rows]
        self.rows = Rows.of([row.slot.index for row in rows], device)
        self.tokens = torch.tensor([sequence[-1] for sequence in sequences], device=device)
        self.positions = torch.tensor([len(sequence) - 1 for sequence in sequences], device=device)
        self.sampler = Sampler([request.sampling for request in requests], device)
        audio_end, speech_end = [r.audio_end for r in requests], [r.speech_end for r in requests]
        self.state = State.of(special, histories, audio_end, speech_end, device)

    def advance(self, tokens: torch.Tensor) -> None:
        self.tokens, self.positions = tokens, self.positions + 1
        self.state = self.state.after(tokens)


class Loop:
    def __init__(self, network: Network, stack: Sequence[Processor], slots: int) -> None:
        self.network, self.stack = network, stack
        self.special = SpecialTokens(network.config.vocab_size)
        self.cache = network.new_cache(slots)
        self.free = set(range(slots))
        self.rows: list[_Row] = []
        self._batch: _Batch | None = None

    @torch.inference_mode()
    def start(self, job: Callable[[Slot], Job[None]]) -> None:
        """Give a free slot to a job, and run it up to its first request."""
        slot = Slot(self.network, self.cache, min(self.free))
        self.free.remove(slot.index)
        self._resume(slot, job(slot), None)

    @torch.inference_mode()
    def step(self) -> None:
        """Add one token to every row."""
        batch = self._batch = self._batch or _Batch(self.rows, self.special, self.network.device)
        hidden = self.network.decode(batch.tokens[:, None], batch.positions, self.cache, batch.rows)
        logits = self.network.logits(hidden[:, 0])
        for processor in self.stack:
            if not isinstance(logits := processor(logits, batch.state), torch.Tensor):
                raise OptionError(f"the processor {processor!r} must return its logits")
        tokens, logprobs = batch.sampler(logits, batch.state.length, fallback=self.special.eot)
        batch.advance(tokens)

        rows, self.rows = self.rows, []
        for row, token, logprob in zip(rows, tokens.tolist(), logprobs.tolist(), strict=True):
            row.record(token, logprob, self.special.eot)
            if row.result.stop_reason:
                self._resume(row.slot, row.job, row.result)
            else:
                self.rows.append(row)

    def _resume(self, slot: Slot, job: Job[None], result: Result | None) -> None:
        self._batch = None
        try:
            request = job.send(result) if result else next(job)
        except StopIteration:
            self.free.add(slot.index)
            return
        if len(request.prompt) > 1:
            slot.read(request.prompt[:-1])
        self.rows.append(_Row(slot, job, request))
