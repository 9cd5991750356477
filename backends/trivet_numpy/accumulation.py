"""Float sums that stay accurate where NumPy would add one element at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.backend import Axes, Reduce

# How many floats may be added in a row. The rounding error grows with it.
_RUN = 256

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def blocked_sum(x: NDArray[Any], axes: Axes, dtype: np.dtype[Any]) -> Any:
    """NumPy sums pairwise only along the axis that is fastest in memory; block the others."""
    if x.size <= _RUN or math.prod([x.shape[axis] for axis in axes]) <= _RUN:
        return np.add.reduce(x, axes, dtype)
    if x.dtype == dtype and x.flags.c_contiguous and axes[0] == x.ndim - len(axes):
        return np.add.reduce(x, axes)
    # The longest axis first, which leaves the least for the others.
    for axis in sorted(axes, key=lambda axis: -x.shape[axis]):
        x = _sum_keeping(x, axis, dtype)
    return x.squeeze(axes)


def _sum_keeping(x: NDArray[Any], axis: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    while x.shape[axis] > _RUN and not (x.dtype == dtype and x.strides[axis] == x.itemsize):
        blocks, rest = divmod(x.shape[axis], _RUN)
        whole, tail = np.split(x, [blocks * _RUN], axis)
        whole = whole.reshape(*x.shape[:axis], blocks, _RUN, *x.shape[axis + 1 :])
        x = np.add.reduce(whole, axis + 1, dtype)
        if rest:
            x = np.concatenate([x, np.add.reduce(tail, axis, dtype, keepdims=True)], axis)
    total: NDArray[Any] = np.add.reduce(x, axis, dtype, keepdims=True)
    return total


def running_sum(x: NDArray[Any], axis: int) -> NDArray[Any]:
    if x.dtype in (np.float32, np.complex64) and x.shape[axis] > _RUN:
        return np.add.accumulate(x, axis, np.result_type(x.dtype, np.float64)).astype(x.dtype)
    return np.add.accumulate(x, axis, x.dtype)


def scatter_reduce(
    x: NDArray[Any], key: tuple[NDArray[Any], ...], updates: NDArray[Any], reduce: Reduce
) -> None:
    """Combine `updates` into `x[key]` in place. The work is bounded by the size of `updates`."""
    ufunc = _UFUNCS[reduce]
    if reduce in ("min", "max") or x.dtype.kind in "iu" or x.dtype in (np.float64, np.complex128):
        ufunc.at(x, key, updates)
        return
    wide = np.result_type(x.dtype, np.float64 if reduce == "add" else np.float32)
    slots = np.ravel_multi_index(key, x.shape[: len(key)], mode="wrap")
    touched, slots = _compact(slots, math.prod(x.shape[: len(key)]))
    key = np.unravel_index(touched, x.shape[: len(key)])
    totals = x[key].astype(wide)
    ufunc.at(totals, slots, updates.astype(wide))
    x[key] = totals


def _compact(slots: NDArray[Any], size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Slots that include all those given, and where each of the given stands among them."""
    if size <= len(slots):
        return np.arange(size), slots
    return np.unique(slots, return_inverse=True)
