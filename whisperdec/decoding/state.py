"""What a logits processor may know about the rows of a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from whisperdec.errors import OptionError
from whisperdec.model.config import TEXT_POSITIONS
from whisperdec.tokenizer import SpecialTokens

NO_TOKEN = -1


@dataclass(frozen=True)
class State:
    """The decoding state that processors see, with a row for each sequence in the batch.

    Rows may belong to different recordings, and come and go between steps.
    """

    special: SpecialTokens
    tokens: Tensor
    """[rows, width]: those sampled so far, without the prompt, padded on the *left* with -1."""
    audio_end: Tensor
    """[rows]: the seconds of real audio in the window."""
    speech_end: Tensor
    """[rows]: when the last speech in the window ends, in seconds."""

    @classmethod
    def of(
        cls,
        special: SpecialTokens,
        histories: Sequence[Sequence[int]],
        audio_end: Sequence[float] | float = 30.0,
        speech_end: Sequence[float] | float = 0.0,
        device: torch.device | None = None,
    ) -> "State":
        ends = (
            torch.tensor(end, device=device).expand(len(histories))
            for end in (audio_end, speech_end)
        )
        return cls(special, left_padded(histories, device), *ends)

    def after(self, tokens: Tensor) -> "State":
        return replace(self, tokens=torch.cat([self.tokens[:, 1:], tokens[:, None]], dim=1))

    @cached_property
    def length(self) -> Tensor:
        return (self.tokens != NO_TOKEN).sum(dim=1)

    @cached_property
    def text(self) -> Tensor:
        """Like `tokens`, with timestamps and other special tokens taken out."""
        is_text = (self.tokens != NO_TOKEN) & (self.tokens < self.special.eot)
        order = is_text.to(torch.uint8).argsort(dim=1, stable=True)
        return self.tokens.masked_fill(~is_text, NO_TOKEN).gather(1, order)

    @cached_property
    def at_start(self) -> Tensor:
        return self.tokens[:, -1] == NO_TOKEN

    @cached_property
    def after_timestamp(self) -> Tensor:
        return self.tokens[:, -1] >= self.special.first_timestamp

    @cached_property
    def just_closed(self) -> Tensor:
        """For each row, whether the last token is a timestamp that closes a segment."""
        before = self.tokens[:, -2]
        return self.after_timestamp & (before != NO_TOKEN) & (before < self.special.first_timestamp)

    @cached_property
    def just_opened(self) -> Tensor:
        """For each row, whether the last token is a timestamp that opens a segment."""
        return self.after_timestamp & ~self.just_closed

    @cached_property
    def latest_timestamp(self) -> Tensor:
        """Each row's latest timestamp in steps of 20 ms, or -1 if there is none yet."""
        return (self.tokens.amax(dim=1) - self.special.first_timestamp).clamp(min=-1)


Processor = Callable[[Tensor, State], Tensor]
"""Takes logits [rows, vocabulary], which it may change in place, and returns logits."""


@dataclass(frozen=True, eq=False)
class Stack:
    """Processors in order. Requests take their steps together if they have the same stack."""

    special: SpecialTokens
    processors: Sequence[Processor]
    built_in: bool = False
    """Whether all are built in. Those never wait for the device, so can run in a CUDA graph."""

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        for processor in self.processors:
            if not isinstance(logits := processor(logits, state), Tensor):
                raise OptionError(f"the processor {processor!r} must return its logits")
        return logits


def left_padded(histories: Sequence[Sequence[int]], device: torch.device | None) -> Tensor:
    """The histories as one tensor of fixed width, so that a step's shapes never change."""
    tokens = np.full((len(histories), TEXT_POSITIONS), NO_TOKEN)
    for row, history in zip(tokens, histories, strict=True):
        row[TEXT_POSITIONS - len(history) :] = history
    return torch.as_tensor(tokens, device=device)


def ban(logits: Tensor, rows: Tensor) -> None:
    """Rule out all of `logits`, a slice of the vocabulary, in the rows that are true."""
    if logits.is_cpu:  # Few rows are true, but on a GPU finding them would mean a wait.
        logits.index_fill_(0, rows.nonzero()[:, 0], -torch.inf)
    else:
        logits.masked_fill_(rows[:, None], -torch.inf)
