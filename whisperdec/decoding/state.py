"""What a logits processor may know about the rows of a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import torch
from torch import Tensor

from whisperdec.tokenizer import SpecialTokens

NO_TOKEN = -1


@dataclass(frozen=True)
class State:
    """Each row is one window of some recording. Rows come and go between steps."""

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
        backwards = [[*reversed(history), NO_TOKEN, NO_TOKEN] for history in histories]
        tokens = torch.tensor(list(zip_longest(*backwards, fillvalue=NO_TOKEN)), device=device)
        ends = (
            torch.tensor(end, device=device).expand(len(histories))
            for end in (audio_end, speech_end)
        )
        return cls(special, tokens.flip(0).T, *ends)

    def after(self, tokens: Tensor) -> "State":
        return replace(self, tokens=torch.cat([self.tokens, tokens[:, None]], dim=1))

    @cached_property
    def length(self) -> Tensor:
        return (self.tokens != NO_TOKEN).sum(dim=1)

    @cached_property
    def at_start(self) -> Tensor:
        return self.tokens[:, -1] == NO_TOKEN

    @cached_property
    def after_timestamp(self) -> Tensor:
        return self.tokens[:, -1] >= self.special.first_timestamp

    @cached_property
    def just_closed(self) -> Tensor:
        """The last token is a timestamp that ends some text."""
        before = self.tokens[:, -2]
        return self.after_timestamp & (before != NO_TOKEN) & (before < self.special.first_timestamp)

    @cached_property
    def just_opened(self) -> Tensor:
        """The last token is a timestamp that text is to follow."""
        return self.after_timestamp & ~self.just_closed

    @cached_property
    def latest_timestamp(self) -> Tensor:
        """In steps of 20 ms, or -1 if there is none yet."""
        return (self.tokens.amax(dim=1) - self.special.first_timestamp).clamp(min=-1)


Processor = Callable[[Tensor, State], Tensor]
"""Takes logits [rows, vocabulary], which it may change in place, and returns logits."""


def ban(logits: Tensor, rows: Tensor) -> None:
    """Rule out all of `logits`, a slice of the vocabulary, in the rows that are true."""
    # Adding a column is several times faster than masked_fill_ on a CPU.
    logits += torch.where(rows, -torch.inf, 0.0)[:, None]
