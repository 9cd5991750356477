"""What reductions share. A lane is the elements that one element of the result is made from."""

from __future__ import annotations

import math
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, into, target, tensor
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Axes, Shape, other_axes, reorder, with_ones, without


def reduced_axes(x: Tensor, axis: Any) -> Axes:
    """The axes that `axis` names, in its order, and counted from the front."""
    if axis is None:
        return tuple(range(x.ndim))
    tv.flip(x, axis=axis)  # a view, made only for its check of the axes
    is_sequence = isinstance(axis, tuple | list | range) or getattr(axis, "ndim", 0) > 0
    return tuple([int(each) % x.ndim for each in (axis if is_sequence else [axis])])


def lane_size(x: Tensor, axis: Any) -> int:
    return math.prod(reorder(x.shape, reduced_axes(x, axis)))


def reduced_shape(x: Tensor, axis: Any, keepdims: bool) -> Shape:
    return (with_ones if keepdims else without)(x.shape, tuple(sorted(reduced_axes(x, axis))))


def lanes(x: Tensor, axis: Any) -> Tensor:
    """`x` with the axes of a reduction merged into one, which comes last."""
    axes = reduced_axes(x, axis)
    others = other_axes(axes, x.ndim)
    shape = (*reorder(x.shape, others), math.prod(reorder(x.shape, axes)))
    return tv.reshape(tv.permute_dims(x, (*others, *axes)), shape)


def vector(a: ArrayLike) -> Tensor:
    return tv.reshape(tensor(a), (-1,))


def aligned_weights(weights: ArrayLike, x: Tensor, axis: Any) -> Tensor:
    """Weights of the shape of `x` or of its reduced axes, so that they broadcast against `x`."""
    weights = tensor(weights)
    if weights.shape == x.shape:
        return weights
    if axis is None:
        raise TrivetTypeError(f"weights of shape {weights.shape} need an axis for shape {x.shape}")
    axes = reduced_axes(x, axis)
    if weights.shape != (along := reorder(x.shape, axes)):
        raise TrivetValueError(f"weights must have shape {x.shape} or {along}, got {weights.shape}")
    padded = tv.reshape(weights, along + (1,) * (x.ndim - len(axes)))
    return tv.moveaxis(padded, tuple(range(len(axes))), axes)


def cast_into(out: Tensor | None, result: Tensor) -> Tensor:
    """`into` for a reduction, which NumPy casts to any dtype of `out`."""
    return result if out is None else into(out, tensor(result, target(out).dtype))
