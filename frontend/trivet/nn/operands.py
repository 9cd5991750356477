"""Checks and casts that all of `nn` shares."""

from __future__ import annotations

import sys
from typing import Any

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_number, check_same_device, check_tensor, show
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetTypeError, TrivetValueError, show_number
from trivet.types.layout import Shape


def check_float(operation: str, x: Tensor, name: str = "x") -> None:
    if type(x) is not Tensor or not x._kind.dtype.is_float:
        check_tensor(operation, x, name)
        raise TrivetTypeError(
            f"{operation}: {name} must have a float dtype, got {x.dtype}; convert it with astype"
        )


def as_floats(
    operation: str, names: tuple[str, ...], required: int, *operands: Any
) -> tuple[Any, ...]:
    """Float tensors of one device in their common dtype. All but the `required` may be None."""
    first = operands[0]
    check_float(operation, first, names[0])
    kind, alike = first._kind, 0
    for x in operands:
        if not (x._kind is kind if type(x) is Tensor else x is None and alike >= required):
            break
        alike += 1  # noqa: SIM113  (`enumerate` costs as much as all the rest)
    else:
        return operands
    dtype = kind.dtype
    for position, x in enumerate(operands):
        if x is not None or position < required:
            check_float(operation, x, names[position])
            check_same_device(operation, first, x)
            dtype = dtypes.promote(dtype, x.dtype)
    return tuple([None if x is None else primitives.cast(x, dtype) for x in operands])


def check_shape(operation: str, name: str, x: Tensor | None, shape: Shape) -> None:
    if x is not None and x._shape != shape:
        raise TrivetValueError(f"{operation}: {name} must have shape {shape}, got {x.shape}")


def as_fraction(operation: str, value: object, name: str) -> float:
    number = as_number(operation, value, name)
    if not 0 <= number <= 1:
        raise TrivetValueError(
            f"{operation}: {name} must be from 0 to 1, got {show_number(number)}"
        )
    return float(number)


def as_finite(operation: str, value: object, name: str) -> float:
    number = as_number(operation, value, name)
    if not abs(number) <= sys.float_info.max:
        raise TrivetValueError(f"{operation}: {name} must be finite, got {show_number(number)}")
    return float(number)


def as_choice(operation: str, value: object, name: str, options: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in options:
        listed = " or ".join(map(repr, options))
        raise TrivetValueError(f"{operation}: {name} must be {listed}, got {show(value)}")
    return value


def wide_kind(x: Tensor) -> Kind:
    """The kind of `wide(x)`."""
    return primitives.kind_of(x, dtypes.float32) if x._kind.dtype.is_half else x._kind
