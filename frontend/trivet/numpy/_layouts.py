"""Where a view lies in its base. A base counts as row-major, whatever its backend does."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet import Tensor
from trivet.numpy._calls import function
from trivet.types.layout import Layout, row_major

__all__ = ["isfortran", "may_share_memory", "shares_memory"]

_ORIGIN = np.zeros(1, np.uint8)


def layout_of(x: Tensor) -> Layout:
    return row_major(x.shape) if x._view is None else x._view.layout


def is_writable(x: Tensor) -> bool:
    return x._view is None or x._view.writable


def is_contiguous(x: Tensor, order: str = "C") -> bool:
    """Whether the elements follow one another in row-major ("C") or column-major ("F") order."""
    shape, strides, _ = layout_of(x)
    if order == "F":
        shape, strides = shape[::-1], strides[::-1]
    steps = zip(shape, strides, row_major(shape).strides)
    return 0 in shape or all(size == 1 or stride == dense for size, stride, dense in steps)


def _have_one_base(a: Any, b: Any) -> bool:
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return False
    first, second = (x if x._view is None else x._view.base for x in (a, b))
    return first is second


def _addresses(x: Tensor) -> NDArray[Any]:
    """An array with the layout of `x`, for NumPy to reason about. It must never be read."""
    shape, strides, offset = layout_of(x)
    return np.lib.stride_tricks.as_strided(_ORIGIN, (2, *shape), (offset, *strides))[1, ...]


@function
def isfortran(a: Tensor) -> bool:
    """Whether `a` is column-major and not row-major, as the transpose of a new matrix is."""
    return is_contiguous(a, "F") and not is_contiguous(a)


@function
def shares_memory(a: Any, b: Any, /, max_work: int = -1) -> bool:
    """Whether two tensors are views of a common element. Other libraries' memory is not seen."""
    return _have_one_base(a, b) and np.shares_memory(_addresses(a), _addresses(b))


@function
def may_share_memory(a: Any, b: Any, /, max_work: int = 0) -> bool:
    """Whether two tensors are views of one base, with bounds that overlap."""
    return _have_one_base(a, b) and np.may_share_memory(_addresses(a), _addresses(b))
