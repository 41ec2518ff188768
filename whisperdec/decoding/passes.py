"""Requests that take one pass through the network, and that the loop runs in batches."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from whisperdec.decoding.slot import Prefilled, Slot, prefill
from whisperdec.model.network import EncoderInput, Features
from whisperdec.model.pacing import Stage


class Pass(ABC):
    stage: ClassVar[Stage]

    @property
    def kind(self) -> Hashable:
        """A key that is equal for requests that can share a batch."""
        return type(self)

    @classmethod
    @abstractmethod
    def run(cls, requests: Sequence[Self], slots: Sequence[Slot]) -> Sequence[Any]:
        """The network's output for each request of a batch."""

    def answer(self, output: Any, slot: Slot) -> Any:
        """Turn one output into what the job is sent. An error here fails that job alone."""
        return output


@dataclass(frozen=True)
class Encode(Pass):
    """Run the encoder. The answer is the window's `Features`."""

    window: EncoderInput
    stage = Stage.ENCODE

    @classmethod
    def run(cls, requests: Sequence[Self], slots: Sequence[Slot]) -> list[Features]:
        return slots[0].network.encode_batch([request.window for request in requests])


@dataclass(frozen=True)
class CacheAudio(Pass):
    """Fill the slot's cross-attention KV cache, which all of the job's later requests attend to."""

    features: Features
    stage = Stage.ENCODE

    @classmethod
    def run(cls, requests: Sequence[Self], slots: Sequence[Slot]) -> list[None]:
        features = [request.features for request in requests]
        slots[0].network.cache_audio(features, slots[0].cache, [slot.index for slot in slots])
        return [None] * len(requests)


@dataclass(frozen=True)
class Prefill(Pass):
    """Run the decoder over known tokens. The answer is `Prefilled`, from the last prompt token."""

    prompt: Sequence[int]
    tokens: Sequence[int] = ()
    cached: bool = False
    """Whether the slot's self-attention KV cache already begins with the prompt."""
    stage = Stage.PREFILL

    @property
    def start(self) -> int:
        """The first position to compute."""
        return len(self.prompt) - 1 if self.cached else 0

    @property
    def kind(self) -> Hashable:
        return type(self), self.start

    @classmethod
    def run(cls, requests: Sequence[Self], slots: Sequence[Slot]) -> Sequence[Any]:
        start = requests[0].start
        outputs = prefill([[*each.prompt, *each.tokens][start:] for each in requests], start, slots)
        pairs = zip(requests, outputs, strict=True)
        return [output.since(len(each.prompt) - 1 - start) for each, output in pairs]


class NextLogits(Prefill):
    """The answer is the logits [vocabulary] of the token that comes next."""

    @classmethod
    def run(cls, requests: Sequence[Self], slots: Sequence[Slot]) -> Sequence[Tensor]:
        last = torch.stack([output.hidden[-1] for output in super().run(requests, slots)])
        return slots[0].network.logits(last).unbind()


class Logprobs(Prefill):
    """The answer is each token's log-probability, among text tokens and end-of-text."""

    def __init__(
        self, prompt: Sequence[int], tokens: Sequence[int], eot: int, cached: bool = False
    ) -> None:
        super().__init__(prompt, tokens[:-1], cached)
        self._scored, self._among = tokens, eot + 1

    def answer(self, output: Prefilled, slot: Slot) -> list[float]:
        return slot.logprobs(output, self._scored, self._among)
