"""The kernel of convolutions, and of matrix products with enough rows to fill its tiles.

A task takes its depth a block at a time. It packs that block of the right operand into panels as
wide as a tile, converting halves on the way. Tiles of the left operand's rows are read where they
lie, through a table of their offsets, so the windows of a convolution are never copied out.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import trivet as tv
from trivet.fusion import LEFT, RESULT, RIGHT, Axis, Product
from trivet_numba.lanes import (
    Buffer,
    Value,
    Variable,
    constant,
    each,
    in_lanes,
    maximum,
    minimum,
    runs,
    use_lanes,
    when,
    where,
)
from trivet_numba.lanes.control import either
from trivet_numba.lanes.tiles import Scratch, add_products, columns_of, with_lanes, word, zeros
from trivet_numba.lanes.values import Ramp, any_lane
from trivet_numba.layers.arguments import Layout, ProductArguments
from trivet_numba.layers.blocking import LONGEST_BLOCK, PANEL_BYTES, STRIP, Tile, side

Tables = dict[int, Scratch]
"""For some of the steps of an axis, their sum at each of a run of positions."""

_AHEAD = 16  # terms, whose memory is asked for before they are packed


def _size(axes: Sequence[Axis]) -> Value:
    return functools.reduce(operator.mul, [axis.extent for axis in axes], word(1))


def _offset(axes: Sequence[Axis], position: Sequence[Value], array: int) -> Value:
    terms = [at * axis.steps[array] for at, axis in zip(position, axes)]
    return functools.reduce(operator.add, terms, word(0))


def _runs(axes: Sequence[Axis], begin: Value, end: Value) -> Iterator[tuple[Any, Value, Value]]:
    """Each run along the last axis: its first position, its length, and how many came before."""
    before = Variable(word(0))
    for *position, last in runs([axis.extent for axis in axes], begin, end):
        yield position, last - position[-1], before.value
        before.value += last - position[-1]


def _tabulated(
    axes: Sequence[Axis], begin: Value, end: Value, arrays: Iterable[int], room: int
) -> Tables:
    tables = {array: Scratch(tv.int64, room) for array in arrays}
    for position, length, before in _runs(axes, begin, end):
        starts = {array: _offset(axes, position, array) for array in tables}
        for at in each(0, length):
            for array, table in tables.items():
                table[before + at] = starts[array] + at * axes[-1].steps[array]
    return tables


def product(form: Product, layout: Layout, epilogue: str, *words: Value) -> None:
    given = ProductArguments(form, layout, epilogue, words)
    use_lanes(layout.tile.columns)
    for number in each(*words[3:5]):
        _Task(form, layout.tile, given, number).run()


class _Task:
    def __init__(self, form: Product, tile: Tile, given: ProductArguments, number: Value) -> None:
        space, height, width = given.space, given.height, given.width
        self.form, self.tile, self.space, self.given = form, tile, space, given
        rows, columns = _size(space.rows), space.columns.extent
        cuts = [(rows - 1) // height + 1, (columns - 1) // width + 1]
        position: list[Value] = []
        for extent in reversed([*[axis.extent for axis in space.batch], *cuts]):
            position.insert(0, number % extent)
            number //= extent
        self.first_row, first_column = position[-2] * height, position[-1] * width
        self.last_row = minimum(self.first_row + height, rows)
        self.width = minimum(width, columns - first_column)
        self.starts = [
            _offset(space.batch, position, array) + first_column * space.columns.steps[array]
            for array in range(len(given.buffers))
        ]
        self.buffers = [buffer.after(start) for buffer, start in zip(given.buffers, self.starts)]
        self.partial_sums = given.partial_sums.after(self.starts[RESULT])
        self.is_depthwise = bool(space.columns.steps[LEFT])
        self.bounded = range(len(self.buffers), len(space.columns.steps))
        # A transposition overshoots the last panel by less than a square's side.
        room = PANEL_BYTES // form.dtype.itemsize + side(form.dtype) * tile.columns
        self.panels = Scratch(form.dtype, room)
        self.spilled = Scratch(form.dtype, tile.rows * tile.columns)
        self.padding = Scratch(form.dtype, LONGEST_BLOCK + tile.columns)
        self.factors = Scratch(tv.int64, LONGEST_BLOCK + _AHEAD)

    def run(self) -> None:
        space, tile, depth = self.space, self.tile, _size(self.space.depth)
        for at in each(0, word(LONGEST_BLOCK + 1), tile.columns) if self.bounded else ():
            self.padding[Ramp(at)] = constant(0, self.form.dtype)
        for self.begin in each(0, where(depth > 0, depth, 1), space.block):
            self.end = minimum(self.begin + space.block, depth)
            self.length, self.is_last = self.end - self.begin, self.end == depth
            self.prefetched = Variable(word(0))
            wanted = [RIGHT, *([LEFT, *self.bounded] if self.form.is_left_transposed else [])]
            self.terms = _tabulated(space.depth, self.begin, self.end, wanted, LONGEST_BLOCK)
            self.pack_transposed_right() if self.form.is_right_transposed else self.pack_right()
            self.has_infinities = (
                self.find_infinities() if self.bounded else constant(False, tv.bool)
            )
            for first, last in self.strips():
                arrays = [LEFT, *range(RESULT, len(space.columns.steps))]
                self.rows = _tabulated(space.rows, first, last, arrays, STRIP)
                if self.form.is_left_transposed:
                    self.locate_terms()
                for top in each(0, last - first, tile.rows):
                    bottom = minimum(top + tile.rows, last - first)
                    for column in self.panels_in_turn():
                        if self.form.is_right_transposed:
                            self.prefetch_right()
                        self.multiply(top, bottom, column)
                        self.finish(top, bottom, column)

    def panels_in_turn(self) -> Iterator[Value]:
        """Their first columns. A depthwise left operand must not be read past the last."""
        if self.is_depthwise:
            return (at.first for at in in_lanes(0, self.width))
        return each(0, self.width, self.tile.columns)

    def strips(self) -> Iterator[tuple[Value, Value]]:
        """Ranges of rows. Those of a transposed operand each lie in one run of its memory."""
        spans: Any = [(None, self.last_row - self.first_row, word(0))]
        if self.form.is_left_transposed:
            spans = _runs(self.space.rows, self.first_row, self.last_row)
        for _, length, before in spans:
            end = self.first_row + before + length
            for first in each(end - length, end, STRIP):
                yield first, minimum(first + STRIP, end)

    def pack_right(self) -> None:
        right, step = self.buffers[RIGHT], self.space.columns.steps[RIGHT]
        for k in each(0, self.length):
            later = self.terms[RIGHT][minimum(k + _AHEAD, self.length - 1)]
            for at in in_lanes(0, self.width):
                right.prefetch(at * step + later)
                place = at.first * self.length + k * self.tile.columns
                self.panels[Ramp(place)] = right.load(at * step + self.terms[RIGHT][k])

    def pack_transposed_right(self) -> None:
        right, step = self.buffers[RIGHT], self.space.columns.steps[RIGHT]
        lanes, width, start = side(self.form.dtype), self.tile.columns, self.terms[RIGHT][0]
        places = Scratch(tv.int64, LONGEST_BLOCK + lanes)
        for k in each(0, self.length):
            places[self.terms[RIGHT][k] - start] = k * width
        for k in each(self.length, self.length + lanes):
            places[k] = k * width
        with with_lanes(lanes):
            for column in each(0, (self.width + (width - 1)) & -width, lanes):
                panel = (column & -width) * self.length + (column & width - 1)
                starts = [minimum(column + n, self.width - 1) * step + start for n in range(lanes)]
                for k, vector in columns_of(lambda n, at: right.load(at + starts[n]), self.length):  # noqa: B023
                    self.panels[Ramp(panel + places[k])] = vector

    def find_infinities(self) -> Value:
        """Whether the panels have any, or NaNs. If not, padding adds nothing to any sum."""
        (seen,) = zeros(self.form.dtype, 1)
        lanes = self.tile.columns
        for at in each(0, ((self.width + (lanes - 1)) & -lanes) * self.length, lanes):
            seen.value += self.panels[Ramp(at)] * 0
        return any_lane(seen.value != 0)

    def prefetch_right(self) -> None:
        """Each tile asks for a column or so of the next block, or else of the next task's first."""
        right, step = self.buffers[RIGHT], self.space.columns.steps[RIGHT]
        start = where(self.is_last, self.width * step, self.terms[RIGHT][0] + self.length)
        count = self.tile.rows * self.tile.columns // (self.last_row - self.first_row) + 1
        first, self.prefetched.value = self.prefetched.value, self.prefetched.value + count
        for column in each(first, minimum(self.prefetched.value, self.width)):
            for k in each(0, self.length, self.tile.columns):
                right.prefetch(Ramp(start + column * step + k))

    def is_inside(self, of_row: Callable[[int], Value], of_term: Callable[[int], Value]) -> Value:
        tests = [
            (of_row(array) + of_term(array) + start).to(tv.uint64) < size.to(tv.uint64)
            for array, (start, size) in zip(self.bounded, self.space.bounds)
        ]
        return functools.reduce(operator.and_, tests, constant(True, tv.bool))

    def locate_terms(self) -> None:
        """For each term, the address of this strip's factors, or of zeros."""
        left = self.buffers[LEFT].after(self.rows[LEFT][0])
        of_row = {array: self.rows[array][0] for array in self.bounded}
        for k in each(0, self.length):
            inside = self.is_inside(of_row.__getitem__, lambda array: self.terms[array][k])  # noqa: B023
            source = left.after(self.terms[LEFT][k])
            self.factors[k] = where(inside, source.location, self.padding.location)

    def multiply(self, top: Value, bottom: Value, column: Value) -> None:
        """Leave a tile's sums over this block in `spilled`. Rows past the last repeat that."""
        tile, panel = zeros(self.form.dtype, self.tile.rows), column * self.length
        rows = [minimum(top + row, bottom - 1) for row in range(len(tile))]
        if self.form.is_left_transposed:

            def right(k: Value) -> Value:
                Buffer.located(self.factors[k + _AHEAD], self.form.dtype).prefetch(rows[-1])
                return self.panels[Ramp(panel + k * self.tile.columns)]

            add_products(
                tile,
                lambda row, k: Buffer.located(self.factors[k], self.form.dtype).load(rows[row]),
                right,
                self.length,
            )
        else:
            self.add_runs(tile, rows, column)
        self.spill(tile)

    def spill(self, tile: Sequence[Variable]) -> None:
        for row, total in enumerate(tile):
            self.spilled[Ramp(word(row * self.tile.columns))] = total.value

    def add_runs(self, tile: Sequence[Variable], rows: Sequence[Value], column: Value) -> None:
        """Add the terms of this block, in runs that are neighbours in the left operand."""
        dtype, width = self.form.dtype, self.tile.columns
        left = self.buffers[LEFT].after(column * self.is_depthwise)
        starts = [left.after(self.rows[LEFT][row]).location for row in rows]
        positions = {array: [self.rows[array][row] for row in rows] for array in self.bounded}
        extremes = [
            {array: functools.reduce(pick, own) for array, own in positions.items()}.__getitem__
            for pick in (minimum, maximum)
        ]
        for position, length, before in _runs(self.space.depth, self.begin, self.end):
            of_term = functools.partial(_offset, self.space.depth, position)
            sources = [Variable(start + of_term(LEFT) * dtype.itemsize) for start in starts]
            is_padded = ~(
                self.is_inside(extremes[0], of_term) & self.is_inside(extremes[1], of_term)
            )
            terms = Variable(length)
            with when(is_padded):
                inside = [self.is_inside(lambda a: self.rows[a][row], of_term) for row in rows]  # noqa: B023
                for source, flag in zip(sources, inside):
                    source.value = where(flag, source.value, self.padding.location)
                is_needed = functools.reduce(operator.or_, inside) | self.has_infinities
                terms.value = where(is_needed, length, 0)
            is_undone = is_padded & self.has_infinities & self.form.skips_outside
            with when(is_undone):
                self.spill(tile)
            factors = [Buffer.located(source.value, dtype) for source in sources]
            panel = column * self.length + before * width
            add_products(
                tile,
                lambda row, k: factors[row].load(Ramp(k) if self.is_depthwise else k),  # noqa: B023
                lambda k: self.panels[Ramp(panel + k * width)],  # noqa: B023
                terms.value,
            )
            with when(is_undone):  # zero times an infinite weight has left a NaN
                for row, (total, source) in enumerate(zip(tile, sources)):
                    kept = self.spilled[Ramp(word(row * width))]
                    total.value = where(source.value == self.padding.location, kept, total.value)

    def finish(self, top: Value, bottom: Value, column: Value) -> None:
        width = self.tile.columns
        end = minimum(column + width, self.width)
        for at in [Ramp(column)] if self.is_depthwise else in_lanes(column, end):
            for row in each(top, bottom):
                place = at + self.rows[RESULT][row]
                own = self.spilled[Ramp((row - top) * width)]
                total = either(
                    self.begin == 0,
                    lambda: own,  # noqa: B023
                    lambda: own + self.partial_sums.load(place),  # noqa: B023
                )
                with when(~self.is_last):
                    self.partial_sums.store(place, total)
                with when(self.is_last):
                    self.given.store(total, at, lambda a: self.starts[a] + self.rows[a][row])  # noqa: B023
