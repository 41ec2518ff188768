"""The decoder's cross-attention to the audio for each token, from which words are timed.

The heads are chosen afresh for each window, as the sharpest in the decoder's later half. That needs
no list of alignment heads, and times words better than the published lists do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from whisperdec.decoding.passes import Prefill
from whisperdec.decoding.slot import Prefilled, Slot
from whisperdec.model.config import HEAD_WIDTH
from whisperdec.model.pacing import Stage
from whisperdec.timing.path import Scores

CHOSEN_HEADS = 14
"""How many heads are averaged. With fewer, those that lag a word behind can prevail."""
TRIAL_TOKENS = 24
"""About how many tokens are sampled to judge how sharp a head is."""


class Attention(NamedTuple):
    where: Scores
    """[tokens, encoder frames]: each row sums to one."""
    on_audio: Scores
    """[tokens]: the share that fell on the audio rather than the padding."""
    logprobs: Sequence[float] = ()


class Align(Prefill):
    """Run the decoder over a window's text. The answer is its `Attention`."""

    stage = Stage.ALIGN

    def __init__(
        self,
        prompt: Sequence[int],
        text: Sequence[int],
        counts: Tensor,
        frames: int,
        among: int = 0,
    ) -> None:
        """With `among`, the tokens also get log-probabilities, among that many ids."""
        super().__init__(prompt, text[:-1])
        self._text, self._counts, self._frames, self._among = text, counts, frames, among

    def answer(self, output: Prefilled, slot: Slot) -> Attention:
        attention = _attention_to_audio(slot, self._counts, output.queries, self._frames)
        logprobs = slot.logprobs(output, self._text, self._among) if self._among else ()
        return attention._replace(logprobs=logprobs)


def _attention_to_audio(
    slot: Slot, counts: Tensor, by_layer: Sequence[Tensor], frames: int
) -> Attention:
    """The mean over the chosen heads, for the first `frames` of the audio in `slot`.

    `by_layer` holds the queries that lead to each token, and `counts` how many of the window's
    frames each of the slot's stands for.
    """
    later = range(len(by_layer) // 2, len(by_layer))
    queries = torch.cat([by_layer[layer] for layer in later], dim=1)
    queries = queries.unflatten(1, (-1, HEAD_WIDTH)).transpose(0, 1).float()
    bias, owners = counts.log(), torch.repeat_interleave(counts)[:frames]
    keys = torch.cat([slot.keys(layer) for layer in later])

    def attend(queries: Tensor, keys: Tensor) -> Tensor:
        scores = torch.baddbmm(bias, queries, keys.mT, alpha=HEAD_WIDTH**-0.5)
        return scores.softmax(dim=2)[..., : int(owners[-1]) + 1]

    trial = attend(queries[:, :: max(len(by_layer[0]) // TRIAL_TOKENS, 1)], keys)
    chosen = _sharpness(trial).topk(min(CHOSEN_HEADS, len(keys))).indices
    maps = attend(queries.index_select(0, chosen), keys.index_select(0, chosen))
    totals = maps.sum(dim=2, keepdim=True).clamp_(min=1e-20)
    where = maps.div_(totals).mean(dim=0).index_select(1, owners) / counts[owners]
    return Attention(where.cpu().numpy(), totals.mean(dim=0)[:, 0].cpu().numpy())


def _sharpness(maps: Tensor) -> Tensor:
    """Each head's score: high if every token attends to one place, and no two to the same."""
    squares = maps.square()
    return squares.sum(dim=1).sqrt().sum(dim=1) + squares.sum(dim=2).sqrt().sum(dim=1)
