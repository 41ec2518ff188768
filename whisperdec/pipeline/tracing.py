"""Why each token was chosen. A finished sequence is read again, so the loop pays nothing."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from whisperdec.decoding import reading
from whisperdec.decoding.loop import Work
from whisperdec.decoding.request import Job, Request, Result
from whisperdec.decoding.slot import Slot
from whisperdec.pipeline.plan import Piece
from whisperdec.tokenizer import Tokenizer

CANDIDATES = 5


def traced(work: Work[Piece], tokenizer: Tokenizer, name: str, slot: Slot) -> Job[Piece]:
    """The same job, with a JSON line in its piece for each step of each attempt."""
    job, lines = work(slot), []
    try:
        request = next(job)
        while True:
            result = yield request
            attempt = {"audio": name, "window": request.offset}
            attempt["temperature"] = request.sampling.temperature
            for step in _steps(request, result, slot, tokenizer):
                lines.append(json.dumps(attempt | step, ensure_ascii=False) + "\n")
            request = job.send(result)
    except StopIteration as ending:
        piece: Piece = ending.value
    return replace(piece, trace=tuple(lines))


def _steps(
    request: Request, result: Result, slot: Slot, tokenizer: Tokenizer
) -> Iterator[dict[str, Any]]:
    def spelled(token: int) -> dict[str, Any]:
        return {"id": token, "text": tokenizer.decode([token], special=True)}

    chosen = [*result.tokens, tokenizer.special.eot][len(request.forced) : len(result.logprobs)]
    for step, (candidates, by) in enumerate(_verdicts(request, slot, chosen)):
        yield {
            "step": step,
            "chosen": spelled(chosen[step]),
            "candidates": [spelled(token) | {"logprob": logprob} for token, logprob in candidates],
            "overruled_by": None if chosen[step] == candidates[0][0] else by,
            "stop_reason": result.stop_reason if step == len(chosen) - 1 else None,
        }


def _verdicts(
    request: Request, slot: Slot, chosen: list[int]
) -> Iterator[tuple[list[tuple[int, float]], str]]:
    """For each step, the network's own favourites and what first took the lead from the best."""
    for logits, state in reading.steps(request, slot, chosen[:-1]):
        logprobs, tokens = logits.log_softmax(dim=1).topk(CANDIDATES)
        culprits: dict[int, str] = {}
        for processor in request.stack.processors:
            logits = processor(logits, state)
            for row in (logits.argmax(dim=1) != tokens[:, 0]).nonzero()[:, 0].tolist():
                culprits.setdefault(row, getattr(processor, "__name__", type(processor).__name__))
        for row, (own, chances) in enumerate(zip(tokens.tolist(), logprobs.tolist(), strict=True)):
            candidates = [(t, round(logprob, 4)) for t, logprob in zip(own, chances, strict=True)]
            yield candidates, culprits.get(row, "beams" if request.uses_beams else "sampler")
