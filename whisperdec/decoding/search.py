"""Greedy, best-of-n and beam search. Each of a request's sequences has a lane of its slot."""

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile

from whisperdec.decoding.opening import draft_of, opening
from whisperdec.decoding.passes import Prefill
from whisperdec.decoding.request import Decode, Result
from whisperdec.decoding.slot import Prefilled, Slot
from whisperdec.decoding.stopping import TOKEN_LIMIT

Candidate = tuple[int, float]
"""A token and its log-probability."""
Copy = tuple[int, int, int]
"""One position of a self-attention KV cache, for `Cache.copy_self_caches`."""
_VACANT = "vacant"


class Search:
    """Decodes independent sequences: one greedily, or several by sampling to keep the best."""

    def __init__(self, request: Decode, first: Result, slot: Slot) -> None:
        self.request, self.slot = request, slot
        self.lanes = [first.copy() for _ in range(request.width.count)]
        known = range(len(request.prompt) + len(first.tokens) - 1)
        others = range(1, len(self.lanes))
        slot.cache.copy_self_caches(
            [copy for lane in others for copy in self._copies(lane, 0, known)]
        )

    @property
    def result(self) -> Result | None:
        return self._best(self.lanes) if all(lane.stop_reason for lane in self.lanes) else None

    def take(self, proposals: Sequence[Sequence[Candidate]]) -> list[Copy]:
        """Append each lane's new tokens. Returns the KV cache copies to make between lanes."""
        for lane, own in zip(self.lanes, proposals, strict=True):
            for token, logprob in own:
                lane.add(token, logprob, self.request)
        return []

    def _best(self, results: Iterable[Result]) -> Result:
        penalty = self.request.width.length_penalty

        def rank(result: Result) -> tuple[bool, float]:
            length = max(len(result.tokens), 1)
            scale = length if penalty is None else ((5 + length) / 6) ** penalty
            return not result.failed, sum(result.logprobs) / scale

        return max(results, key=rank)

    def _copies(self, target: int, source: int, positions: range) -> list[Copy]:
        first = self.slot.index * self.slot.cache.lanes
        return [(first + target, first + source, position) for position in positions]


class BeamSearch(Search):
    """Each step keeps the likeliest continuations of all the beams, until enough have ended."""

    def __init__(self, request: Decode, first: Result, slot: Slot) -> None:
        super().__init__(request, first, slot)
        self._ended: list[Result] = []
        self._wanted = max(round(request.width.count * request.width.patience), 1)
        for lane in self.lanes[1:]:
            lane.stop_reason = _VACANT

    @property
    def result(self) -> Result | None:
        if len(self._ended) < self._wanted and not all(lane.stop_reason for lane in self.lanes):
            return None
        cut_off = [lane for lane in self.lanes if lane.stop_reason == TOKEN_LIMIT]
        return self._best([*self._ended, *cut_off][: max(len(self.lanes), self._wanted)])

    def take(self, proposals: Sequence[Sequence[Candidate]]) -> list[Copy]:
        """Keep the best of all lanes' candidates. Returns the KV cache copies that this needs."""
        children = self._survivors(proposals)
        # A beam's first child stays in its lane, and the others take those of beams that fell out.
        spare = [lane for lane in range(len(self.lanes)) if lane not in dict(children)]
        lanes: dict[int, Result] = {}
        copies, prompt = [], len(self.request.prompt)
        for parent, child in children:
            lane = spare.pop() if parent in lanes else parent
            if lane != parent:
                # Beams mostly differ in their last few tokens alone.
                held = self.lanes[lane].tokens
                shared = min(_common_start(held, child.tokens), len(child.tokens) - 1)
                stale = range(prompt + shared - 1, prompt + len(child.tokens) - 1)
                copies += self._copies(lane, parent, stale)
            lanes[lane] = child
        for lane in spare:
            self.lanes[lane].stop_reason = _VACANT
        self.lanes = [lanes.get(lane, before) for lane, before in enumerate(self.lanes)]
        return copies

    def _survivors(self, proposals: Sequence[Sequence[Candidate]]) -> list[tuple[int, Result]]:
        """The next beams, each with its parent's lane. Those that end on the way are set aside."""
        candidates = [
            (total + logprob, parent, token, logprob)
            for parent, (lane, own) in enumerate(zip(self.lanes, proposals, strict=True))
            if not lane.stop_reason
            for total in [sum(lane.logprobs)]
            for token, logprob in own
            if logprob > -math.inf
        ]
        children: list[tuple[int, Result]] = []
        for _, parent, token, logprob in sorted(candidates, key=lambda each: -each[0]):
            child = self.lanes[parent].copy()
            child.add(token, logprob, self.request)
            if child.stop_reason in (None, TOKEN_LIMIT):
                children.append((parent, child))
            elif len(self._ended) < self._wanted:
                self._ended.append(child)
            if len(children) == len(self.lanes):
                break
        return children


class Begin(Prefill):
    """The prefill of a `Decode`. The answer is the `Search` that carries on from it."""

    def __init__(self, request: Decode) -> None:
        super().__init__([*request.prompt, *request.forced], draft_of(request))
        self.request = request

    def answer(self, output: Prefilled, slot: Slot) -> Search:
        kind = BeamSearch if self.request.uses_beams else Search
        return kind(self.request, opening(self.request, output, slot), slot)


def _common_start(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(takewhile(bool, map(int.__eq__, first, second)))
