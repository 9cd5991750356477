"""Augmented assignments such as `x += y`, which make no temporary where a backend needs none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.core import library_views, primitives, writes
from trivet.core.bind import active_modes
from trivet.core.tensor import Tensor, scalar_if_0d
from trivet.core.tracking import is_tracked
from trivet.ops.elementwise.function import Binary, Elementwise, Loop, is_numpy_number, key_of
from trivet.types import dtypes
from trivet.types.defaults import process, scoped_float
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import common_shape

_NUMBERS = (bool, int, float, complex)
_chosen_or = scoped_float.get


def augmented(function: Binary, elementwise: Elementwise | None) -> Callable[[Tensor, Any], Tensor]:
    name = function.__name__

    def general(x: Tensor, other: Any) -> Tensor:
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
        return general
    updates = elementwise.updates

    def method(x: Tensor, other: Any, /) -> Tensor:
        """With no mode to visit, the backend's call gets the library's own arrays."""
        if x._is_scalar:
            return function(x, other)
        kind = other._kind if (is_tensor := type(other) is Tensor) else type(other)
        loop: Any = updates.get((x._kind, kind, _chosen_or(process.float)))
        if loop is None or not x._shape or active_modes():
            return general(x, other)
        if not is_tensor:
            operand = loop.numbers[0][1].scalar(name, other)
        elif other._shape == x._shape or common_shape(x._shape, other._shape) == x._shape:
            operand = other
        else:
            return general(x, other)
        if x._view is None:
            is_done = library_views.update(x, loop.call, operand)
        else:
            with x._kind.device.write_lock:
                is_done = library_views.update(x, loop.call, operand)
        return x if is_done else general(x, other)

    return method


def _loop(function: Elementwise, x: Tensor, other: Any) -> Loop | None:
    """The backend's call that gives the next value of `x`, unless a gradient follows either."""
    shape, is_tensor, key = x._shape, type(other) is Tensor, key_of((x, other))
    if key not in function.updates:
        is_number = type(other) in _NUMBERS or is_numpy_number(other, x.device)
        is_plain = other.device is x.device if is_tensor else is_number
        is_plain &= function.name != "pow" or x.dtype.is_float
        loop = function.resolve((x, other), key[-1], in_place=True) if is_plain else None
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
