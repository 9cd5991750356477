"""Augmented assignments such as `x += y`, which make no temporary where a backend needs none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.core import primitives, writes
from trivet.core.tensor import Tensor, scalar_if_0d
from trivet.core.tracking import is_tracked
from trivet.ops.elementwise.function import Binary, Elementwise, Loop, key_of
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import common_shape

_NUMBERS = (bool, int, float, complex)


def augmented(function: Binary, elementwise: Elementwise | None) -> Callable[[Tensor, Any], Tensor]:
    name = function.__name__

    def method(x: Tensor, other: Any) -> Tensor:
        if x._is_scalar:
            return scalar_if_0d(function(x, other))
        if x._view is not None:
            writes.check_writable(name, x)
        # A 0-d array may be immutable, as NumPy's scalars are.
        if elementwise and x._shape and (loop := _loop(elementwise, x, other)):
            writes.update(loop.run, x, other)
        else:
            writes.replace(x, _fitted(name, function(x, other), x))
        return x

    # Only `pow` itself refuses a negative power of integers, and makes a square exact.
    if elementwise is None or name == "pow":
        return method
    return elementwise.of_two(method, in_place=True)  # type: ignore[arg-type]


def _loop(function: Elementwise, x: Tensor, other: Any) -> Loop | None:
    """The backend's call that gives the next value of `x`, unless a gradient follows either."""
    shape, is_tensor, key = x._shape, type(other) is Tensor, key_of((x, other))
    if key not in function.updates:
        is_plain = other.device is x.device if is_tensor else type(other) in _NUMBERS
        is_plain &= function.name != "pow" or x.dtype.is_float
        loop = function.resolve((x, other), in_place=True) if is_plain else None
        function.updates[key] = loop if loop and loop.call and loop.result is x._kind else None
    if is_tensor and other._shape != shape and common_shape(shape, other._shape) != shape:
        return None
    return None if is_tracked(x, other) else function.updates[key]


def _fitted(name: str, result: Tensor, x: Tensor) -> Tensor:
    if result._shape != x._shape:
        raise TrivetValueError(
            f"{name}: a result of shape {result.shape} cannot be written in place to {x.shape}"
        )
    if result._kind is not x._kind and not dtypes.can_hold_kind(x.dtype, result.dtype):
        raise TrivetTypeError(
            f"{name}: a result of {result.dtype} cannot be written in place to {x.dtype}"
        )
    return primitives.cast(result, x.dtype)
