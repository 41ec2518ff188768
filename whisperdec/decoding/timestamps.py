"""The timestamp rules. Whisper writes `<|start|> text <|end|>` for each segment, then stops."""

from dataclasses import dataclass

import torch
from torch import Tensor

from whisperdec.decoding.state import State, ban
from whisperdec.tokenizer import TIMESTAMP_STEP

UNFINISHED_SPEECH = 0.5
"""Seconds of speech after the latest timestamp that forbid a window to end."""


def timestamps_are_on(logits: Tensor, state: State) -> Tensor:
    """Ban `<|notimestamps|>`."""
    logits[:, state.special.no_timestamps].fill_(-torch.inf)
    return logits


@dataclass(frozen=True)
class StartsWithTimestamp:
    """The first token is a timestamp, no later than `latest` seconds."""

    latest: float = 1.0

    def __call__(self, logits: Tensor, state: State) -> Tensor:
        ban(logits[:, : state.special.first_timestamp], state.at_start)
        ban(logits[:, state.special.timestamp(self.latest) + 1 :], state.at_start)
        return logits


def timestamps_come_in_pairs(logits: Tensor, state: State) -> Tensor:
    """Ban timestamps after an opening timestamp, and text after a closing one."""
    ban(logits[:, state.special.first_timestamp :], state.just_opened)
    ban(logits[:, : state.special.eot], state.just_closed)
    return logits


def timestamps_never_go_back(logits: Tensor, state: State) -> Tensor:
    """Keep time moving: a segment may open where the last closed, and closes after it opens."""
    timestamps, steps = _timestamps(logits, state)
    earliest = state.latest_timestamp + ~state.just_closed
    timestamps.masked_fill_(steps < earliest[:, None], -torch.inf)
    return logits


def timestamps_stay_within_audio(logits: Tensor, state: State) -> Tensor:
    """Ban timestamps that point into the padding.

    The last real one takes over their probability. The model often means "at the end" by a time
    just past it, and with that choice merely banned it would go on and invent text.
    """
    timestamps, steps = _timestamps(logits, state)
    last = (state.audio_end[:, None] / TIMESTAMP_STEP).ceil()
    at_the_end = timestamps.masked_fill(steps < last, -torch.inf).logsumexp(dim=1, keepdim=True)
    timestamps.copy_(torch.where((steps == last) & timestamps.isfinite(), at_the_end, timestamps))
    timestamps.masked_fill_(steps > last, -torch.inf)
    return logits


def speech_is_finished(logits: Tensor, state: State) -> Tensor:
    """Ban end-of-text after a timestamp while speech remains.

    Whisper tends to stop a sentence early, expecting to be called again from there.
    """
    remains = state.speech_end - state.latest_timestamp * TIMESTAMP_STEP > UNFINISHED_SPEECH
    eot = state.special.eot
    ban(logits[:, eot : eot + 1], state.after_timestamp & remains)
    return logits


def likely_timestamp_wins(logits: Tensor, state: State) -> Tensor:
    """Force a timestamp when all of them together are likelier than any other token."""
    first = state.special.first_timestamp
    others, timestamps = logits[:, :first], logits[:, first:]
    ban(others, timestamps.logsumexp(dim=1) > others.amax(dim=1))
    return logits


def _timestamps(logits: Tensor, state: State) -> tuple[Tensor, Tensor]:
    """The timestamps' logits, and the time of each in steps."""
    timestamps = logits[:, state.special.first_timestamp :]
    return timestamps, torch.arange(timestamps.shape[1], device=logits.device)
