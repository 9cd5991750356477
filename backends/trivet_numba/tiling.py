"""How work is cut into tasks. It follows from sizes alone, so no sum depends on the threads."""

from __future__ import annotations

from collections.abc import Sequence

from trivet.fusion import REDUCED, Kernel, Tiling, axes_of
from trivet_numba.lanes.memory import SHORT_STEP

LANES = 16
"""It is the same on every processor, so that a sum adds in one order."""
TASK = 1 << 14
"""Elements: enough to outweigh the cost of claiming them."""

_LEAST_WORK = 1 << 18  # operations on a byte, about a microsecond's
# Bytes. However light its work, a kernel is then shared as its neighbours are, so that each half of
# an array stays in one core's cache.
_LEAST_SHARE = 1 << 15
_FEW_TASKS = 16
_CACHED = 1 << 17  # elements; for fewer, asking for memory ahead only takes time
_STREAMED = 1 << 25  # bytes of a result, which would be out of the cache before it is read
_REGISTERS = 1024  # bytes that running results may take
_LEAST_BANDED = 128  # columns; fewer are quicker in registers
_FUNCTION = 24
_WORK = {
    **dict.fromkeys(("coordinate", "affine", "scalar", "part"), 0),
    **dict.fromkeys(("divide", "sqrt", "quotient", "modulo", "check", "scan"), 8),
    **dict.fromkeys(("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf"), _FUNCTION),
    **dict.fromkeys(("atan2", "pow", "floor_divide", "remainder", "threefry", "random_word"), 64),
}
_CACHED_ROW = 4096  # elements that are still in the nearest cache for a second pass
_SHORT_ROW = 4  # up to here, lanes along the row would be mostly idle
_PART = 1 << 16  # elements, where rows are too few to share out
_ENOUGH_ROWS = 32
_LONGEST_ROW = 1 << 21  # that blocks of blocks add accurately
_STRIP = 256  # steps down a column, after which the cache still has the next columns' lines
_LEAST_WIDTH = 256  # of a task, where rows lie side by side: narrower ones waste what is fetched
_MOST_PARTS = 1 << 16
_SHORT_PICKS = 256  # in longer rows a gather waits for memory, and vectors ask for it sooner
_NEAR_STEPS = (-1, *range(1, SHORT_STEP + 1))
_MOVES = frozenset({"coordinate", "affine", "load", "check", "cast", "store"})


def tiling(kept: int, reduced: int, reduced_is_fastest: bool, flag: bool) -> Tiling:
    if reduced > 1 and (kept == 1 or (reduced_is_fastest and reduced > _SHORT_ROW)):
        is_split = kept < _ENOUGH_ROWS or reduced > _LONGEST_ROW
        return Tiling(1, _CACHED_ROW, _parts(reduced, _PART) if is_split else 1, 0, SHORT_STEP)
    # A step down the columns waits for the one before, and two vectors hide that.
    rows = 2 * LANES if reduced > 1 and kept > LANES else LANES
    parts = _parts(reduced, max(_STRIP, TASK // kept))
    return Tiling(rows, 32, parts, _band(reduced) if kept >= _LEAST_BANDED else 0, SHORT_STEP)


def _band(rows: int) -> int:
    """Bands are alike, and enough for a team to share evenly."""
    bands = _FEW_TASKS * -(-rows // (_FEW_TASKS * _STRIP))
    return -(-rows // bands)


def _parts(length: int, each: int) -> int:
    return max(1, min(length // each, _MOST_PARTS))


def transposing(rows: int, columns: int) -> Tiling:
    return Tiling(LANES, 32, _parts(columns, 64))


def adapted(kernel: Kernel, sizes: Sequence[int]) -> Kernel:
    """The kernel with the lanes that suit its accesses. One row means none along the kept axes."""
    count = sizes[kernel.kept_count.position] * sizes[kernel.reduced_count.position]
    kernel = kernel._replace(is_cached=bool(count < _CACHED))
    if not kernel.kept or kernel.band:
        return kernel
    last = len(kernel.kept) - 1
    length, axes = sizes[kernel.kept[-1].position], axes_of(kernel.instructions)
    if kernel.reduced:
        across = _scattered_accesses(kernel, axes, last)
        along = _scattered_accesses(kernel, axes, last + len(kernel.reduced))
        if along < across and sizes[kernel.reduced[-1].position] > _SHORT_ROW:
            return kernel._replace(rows=1)
        if across < along and length > LANES:
            kernel = kernel._replace(rows=2 * LANES)
        running = sum(each.dtype.itemsize for each in kernel.instructions if each.op == "reduce")
        return kernel._replace(rows=LANES) if running * kernel.rows > _REGISTERS else kernel
    stored = [each.dtype.itemsize for each in kernel.instructions if each.op == "store"]
    if count * min(stored) >= _STREAMED:
        kernel = kernel._replace(streams=True)
    if not last and all(buffer.dtype.itemsize == 1 for buffer in kernel.buffers):
        return kernel._replace(rows=4 * LANES)
    # Single loads beat a vector's gather, where nothing else gains from vectors.
    ops = [each.op for each in kernel.instructions]
    picks = any(op == "check" and last in own for op, own in zip(ops, axes))
    is_scalar = picks and last and length < _SHORT_PICKS and _MOVES.issuperset(ops)
    if is_scalar:
        return kernel._replace(rows=1)
    # The steps of a function each wait for the one before, and more vectors hide that.
    if any(_WORK.get(op, 1) >= _FUNCTION for op in ops):
        return kernel._replace(rows=2 * LANES) if not last or length > 8 * LANES else kernel
    # Twice the processor's width would double the registers, the tails and the compile time.
    is_wide = any(buffer.dtype.itemsize == 8 and buffer.dtype.is_float for buffer in kernel.buffers)
    return kernel._replace(rows=LANES // 2) if is_wide else kernel


def _scattered_accesses(kernel: Kernel, axes: Sequence[frozenset[int]], lane_axis: int) -> int:
    """How many in the innermost loop would not be to neighbours, with the lanes on this axis."""
    instructions, count = kernel.instructions, 0
    for op, _, args, _, varies in instructions:
        if op in ("load", "store") and varies & REDUCED:
            offset = instructions[args[0]]
            terms = zip(offset.args, offset.detail[0]) if offset.op == "affine" else [(args[0], 1)]
            count += any(
                lane_axis in axes[at]
                and (instructions[at].op != "coordinate" or step not in _NEAR_STEPS)
                for at, step in terms
            )
    return count


def least_task(kernel: Kernel) -> int:
    """The elements whose work repays handing it to a helper that is already waiting."""
    work = sum(_WORK.get(op, 1) * max(dtype.itemsize, 4) for op, dtype, *_ in kernel.instructions)
    widest = max(buffer.dtype.itemsize for buffer in kernel.buffers)
    return max(1, min(_LEAST_WORK // work, _LEAST_SHARE // widest, TASK))


def rows_in_a_task(rows: int, row_length: int, tile_rows: int, least: int) -> int:
    """Small work is cut into a power of two of tasks, which most teams share evenly."""
    worthwhile = rows * row_length // least
    if worthwhile < 2:
        return rows
    each = -(-rows // (_FEW_TASKS if worthwhile > _FEW_TASKS else 1 << worthwhile.bit_length() - 1))
    if each * row_length > TASK:
        each = TASK // row_length or 1
    if tile_rows >= LANES and each < _LEAST_WIDTH and row_length > _SHORT_ROW:
        each = -(-rows // (2 * -(-rows // (2 * _LEAST_WIDTH))))
    return -(-each // tile_rows) * tile_rows
