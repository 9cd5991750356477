"""How work is cut into tasks. It follows from sizes alone, so no sum depends on the threads."""

from __future__ import annotations

from collections.abc import Sequence

from trivet.fusion import Kernel, Tiling, axes_of

LANES = 16
"""The same on every processor, so that a sum adds in one order."""
TASK = 1 << 14
"""Elements: enough to outweigh the cost of claiming them."""

_CACHED_ROW = 4096  # elements that are still in the nearest cache for a second pass
_SHORT_ROW = 4  # up to here, lanes along the row would be mostly idle
_PART = 1 << 16  # elements, where rows are too few to share out
_ENOUGH_ROWS = 32
_LONGEST_ROW = 1 << 21  # that blocks of blocks add accurately
_STRIP = 256  # steps down a column, after which the cache still has the next columns' lines
_LEAST_WIDTH = 256  # of a task, where rows lie side by side: narrower ones waste what is fetched
_MOST_PARTS = 1 << 16
_SHORT_PICKS = 256  # in longer rows a gather waits for memory, and vectors ask for it sooner
_MOVES = ("coordinate", "affine", "load", "check", "cast", "store")


def tiling(kept: int, reduced: int, reduced_is_fastest: bool, flag: bool) -> Tiling:
    if reduced > 1 and (kept == 1 or (reduced_is_fastest and reduced > _SHORT_ROW)):
        is_split = kept < _ENOUGH_ROWS or reduced > _LONGEST_ROW
        return Tiling(1, _CACHED_ROW, _parts(reduced, _PART) if is_split else 1)
    # A step down the columns waits for the one before, and two vectors hide that.
    rows = 2 * LANES if reduced > 1 and kept > LANES else LANES
    return Tiling(rows, 32, _parts(reduced, max(_STRIP, TASK // kept)))


def _parts(length: int, each: int) -> int:
    return max(1, min(length // each, _MOST_PARTS))


def transposing(rows: int, columns: int) -> Tiling:
    return Tiling(LANES, 32, _parts(columns, 64))


def adapted(kernel: Kernel, sizes: Sequence[int]) -> Kernel:
    """Pointwise work takes more lanes if it is on bytes, and none if it only picks elements."""
    if kernel.reduced or not kernel.kept:
        return kernel
    if len(kernel.kept) == 1 and all(each.dtype.itemsize == 1 for each in kernel.buffers):
        return kernel._replace(rows=4 * LANES)
    last, instructions = len(kernel.kept) - 1, kernel.instructions
    picks = [
        each.op == "check" and last in axes
        for each, axes in zip(instructions, axes_of(instructions))
    ]
    is_short = last and sizes[kernel.kept[last].position] < _SHORT_PICKS
    if is_short and any(picks) and all(each.op in _MOVES for each in instructions):
        return kernel._replace(rows=1)
    return kernel


def rows_in_a_task(tile_rows: int, row_length: int) -> int:
    rows = max(TASK // row_length, 1 if tile_rows == 1 else _LEAST_WIDTH)
    return -(-rows // tile_rows) * tile_rows
