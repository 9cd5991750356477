"""Native calls for searches and sets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import Axes, quiet
from trivet_numpy import rearranging
from trivet_numpy.accumulation import binned_sums

Array = Any

# Below this many elements, a selection costs more than the sort that it saves.
_LEAST_TO_SELECT = 1024


def comparable(x: Array) -> Array:
    """ml_dtypes leaves NaN unordered in sorts and skips it in searches."""
    return x.astype(np.float32) if x.dtype.kind == "V" else x


def _count_nonzero(x: Array, axes: Axes) -> Array:
    if len(axes) < x.ndim:
        return NotImplemented
    return np.int64(np.count_nonzero(x if x.dtype.kind in "biu" else x.astype(bool)))


def _read_masked(x: Array, mask: Array, count: int) -> Array:
    # NumPy copies run by run, which a lookup by positions beats unless the runs are long.
    has_short_runs = mask.size > _LEAST_TO_SELECT and 0.1 < count / mask.size < 0.9
    return NotImplemented if has_short_runs and x.flags.c_contiguous else x[mask]


def _write_masked_in_place(x: Array, mask: Array, values: Array) -> Array:
    x = np.asarray(x)
    while mask.shape != x.shape[: mask.ndim]:
        mask = mask[..., 0]
    x[mask] = values
    return x


def _searchsorted(ascending: Array, sought: Array, right: bool) -> Array:
    return comparable(ascending).searchsorted(comparable(sought), "right" if right else "left")


def _topk_indices(x: Array, k: int, axis: int, largest: bool) -> Array:
    rows = comparable(x).swapaxes(axis, -1)
    size = rows.shape[-1]
    if x.size < _LEAST_TO_SELECT or 2 * k > size:
        return NotImplemented
    place = size - k if largest else k - 1
    threshold = np.partition(rows, place)[..., place, None]
    if np.isnan(threshold).any():
        return NotImplemented
    kept = ~(rows < threshold) if largest else rows <= threshold
    if np.count_nonzero(kept) > k * threshold.size:
        tied = rows == threshold
        wanted = k - (kept & ~tied).sum(-1, keepdims=True)
        kept &= ~tied | (tied.cumsum(-1) <= wanted)
    picked = (np.flatnonzero(kept) % size).reshape(*rows.shape[:-1], k)
    step = -1 if largest else 1  # reversed before and after the sort, ties keep their order
    picked = picked[..., ::step]
    order = np.take_along_axis(rows, picked, -1).argsort(kind="stable")[..., ::step]
    return np.take_along_axis(picked, order, -1).swapaxes(axis, -1)


def _grouped(x: Array) -> Array:
    if x.dtype.kind == "c" or x.dtype.itemsize <= 2:  # narrow keys have a fast stable sort
        return NotImplemented
    if x.dtype.kind == "f" and (np.isnan(x).any() or np.signbit(x[x == 0]).any()):
        return NotImplemented
    order = x.argsort()
    return x.take(order), order


def _run_starts(ascending: Array) -> Array:
    is_start = np.empty(len(ascending), bool)
    is_start[:1] = True
    quiet().run(np.not_equal, ascending[1:], ascending[:-1], is_start[1:])
    return is_start


def _run_lengths(starts: Array, size: int) -> Array:
    lengths = np.empty_like(starts)
    lengths[:-1], lengths[-1:] = starts[1:], size
    lengths -= starts
    return lengths


def _run_numbers(is_start: Array, order: Array) -> Array:
    numbers, result = is_start.cumsum(), np.empty_like(order)
    numbers -= 1
    result[order] = numbers
    return result


def _isin(x: Array, members: Array) -> Array:
    return np.isin(x, members) if x.dtype.kind in "biuf" else NotImplemented


def _bincount(x: Array, weights: Array | None, length: int) -> Array:
    if not x.size:
        return NotImplemented  # NumPy would give integers
    if weights is None:
        return np.bincount(x, minlength=length)
    return quiet().run(binned_sums, x, weights, length)


OVERRIDES: dict[str, Callable[..., Any]] = {
    **rearranging.OVERRIDES,
    "bincount": _bincount,
    "count_nonzero": _count_nonzero,
    "extremes": lambda x: np.array((np.minimum.reduce(x), np.maximum.reduce(x))),
    "grouped": _grouped,
    "isin": _isin,
    "write_masked_in_place": _write_masked_in_place,
    "read_masked": _read_masked,
    "run_lengths": _run_lengths,
    "run_numbers": _run_numbers,
    "run_starts": _run_starts,
    "searchsorted": _searchsorted,
    "topk_indices": _topk_indices,
    "true_positions": lambda mask, count: mask.ravel().nonzero()[0],
}
