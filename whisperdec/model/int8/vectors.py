"""The steps that the kernels take on one row or one group, as vector code."""

import math
from collections.abc import Callable
from functools import reduce

from whisperdec.model.config import HEAD_WIDTH, NORM_EPSILON
from whisperdec.model.int8 import products
from whisperdec.model.int8.products import GROUP, Panels, Product, Rows
from whisperdec.model.int8.simd import FLOAT, INT32, Buffer, Value, dot, loop, total, traced

LANES = 8
ROUNDER = 1.5 * 2**23
"""Adding this to a float leaves the nearest integer in its low bits."""
EXP2_POLYNOMIAL = (0.05517167, 0.24261112, 0.69326099, 0.99992807)
"""2**x on [-0.5, 0.5] within 8e-5, far finer than the codes that it is rounded to."""
GELU_POLYNOMIAL = (0.00101426, -0.10677572, -2.30112134)
"""x / (1 + 2**(x * p(x * x))) is the exact GELU within 3e-5."""
GELU_SATURATES = 7.0
LOG2_E = math.log2(math.e)
NEGLIGIBLE = -40.0
"""A power of two that counts as nothing in a softmax, yet is far from the slow denormals."""


def _polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    first, *rest = coefficients
    return reduce(x.times_plus, rest, x.constant(first))


def _exp2(x: Value) -> Value:
    """2**x, for x between -126 and 127."""
    shifted = x + ROUNDER
    fraction = _polynomial(x - (shifted - ROUNDER), EXP2_POLYNOMIAL)
    return (fraction.view(INT32) + shifted.view(INT32) * 2**23).view(FLOAT)


def _gelu(x: Value) -> Value:
    held = x.maximum(-GELU_SATURATES).minimum(GELU_SATURATES)
    return x / (_exp2(held * _polynomial(held * held, GELU_POLYNOMIAL)) + 1.0)


def _load(source: Buffer, at: Value | int = 0, size: int = GROUP) -> list[Value]:
    return [source.load(at + lane, LANES) for lane in range(0, size, LANES)]


def _each(function: Callable[[Value], Value], source: Buffer, at: Value | int = 0) -> list[Value]:
    """`function` of a group. Two vectors go as one, which AVX-512 takes in one instruction."""
    pairs = [function(source.load(at + lane, 2 * LANES)) for lane in range(0, GROUP, 2 * LANES)]
    return [pair.take(range(start, start + LANES)) for pair in pairs for start in (0, LANES)]


def _mean(source: Buffer, summed: Callable[[list[Value]], Value]) -> Value:
    """Over a whole row, of which `summed` adds up one group at a time."""

    def add(at: Value, before: Value) -> list[Value]:
        return [before + summed(_load(source, at))]

    (sums,) = loop(source.shape[0], add, [source.load(0, LANES).constant(0.0)], step=GROUP)
    return sums.fold(Value.__add__) / source.shape[0].convert("sitofp", FLOAT)


@traced
def multiply(rows: Rows, panels: Panels, bias: Buffer, out: Buffer) -> None:
    Product(products.host_instructions(), GROUP, rows, panels, bias, out).compute()


@traced
def multiply_floats(rows: Buffer, columns: Buffer, bias: Buffer, out: Buffer) -> None:
    """`out = rows @ columns + bias`, with nothing quantised."""
    isa = products.host_instructions()
    across = range(0, isa.vectors * isa.lanes, isa.lanes)

    def tile(height: int, column: Value, row: Value) -> None:
        cells = [(i, j) for i in range(height) for j in across]

        def add(k: Value, *sums: Value) -> list[Value]:
            return [
                columns[k].load(column + j, isa.lanes).times_plus(rows[row + i].load(k), before)
                for before, (i, j) in zip(sums, cells, strict=True)
            ]

        biases = [bias.load(column + j, isa.lanes) for _, j in cells]
        for value, (i, j) in zip(loop(columns.shape[0], add, biases), cells, strict=True):
            out[row + i].store(column + j, value)

    products.cover(out, isa, tile)


@traced
def score(queries: Rows, keys: Panels, bias: Buffer, out: Buffer) -> None:
    Product(products.host_instructions(), HEAD_WIDTH, queries, keys, bias, out).compute()


@traced
def store_row(source: Buffer, rows: Rows, row: Value) -> None:
    def store(group: Value) -> None:
        products.store_row_group(_load(source, group * GROUP), rows, row, group)

    loop(rows.codes.shape[0], store)


@traced
def store_normed(source: Buffer, gain: Buffer, shift: Buffer, rows: Rows, row: Value) -> None:
    mean = _mean(source, total)

    def squares(values: list[Value]) -> Value:
        centred = [x - mean for x in values]
        return dot(centred, centred)

    inverse = mean.constant(1.0) / (_mean(source, squares) + NORM_EPSILON).sqrt()

    def store(group: Value) -> None:
        parts = zip(*(_load(part, group * GROUP) for part in (source, gain, shift)), strict=True)
        normed = [((x - mean) * inverse).times_plus(times, plus) for x, times, plus in parts]
        products.store_row_group(normed, rows, row, group)

    loop(rows.codes.shape[0], store)


@traced
def store_gelu(source: Buffer, rows: Rows, row: Value, group: Value) -> None:
    products.store_row_group(_each(_gelu, source), rows, row, group)


@traced
def store_query(source: Buffer, rows: Rows, row: Value) -> None:
    scaled = [x * HEAD_WIDTH**-0.5 for x in _load(source, size=HEAD_WIDTH)]
    products.store_row_group(scaled, rows, row, row.constant(0))


@traced
def store_softmax(scores: Buffer, rows: Rows, row: Value) -> Value:
    """Store the numerators of the softmax, and return its denominator."""

    def highest(at: Value, *peaks: Value) -> list[Value]:
        return [a.maximum(b) for a, b in zip(peaks, _load(scores, at, 4 * LANES), strict=True)]

    peaks = loop(scores.shape[0], highest, _load(scores, size=4 * LANES), step=4 * LANES)
    shift = reduce(Value.maximum, peaks).fold(Value.maximum) * -LOG2_E

    def power(score: Value) -> Value:
        return _exp2(score.times_plus(LOG2_E, shift).maximum(NEGLIGIBLE))

    def store(group: Value, before: Value) -> list[Value]:
        powers = _each(power, scores, group * GROUP)
        products.store_row_group(powers, rows, row, group)
        return [before + total(powers)]

    (sums,) = loop(rows.codes.shape[0], store, [peaks[0].constant(0.0)])
    return sums.fold(Value.__add__)


@traced
def store_column(source: Buffer, panels: Panels, column: Value, group: Value) -> None:
    products.store_column_group(_load(source), panels, column, group)


@traced
def store_key(source: Buffer, mean: Buffer, panels: Panels, column: Value) -> None:
    pairs = zip(_load(source, size=HEAD_WIDTH), _load(mean, size=HEAD_WIDTH), strict=True)
    products.store_column_group([x - m for x, m in pairs], panels, column, column.constant(0))


@traced
def attend_floats(query: Buffer, keys: Buffer, values: Buffer, scores: Buffer, out: Buffer) -> None:
    """One query's attention to keys and values that are not quantised."""
    scaled = [x * (LOG2_E * HEAD_WIDTH**-0.5) for x in _load(query, size=HEAD_WIDTH)]
    zero = scaled[0].constant(0.0)

    def compare(token: Value, peak: Value) -> list[Value]:
        product = dot(scaled, _load(keys[token], size=HEAD_WIDTH)).fold(Value.__add__)
        scores.store(token, product)
        return [peak.maximum(product)]

    (peak,) = loop(keys.shape[0], compare, [zero.constant(-math.inf)])

    def mix(token: Value, denominator: Value, *sums: Value) -> list[Value]:
        weight = _exp2((scores.load(token) - peak).maximum(NEGLIGIBLE))
        mixed = map(weight.times_plus, _load(values[token], size=HEAD_WIDTH), sums)
        return [denominator + weight, *mixed]

    denominator, *sums = loop(keys.shape[0], mix, [zero] * (1 + len(scaled)))
    for index, value in enumerate(sums):
        out.store(index * LANES, value / denominator)
