"""Matrix products on 8-bit integers, with a scale for each group of up to 128 values.

Without VNNI, a CPU multiplies bytes into 16-bit sums, and widening each sum to 32 bits costs as
much as the multiplication. We widen once a group instead, which nearly doubles the rate. It is
exact because of how the scales are chosen: a 16-bit lane sums the products of one half of a
group (the first or the second two of every four values), the Euclidean norm of each half is
capped, and by Cauchy-Schwarz the sum is at most the product of the caps, which is below 2**15.

The instructions want one unsigned operand, so the columns are stored with an offset. Each sum
starts at minus the offset's share; it may wrap round on the way, and still ends up right.
Both instruction sets give the same bits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

from llvmlite.binding import get_host_cpu_features

from whisperdec.model.int8.simd import FLOAT, INT8, INT16, INT32, Buffer, Value, dot, loop, total

GROUP = 128
PANEL = 16
"""Columns stored side by side: with four bytes from each, they fill a cache line."""
OFFSET = 64
TILE_ROWS = (6, 2, 1)
PREFETCH_BYTES = 2048


class Limits(NamedTuple):
    """The largest code, and the largest norm of half a group. Rounding adds up to 4 to a norm."""

    peak: int
    norm: int


ROW_LIMITS = Limits(peak=127, norm=200)
COLUMN_LIMITS = Limits(peak=OFFSET - 1, norm=156)


class Rows(NamedTuple):
    """The left operand of a product."""

    codes: Any  # int8 [groups, rows, group size]
    scales: Any  # float32 [groups, rows]
    sums: Any  # int16 [groups, rows, 2]: of each half's codes


class Panels(NamedTuple):
    """The right operand: a layer's weights, or a head's keys or values."""

    codes: Any  # uint8 [columns / PANEL, groups, group size * PANEL]: four bytes a column in turn
    scales: Any  # float32 [columns / PANEL, groups, PANEL]


@dataclass(frozen=True)
class Avx2:
    """Sums in pairs of 16-bit lanes."""

    lanes: int = 8
    vectors: int = 2
    """Across a tile: as many as the registers hold."""

    def begin(self, sums: Value) -> Value:
        return sums * -OFFSET

    def add_products(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        return sums + unsigned.call("llvm.x86.avx2.pmadd.ub.sw", INT16, signed)

    def end(self, sums: Value) -> Value:
        return sums.call("llvm.x86.avx2.pmadd.wd", INT32, sums.constant(1))


@dataclass(frozen=True)
class Vnni:
    """Sums in 32-bit lanes."""

    lanes: int = 16
    vectors: int = 4

    def begin(self, sums: Value) -> Value:
        halves = sums.take([0, 1]).convert("sext", INT32)
        return (halves.fold(Value.__add__) * -OFFSET).spread(self.lanes)

    def add_products(self, sums: Value, unsigned: Value, signed: Value) -> Value:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * self.lanes}"
        return sums.call(name, INT32, unsigned.view(INT32), signed.view(INT32))

    def end(self, sums: Value) -> Value:
        return sums


Instructions = Avx2 | Vnni


def host_instructions() -> Instructions:
    return Vnni() if get_host_cpu_features().get("avx512vnni") else Avx2()


def cover(out: Buffer, isa: Instructions, tile: Callable[[int, Value, Value], None]) -> None:
    """Call `tile(height, column, row)` for each block of `out` that fits in registers."""

    def strip(column: Value) -> None:
        done = column.constant(0)
        for height in TILE_ROWS:
            stop = done + (out.shape[0] - done) / height * height
            loop(stop, partial(tile, height, column), start=done, step=height)
            done = stop

    loop(out.shape[1], strip, step=isa.lanes * isa.vectors)


@dataclass(frozen=True)
class Product:
    """`out = rows @ panels + bias`, for groups of `size`. `out` is a multiple of 64 wide."""

    isa: Instructions
    size: int
    rows: Rows
    panels: Panels
    bias: Buffer
    out: Buffer

    def compute(self) -> None:
        cover(self.out, self.isa, self._tile)

    def _tile(self, height: int, column: Value, row: Value) -> None:
        isa, rows = self.isa, self.rows
        across = range(0, isa.vectors * isa.lanes, isa.lanes)
        cells = [(i, j) for i in range(height) for j in across]
        right = {
            j: Panels(*(part[column / PANEL + j // PANEL] for part in self.panels)) for j in across
        }

        def add_group(group: Value, *totals: Value) -> list[Value]:
            codes, halves = rows.codes[group][row], rows.sums[group][row]

            def add_four(k: Value, *sums: Value) -> list[Value]:
                for j in across[:: PANEL // isa.lanes]:
                    right[j].codes[group].prefetch(k * PANEL + PREFETCH_BYTES)
                unsigned = {
                    j: right[j].codes[group].load(k * PANEL + j % PANEL * 4, 4 * isa.lanes)
                    for j in across
                }
                signed = [self._repeated(codes.load(k + i * self.size, 4)) for i in range(height)]
                return [
                    isa.add_products(value, unsigned[j], signed[i])
                    for value, (i, j) in zip(sums, cells, strict=True)
                ]

            starts = [isa.begin(self._repeated(halves.load(2 * i, 2))) for i, _ in cells]
            sums = loop(rows.codes.shape[2], add_four, starts, step=4)
            scaled = (
                isa.end(value).convert("sitofp", FLOAT)
                * right[j].scales[group].load(j % PANEL, isa.lanes)
                for value, (_, j) in zip(sums, cells, strict=True)
            )
            return [
                value.times_plus(rows.scales[group].load(row + i), before)
                for value, before, (i, _) in zip(scaled, totals, cells, strict=True)
            ]

        biases = [self.bias.load(column + j, isa.lanes) for _, j in cells]
        for value, (i, j) in zip(loop(rows.codes.shape[0], add_group, biases), cells, strict=True):
            self.out[row + i].store(column + j, value)

    def _repeated(self, word: Value) -> Value:
        return word.view(INT32).spread(self.isa.lanes).view(word.kind)


def store_row_group(values: list[Value], rows: Rows, row: Value, group: Value) -> None:
    """Quantise one group of a left operand."""
    codes, scale = _quantize(values, ROW_LIMITS)
    rows.scales[group].store(row, scale)
    rows.sums[group][row].store(0, _halves(total(codes)).convert("trunc", INT16))
    for index, part in enumerate(_as_bytes(codes)):
        rows.codes[group][row].store(index * part.lanes, part)


def store_column_group(values: list[Value], panels: Panels, column: Value, group: Value) -> None:
    """Quantise one group of a right operand."""
    codes, scale = _quantize(values, COLUMN_LIMITS)
    panel = column / PANEL
    lane = column - panel * PANEL
    panels.scales[panel][group].store(lane, scale)
    parts = [part + OFFSET for part in _as_bytes(codes)]
    fours = [part.take(range(k, k + 4)) for part in parts for k in range(0, part.lanes, 4)]
    for index, four in enumerate(fours):
        panels.codes[panel][group].store((lane + index * PANEL) * 4, four)


def _quantize(values: list[Value], limits: Limits) -> tuple[list[Value], Value]:
    peak = reduce(Value.maximum, map(abs, values)).fold(Value.maximum)
    norm = _halves(dot(values, values)).fold(Value.maximum).sqrt()
    # Below the floor, squares underflow and the norm would come out too small.
    scale = (peak * (1 / limits.peak)).maximum(norm * (1 / limits.norm)).maximum(1e-18)
    inverse = scale.constant(1.0) / scale
    return [(value * inverse).call("llvm.x86.avx.cvt.ps2dq.256", INT32) for value in values], scale


def _halves(lanes: Value) -> Value:
    """Sum the first two of every four lanes, and the second two."""
    four = lanes.fold(Value.__add__, 4)
    return four.take([0, 2]) + four.take([1, 3])


def _as_bytes(codes: list[Value]) -> list[Value]:
    """Narrow four vectors of 32-bit codes at a time. The packs interleave, so reorder after."""
    words = [
        low.call("llvm.x86.avx2.packssdw", INT16, high)
        for low, high in zip(codes[::2], codes[1::2], strict=True)
    ]
    packed = [
        low.call("llvm.x86.avx2.packsswb", INT8, high)
        for low, high in zip(words[::2], words[1::2], strict=True)
    ]
    return [part.view(INT32).take([0, 4, 1, 5, 2, 6, 3, 7]).view(INT8) for part in packed]
