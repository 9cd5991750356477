"""The kernel of a few rows times a matrix whose rows are runs of memory, as in `x @ w`.

Each element is used too few times to be worth packing. So the matrix is read in its own order, a
few rows in step, and their multiples are added to sums that stay in the cache. The terms are added
in the same order as in `product`.
"""

from __future__ import annotations

from trivet.fusion import LEFT, RIGHT, Product
from trivet_numba.lanes import Value, each, in_lanes, minimum, use_lanes
from trivet_numba.lanes.polynomials import multiply_add
from trivet_numba.lanes.tiles import Scratch
from trivet_numba.lanes.values import Ramp, constant
from trivet_numba.layers.arguments import Layout, ProductArguments
from trivet_numba.layers.blocking import WIDEST_SCALED_ROWS

_IN_STEP = 8  # rows of the matrix


def scaled_rows(form: Product, layout: Layout, epilogue: str, *words: Value) -> None:
    """A task has `width` columns of every row."""
    given, (height, lanes) = ProductArguments(form, layout, epilogue, words), layout.tile
    (rows,), (depth,), columns = given.space.rows, given.space.depth, given.space.columns
    use_lanes(lanes)
    sums, totals = [Scratch(form.dtype, height * WIDEST_SCALED_ROWS) for _ in range(2)]
    lefts = given.left_rows(height)

    def place(column: Ramp, row: Value | int) -> Ramp:
        return Ramp(column.first * height + row * lanes)

    def add_terms(k: Value, count: int, first: Value, width: Value) -> None:
        step = depth.steps[RIGHT]
        rights = [given.buffers[RIGHT].after((k + n) * step + first) for n in range(count)]
        factors = [[x.load((k + n) * depth.steps[LEFT]) for n in range(count)] for x in lefts]
        for at in in_lanes(0, width):
            for right in rights:
                right.prefetch(at, _IN_STEP * step)
            vectors = [right.load(at) for right in rights]
            for row, own in enumerate(factors):
                total = sums[place(at, row)]
                for factor, vector in zip(own, vectors):
                    total = multiply_add(factor, vector, total)
                sums[place(at, row)] = total

    for task in each(*words[3:5]):
        first = task * given.width
        width = minimum(given.width, columns.extent - first)
        room = ((width + (lanes - 1)) & -lanes) * height
        for at in map(Ramp, each(0, room, lanes)):
            sums[at] = totals[at] = constant(0, form.dtype)
        for begin in each(0, depth.extent, given.space.block):
            end = minimum(begin + given.space.block, depth.extent)
            rest = end - ((end - begin) & (_IN_STEP - 1))
            for k in each(begin, rest, _IN_STEP):
                add_terms(k, _IN_STEP, first, width)
            for k in each(rest, end):
                add_terms(k, 1, first, width)
            for at in map(Ramp, each(0, room, lanes)):
                totals[at], sums[at] = sums[at] + totals[at], constant(0, form.dtype)
        for row in each(0, rows.extent):
            row_starts = [row * step for step in rows.steps]
            for at in in_lanes(0, width):
                given.store(totals[place(at, row)], at + first, row_starts.__getitem__)
