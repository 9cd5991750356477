"""A scatter with one answer on every run. Among repeats, MLX's own has no order on a GPU."""

from collections.abc import Callable

import mlx.core as mx

Combine = Callable[[mx.array, mx.array], mx.array]


def scatter_rows(x: mx.array, slots: mx.array, rows: mx.array, combine: Combine | None) -> mx.array:
    """The matrix `x` with `rows` at `slots`: combined with the old row, or else the last wins."""
    order = mx.argsort(slots)
    slots, rows = slots[order], rows[order]
    if combine:
        rows = _running_totals(slots, _widened(rows), combine)
    # Every repeat of a slot writes the same row, so the order of the writes cannot matter.
    rows = rows[mx.searchsorted(slots, slots, side="right") - 1]
    if combine:
        rows = combine(_widened(x[slots]), rows).astype(x.dtype)
    result = mx.array(x)
    result[slots] = rows
    return result


def _widened(x: mx.array) -> mx.array:
    return x.astype(mx.float32) if x.dtype in (mx.float16, mx.bfloat16) else x


def _running_totals(slots: mx.array, rows: mx.array, combine: Combine) -> mx.array:
    """A scan within each run of equal slots. It doubles its reach, so sums are pairwise."""
    reach = 1
    while reach < slots.size and mx.any(in_one_run := slots[reach:] == slots[:-reach]):
        later = mx.where(in_one_run[:, None], combine(rows[:-reach], rows[reach:]), rows[reach:])
        rows = mx.concatenate([rows[:reach], later])
        reach *= 2
    return rows
