"""Blocks of a matrix in memory and in registers, of which products and attention are made."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

import trivet as tv
from trivet.backend import DType
from trivet_numba.lanes.control import Variable, each, in_lanes, in_workspace
from trivet_numba.lanes.memory import Buffer
from trivet_numba.lanes.polynomials import multiply_add
from trivet_numba.lanes.values import Building, Ramp, Value, constant


def word(number: Value | int) -> Value:
    return number if isinstance(number, Value) else constant(number, tv.int64)


@contextlib.contextmanager
def with_lanes(count: int) -> Iterator[None]:
    outer, Building.lanes = Building.lanes, count
    yield
    Building.lanes = outer


class Scratch(Buffer):
    """Room in the workspace. A vector is read and written whole, also in a loop's last step."""

    def __init__(self, dtype: DType, count: int) -> None:
        super().__init__(in_workspace(count * dtype.itemsize), dtype)

    def __getitem__(self, offset: Value | int) -> Value:
        offset = word(offset)
        return self._read(offset, offset.is_uniform)

    def __setitem__(self, offset: Value | int, value: Value) -> None:
        offset = word(offset)
        value = value if offset.is_uniform else value.spread()
        Building.builder.store(value.code, self.at(offset), self.dtype.itemsize)


def zeros(dtype: DType, count: int) -> list[Variable]:
    """The rows of a tile, each a vector."""
    return [Variable(constant(0, dtype).spread()) for _ in range(count)]


def add_products(
    tile: Sequence[Variable],
    left: Callable[[int, Value], Value],
    right: Callable[[Value], Value],
    depth: Value,
) -> None:
    """Add `left(row, k) * right(k)` for each `k` in turn: a number times a vector."""
    for k in each(0, depth):
        vector = right(k)
        for row, total in enumerate(tile):
            total.value = multiply_add(left(row, k), vector, total.value)


def transposed(rows: Sequence[Value]) -> list[Value]:
    """A square of vectors. Each round swaps one bit of the row's number with that of the lane's."""
    rows, side = list(rows), len(rows)
    for bit in [1 << n for n in range(side.bit_length() - 1)]:
        low = [lane + (side - bit if lane & bit else 0) for lane in range(side)]
        high = [lane + (side if lane & bit else bit) for lane in range(side)]
        for at in [at for at in range(side) if not at & bit]:
            a, b = rows[at], rows[at + bit]
            rows[at], rows[at + bit] = a.shuffled(low, b), a.shuffled(high, b)
    return rows


def columns_of(load: Callable[[int, Ramp], Value], length: Value) -> Iterator[tuple[Value, Value]]:
    """The columns of as many rows as there are lanes, each after its position.

    The last few may lie past `length`, and are then zero.
    """
    for at in in_lanes(0, length):
        square = transposed([load(row, at) for row in range(Building.lanes)])
        for column, vector in enumerate(square):
            yield at.first + column, vector
