"""Augmented assignments such as `x += y`, which make no temporary where a backend needs none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.core import primitives, writes
from trivet.core.tensor import Tensor
from trivet.core.tracking import is_tracked
from trivet.ops.elementwise.function import Binary, Elementwise, Loop, key_of
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import common_shape

_NUMBERS = (bool, int, float, complex)


def augmented(function: Binary, elementwise: Elementwise | None) -> Callable[[Tensor, Any], Tensor]:
    name = function.__name__

    def method(x: Tensor, other: Any) -> Tensor:
        if x._view is not None:
            writes.check_writable(name, x)
        if x._shape and elementwise and (loop := _update(elementwise, x, other)):
            writes.update(loop.run, x, other)
            return x
        result = function(x, other)
        if result._shape != x._shape or result._kind is not x._kind:
            result = _fitted(name, result, x)
        writes.replace(x, result)
        return x

    return method


def _update(function: Elementwise, x: Tensor, other: Any) -> Loop | None:
    """The backend's way to write the result over `x`, if it has one and no gradient follows."""
    shape = x._shape
    fits = type(other) is not Tensor or common_shape(shape, other._shape) == shape
    if not fits or 0 in shape or is_tracked(x, other):
        return None
    key = key_of((x, other))
    if key not in function.updates:
        is_plain = other.device is x.device if type(other) is Tensor else key[1] in _NUMBERS
        # Only `pow` itself refuses a negative power of integers.
        is_plain = is_plain and (function.name != "pow" or x.dtype.is_float)
        loop = function.resolve((x, other), in_place=True) if is_plain else None
        function.updates[key] = loop if loop and loop.call else None
    return function.updates[key]


def _fitted(name: str, result: Tensor, x: Tensor) -> Tensor:
    if result._shape != x._shape:
        raise TrivetValueError(
            f"{name}: a result of shape {result.shape} cannot be written in place to {x.shape}"
        )
    if not dtypes.can_hold_kind(x.dtype, result.dtype):
        raise TrivetTypeError(
            f"{name}: a result of {result.dtype} cannot be written in place to {x.dtype}"
        )
    return primitives.cast(result, x.dtype)
