"""Tile shapes that keep a GPU's memory busy. They follow from sizes alone: nothing is autotuned."""

from __future__ import annotations

from collections.abc import Sequence

from trivet.fusion import KEPT, REDUCED, Kernel, Tiling, axes_of

_POINTWISE = 1024
_TILE = 4096  # elements that a program holds at once in a reduction
_SHORT_ROWS_TILE = 2048
_ROWS_ACROSS = 128  # kept elements side by side, where those are the ones adjacent in memory
_CROSSED_ROWS = 512
_WALKED_ROWS = 128
_MOST_WALKED = 32
_LEAST_STRIP = 32
_STRIPS_IN_A_ROW = 3  # with fewer, the last one wastes too many lanes
_PROGRAMS = 1024  # enough to fill the largest GPUs several times over
_ENOUGH_PROGRAMS = 256  # to fill one at all, which spares the launch for partial results
_MOST_PARTS = 65535  # the limit of a grid's second axis
_LEAST_STEPS = 4  # of a loop, for a part to be worth its partial result
_MOST_STEPS = 4096  # additions in a row into one float32 lane


def _covering(size: int, most: int) -> int:
    """The power of two, from 4 to `most`, that holds `size` if any does."""
    return min(max(4, 1 << (size - 1).bit_length()), most)


def tiling(kept: int, reduced: int, reduced_is_fastest: bool, flag: bool) -> Tiling:
    if reduced == 1:
        return Tiling(_POINTWISE, 1, 1)
    if reduced_is_fastest or kept == 1:
        columns = _covering(reduced, _TILE)
        rows = 1 if kept == 1 else max(1, _SHORT_ROWS_TILE // columns)
    else:
        rows = _covering(kept, _ROWS_ACROSS)
        columns = _covering(reduced, _TILE // rows)
        if reduced <= columns:  # with no loop, all of the tile is live at once
            rows = min(rows, _SHORT_ROWS_TILE // columns)
    programs, steps = -(-kept // rows), -(-reduced // columns)
    wanted = _PROGRAMS // programs if programs < _ENOUGH_PROGRAMS else 1
    parts = min(_MOST_PARTS if flag else wanted, steps // _LEAST_STEPS)
    return Tiling(rows, columns, max(1, parts, min(-(-steps // _MOST_STEPS), _MOST_PARTS)))


def transposing(rows: int, columns: int) -> Tiling:
    return Tiling(64, 32, min(-(-columns // 32), _MOST_PARTS))


def adapted(kernel: Kernel, sizes: Sequence[int]) -> Kernel:
    if _is_crossed(kernel, sizes):
        return kernel._replace(rows=_CROSSED_ROWS, columns=1, loops=True)
    kernel = kernel._replace(strips=_suits_strips(kernel, sizes))
    if kernel.strips and _walks_rows(kernel, sizes):
        return kernel._replace(rows=_WALKED_ROWS, columns=1, loops=True)
    return kernel


def warps(kernel: Kernel) -> int:
    """Enough to give each thread eight elements of the tile, or sixteen if all are bytes."""
    each = 16 if all(buffer.dtype.itemsize == 1 for buffer in kernel.buffers) else 8
    if not (kernel.kept or kernel.part_length):  # a lone program, which more threads end sooner
        each //= 2
    # Two warps at least, unless that would leave a thread less than one 16-byte access.
    least = 1 if kernel.strips and kernel.sizes[kernel.kept[-1].position] >= 4 else 2
    return max(least, min(kernel.rows * kernel.columns // (32 * each), 16))


def _walks_rows(kernel: Kernel, sizes: Sequence[int]) -> bool:
    """Whether strips combine a few long rows, which each thread had best take one by one."""
    reduced = sizes[kernel.reduced_count.position]
    folds = [each for each in kernel.instructions if each.op in ("reduce", "scan")]
    return len(folds) == 1 and reduced <= _MOST_WALKED and not kernel.loops


def _is_crossed(kernel: Kernel, sizes: Sequence[int]) -> bool:
    """Whether many rows can stay in registers while the columns go by, one at a time."""
    kept, reduced = (sizes[n.position] for n in (kernel.kept_count, kernel.reduced_count))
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
    fits = length % kernel.rows == 0 or length >= _STRIPS_IN_A_ROW * kernel.rows
    return fits and any(last not in own and own.intersection(range(last)) for own in loads)
