"""The int8 back end's operations. All arrays are numpy's.

Each kernel takes the board of a `Pool`, and splits its work into tasks. What a task computes does
not depend on which thread runs it, nor on how many there are.
"""

from typing import Any, NamedTuple

import numpy as np

from whisperdec.model.config import HEAD_WIDTH
from whisperdec.model.int8 import vectors
from whisperdec.model.int8.caching import cached, serial
from whisperdec.model.int8.pool import Board, parallel
from whisperdec.model.int8.products import GROUP, PANEL, Panels, Rows

Array = np.ndarray[Any, Any]

ROWS_PER_TASK = 16
ROW_BLOCK = 96
"""Rows multiplied with one pass over the weights: their codes stay in the second-level cache."""
COLUMN_BLOCK = 64
QUERY_BLOCK = 6
QUERIES_PER_TASK = 8 * QUERY_BLOCK


class Layer(NamedTuple):
    """A linear layer, and the layer norm before it unless `gain` is empty."""

    codes: Array
    scales: Array
    bias: Array
    gain: Array
    shift: Array


class CrossCache(NamedTuple):
    """Right operands, each with leading axes of [slots, heads]."""

    keys: Array
    key_scales: Array
    values: Array
    value_scales: Array


@serial
def _blocks(size: int, block: int) -> int:
    return (size + block - 1) // block


@serial
def _new_rows(count: int, width: int) -> Rows:
    groups, size = max(width // GROUP, 1), min(width, GROUP)
    return Rows(
        np.empty((groups, count, size), np.int8),
        np.empty((groups, count), np.float32),
        np.empty((groups, count, 2), np.int16),
    )


@parallel
def _quantize(task: int, x: Array, layer: Layer, rows: Rows) -> None:
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, len(x))):
        if len(layer.gain):
            vectors.store_normed(x[row], layer.gain, layer.shift, rows, row)
        else:
            vectors.store_row(x[row], rows, row)


@serial
def quantized(board: Board, x: Array, layer: Layer) -> Rows:
    """`x` as the left operand for `layer`, after its norm."""
    rows: Rows = _new_rows(*x.shape)
    _quantize(board, _blocks(len(x), ROWS_PER_TASK), x, layer, rows)
    return rows


@serial
def _multiply_block(rows: Rows, layer: Layer, top: int, left: int, out: Array) -> None:
    """Fill `out` with the block of the product that has its corner at (top, left)."""
    rows = Rows(rows.codes[:, top:], rows.scales[:, top:], rows.sums[:, top:])
    panels = Panels(layer.codes[left // PANEL :], layer.scales[left // PANEL :])
    vectors.multiply(rows, panels, layer.bias[left:], out)


@parallel
def _multiply(task: int, rows: Rows, layer: Layer, residual: Array, out: Array) -> None:
    across = out.shape[1] // COLUMN_BLOCK
    top, left = task // across * ROW_BLOCK, task % across * COLUMN_BLOCK
    _multiply_block(rows, layer, top, left, out[top : top + ROW_BLOCK, left : left + COLUMN_BLOCK])
    for row in range(top, min(top + ROW_BLOCK, len(residual))):
        target, source = out[row, left:], residual[row, left:]
        for i in range(COLUMN_BLOCK):
            target[i] += source[i]


@serial
def _product(board: Board, rows: Rows, layer: Layer, residual: Array, out: Array) -> None:
    tasks = _blocks(len(out), ROW_BLOCK) * (out.shape[1] // COLUMN_BLOCK)
    _multiply(board, tasks, rows, layer, residual, out)


@cached
def linear(board: Board, x: Array, layer: Layer, residual: Array, out: Array) -> None:
    """`out = layer(x)`, plus `residual` unless that is empty."""
    _product(board, quantized(board, x, layer), layer, residual, out)


@parallel
def _multiply_gelu(task: int, rows: Rows, layer: Layer, hidden: Rows) -> None:
    across, count = hidden.scales.shape
    top, group = task // across * ROW_BLOCK, task % across
    block = np.empty((min(ROW_BLOCK, count - top), GROUP), np.float32)
    _multiply_block(rows, layer, top, group * GROUP, block)
    for i in range(len(block)):
        vectors.store_gelu(block[i], hidden, top + i, group)


@cached
def mlp(board: Board, x: Array, up: Layer, down: Layer, out: Array) -> None:
    """`out = x + down(gelu(up(x)))`, without the hidden floats leaving the cache."""
    hidden = _new_rows(len(x), len(up.bias))
    tasks = _blocks(len(x), ROW_BLOCK) * len(hidden.scales)
    _multiply_gelu(board, tasks, quantized(board, x, up), up, hidden)
    _product(board, hidden, down, x, out)


@parallel
def _filter(task: int, x: Array, columns: Array, bias: Array, frames: Rows) -> None:
    """In float32, since a mel loses too much as int8."""
    across = len(frames.scales)
    top, group = task // across * ROW_BLOCK, task % across
    block, left = np.empty((min(ROW_BLOCK, len(x) - top), GROUP), np.float32), group * GROUP
    vectors.multiply_floats(x[top:], columns[:, left : left + GROUP].copy(), bias[left:], block)
    for i in range(len(block)):
        vectors.store_gelu(block[i], frames, top + i, group)


@parallel
def _gather(task: int, frames: Rows, kept: Array, triples: Rows) -> None:
    tap, group = divmod(task, len(frames.scales))
    for row, position in enumerate(kept):
        frame = 2 * position + tap - 1
        source, target = frames.codes[group, max(frame, 0)], triples.codes[task, row]
        for i in range(GROUP):
            target[i] = source[i]
        for half in range(2):
            triples.sums[task, row, half] = frames.sums[group, max(frame, 0), half]
        triples.scales[task, row] = frames.scales[group, frame] if frame >= 0 else 0


@cached
def convolve(
    board: Board, x: Array, columns: Array, bias: Array, layer: Layer, kept: Array, out: Array
) -> None:
    """`Backend.convolve`, with each frame quantised only once."""
    frames, triples = _new_rows(len(x), len(bias)), _new_rows(len(kept), 3 * len(bias))
    _filter(board, _blocks(len(x), ROW_BLOCK) * len(frames.scales), x, columns, bias, frames)
    _gather(board, len(triples.scales), frames, kept, triples)
    _product(board, triples, layer, out[:0], out)


@parallel
def _pack_panel(panel: int, weights: Array, panels: Panels) -> None:
    for column in range(panel * PANEL, (panel + 1) * PANEL):
        for group in range(panels.codes.shape[1]):
            vectors.store_column(weights[column, group * GROUP :], panels, column, group)


@cached
def pack_weights(board: Board, weights: Array, panels: Panels) -> None:
    _pack_panel(board, len(panels.codes), weights, panels)


@serial
def _pack_keys(keys: Array, start: int, panels: Panels) -> None:
    # Moving every key alike leaves the softmax as it was, and frees the codes for what differs.
    mean = np.zeros(HEAD_WIDTH, np.float32)
    for frame in range(len(keys)):
        key = keys[frame, start:]
        for i in range(HEAD_WIDTH):
            mean[i] += key[i]
    for i in range(HEAD_WIDTH):
        mean[i] /= np.float32(len(keys))
    for frame in range(_blocks(len(keys), GROUP) * GROUP):
        vectors.store_key(keys[min(frame, len(keys) - 1), start:], mean, panels, frame)


@serial
def _pack_values(values: Array, start: int, panels: Panels) -> None:
    turned = np.empty((HEAD_WIDTH, GROUP), np.float32)
    for group in range(_blocks(len(values), GROUP)):
        for frame in range(GROUP):
            value = values[min(group * GROUP + frame, len(values) - 1), start:]
            for i in range(HEAD_WIDTH):
                turned[i, frame] = value[i]
        for i in range(HEAD_WIDTH):
            vectors.store_column(turned[i], panels, i, group)


@serial
def _head(cross_cache: CrossCache, slot: int, head: int) -> tuple[Panels, Panels]:
    keys = Panels(cross_cache.keys[slot, head], cross_cache.key_scales[slot, head])
    return keys, Panels(cross_cache.values[slot, head], cross_cache.value_scales[slot, head])


@parallel
def _pack_head(task: int, frames: Array, cross_cache: CrossCache, slot: int) -> None:
    heads = cross_cache.keys.shape[1]
    keys, values = _head(cross_cache, slot, task % heads)
    start = frames.shape[1] - (2 * heads - task) * HEAD_WIDTH
    if task < heads:
        _pack_keys(frames, start, keys)
    else:
        _pack_values(frames, start, values)


@cached
def pack_cross_cache(board: Board, frames: Array, cross_cache: CrossCache, slot: int) -> None:
    """Store, head by head, the keys and values that make up the last columns of `frames`."""
    _pack_head(board, 2 * cross_cache.keys.shape[1], frames, cross_cache, slot)


@serial
def _attend_head(queries: Array, keys: Panels, values: Panels, bias: Array, out: Array) -> None:
    asked = _new_rows(QUERY_BLOCK, HEAD_WIDTH)
    weights = _new_rows(QUERY_BLOCK, len(bias))
    scores = np.empty((QUERY_BLOCK, len(bias)), np.float32)
    no_bias = np.zeros(HEAD_WIDTH, np.float32)
    for top in range(0, len(queries), QUERY_BLOCK):
        count = min(QUERY_BLOCK, len(queries) - top)
        for i in range(count):
            vectors.store_query(queries[top + i], asked, i)
        vectors.score(asked, keys, bias, scores[:count])
        for i in range(count):
            denominator = vectors.store_softmax(scores[i], weights, i)
            for group in range(len(weights.scales)):
                weights.scales[group, i] /= denominator
        vectors.multiply(weights, values, no_bias, out[top : top + count])


@parallel
def _attend(
    task: int,
    queries: Array,
    slots: Array,
    cross_cache: CrossCache,
    bias: Array,
    lengths: Array,
    out: Array,
) -> None:
    count, runs = len(queries), _blocks(queries.shape[1], QUERIES_PER_TASK)
    head, row, top = task // (count * runs), task // runs % count, task % runs * QUERIES_PER_TASK
    slot, left = slots[row], head * HEAD_WIDTH
    keys, values = _head(cross_cache, slot, head)
    _attend_head(
        queries[row, top : top + QUERIES_PER_TASK, left:],
        keys,
        values,
        bias[slot, : _blocks(lengths[slot], GROUP) * GROUP],
        out[row, top : top + QUERIES_PER_TASK, left : left + HEAD_WIDTH],
    )


@cached
def attend(
    board: Board,
    queries: Array,
    slots: Array,
    cross_cache: CrossCache,
    bias: Array,
    lengths: Array,
    out: Array,
) -> None:
    """Attention from the first columns of `queries` [rows, tokens, width] to each row's slot."""
    tasks = cross_cache.keys.shape[1] * len(queries) * _blocks(queries.shape[1], QUERIES_PER_TASK)
    _attend(board, tasks, queries, slots, cross_cache, bias, lengths, out)


@parallel
def _attend_causal(
    task: int, qkv: Array, slots: Array, starts: Array, self_cache: Array, out: Array
) -> None:
    head, row = divmod(task, len(qkv))
    keys, values = self_cache[0, slots[row], head], self_cache[1, slots[row], head]
    left, width = head * HEAD_WIDTH, out.shape[2]
    scores = np.empty(starts[row] + qkv.shape[1], np.float32)
    for token in range(qkv.shape[1]):
        query, seen = qkv[row, token, left:], starts[row] + token + 1
        for i in range(HEAD_WIDTH):
            keys[seen - 1, i] = query[width + i]
            values[seen - 1, i] = query[2 * width + i]
        vectors.attend_floats(query, keys[:seen], values, scores, out[row, token, left:])


@cached
def attend_causal(
    board: Board, qkv: Array, slots: Array, starts: Array, self_cache: Array, out: Array
) -> None:
    """Causal attention in float32, adding the new tokens' keys and values to each row's slot."""
    _attend_causal(board, self_cache.shape[2] * len(qkv), qkv, slots, starts, self_cache, out)
