"""Sums of products over paired axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from trivet.core import primitives
from trivet.core.op import Type, composite
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import (
    as_axis,
    as_int,
    as_ordered_axes,
    broadcast_together,
    check_tensor,
    possible_shape,
)
from trivet.ops.checks.operands import in_common_dtype
from trivet.ops.elementwise.complex_parts import conj
from trivet.ops.reduce import reductions
from trivet.ops.reduce.products import matmul
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Axes, Shape, common_shape, other_axes, reorder, to_front, without

__all__ = ["tensordot", "vecdot"]


def promoted_pair(operation: str, x1: Tensor, x2: Tensor) -> list[Tensor]:
    check_tensor(operation, x1, "x1")
    check_tensor(operation, x2, "x2")
    return in_common_dtype(operation, (x1, x2))


def vectors_last(operation: str, x: Tensor, axis: int) -> Tensor:
    axis, ndim = as_axis(operation, axis, len(x._shape)), len(x._shape)
    if axis == ndim - 1:
        return x
    return primitives.permute(x, (*other_axes((axis,), ndim), axis))


def check_vectors_broadcast(operation: str, x1: Tensor, x2: Tensor, a: Tensor, b: Tensor) -> None:
    """For operands `x1` and `x2`, which `vectors_last` made into `a` and `b`."""
    if a._shape != b._shape and common_shape(a._shape[:-1], b._shape[:-1]) is None:
        raise TrivetValueError(
            f"{operation}: the other axes of shapes {x1.shape} and {x2.shape} do not broadcast"
        )


def sum_in_dtype(x: Tensor, axes: Axes) -> Tensor:
    """In the dtype of `x`: integers wrap, and bools give whether any is true."""
    return primitives.cast(reductions.sum(x, axis=axes), x._kind.dtype)


def _dot_type(a: Tensor, b: Tensor) -> Type:
    return broadcast_together("vecdot", a._shape, b._shape)[:-1], a._kind


@composite(_dot_type)
def dot(a: Tensor, b: Tensor) -> Tensor:
    """Sums of products along the last axis, without conjugation. The other axes broadcast."""
    return primitives.cast(sum_in_dtype(wide(a) * wide(b), (-1,)), a.dtype)


@composite(_dot_type)
def _conjugated_dot(a: Tensor, b: Tensor) -> Tensor:
    """`dot` of complex numbers, with the conjugates of `a`."""
    return dot(conj(a), b)


def _diagonal_type(x: Tensor, offset: int) -> Type:
    *batch, rows, columns = x._shape
    return (*batch, min(rows + min(offset, 0), columns - max(offset, 0))), x._kind


@composite(_diagonal_type)
def matrix_diagonal(x: Tensor, offset: int) -> Tensor:
    """A copy of a diagonal of the last two axes, for `-rows <= offset <= columns`."""
    steps = primitives.iota(_diagonal_type(x, offset)[0][-1], primitives.index_kind(x))
    indices = [steps + max(-offset, 0), steps + max(offset, 0)]
    return primitives.gather(x, indices, x.ndim - 2, (None, None))


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along `axis` of each. The other axes broadcast.

    >>> tv.vecdot(tv.asarray([[1, 2], [3, 4]]), tv.asarray([1, 10])).tolist()
    [21, 43]
    """
    a, b = promoted_pair("vecdot", x1, x2)
    a, b = vectors_last("vecdot", a, axis), vectors_last("vecdot", b, axis)
    if a._shape[-1] != b._shape[-1]:
        raise TrivetValueError(f"vecdot: axis {axis} differs in shapes {x1.shape} and {x2.shape}")
    check_vectors_broadcast("vecdot", x1, x2, a, b)
    return (_conjugated_dot if a._kind.dtype.is_complex else dot)(a, b)


def tensordot(
    x1: Tensor, x2: Tensor, /, *, axes: int | Sequence[int | Sequence[int]] = 2
) -> Tensor:
    """The sum of products over paired axes. The other axes of `x1` come first, then those of `x2`.

    `axes` is two sequences that pair up, or a count of the last of `x1` and the first of `x2`.

    >>> tv.tensordot(tv.ones((2, 3, 4)), tv.ones((4, 3, 5)), axes=([1, 2], [1, 0])).shape
    (2, 5)
    """
    a, b = promoted_pair("tensordot", x1, x2)
    a_axes, b_axes = _paired_axes(axes, a, b)
    inner = reorder(a._shape, a_axes)
    if inner != reorder(b._shape, b_axes):
        raise TrivetValueError(
            f"tensordot: axes {a_axes} of shape {a.shape} do not match "
            f"axes {b_axes} of shape {b.shape}"
        )
    rows, columns = without(a._shape, a_axes), without(b._shape, b_axes)
    shape = possible_shape("tensordot", rows + columns)
    a = arranged(a, other_axes(a_axes, a.ndim) + a_axes, (math.prod(rows), math.prod(inner)))
    b = arranged(b, to_front(b_axes, b.ndim), (math.prod(inner), math.prod(columns)))
    return primitives.reshape(matmul(a, b), shape)


def _paired_axes(axes: Any, a: Tensor, b: Tensor) -> tuple[Axes, Axes]:
    if not isinstance(axes, (tuple, list)):
        count = as_int("tensordot", axes, "axes")
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise TrivetValueError(
                f"tensordot: cannot pair {count} axes of shapes {a.shape} and {b.shape}"
            )
        return tuple(range(a.ndim - count, a.ndim)), tuple(range(count))
    if len(axes) != 2:
        raise TrivetValueError(
            f"tensordot: axes must be a count or two sequences, got {len(axes)} items"
        )
    a_axes = as_ordered_axes("tensordot", axes[0], a.ndim)
    return a_axes, as_ordered_axes("tensordot", axes[1], b.ndim)


def arranged(x: Tensor, axes: Axes, shape: Shape) -> Tensor:
    return primitives.reshape(primitives.permute(x, axes), shape)
