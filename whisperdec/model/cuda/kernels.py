"""Triton kernels over caches of [2, slots, heads, capacity, 64]: keys, then values.

A cache with `scales` [2, slots, heads, capacity] holds int8 codes. Activations are contiguous
[rows, tokens, columns], and the grid is (rows, heads, blocks of tokens).
"""

import triton
import triton.language as tl

from whisperdec.model.config import HEAD_WIDTH

WIDTH = tl.constexpr(HEAD_WIDTH)
TOKENS = tl.constexpr(16)
"""Tokens in a block: the fewest that a matrix product takes."""
KEYS = tl.constexpr(128)


@triton.jit(do_not_specialize=["tokens", "half"])
def store(
    source: tl.tensor,
    tokens: int,
    columns: int,
    slots: tl.tensor,
    starts: tl.tensor,
    cache: tl.tensor,
    scales: tl.tensor | None,
    capacity: int,
    half: int,
) -> None:
    """Keep the keys and values that are the last columns of `source`, from position `starts`.

    `half` is the number of keys in the whole cache.
    """
    row, head, heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    token, within = tl.program_id(2) * TOKENS + tl.arange(0, TOKENS), tl.arange(0, WIDTH)
    real = token < tokens
    place = (tl.load(slots + row) * heads + head) * capacity + tl.load(starts + row) + token
    origin = (row * tokens + token) * columns + columns + (head - 2 * heads) * WIDTH
    for _ in tl.static_range(2):
        x = tl.load(source + origin[:, None] + within, real[:, None], 0.0)
        if scales is not None:
            scale = tl.maximum(tl.max(tl.abs(x.to(tl.float32)), 1), 1e-12) / 127
            tl.store(scales + place, scale, real)
            x = tl.floor(x.to(tl.float32) / scale[:, None] + 0.5)
        tl.store(cache + place[:, None] * WIDTH + within, x, real[:, None])
        origin += heads * WIDTH
        place += half


@triton.jit(do_not_specialize=["tokens", "half"])
def attend(
    source: tl.tensor,
    tokens: int,
    columns: int,
    slots: tl.tensor,
    bounds: tl.tensor,
    cache: tl.tensor,
    scales: tl.tensor | None,
    capacity: int,
    half: int,
    bias: tl.tensor | None,
    out: tl.tensor,
) -> None:
    """Attention from the first columns of `source`, reading only as much as each row holds.

    With a `bias` [slots, capacity], `bounds` is each slot's length. Without, attention is causal
    and `bounds` is each row's first position.
    """
    row, head, heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    token, within = tl.program_id(2) * TOKENS + tl.arange(0, TOKENS), tl.arange(0, WIDTH)
    real, slot = token < tokens, tl.load(slots + row)
    if bias is None:
        seen = tl.load(bounds + row) + tl.minimum(token + 1, tokens)
    else:
        seen = tl.load(bounds + slot) + 0 * token
    origin = (row * tokens + token) * columns + head * WIDTH
    query = tl.load(source + origin[:, None] + within, real[:, None], 0.0)

    # A running softmax: the highest score so far, and the sums relative to it.
    peak = tl.full([TOKENS], float("-inf"), tl.float32)
    total, mixed = tl.zeros([TOKENS], tl.float32), tl.zeros([TOKENS, WIDTH], tl.float32)
    length = tl.max(seen, 0).to(tl.int32)
    for first in range(0, length, KEYS):
        key = first + tl.arange(0, KEYS)
        place, held = (slot * heads + head) * capacity + key, key < length
        keys = tl.load(cache + place[:, None] * WIDTH + within, held[:, None], 0)
        values = tl.load(cache + (place + half)[:, None] * WIDTH + within, held[:, None], 0)
        scores = tl.dot(query, tl.trans(keys.to(query.dtype)), input_precision="ieee")
        scores *= WIDTH**-0.5
        if scales is not None:
            scores *= tl.load(scales + place, held, 0.0)[None, :]
        if bias is not None:
            scores += tl.load(bias + slot * capacity + key, held, 0.0)[None, :]
        scores = tl.where(key[None, :] < seen[:, None], scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        peak, total = higher, total * decay + tl.sum(weights, 1)
        if scales is not None:
            # On the values, since tiny weights times a tiny scale would vanish in float16.
            values = values * tl.load(scales + place + half, held, 0.0)[:, None]
        mixed = mixed * decay[:, None] + tl.dot(
            weights.to(query.dtype), values.to(query.dtype), input_precision="ieee"
        )
    target = ((row * tokens + token) * heads + head) * WIDTH
    tl.store(out + target[:, None] + within, mixed / total[:, None], real[:, None])
