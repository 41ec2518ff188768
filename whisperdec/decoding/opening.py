"""The start of a sequence: its prompt, forced tokens and draft, from a single prefill."""

from collections.abc import Iterator, Sequence
from itertools import islice

from torch import Tensor

from whisperdec.decoding.request import Decode, Result
from whisperdec.decoding.sampler import Sampler
from whisperdec.decoding.slot import Prefilled, Slot
from whisperdec.decoding.state import State


def draft_of(request: Decode) -> Sequence[int]:
    """The part of the request's draft that can be verified. Empty unless decoding is greedy."""
    greedy = not request.uses_beams and not request.sampling.temperature
    return request.draft[: request.limit - len(request.forced) - 1] if greedy else ()


def opening(request: Decode, prefilled: Prefilled, slot: Slot) -> Result:
    """The forced tokens, then as much of the draft as step-by-step decoding would have chosen."""
    result = Result(list(request.forced), [0.0] * len(request.forced))
    choices = _choices(request, draft := draft_of(request), prefilled, slot)
    # The first token that differs is kept too: all tokens before it were verified.
    for guess, (token, logprob) in zip(draft, choices, strict=False):
        result.add(token, logprob, request)
        if token != guess:
            break
    return result


def steps(
    request: Decode, tokens: Sequence[int], prefilled: Prefilled, slot: Slot
) -> Iterator[tuple[Tensor, State]]:
    """Yield in chunks the logits and states that precede each of `tokens`, and follow the last."""
    histories = ([*request.forced, *tokens[:count]] for count in range(len(tokens) + 1))
    ends, special = (request.audio_end, request.speech_end), request.stack.special
    for logits in slot.logits(prefilled):
        yield logits, State.of(special, list(islice(histories, len(logits))), *ends, logits.device)


def _choices(
    request: Decode, draft: Sequence[int], prefilled: Prefilled, slot: Slot
) -> Iterator[tuple[int, float]]:
    for logits, state in steps(request, draft, prefilled, slot):
        sampler = Sampler.of([request.sampling] * len(logits), logits.device)
        chosen = sampler(request.stack(logits, state), state.length, state.special.eot)
        yield from zip(*(part.tolist() for part in chosen), strict=True)
