"""Float sums that stay accurate where NumPy would add one element at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.backend import Axes, Reduce, Shape

# How many floats may be added in a row. The rounding error grows with it.
RUN = 256
# Where it casts adjacent elements, NumPy sums at least this many at a time, pairwise.
_BUFFER = 1024
# How many float64 terms of one slot may be added in a row, where blocks cost a sort.
_MOST_REPEATS = 1024
_MOST_BINS_IN_ROWS = 4 * _MOST_REPEATS
# A table over all slots beats sorting while it is at most this many times longer than the updates.
_TABLE_RATIO = 16
# How many elements are widened at a time, so that they stay in the cache.
_SLAB = 32_768

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def blocked_sum(x: NDArray[Any], axes: Axes, dtype: np.dtype[Any]) -> Any:
    """NumPy sums pairwise only along the axis that is fastest in memory; block the others."""
    if x.size <= RUN or math.prod([x.shape[axis] for axis in axes]) <= RUN:
        return np.add.reduce(x, axes, dtype)
    if x.flags.c_contiguous and axes[0] == x.ndim - len(axes):
        if x.dtype == dtype:
            return np.add.reduce(x, axes)
        rows = x.reshape(*x.shape[: axes[0]], -1)
        return _sum_keeping(rows, axes[0], dtype, RUN * _BUFFER)[..., 0]
    # The longest axis first, which leaves the least for the others.
    for axis in sorted(axes, key=lambda axis: -x.shape[axis]):
        x = _sum_keeping(x, axis, dtype, RUN)
    return x.squeeze(axes)


def _sum_keeping(x: NDArray[Any], axis: int, dtype: np.dtype[Any], run: int) -> NDArray[Any]:
    while x.shape[axis] > run and not (x.dtype == dtype and x.strides[axis] == x.itemsize):
        blocks, rest = divmod(x.shape[axis], run)
        whole, tail = np.split(x, [blocks * run], axis)
        whole = whole.reshape(*x.shape[:axis], blocks, run, *x.shape[axis + 1 :])
        x = np.add.reduce(whole, axis + 1, dtype)
        if rest:
            x = np.concatenate([x, np.add.reduce(tail, axis, dtype, keepdims=True)], axis)
    total: NDArray[Any] = np.add.reduce(x, axis, dtype, keepdims=True)
    return total


def running_sum(x: NDArray[Any], axis: int) -> NDArray[Any]:
    if x.dtype not in (np.float32, np.complex64) or x.shape[axis] <= RUN or not x.size:
        return np.add.accumulate(x, axis, x.dtype)
    if x.flags.f_contiguous and not x.flags.c_contiguous:
        return running_sum(x.T, x.ndim - 1 - axis).T
    wide = np.promote_types(x.dtype, np.float64)
    if x.size <= _SLAB:
        return np.add.accumulate(x, axis, wide).astype(x.dtype)
    result = np.empty_like(x)
    step, carried = max(1, _SLAB * len(x) // x.size), None
    if axis and x.dtype == np.float32 and len(x) > 1:
        for start in range(0, len(x), 2 * step):
            _sum_in_pairs(x[start : start + 2 * step], axis, result[start : start + 2 * step])
        return result
    for start in range(0, len(x), step):
        slab = x[start : start + step].astype(wide)
        if axis == 0 and start:
            slab[0] += carried
        result[start : start + step] = np.add.accumulate(slab, axis, out=slab)
        carried = slab[-1]
    return result


def _sum_in_pairs(x: NDArray[Any], axis: int, out: NDArray[Any]) -> None:
    """Each addition waits for the one before, so two rows go at once, as one complex row."""
    half = (len(x) + 1) // 2  # an odd row is in both halves
    pairs = np.empty((half, *x.shape[1:]), np.complex128)
    pairs.real, pairs.imag = x[:half], x[-half:]
    np.add.accumulate(pairs, axis, out=pairs)
    out[:half], out[-half:] = pairs.real, pairs.imag


def scatter_reduce(
    x: NDArray[Any], key: tuple[NDArray[Any], ...], updates: NDArray[Any], reduce: Reduce
) -> None:
    """Combine `updates` into `x[key]` in place, at a cost bounded by the size of `updates`.

    No index is negative.
    """
    ufunc = _UFUNCS[reduce]
    is_double = x.dtype in (np.float64, np.complex128)
    needs_blocks = reduce == "add" and len(updates) > _MOST_REPEATS
    is_short = x.itemsize > 2 and len(updates) <= RUN
    if (
        reduce in ("min", "max")
        or x.dtype.kind in "iu"
        or is_short
        or (is_double and not needs_blocks)
    ):
        _combine_at(ufunc, x, key, updates)
        return
    wide = np.result_type(x.dtype, np.float64 if reduce == "add" else np.float32)
    if not is_double and len(key) == 1 and len(x) <= len(updates):
        totals = x.astype(wide, "C")
        _combine_at(ufunc, totals, key, updates)
        x[...] = totals
        return
    shape = x.shape[: len(key)]
    slots = key[0] if len(key) == 1 else np.ravel_multi_index(key, shape)
    if not is_double:
        touched, slots = _compact(slots, math.prod(shape))
        key = _key_of(touched, shape)
        totals = x[key].astype(wide)
        _combine_at(ufunc, totals, (slots,), updates)
        x[key] = totals
    elif _suits_bins(x, updates):
        x += binned_sums(slots, updates, x.size).reshape(shape)
    else:
        slots, updates = _shorten_runs(slots, updates, math.prod(shape))
        _combine_at(np.add, x, _key_of(slots, shape), updates)


def _key_of(slots: NDArray[Any], shape: Shape) -> tuple[NDArray[Any], ...]:
    return (slots,) if len(shape) == 1 else np.unravel_index(slots, shape)


def _suits_bins(x: NDArray[Any], updates: NDArray[Any]) -> bool:
    """Whether `x` has few slots, each a float. Adding an empty bin to a -0 would change it."""
    is_small = x.dtype == np.float64 and updates.ndim == 1 and x.size <= _MOST_BINS_IN_ROWS
    return is_small and not np.signbit(x[x == 0]).any()


def _combine_at(
    ufunc: np.ufunc, x: NDArray[Any], key: tuple[NDArray[Any], ...], updates: NDArray[Any]
) -> None:
    """`ufunc.at`, which is fast only on single elements of a vector of the updates' dtype."""
    if len(key) > 1 or not x.flags.c_contiguous:
        ufunc.at(x, key, updates.astype(x.dtype, copy=False))
        return
    flat, width = x.reshape(-1), x.size // len(x)
    columns, step = np.arange(width), max(1, _SLAB // width)
    for start in range(0, len(updates), step):
        places = key[0][start : start + step]
        if width > 1:
            places = np.add.outer(places * width, columns).ravel()
        ufunc.at(flat, places, updates[start : start + step].astype(x.dtype, copy=False).ravel())


def binned_sums(slots: NDArray[Any], weights: NDArray[Any], size: int) -> NDArray[Any]:
    """A weighted `bincount`, in float64. Where bins are few, each block gets a row of its own."""
    blocks, rest = divmod(len(slots), _MOST_REPEATS)
    if not blocks:
        return np.bincount(slots, weights, size)
    if size > _MOST_BINS_IN_ROWS:
        terms = weights.astype(np.float64, copy=False)
        return np.bincount(*_shorten_runs(slots, terms, size), size)
    starts = np.arange(0, _SLAB // _MOST_REPEATS * size, size).repeat(_MOST_REPEATS)
    partial = [np.bincount(slots[:rest], weights[:rest], size).astype(np.float64, copy=False)]
    for start in range(rest, len(slots), _SLAB):
        places = slots[start : start + _SLAB]
        table = np.zeros((len(places) // _MOST_REPEATS, size))
        terms = weights[start : start + _SLAB].astype(np.float64, copy=False)
        np.add.at(table.reshape(-1), places + starts[: len(places)], terms)
        partial.append(np.add.reduce(table))
    totals: NDArray[Any] = blocked_sum(np.array(partial), (0,), np.dtype(np.float64))
    return totals


def _shorten_runs(
    slots: NDArray[Any], updates: NDArray[Any], size: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Updates with the same sums, and few enough for each slot in `range(size)` to add in a row."""
    if len(slots) <= _MOST_REPEATS:
        return slots, updates
    if size <= _TABLE_RATIO * len(slots):
        touched, counts = None, np.bincount(slots)
    else:
        touched, counts = np.unique(slots, return_counts=True)
    if counts.max() <= _MOST_REPEATS:
        return slots, updates
    if touched is None:
        touched = np.flatnonzero(counts != 0)
        counts = counts[touched]
    order = slots.astype(np.min_scalar_type(size)).argsort(stable=True)  # narrow keys sort by radix
    return touched, np.add.reduceat(updates[order], counts.cumsum() - counts)  # which is pairwise


def _compact(slots: NDArray[Any], size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Slots that include all those given, and where each of the given stands among them."""
    if size <= len(slots):
        return np.arange(size), slots
    return np.unique(slots, return_inverse=True)
