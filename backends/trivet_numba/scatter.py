"""A scatter of whole rows. Each row of the target is written once, by one thread, from its updates
in their own order."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import trivet as tv
from trivet.backend import DType, Reduce
from trivet_numba.compiler import address_of
from trivet_numba.lanes import (
    Arguments,
    Value,
    Variable,
    as_long_as,
    each,
    held_as,
    in_lanes,
    maximum,
    minimum,
    reduction,
    use_lanes,
    when,
)
from trivet_numba.launching import Code
from trivet_numba.tiling import TASK

_KINDS = {"add": "sum", "mul": "prod", "min": "min", "max": "max"}
_LEAST_WIDTH = 4  # narrower rows do not repay the sort
_HALF = 32  # bits; a key is a row of the target, and below that the number of an update
_AHEAD = 8  # updates, whose memory is asked for before it is needed


def _scatter(dtype: DType, reduce: Reduce | None, *words: Value) -> None:
    (addresses, _, sizes), (begin, end, _part) = map(Arguments, words[:3]), words[3:]
    keys, target, updates = (addresses.buffer(own) for own in (tv.int64, dtype, dtype))
    count, width, stride = (sizes.number(tv.int64) for _size in range(3))

    use_lanes(32)

    def row_at(at: Value) -> Value:
        return keys.load(at) >> _HALF

    def update_at(at: Value) -> Value:
        return (keys.load(minimum(at, count - 1)) & (1 << _HALF) - 1) * stride

    for first in each(begin, end):
        row = row_at(first)
        with when((first == 0) | (row_at(maximum(first - 1, first * 0)) != row)):
            last = Variable(first + 1)
            for _turn in as_long_as(
                lambda: (last.value < count) & (row_at(minimum(last.value, count - 1)) == row)  # noqa: B023
            ):
                last.value += 1
            for column in in_lanes(0, width):
                place = row * width + column
                target.prefetch(row_at(minimum(first + _AHEAD, count - 1)) * width + column)
                if reduce is None:
                    updates.prefetch(update_at(last.value + _AHEAD) + column)
                    target.store(place, updates.load(update_at(last.value - 1) + column))
                    continue
                total: Any = reduction(_KINDS[reduce], held_as(dtype))
                total.add(target.load(place))
                for at in each(first, last.value):
                    updates.prefetch(update_at(at + _AHEAD) + column)
                    total.add(updates.load(update_at(at) + column))
                target.store(place, total.by_lane())


@functools.cache
def _code(dtype: DType, reduce: Reduce | None) -> Code:
    return Code((dtype, reduce), lambda: address_of(_scatter, dtype, reduce), 3, "", 3)


def suits(target: NDArray[Any], updates: NDArray[Any]) -> bool:
    width = math.prod(updates.shape[1:])
    fits_keys = max(target.size, updates.size) < width * 2 ** (_HALF - 1)
    is_plain = target.flags.c_contiguous and target.dtype.kind != "c"
    return width >= _LEAST_WIDTH and is_plain and fits_keys


def scatter_rows(
    dtype: DType,
    target: NDArray[Any],
    indices: Sequence[NDArray[Any]],
    updates: NDArray[Any],
    reduce: Reduce | None,
) -> None:
    """The indices have been checked."""
    count, width = len(updates), math.prod(updates.shape[1:])
    keys = np.ravel_multi_index(tuple(indices), target.shape[: len(indices)], mode="wrap")
    keys <<= _HALF
    keys |= np.arange(count)
    keys.sort()
    rows = updates.reshape(count, width)
    rows = rows if rows.strides[1] == rows.itemsize else np.ascontiguousarray(rows)
    sizes = count, width, rows.strides[0] // rows.itemsize
    launch = _code(dtype, reduce).bind(count, max(TASK // width, 1), 1, sizes)
    launch([array.ctypes.data for array in (keys, target, rows)], [])
