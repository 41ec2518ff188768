"""Tracing why each token was chosen. A finished sequence is prefilled again, so steps stay fast."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar, cast

from torch import Tensor

from whisperdec.decoding.opening import steps
from whisperdec.decoding.passes import Prefill
from whisperdec.decoding.request import Decode, Fork, Job, Result, Work
from whisperdec.decoding.slot import Prefilled, Slot
from whisperdec.decoding.state import State
from whisperdec.model.pacing import Stage
from whisperdec.pipeline.recording.plan import WindowResult
from whisperdec.tokenizer import Tokenizer

T = TypeVar("T")
_Verdict = tuple[list[tuple[int, float]], str]

CANDIDATES = 5


def traced(work: Work[WindowResult], tokenizer: Tokenizer, name: str) -> Job[WindowResult]:
    """The same job, with a JSON line in its result for each step of each attempt."""
    logs: list[list[dict[str, Any]]] = []

    def logged(work: Work[T]) -> Work[T]:
        """Wrap `work` with a log of its own, so that the order does not depend on the batch."""
        logs.append(log := [])

        def run() -> Job[T]:
            job, answer = work(), None
            while True:
                try:
                    request = job.send(answer)
                except StopIteration as ending:
                    return cast(T, ending.value)
                if isinstance(request, Fork):
                    request = Fork(list(map(logged, request.works)))
                answer = yield request
                if isinstance(request, Decode):
                    log.extend((yield from _steps(request, answer, tokenizer)))

        return run

    result = yield from logged(work)()
    steps = ({"audio": name} | step for log in logs for step in log)
    return replace(result, trace=tuple(json.dumps(s, ensure_ascii=False) + "\n" for s in steps))


def _steps(request: Decode, result: Result, tokenizer: Tokenizer) -> Job[list[dict[str, Any]]]:
    def spelled(token: int) -> dict[str, Any]:
        return {"id": token, "text": tokenizer.decode([token], special=True)}

    chosen = [*result.tokens, tokenizer.special.eot][len(request.forced) : len(result.logprobs)]
    return [
        {
            "window": request.offset,
            "temperature": request.sampling.temperature,
            "step": step,
            "chosen": spelled(chosen[step]),
            "candidates": [spelled(token) | {"logprob": logprob} for token, logprob in candidates],
            "overruled_by": None if chosen[step] == candidates[0][0] else by,
            "stop_reason": result.stop_reason if step == len(chosen) - 1 else None,
        }
        for step, (candidates, by) in enumerate((yield _Verdicts(request, chosen)))
    ]


class _Verdicts(Prefill):
    """The answer is each step's top raw candidates, and what first displaced the best of them."""

    stage = Stage.ALIGN

    def __init__(self, request: Decode, chosen: list[int]) -> None:
        super().__init__([*request.prompt, *request.forced], chosen[:-1])
        self._request = request

    def answer(self, output: Prefilled, slot: Slot) -> list[_Verdict]:
        return list(_verdicts(self._request, steps(self._request, self.tokens, output, slot)))


def _verdicts(request: Decode, rows: Iterable[tuple[Tensor, State]]) -> Iterator[_Verdict]:
    for logits, state in rows:
        logprobs, tokens = logits.log_softmax(dim=1).topk(CANDIDATES)
        culprits: dict[int, str] = {}
        for processor in request.stack.processors:
            logits = processor(logits, state)
            for row in (logits.argmax(dim=1) != tokens[:, 0]).nonzero()[:, 0].tolist():
                culprits.setdefault(row, getattr(processor, "__name__", type(processor).__name__))
        for row, (own, own_logprobs) in enumerate(
            zip(tokens.tolist(), logprobs.tolist(), strict=True)
        ):
            candidates = [
                (t, round(logprob, 4)) for t, logprob in zip(own, own_logprobs, strict=True)
            ]
            yield candidates, culprits.get(row, "beams" if request.uses_beams else "sampler")
