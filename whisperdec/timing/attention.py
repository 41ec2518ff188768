"""Where in the audio the decoder looks as it writes each token."""

from collections.abc import Sequence
from heapq import nlargest
from itertools import product, starmap
from typing import NamedTuple

import torch
from torch import Tensor

from whisperdec.decoding.slot import Slot
from whisperdec.model.config import HEAD_WIDTH
from whisperdec.model.network import Features
from whisperdec.timing.path import Scores

CHOSEN_HEADS = 10
"""For a checkpoint that lists none. With fewer, heads that look a word behind can prevail."""


class Attention(NamedTuple):
    where: Scores
    """[tokens, frames]: each row sums to one."""
    on_audio: Scores
    """[tokens]: the share that fell on the audio rather than the padding."""


def attention_to_audio(
    slot: Slot, features: Features, prompt: Sequence[int], text: Sequence[int], frames: int
) -> Attention:
    """The mean over the alignment heads, for the first `frames` of the audio in `slot`."""
    config = slot.network.config
    queries: list[Tensor] = []
    slot.read([*prompt, *text[:-1]], queries)
    bias, owners = features.counts.log(), features.owners(frames)

    def attention(layer: int, head: int) -> Tensor:
        asked = queries[layer][0, len(prompt) - 1 :].unflatten(1, (-1, HEAD_WIDTH))[:, head]
        keys = slot.keys(layer, head)[: len(bias)]
        scores = torch.addmm(bias, asked.float(), keys.float().T, alpha=HEAD_WIDTH**-0.5)
        return scores.softmax(dim=1)[:, : int(owners[-1]) + 1]

    if config.alignment_heads:
        maps = [attention(*head) for head in config.alignment_heads]
    else:
        later = range(config.decoder_layers // 2, config.decoder_layers)
        candidates = starmap(attention, product(later, range(config.heads)))
        maps = nlargest(CHOSEN_HEADS, candidates, key=_sharpness)
    totals = torch.stack([head.sum(dim=1, keepdim=True) for head in maps]).clamp(min=1e-20)
    mean = (torch.stack(maps) / totals).mean(dim=0)
    spread = mean.index_select(1, owners) / features.counts[owners]
    return Attention(spread.cpu().numpy(), totals.mean(dim=0)[:, 0].cpu().numpy())


def _sharpness(head: Tensor) -> float:
    """High for a head whose tokens each look at one place, and at places of their own."""
    squares = head.square()
    return float(squares.sum(dim=0).sqrt().sum() + squares.sum(dim=1).sqrt().sum())
