"""Augmented assignments such as `x += y`, which make no temporary where a backend needs none."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from trivet.core import primitives, writes
from trivet.core.overrides import find_override, function_caches
from trivet.core.tape import open_tapes
from trivet.core.tensor import Tensor
from trivet.ops.checks.operands import as_operand
from trivet.ops.elementwise.casting import SCALAR_TYPES, are_single_casts
from trivet.ops.elementwise.function import Binary
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import common_shape

_INTEGERS, _INEXACT = ("signed", "unsigned"), ("float", "complex")
# The categories of dtype that a backend's in-place calls get.
_CATEGORIES = {
    **dict.fromkeys(("add", "subtract", "multiply"), (*_INTEGERS, *_INEXACT)),
    **dict.fromkeys(("floor_divide", "remainder"), (*_INTEGERS, "float")),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), ("bool", *_INTEGERS)),
    **dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift"), _INTEGERS),
    "divide": _INEXACT,
    "pow": ("float",),
}


def _native(name: str, kind: Kind, other: Kind | type) -> Callable[[Any, Any], Any] | None:
    """The backend's call for an operand of this kind or Python type, if the result has `kind`."""
    dtype, native = kind.dtype, find_override(f"{name}_in_place", kind)
    if native is None or dtype.category not in _CATEGORIES.get(name, ()):
        return None
    if other is kind or other in SCALAR_TYPES[dtype.category]:
        return native
    if not (isinstance(other, Kind) and other.device is kind.device):
        return None
    if dtypes.promote(dtype, other.dtype) is not dtype or not are_single_casts([other], dtype):
        return None
    if casting := find_override(f"{name}_in_place_casting", kind):
        return functools.partial(casting, dtype)
    return lambda a, b: native(a, kind.backend.cast(b, dtype))


def augmented(function: Binary) -> Callable[[Tensor, Any], Tensor]:
    name = function.__name__
    natives: dict[tuple[Kind, Any], Any] = {}
    function_caches.append(natives)

    def method(x: Tensor, other: Any) -> Tensor:
        if x._view is not None:
            writes.check_writable(name, x)
        shape, is_tensor = x._shape, type(other) is Tensor
        key = x._kind, other._kind if is_tensor else type(other)
        native = natives.get(key) or _native(name, *key)
        if native and shape and 0 not in shape and not open_tapes:
            natives[key] = native
            if not is_tensor or other._shape == shape or common_shape(shape, other._shape) == shape:
                if not writes.update_plainly(name, x, native, other):
                    operand = other if is_tensor else as_operand(name, other, x._kind)
                    writes.update(f"{name}_in_place", x, native, operand)
                return x
        writes.replace(x, _fitted(name, function(x, other), x))
        return x

    return method


def _fitted(name: str, result: Tensor, x: Tensor) -> Tensor:
    if result._shape != x._shape:
        raise TrivetValueError(
            f"{name}: a result of shape {result.shape} cannot be written in place to {x.shape}"
        )
    if result._kind is x._kind:
        return result
    if not dtypes.can_hold_kind(x.dtype, result.dtype):
        raise TrivetTypeError(
            f"{name}: a result of {result.dtype} cannot be written in place to {x.dtype}"
        )
    return primitives.cast(result, x.dtype)
