"""Checks of arguments. Each takes the name of the user's call, which its errors start with."""

from __future__ import annotations

import math
import operator
import sys
from typing import Any

import numpy as np

from trivet.backend.selection import device_for, get_backend
from trivet.core.tensor import DeviceLike, Tensor
from trivet.core.tracking import refuse_tracked
from trivet.types import dtypes
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.errors import (
    TrivetAxisError,
    TrivetOverflowError,
    TrivetTypeError,
    TrivetValueError,
    show_number,
)
from trivet.types.layout import MAX_DIMENSIONS, MAX_ELEMENTS, Axes, Shape, common_shape

_MAX_BITS = 1023  # a longer integer may be too much for a float, or for Python to print
_ARRAYS = (Tensor, np.ndarray, np.generic)


def is_torch_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {value.shape} and dtype {value.dtype}"
    if is_torch_tensor(value):
        return "torch.Tensor"
    if type(value).__name__ == "Tensor":
        return f"{type(value).__module__}.Tensor"
    return value.__class__.__name__  # which is `float` for one that `compile` follows, too


def show(value: object) -> str:
    """A name or a number as it is written, and anything else by its type."""
    if isinstance(value, str | type | np.dtype) or value is None:
        return repr(value)
    return show_number(value) if isinstance(value, int | float) else describe(value)


def torch_advice(*values: object) -> str:
    """Ends a message that says to convert them, which would cut torch's gradients off."""
    has_torch = any(map(is_torch_tensor, values))
    return ", or keep torch's gradients with trivet.torch.wrap" * has_torch


def check_tensor(operation: str, x: object, name: str = "x") -> None:
    if type(x) is not Tensor:
        raise TrivetTypeError(
            f"{operation}: {name} must be a Tensor, got {describe(x)}; convert it with asarray"
            + torch_advice(x)
        )


def check_callable(operation: str, function: object) -> None:
    if not callable(function):
        raise TrivetTypeError(f"{operation}: needs a function, got {describe(function)}")


def check_ndim(operation: str, x: Tensor, least: int) -> None:
    check_tensor(operation, x)
    if len(x._shape) < least:
        raise TrivetValueError(
            f"{operation}: needs {least} or more dimensions, got shape {x.shape}"
        )


def check_same_device(operation: str, x: Tensor, y: Tensor) -> None:
    if x._kind.device is not y._kind.device:
        raise TrivetValueError(
            f"{operation}: operands are on different devices, {x.device} and {y.device}; "
            "move one with to_device"
        )


def as_tensors(operation: str, tensors: Any) -> list[Tensor]:
    """One or more tensors of one device."""
    is_scalar = type(tensors) in _ARRAYS and not tensors.ndim
    if is_scalar or not hasattr(type(tensors), "__iter__") or isinstance(tensors, str):
        raise TrivetTypeError(f"{operation}: needs a sequence of tensors, got {describe(tensors)}")
    result = list(tensors)
    if not result:
        raise TrivetValueError(f"{operation}: needs at least one tensor")
    for position, x in enumerate(result):
        if type(x) is not Tensor or x._kind is not result[0]._kind:
            check_tensor(operation, x, f"item {position}")
            check_same_device(operation, result[0], x)
    return result


def as_int(operation: str, value: Any, name: str) -> int:
    try:
        number = None if type(value) is bool else operator.index(value)
    except TypeError:
        number = None
    if number is None:
        raise TrivetTypeError(f"{operation}: {name} must be an integer, got {describe(value)}")
    if number.bit_length() > _MAX_BITS:
        raise TrivetOverflowError(f"{operation}: {name} is too large, got {show_number(number)}")
    return number


def as_ints(operation: str, values: Any, name: str) -> tuple[int, ...]:
    """One integer or a sequence of them."""
    if type(values) is int:
        values = (values,)
    if type(values) is tuple:
        for value in values:
            if type(value) is not int or value.bit_length() > _MAX_BITS:
                break
        else:
            return values
    if isinstance(values, (tuple, list, range)) or getattr(values, "ndim", 0) == 1:
        return tuple([as_int(operation, value, name) for value in values])
    return (as_int(operation, values, name),)


def as_flag(operation: str, value: object, name: str) -> bool:
    """A bool, from one of Python's or NumPy's, or from 0 or 1."""
    if value is True or value is False:
        return value
    if isinstance(value, int | np.bool | np.integer) and value in (0, 1):
        return bool(value)
    raise TrivetTypeError(f"{operation}: {name} must be True or False, got {show(value)}")


def as_copy(operation: str, copy: object) -> bool | None:
    """The standard's `copy`, where None means only if need be."""
    return None if copy is None else as_flag(operation, copy, "copy")


def check_real(operation: str, x: Tensor) -> None:
    check_tensor(operation, x)
    if x._kind.dtype.is_complex:
        raise TrivetTypeError(f"{operation}: needs real numbers, got {x.dtype}")


def check_cast(operation: str, source: DType, target: DType) -> None:
    if source.is_complex and not (target.is_complex or target.is_bool):
        raise TrivetTypeError(
            f"{operation}: {target} cannot hold {source} values; take real, imag or abs first"
        )


def as_number(operation: str, value: object, name: str) -> float:
    """A real Python number, from one or from any library's 0-d array."""
    if getattr(value, "ndim", None) == 0 and isinstance(value, _ARRAYS):
        refuse_tracked(operation, value)
        value = value.item()
    if isinstance(value, int):
        return value if isinstance(value, bool) else as_int(operation, value, name)
    if isinstance(value, float):
        return float(value)
    raise TrivetTypeError(f"{operation}: {name} must be a real number, got {describe(value)}")


def as_axis(operation: str, axis: object, ndim: int) -> int:
    if type(axis) is not int:
        axis = as_int(operation, axis, "axis")
    if not -ndim <= axis < ndim:
        raise TrivetAxisError(
            f"{operation}: axis {show_number(axis)} is out of range for {ndim} dimensions"
        )
    return axis % ndim


def as_ordered_axes(operation: str, axes: object, ndim: int) -> Axes:
    given = as_ints(operation, axes, "axis")
    result = tuple([as_axis(operation, axis, ndim) for axis in given])
    if len(set(result)) < len(result):
        raise TrivetValueError(f"{operation}: an axis is repeated in {given}")
    return result


def as_axes(operation: str, axes: object, ndim: int) -> Axes:
    """Sorted axes; None means all of them."""
    if axes is None:
        return tuple(range(ndim))
    if type(axes) is int:
        return (as_axis(operation, axes, ndim),)
    if type(axes) is tuple:
        least = 0
        for axis in axes:
            if type(axis) is not int or not least <= axis < ndim:
                break
            least = axis + 1
        else:
            return axes
    return tuple(sorted(as_ordered_axes(operation, axes, ndim)))


def as_only_axis(operation: str, axis: object, x: Tensor) -> int:
    """An axis that may be left out when there is no choice."""
    if axis is None and len(x._shape) != 1:
        raise TrivetValueError(f"{operation}: needs an axis for shape {x.shape}")
    return 0 if axis is None else as_axis(operation, axis, len(x._shape))


def as_shape(operation: str, shape: object) -> Shape:
    sizes = as_ints(operation, shape, "a size")
    if sizes and min(sizes) < 0:
        raise TrivetValueError(f"{operation}: sizes cannot be negative, got shape {sizes}")
    return possible_shape(operation, sizes)


def possible_shape(operation: str, shape: Shape) -> Shape:
    if len(shape) > MAX_DIMENSIONS:
        raise TrivetValueError(
            f"{operation}: a tensor has at most {MAX_DIMENSIONS} dimensions, got {len(shape)}"
        )
    if (math.prod(shape) or math.prod(filter(None, shape))) >= MAX_ELEMENTS:
        raise TrivetValueError(f"{operation}: shape {shape} has too many elements to exist")
    return shape


def broadcast_together(operation: str, *shapes: Shape) -> Shape:
    shape = common_shape(*shapes)
    if shape is None:
        listed = " and ".join(map(str, shapes))
        raise TrivetValueError(f"{operation}: shapes {listed} do not broadcast together")
    return shape if shape in shapes else possible_shape(operation, shape)


def check_broadcasts_to(operation: str, shape: Shape, target: Shape) -> None:
    if common_shape(shape, target) != target:
        raise TrivetValueError(f"{operation}: shape {shape} does not broadcast to {target}")


def as_device(operation: str, device: DeviceLike | None, default: Device | None = None) -> Device:
    return (default or get_backend()) if device is None else device_for(operation, device)


# NumPy's short spellings, such as "d" and "f8".
_NAMES_BY_CODE = {
    code: dtype.name
    for dtype in map(np.dtype, "?bBhHiIlLqQefdFD")
    for code in (dtype.char, f"{dtype.kind}{dtype.itemsize}")
}


def as_dtype(operation: str, dtype: Any, device: Device) -> DType:
    """A dtype from one of trivet's or NumPy's, a name or code, or a type of Python number."""
    if type(dtype) is DType:
        return dtype
    if dtype is int or dtype is float or dtype is bool or dtype is complex:
        return device.scalar_dtype(dtype())
    name = _NAMES_BY_CODE.get(dtype, dtype) if isinstance(dtype, str) else None
    if isinstance(dtype, np.dtype):
        name = dtype.name
    elif isinstance(dtype, type) and issubclass(dtype, np.generic):
        name = dtype.__name__
    if name not in dtypes.BY_NAME:
        raise TrivetTypeError(
            f"{operation}: {show(dtype)} is not a dtype; the dtypes are {', '.join(dtypes.BY_NAME)}"
        )
    return dtypes.BY_NAME[name]
