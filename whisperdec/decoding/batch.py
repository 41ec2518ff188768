"""One batched decoding step: network, processors, sampler and stop test."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from whisperdec.decoding.sampler import Sampler, likeliest
from whisperdec.decoding.search import Search
from whisperdec.decoding.state import State, left_padded
from whisperdec.model.backend import Slots


class _Cursor(NamedTuple):
    """The tensors that each step updates, with a row for each lane."""

    tokens: Tensor
    logprobs: Tensor
    positions: Tensor
    history: Tensor
    live: Tensor


class _Setting(NamedTuple):
    """The tensors that stay the same from step to step."""

    slots: Tensor
    limits: Tensor
    audio_end: Tensor
    speech_end: Tensor


def kind(search: Search) -> Hashable:
    """A key that is equal for searches that can share a batch."""
    request = search.request
    # A mix of drawn and greedy rows would need a graph for each proportion.
    drawn = search.slot.cache.runner.fixed_shapes and request.sampling.temperature > 0
    return request.stack, request.width.count, request.uses_beams, drawn


class Batch:
    def __init__(self, searches: Sequence[Search]) -> None:
        self.searches, self._request = searches, searches[0].request
        self._network, self._cache = searches[0].slot.network, searches[0].slot.cache
        self._runner, device = self._cache.runner, self._network.device
        # A repeated search only writes the same values to the same slot again.
        padded = self._runner.padded(searches)
        rows = [(s.request, *lane) for s in padded for lane in enumerate(s.lanes)]

        def column(values: Sequence[float]) -> Tensor:
            return torch.tensor(values, device=device)

        self._slots = Slots.of([search.slot.index for search in padded], device)
        self._setting = _Setting(
            self._slots.slots,
            column([request.limit for request, _, _ in rows]),
            column([float(request.audio_end) for request, _, _ in rows]),
            column([float(request.speech_end) for request, _, _ in rows]),
        )
        self._cursor = _Cursor(
            column([(lane.tokens or request.prompt)[-1] for request, _, lane in rows]),
            torch.zeros(len(rows), device=device),
            column([len(r.prompt) + min(len(lane.tokens), r.limit - 1) - 1 for r, _, lane in rows]),
            left_padded([lane.tokens for _, _, lane in rows], device),
            column([not lane.stop_reason for _, _, lane in rows]),
        )
        draws = [replace(r.sampling, seed=(*r.sampling.seed, lane)) for r, lane, _ in rows]
        self._sampler = Sampler.of(draws, device)

    def advance(self) -> None:
        """Add tokens to every search, with one wait for the device."""
        if self._request.uses_beams:
            tokens, logprobs = self._run(self._alternatives, self._cursor)
        else:
            cursors = [self._cursor]
            for _ in range(self._network.pacing.burst if self._request.stack.built_in else 1):
                cursors.append(_Cursor(*self._run(self._step, cursors[-1])))
            tokens, logprobs = (torch.stack([c[part] for c in cursors[1:]], 1) for part in (0, 1))
        proposals = map(zip, tokens.tolist(), logprobs.tolist())
        taken = (
            search.take([list(next(proposals)) for _ in search.lanes]) for search in self.searches
        )
        self._cache.copy_self_caches([copy for copies in taken for copy in copies])

    def _step(self, cursor: _Cursor, setting: _Setting, sampler: Sampler) -> _Cursor:
        logits, state = self._processed(cursor, setting)
        tokens, logprobs = sampler(logits, state.length, fallback=state.special.eot)
        live = cursor.live & (tokens != state.special.eot) & (state.length + 1 < setting.limits)
        # A row that has stopped stays as it is until its tokens are read back.
        history = torch.where(live[:, None], state.after(tokens).tokens, cursor.history)
        return _Cursor(tokens, logprobs, cursor.positions + live, history, live)

    def _alternatives(self, cursor: _Cursor, setting: _Setting, _: Sampler) -> Sequence[Tensor]:
        logits, state = self._processed(cursor, setting)
        # One more than the beams, since one of them may be end-of-text.
        return likeliest(logits, self._request.width.count + 1, fallback=state.special.eot)

    def _processed(self, cursor: _Cursor, setting: _Setting) -> tuple[Tensor, State]:
        stack, inputs = self._request.stack, (cursor.tokens, cursor.positions, setting.slots)
        # A user's processor may do anything, so then only the network is replayed.
        (logits,) = (
            self._logits(*inputs)
            if stack.built_in
            else self._runner.run("logits", self._logits, *inputs)
        )
        state = State(stack.special, cursor.history, setting.audio_end, setting.speech_end)
        return stack(logits, state), state

    def _logits(self, tokens: Tensor, positions: Tensor, slots: Tensor) -> list[Tensor]:
        rows = Slots(slots, self._slots.span)
        hidden = self._network.decode(tokens[:, None], positions, self._cache, rows)
        return [self._network.logits(hidden[:, 0])]

    def _run(
        self,
        step: Callable[[_Cursor, _Setting, Sampler], Sequence[Tensor]],
        cursor: _Cursor,
    ) -> Sequence[Tensor]:
        if not self._request.stack.built_in:
            return step(cursor, self._setting, self._sampler)

        def regrouped(*tensors: Tensor) -> Sequence[Tensor]:
            flat = iter(tensors)
            return step(*(group._make(islice(flat, len(group))) for group in groups))

        groups: list[Any] = [cursor, self._setting, self._sampler]
        inputs = (tensor for group in groups for tensor in group)
        return self._runner.run(kind(self.searches[0]), regrouped, *inputs)
