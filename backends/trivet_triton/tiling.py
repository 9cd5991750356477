"""Tile shapes that keep a GPU's memory busy. They follow from sizes alone: nothing is autotuned."""

from __future__ import annotations

import math
from collections.abc import Sequence

from trivet.fusion import KEPT, REDUCED, Instruction, Kernel, Number, Size, Tiling, axes_of

_POINTWISE = 1024
_TILE = 4096  # elements that a program holds at once in a reduction
_SHORT_ROWS_TILE = 2048
_LONE_ROW = 1024  # from here on, a second row would only give each thread more totals to share
_ROWS_ACROSS = 128  # kept elements side by side, where those are the ones adjacent in memory
_FEWEST_ACROSS = 8  # 16 bytes of a half type
_FEWEST_SCANNED = 4
_SHORT_WORK = 8 * _TILE  # a program takes about as long for it as a launch for partial results
_SMALL = 1 << 24  # elements, for which a launch counts for more than the width of a tile
_CROSSED_ROWS = 512
_WALKED_ROWS = 512
_MOST_WALKED = 32
_LEAST_STRIP = 32
_STRIPS_IN_A_ROW = 3  # with fewer, the last one wastes too many lanes
_PROGRAMS = 1024  # enough to fill the largest GPUs several times over
_ENOUGH_PROGRAMS = 256  # to fill one at all, which spares the launch for partial results
_MOST_PARTS = 65535  # the limit of a grid's second axis
_BUSY_PROGRAMS = 128  # about one for each multiprocessor
_LEAST_STEPS = 4  # of a loop, for a part to be worth its partial result
_MOST_STEPS = 4096  # additions in a row into one float32 lane
_NO_LAST_AXIS = 1  # as `Tiling.short_axis`: unroll only a few rows that share a large operand
_UNROLLED = 4
_MANY_RUNNING_BYTES = 32  # for each lane of a loop
_LIGHT_WORK = 48  # instructions for each element, which leave registers for more elements


def _covering(size: int, most: int) -> int:
    """The power of two, from 4 to `most`, that holds `size` if any does."""
    return min(max(4, 1 << (size - 1).bit_length()), most)


def _narrowed(kept: int, reduced: int, fewest: int) -> int:
    """The most rows side by side that leave enough programs, if each takes its rows whole."""
    rows = _ROWS_ACROSS
    while rows > fewest and kept < rows * _BUSY_PROGRAMS and rows * reduced > _TILE:
        rows //= 2
    return _covering(kept, rows)


def tiling(kept: int, reduced: int, reduced_is_fastest: bool, flag: bool) -> Tiling:
    if reduced == 1:
        return Tiling(_POINTWISE, 1, 1)
    if reduced_is_fastest or kept == 1:
        columns = _covering(reduced, _TILE)
        rows = 1 if kept == 1 or columns >= _LONE_ROW else _SHORT_ROWS_TILE // columns
    else:
        rows = _narrowed(kept, reduced, _FEWEST_ACROSS)
        while rows > _FEWEST_ACROSS and rows * reduced > _SHORT_WORK and kept * reduced < _SMALL:
            rows //= 2
        is_short = rows * reduced <= _SHORT_WORK
        rows = rows if is_short else _covering(kept, _ROWS_ACROSS)
        columns = _covering(reduced, _TILE // rows)
        if reduced <= columns:  # with no loop, all of the tile is live at once
            rows = min(rows, _SHORT_ROWS_TILE // columns)
        if is_short:
            return Tiling(rows, columns, 1, short_axis=_NO_LAST_AXIS)
    programs, steps = -(-kept // rows), -(-reduced // columns)
    wanted = _PROGRAMS // programs if programs < _ENOUGH_PROGRAMS else 1
    parts = min(_MOST_PARTS if flag else wanted, steps // _LEAST_STEPS)
    parts = max(1, parts, min(-(-steps // _MOST_STEPS), _MOST_PARTS))
    return Tiling(rows, columns, parts, short_axis=_NO_LAST_AXIS)


def transposing(rows: int, columns: int) -> Tiling:
    return Tiling(64, 32, min(-(-columns // 32), _MOST_PARTS))


def _counts(kernel: Kernel, sizes: Sequence[int]) -> tuple[int, int]:
    return sizes[kernel.kept_count.position], sizes[kernel.reduced_count.position]


def adapted(kernel: Kernel, sizes: Sequence[int]) -> Kernel:
    if _is_crossed(kernel, sizes):
        return kernel._replace(rows=_CROSSED_ROWS, columns=1, loops=True)
    if _walks_rows(kernel, sizes):
        rows = _covering(sizes[kernel.kept[-1].position], _WALKED_ROWS)
        return kernel._replace(rows=rows, columns=1, loops=True, strips=True)
    if unrolling(kernel) > 1:
        kernel = kernel._replace(columns=max(1, kernel.columns // _UNROLLED))
    elif kernel.loops and _running_bytes(kernel) >= _MANY_RUNNING_BYTES:
        # With half the threads, each may have twice the registers.
        kernel = kernel._replace(columns=max(1, kernel.columns // 2))
    if kernel.loops and kernel.rows > 1 and any(each.op == "scan" for each in kernel.instructions):
        # A scan has no parts, so only narrower tiles can give it more programs.
        rows = _narrowed(*_counts(kernel, sizes), _FEWEST_SCANNED)
        if rows < kernel.rows:
            kernel = kernel._replace(rows=rows, columns=_SHORT_ROWS_TILE // rows)
    if _suits_strips(kernel, sizes):
        return kernel._replace(strips=True)
    return _flattened(kernel, sizes)


def warps(kernel: Kernel) -> int:
    """Enough to give each thread eight elements of the tile, as a rule."""
    each = 16 if all(buffer.dtype.itemsize == 1 for buffer in kernel.buffers) else 8
    if not (kernel.kept or kernel.part_length):  # a lone program, which more threads end sooner
        each //= 2
    elif unrolling(kernel) > 1:
        each = 4
    elif _has_costly_joins(kernel):
        each = 16
    # Two warps at least, unless that would leave a thread less than one 16-byte access.
    least = 1 if kernel.strips and kernel.sizes[kernel.kept[-1].position] >= 4 else 2
    return max(least, min(kernel.rows * kernel.columns // (32 * each), 16))


def _running_bytes(kernel: Kernel) -> int:
    return sum(each.dtype.itemsize for each in kernel.instructions if each.op == "reduce")


def _has_costly_joins(kernel: Kernel) -> bool:
    """Whether joining the threads' totals is much of the work, and they have registers to spare."""
    work = [each for each in kernel.instructions if each.varies == KEPT | REDUCED]
    if len(work) > _LIGHT_WORK or any(each.dtype.itemsize > 4 for each in work):
        return False
    reduces = any(each.op == "reduce" for each in kernel.instructions)
    return reduces and not kernel.loops and kernel.columns >= _LONE_ROW


def unrolling(kernel: Kernel) -> int:
    """How many steps of a loop load their tiles together.

    Where each lane has several running results, smaller tiles leave the registers to the loads.
    """
    is_spread = any(
        op == "reduce" and kind == "spread" for op, _, _, kind, _ in kernel.instructions
    )
    return _UNROLLED if is_spread and kernel.loops else 1


def has_aligned_rows(kernel: Kernel) -> bool:
    """Whether a loop's full tiles could have wider accesses than the length of its rows allows."""
    if len(kernel.reduced) != 1 or kernel.columns == 1:
        return False

    def divisor(number: Number) -> int:
        return kernel.sizes[number.position] if isinstance(number, Size) else 1

    steps = [
        [divisor(factor) for factor in detail[0] if factor != 1]
        for op, _, _, detail, varies in kernel.instructions
        if op == "affine" and varies == KEPT | REDUCED
    ]
    least = divisor(kernel.reduced_count)
    return not kernel.kept or (kernel.rows == 1 and any(min(s, default=1) > least for s in steps))


def _flattened(kernel: Kernel, sizes: Sequence[int]) -> Kernel:
    """With the op `flat` for offsets that count the elements in order, if all large accesses do.

    Those are then wide, whatever the length of a row.
    """
    if kernel.reduced or len(kernel.kept) < 2 or kernel.sizes[kernel.kept[-1].position] > 1:
        return kernel
    instructions, axes = list(kernel.instructions), axes_of(kernel.instructions)
    for op, _, args, _, _ in kernel.instructions:
        if op in ("load", "store") and len(axes[args[0]]) == len(kernel.kept):
            offset = kernel.instructions[args[0]]
            if args[1 + (op == "store") :] or not _is_in_order(offset, kernel, sizes):
                return kernel
            instructions[args[0]] = offset._replace(op="flat")
    return kernel._replace(instructions=tuple(instructions))


def _is_in_order(offset: Instruction, kernel: Kernel, sizes: Sequence[int]) -> bool:
    terms = [kernel.instructions[arg] for arg in offset.args]
    if offset.op != "affine" or offset.detail[1] or any(t.op != "coordinate" for t in terms):
        return False
    extents = [sizes[size.position] for size in kernel.kept]
    return all(
        (sizes[factor.position] if isinstance(factor, Size) else factor)
        == math.prod(extents[term.detail + 1 :])
        for term, factor in zip(terms, offset.detail[0])
    )


def _walks_rows(kernel: Kernel, sizes: Sequence[int]) -> bool:
    """Whether strips combine a few long rows, which each thread had best take one by one."""
    reduced = sizes[kernel.reduced_count.position]
    folds = [each for each in kernel.instructions if each.op in ("reduce", "scan")]
    is_short = len(folds) == 1 and reduced <= _MOST_WALKED and not kernel.loops
    return is_short and _suits_strips(kernel, sizes)


def _is_crossed(kernel: Kernel, sizes: Sequence[int]) -> bool:
    """Whether many rows can stay in registers while the columns go by, one at a time."""
    kept, reduced = _counts(kernel, sizes)
    if (
        kernel.part_length
        or kept < _CROSSED_ROWS * _ENOUGH_PROGRAMS
        or not 1 < reduced <= _MOST_STEPS
    ):
        return False
    return not any(
        each.op in ("load", "store", "scan") and each.varies == KEPT | REDUCED
        for each in kernel.instructions
    )


def _suits_strips(kernel: Kernel, sizes: Sequence[int]) -> bool:
    """Whether they would let a program load an index once for a whole row of its tile."""
    last = len(kernel.kept) - 1
    if last < 1 or kernel.rows < _LEAST_STRIP:
        return False
    axes = axes_of(kernel.instructions)
    loads = [axes[at] for at, each in enumerate(kernel.instructions) if each.op == "load"]
    length = sizes[kernel.kept[last].position]
    if kernel.reduced and not isinstance(length, int):
        return False  # a length that changes, with which strips could not be in a CUDA graph
    fits = length % kernel.rows == 0 or length >= _STRIPS_IN_A_ROW * kernel.rows
    return fits and any(last not in own and own.intersection(range(last)) for own in loads)
