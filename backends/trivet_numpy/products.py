"""Matrix products. Half types go through float32, a block of a large weight at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from trivet.backend import quiet
from trivet_numpy.arithmetic import in_float32

Array = Any

_dot = np.ndarray.dot
_MOST_FOR_DOT = 1024  # elements; on more, the copies that `dot` makes cost more than it saves
_BLOCK = 2**18  # elements of a weight to convert at a time, which then stay in the cache
_LEAST_BLOCK_COLUMNS = 16


def _in_blocks(a: Array, b: Array, bias: Array | None) -> Array:
    """`a @ b + bias` of a half type with one rounding, for a matrix `b`."""
    wide, result = a.astype(np.float32), np.empty((*a.shape[:-1], b.shape[1]), a.dtype)
    # With many rows, a block is made large enough to be worth a pass over them.
    step = max(max(_BLOCK, a.size) // len(b), _LEAST_BLOCK_COLUMNS)
    for start in range(0, b.shape[1], step):
        columns = slice(start, start + step)
        sums = wide @ b[:, columns].astype(np.float32)
        result[..., columns] = sums if bias is None else sums + bias[columns].astype(np.float32)
    return result


def _of_halves(a: Array, b: Array) -> Array:
    if b.ndim == 2 and b.size > max(_BLOCK, a.size):
        return _in_blocks(a, b, None)
    if a.ndim == 2 and b.ndim <= 2 and a.size > _BLOCK:
        return _in_blocks(b.T, a.T, None).T
    return in_float32(np.matmul, a, b)


def matmul(a: Array, b: Array) -> Array:
    if a.itemsize == 2 and a.dtype.kind in "fV":
        return quiet().run(_of_halves, a, b)
    # `dot` starts sooner. It scales by a lone element, in a way that makes 0 of `0 * inf`.
    if 1 < a.size <= _MOST_FOR_DOT and 1 < b.size <= _MOST_FOR_DOT and a.ndim < 3 and b.ndim < 3:
        return quiet().run(_dot, a, b)
    return quiet().run(np.matmul, a, b)


def linear(x: Array, weight: Array, bias: Array | None) -> Array:
    if not x.size:
        return NotImplemented
    rows = x if x.ndim == 2 else x.reshape(-1, x.shape[-1])
    if x.itemsize == 2:
        rows = quiet().run(_in_blocks, rows, weight.T, bias)
    else:
        rows = matmul(rows, weight.T)
        if bias is not None:
            quiet().run(np.add, rows, bias, rows)
    return rows if x.ndim == 2 else rows.reshape(*x.shape[:-1], len(weight))
