"""The tiles that fit a processor's registers, and the blocks and tasks that a product is cut into.

None of this changes the order of a sum, so it may follow the processor and the number of threads.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from trivet.backend import DType
from trivet.fusion import LEFT, ProductSpace
from trivet_numba.processor import registers

LONGEST_BLOCK = 576
"""Terms. It has many divisors, and holds a 3 x 3 window on 64 channels."""
PANEL_BYTES = 5 << 16
"""Of the right operand, packed. With the rows that pass by, they fit the second cache."""
STRIP = 48
"""Rows that are prepared together. Every height of a tile divides it."""
MOST_DOTS = 16
"""Tiles in a task of `dots`."""
WIDEST_SCALED_ROWS = 2048
"""Columns in a task of `scaled_rows`."""

_FEW_ROWS, _LEAST_DOT = 8, 64
_LEAST_LANES = 8
_MOST_ROWS = 12  # each takes a register for its address
_LEAST_TASK = 1 << 17  # products, about a microsecond's
_LEAST_READ = 1 << 13  # elements of a matrix, which take as long to fetch
_TASKS_FOR_A_THREAD = 4
_PACKING = 32  # rows whose products take as long as packing the columns that they meet
_READING = 8  # columns whose products take as long as fetching the rows that they meet


class Tile(NamedTuple):
    rows: int
    columns: int


def side(dtype: DType) -> int:
    """That of the squares which are transposed in registers."""
    return max(registers().nbytes // dtype.itemsize, _LEAST_LANES)


def tile_for(dtype: DType, columns: int) -> Tile:
    """The widest that wastes little on this many columns, and as high as the registers allow."""
    count, nbytes = registers()
    lanes, width = nbytes // dtype.itemsize, count // 8 * nbytes // dtype.itemsize
    while width > side(dtype) and columns < 8 * width and 8 * (-columns % width) > columns:
        width //= 2
    return Tile(min(3 * count // 4 * lanes // width, _MOST_ROWS), width)


def fitted(tile: Tile, rows: int) -> Tile:
    """A lower tile, if this one would waste much on each run of so many rows."""
    lower = 2 * tile.rows // 3
    is_better = 16 * (-rows % tile.rows) > rows and -rows % lower < -rows % tile.rows
    return tile._replace(rows=lower) if is_better else tile


def has_few_rows(space: ProductSpace) -> bool:
    """Whether it is a plain product of two matrices, which takes as long as reading the right."""
    if space.batch or space.bounds or space.rows[1:] or space.depth[1:]:
        return False
    (rows,), (depth,) = space.rows, space.depth
    is_long = rows.extent <= _FEW_ROWS and depth.extent >= _LEAST_DOT
    return bool(is_long and not space.columns.steps[LEFT])


def _height(space: ProductSpace) -> int:
    return int(1 << (space.rows[0].extent - 1).bit_length())


def tile_of_dots(space: ProductSpace) -> Tile:
    """The rows and the parts of the matrix that `dots` takes together."""
    return Tile(_height(space), 4 if _height(space) < _FEW_ROWS else 2)


def tile_of_scaled_rows(space: ProductSpace, dtype: DType) -> Tile:
    return Tile(_height(space), side(dtype))


class Tasks(NamedTuple):
    """Each takes so many rows and columns of one matrix of the batch."""

    rows: int
    columns: int
    number: int
    in_a_claim: int


def tasks_for(space: ProductSpace, dtype: DType, tile: Tile, threads: int) -> Tasks:
    """The cut whose busiest thread has least to do, with enough tasks to make up for a late one."""
    batch, rows, depth = [math.prod([axis.extent for axis in axes]) for axes in space[:3]]
    tiles, panels = -(-rows // tile.rows), -(-space.columns.extent // tile.columns)
    work = rows * panels * tile.columns * max(depth, 1)
    wanted = max(min(batch * work // _LEAST_TASK, threads * _TASKS_FOR_A_THREAD), 1)
    most_panels = PANEL_BYTES // (space.block * tile.columns * dtype.itemsize)
    options = []
    for across in {min(n, panels, most_panels) for n in (1, 2, 3, 4, 6, 8, 12, 16)}:
        fewest = -(-wanted // (batch * -(-panels // across)))
        for cuts in {-(-fewest // 2), fewest, fewest + 1}:
            height, width = -(-tiles // cuts) * tile.rows, across * tile.columns
            count = batch * -(-rows // height) * -(-panels // across)
            # A thread that comes late leaves about a quarter of a task for the end.
            turns = -(-count // threads) + (threads > 1) / 4
            options.append((turns * (height + _PACKING) * (width + _READING), height, width, count))
    _, height, width, count = min(options)
    return Tasks(height, width, count, max(_LEAST_TASK * count // (batch * work), 1))


def tasks_of_dots(space: ProductSpace, dtype: DType, tile: Tile, threads: int) -> Tasks:
    tiles = -(-space.columns.extent // tile.columns)
    width = min(-(-tiles // (threads * _TASKS_FOR_A_THREAD)), MOST_DOTS)
    terms = width * tile.columns * space.depth[0].extent
    return Tasks(tile.rows, width, -(-tiles // width), max(_LEAST_READ // terms, 1))


def tasks_of_scaled_rows(space: ProductSpace, dtype: DType, tile: Tile, threads: int) -> Tasks:
    """As few as keep every thread busy, since memory is read fastest in long runs."""
    columns, terms = space.columns.extent, space.depth[0].extent
    turns = -(-columns // (threads * WIDEST_SCALED_ROWS))
    width = -(-columns // (turns * threads * tile.columns)) * tile.columns
    return Tasks(tile.rows, width, -(-columns // width), max(_LEAST_READ // (width * terms), 1))
