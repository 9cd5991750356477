"""Work that runs the length of an axis: scans, and what needs all of it at once."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from trivet.backend import DType, TrivetMemoryError
from trivet_dask.chunks import Cuts, Index, chunk_bytes, replaced
from trivet_dask.kernels import (
    Function,
    converted,
    doubled,
    in_order,
)
from trivet_dask.movement import joined, rechunk
from trivet_dask.nodes import Node, Part, Step
from trivet_dask.schedulers import Scheduler

# The parts of a joined axis, the whole, the result, and a library's scratch space.
_WORKING_COPIES = 4


def _chunkwise(name: str, x: Node, cuts: Cuts, dtype: DType, function: Function) -> Node:
    return Node(name, cuts, dtype, lambda index: Step(function, (x, index)), [x])


def _check_room(name: str, axis: int, needed: int) -> None:
    memory = min(Scheduler().memory)
    if needed * _WORKING_COPIES > memory:
        raise TrivetMemoryError(
            f"{name}: dask:cpu must join axis {axis} into a chunk of {needed:,} bytes, and needs "
            f"{_WORKING_COPIES} times that of a worker's memory, which is {memory:,}"
        )


def along(name: str, x: Node, axis: int, size: int, dtype: DType, function: Function) -> Node:
    """Apply a function that needs all of an axis at once, and gives it a new size."""
    if len(x.cuts[axis]) > 2 and (needed := x.shape[axis] * x.dtype.itemsize) > chunk_bytes():
        _check_room(name, axis, needed)
    x = joined(x, axis)
    return _chunkwise(name, x, replaced(x.cuts, axis, (0, size)), dtype, function)


def _last(axis: int, dtype: DType, chunk: Any) -> Any:
    return converted(chunk.take([-1], axis), dtype)


def _carried(ufunc: np.ufunc, axis: int, place: int, chunk: Any, carries: Any) -> Any:
    return ufunc(carries.take([place], axis), chunk).astype(chunk.dtype, copy=False)


def scan(name: str, x: Node, axis: int) -> Node:
    """Each chunk's own scan, and then the scan of their totals carried into it."""
    function = functools.partial(in_order, name, (axis,))
    local = _chunkwise(name, x, x.cuts, x.dtype, function)
    count = len(x.cuts[axis]) - 1
    if count == 1:
        return local
    wide, ufunc = doubled(x.dtype), np.add if name == "cumsum" else np.multiply
    last = functools.partial(_last, axis, wide)
    totals = _chunkwise("totals", local, replaced(x.cuts, axis, tuple(range(count))), wide, last)
    totals = rechunk(totals, replaced(x.cuts, axis, (0, count - 1)))
    carries = _chunkwise(name, totals, totals.cuts, wide, function)

    def recipe(index: Index) -> Part:
        if not index[axis]:
            return local, index
        carry = functools.partial(_carried, ufunc, axis, index[axis] - 1)
        return Step(carry, (local, index), (carries, replaced(index, axis, 0)))

    return Node(name, x.cuts, x.dtype, recipe, [local, carries])
