"""Matrix products, as sums of the products of chunks."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from trivet.backend import DType
from trivet_dask.chunks import Index, bounded, fan_in, indices, largest
from trivet_dask.elementwise import common_cuts, rank
from trivet_dask.kernels import (
    NUMPY,
    converted,
    fold,
    row_major,
    widened,
)
from trivet_dask.movement import projection, rechunk, spread
from trivet_dask.nodes import Node, Step, tree


def _is_copy(a: Any, b: Any) -> bool:
    if a.shape != b.shape or a.ctypes.data == b.ctypes.data:
        return False
    ours, theirs = a.reshape(-1).view(np.uint8), b.reshape(-1).view(np.uint8)
    return np.array_equal(ours[:64], theirs[:64]) and np.array_equal(ours, theirs)


def _product(dtype: DType, transposed: tuple[bool, bool], *operands: Any) -> Any:
    """BLAS rounds by the operands' order in memory, and by whether they are the same memory."""
    a, b = [
        row_major(converted(chunk.mT if flag else chunk, dtype))
        for chunk, flag in zip(operands, transposed)
    ]
    if _is_copy(a, b):  # as after a trip between workers
        b = a
    return NUMPY.matmul(a.mT if transposed[0] else a, b.mT if transposed[1] else b)


def matmul(a: Node, b: Node) -> Node:
    first, second = sorted([a, b], key=rank, reverse=True)
    inner = a.cuts[-1] if first is a else b.cuts[-2]
    batch = common_cuts([first.cuts[:-2], second.cuts[:-2]])
    cuts = bounded((*batch, a.cuts[-2], b.cuts[-1]), allowed=max(largest(a.cuts), largest(b.cuts)))
    dtype, width = a.dtype, fan_in()
    product = functools.partial(_product, widened(dtype), (a.is_transposed, b.is_transposed))
    left = rechunk(a, projection((*cuts[:-1], inner), a.shape))
    right = rechunk(b, projection((*cuts[:-2], inner, cuts[-1]), b.shape))

    def recipe(index: Index) -> Step:
        parts = [
            Step(
                product,
                (left, spread((*index[:-1], k), left)),
                (right, spread((*index[:-2], k, index[-1]), right)),
            )
            for (k,) in indices((inner,))
        ]
        total = tree(functools.partial(fold, np.add), parts, width)
        return Step(functools.partial(converted, dtype=dtype), total)

    return Node("matmul", cuts, dtype, recipe, [left, right])
