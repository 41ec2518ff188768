"""Where in the audio the decoder looks as it writes each token."""

from collections.abc import Sequence

import torch
from torch import Tensor

from whisperdec.decoding.slot import Slot
from whisperdec.model.config import HEAD_WIDTH

CHOSEN_HEADS = 10
"""For a checkpoint that lists none. With fewer, heads that look a word behind can prevail."""


def attention_maps(slot: Slot, prompt: Sequence[int], text: Sequence[int], frames: int) -> Tensor:
    """[heads, tokens, frames]: each alignment head's attention to the first `frames`.

    What a row lacks to sum to one fell on the padding.
    """
    config = slot.network.config
    queries: list[Tensor] = []
    slot.read([*prompt, *text[:-1]], queries)
    bias = slot.bias

    def attention(layer: int, head: int) -> Tensor:
        asked = queries[layer][0, len(prompt) - 1 :].unflatten(1, (-1, HEAD_WIDTH))[:, head]
        keys = slot.keys(layer, head)[: len(bias)]
        scores = torch.addmm(bias, asked.float(), keys.float().T, alpha=HEAD_WIDTH**-0.5)
        return scores.softmax(dim=1)[:, :frames]

    if config.alignment_heads:
        return torch.stack([attention(*head) for head in config.alignment_heads]).cpu()
    chosen = torch.empty(0, len(text), frames, device=bias.device)
    for layer in range(config.decoder_layers // 2, config.decoder_layers):
        maps = torch.cat([chosen, *(attention(layer, head)[None] for head in range(config.heads))])
        chosen = maps[_sharpness(maps).topk(min(CHOSEN_HEADS, len(maps))).indices]
    return chosen.cpu()


def _sharpness(maps: Tensor) -> Tensor:
    """High for a head whose tokens each look at one place, and at places of their own."""
    return maps.square().sum(dim=1).sqrt().sum(dim=1) + maps.square().sum(dim=2).sqrt().sum(dim=1)
