"""How work is cut into tasks. It follows from sizes alone, so no sum depends on the threads."""

from __future__ import annotations

from trivet.fusion import Tiling
from trivet_numba.lanes import LANES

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


def tiling(kept: int, reduced: int, reduced_is_fastest: bool, flag: bool) -> Tiling:
    if reduced > 1 and (kept == 1 or (reduced_is_fastest and reduced > _SHORT_ROW)):
        is_split = kept < _ENOUGH_ROWS or reduced > _LONGEST_ROW
        return Tiling(1, _CACHED_ROW, _parts(reduced, _PART) if is_split else 1)
    return Tiling(LANES, 32, _parts(reduced, max(_STRIP, TASK // kept)))


def _parts(length: int, each: int) -> int:
    return max(1, min(length // each, _MOST_PARTS))


def transposing(rows: int, columns: int) -> Tiling:
    return Tiling(LANES, 32, _parts(columns, 64))


def rows_in_a_task(tile_rows: int, row_length: int) -> int:
    rows = max(TASK // row_length, 1 if tile_rows == 1 else _LEAST_WIDTH)
    return -(-rows // tile_rows) * tile_rows
