"""NumPy's ways to spell integers, axes, dtypes and options."""

from __future__ import annotations

import operator
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

from trivet import Device, DType, Tensor
from trivet.numpy._calls import ArrayLike, tensor
from trivet.ops.checks.arguments import as_dtype
from trivet.types import dtypes
from trivet.types.errors import TrivetAxisError, TrivetTypeError, TrivetValueError
from trivet.types.scalars import NUMBERS

T = TypeVar("T")


def integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TrivetTypeError(f"{name} must be an integer, got {type(value).__name__}") from None


def integers(values: Any, name: str) -> tuple[int, ...]:
    """One integer or a sequence of them."""
    is_sequence = isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) == 1
    return tuple([integer(value, name) for value in (values if is_sequence else (values,))])


def axis_of(axis: Any, ndim: int) -> int:
    """An axis, counted from the front."""
    position = integer(axis, "axis")
    if not -ndim <= position < ndim:
        raise TrivetAxisError(f"axis {position} is out of range for {ndim} dimensions")
    return position % ndim


def one_of(value: T, name: str, choices: Collection[str]) -> T:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise TrivetValueError(f"{name} must be one of {listed}, got {value!r}")
    return value


def at_least(x: ArrayLike, ndim: int) -> Tensor:
    """`x` as a tensor, which must have this many dimensions or more."""
    x = tensor(x)
    if x.ndim < ndim:
        raise TrivetValueError(f"needs {ndim} or more dimensions, got shape {x.shape}")
    return x


def host_dtype(dtype: Any) -> np.dtype[Any]:
    """NumPy's object for a dtype in any spelling, or for a tensor's."""
    dtype = dtype.dtype if isinstance(dtype, Tensor) else dtype
    try:
        return dtype.numpy if isinstance(dtype, DType) else np.dtype(dtype)
    except (TypeError, ValueError):
        raise TrivetTypeError(f"{dtype!r} is not a dtype") from None


def own_dtype(dtype: Any) -> Any:
    """A dtype as trivet spells it. None and Python's types stay, as the device decides them."""
    if dtype is None or isinstance(dtype, DType) or (type(dtype) is type and dtype in NUMBERS):
        return dtype
    if isinstance(dtype, str) and dtype in dtypes.BY_NAME:
        return dtypes.BY_NAME[dtype]
    host = host_dtype(dtype)
    return dtypes.from_numpy(host) or host


def dtype_on(device: Device, dtype: Any) -> DType:
    """trivet's object for a dtype in any spelling."""
    return as_dtype("dtype", own_dtype(dtype), device)


def check_casting(source: Any, target: Any, casting: Any) -> None:
    one_of(casting, "casting", ("no", "equiv", "safe", "same_kind", "unsafe"))
    source, target = host_dtype(source), host_dtype(target)
    own_source, own_target = dtypes.from_numpy(source), dtypes.from_numpy(target)
    if casting == "same_kind" and own_source and own_target:  # NumPy does not see bfloat16's kind
        is_allowed = dtypes.can_hold_kind(own_target, own_source)
    else:
        is_allowed = np.can_cast(source, target, casting)
    if not is_allowed:
        raise TrivetTypeError(f"casting={casting!r} does not take {source} to {target}")
