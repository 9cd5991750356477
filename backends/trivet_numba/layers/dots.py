"""The kernel of a few rows times a matrix whose columns are runs of memory, as in decoding.

Memory is the limit, so nothing is packed. A core fetches more from several places at once than
from one, and so the columns are taken from each of a few equal parts of the matrix in step.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from trivet.fusion import RIGHT, Product
from trivet_numba.lanes import Buffer, Value, each, in_lanes, maximum, minimum, use_lanes
from trivet_numba.lanes.folds import across_lanes
from trivet_numba.lanes.polynomials import multiply_add
from trivet_numba.lanes.tiles import Scratch, word, zeros
from trivet_numba.layers.arguments import Layout, ProductArguments
from trivet_numba.layers.blocking import MOST_DOTS
from trivet_numba.tiling import LANES

_BLOCK = 256 * LANES  # terms, so that each lane adds as many in a row as in any other sum
_AHEAD = 2048  # bytes


def dots(form: Product, layout: Layout, epilogue: str, *words: Value) -> None:
    """A tile has a column from each part, and a task has `width` of those tiles."""
    given, (height, parts) = ProductArguments(form, layout, epilogue, words), layout.tile
    (rows,), (depth,), columns = given.space.rows, given.space.depth, given.space.columns
    use_lanes(LANES)
    in_a_part = (columns.extent - 1) // parts + 1
    sums = Scratch(form.dtype, height * parts * MOST_DOTS)
    lefts = given.left_rows(height)
    for task in each(*words[3:5]):
        first = task * given.width
        count = minimum(given.width, in_a_part - first)
        for at in each(0, count):
            starts = [
                minimum(first + at + part * in_a_part, columns.extent - 1) for part in range(parts)
            ]
            rights = [given.buffers[RIGHT].after(start * columns.steps[RIGHT]) for start in starts]
            for number, total in enumerate(_inner_products(form, lefts, rights, depth.extent)):
                sums[at + number * MOST_DOTS] = total
        for row in each(0, rows.extent):
            row_starts = [row * step for step in rows.steps]
            for part in each(0, word(parts)):
                start, kept = first + part * in_a_part, (row * parts + part) * MOST_DOTS
                end = maximum(minimum(start + count, columns.extent), start)
                for column in in_lanes(start, end):
                    given.store(sums[column + (kept - start)], column, row_starts.__getitem__)


def _inner_products(
    form: Product, lefts: Sequence[Buffer], rights: Sequence[Buffer], depth: Value
) -> list[Value]:
    """Those of each left run with each right one."""
    totals = zeros(form.dtype, len(lefts) * len(rights))
    for begin in each(0, depth, _BLOCK):
        tile = zeros(form.dtype, len(totals))
        for k in in_lanes(begin, minimum(begin + _BLOCK, depth)):
            for right in rights:
                right.prefetch(k, _AHEAD // right.dtype.itemsize)
            factors = itertools.product(*[[x.load(k) for x in side] for side in (lefts, rights)])
            for total, pair in zip(tile, factors):
                total.value = multiply_add(pair[0], pair[1], total.value)
        for total, block in zip(totals, tile):
            total.value += block.value
    return [across_lanes("sum", total.value) for total in totals]
