"""Checks that the random functions share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from trivet.core.tensor import DTypeLike, ShapeLike, Tensor
from trivet.ops.checks.arguments import (
    as_dtype,
    as_number,
    as_shape,
    broadcast_together,
    check_broadcasts_to,
    check_real,
    describe,
)
from trivet.ops.creation.conversion import beside
from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Shape

Parameter = Tensor | float


def check_key(operation: str, key: object) -> None:
    if type(key) is Tensor and key._kind.dtype is dtypes.uint32:
        if key._shape == (2,):
            return
        raise TrivetValueError(f"{operation}: needs one key, of shape (2,), got shape {key.shape}")
    raise TrivetTypeError(f"{operation}: needs a key from random.key, got {describe(key)}")


def as_parameter(operation: str, value: object, name: str, key: Tensor) -> Parameter:
    """A real Python number, or a real tensor on the device of `key`."""
    if not isinstance(value, Tensor | np.ndarray | list | tuple | range):
        return as_number(operation, value, name)
    tensor = beside(operation, value, key)
    check_real(operation, tensor)
    return tensor


def draw_shape(operation: str, shape: ShapeLike | None, parameters: Sequence[Parameter]) -> Shape:
    """`shape`, which the parameters must broadcast to, or else their own."""
    own = [parameter._shape for parameter in parameters if isinstance(parameter, Tensor)]
    if shape is None:
        return broadcast_together(operation, *own) if own else ()
    shape = as_shape(operation, shape)
    for given in own:
        check_broadcasts_to(operation, given, shape)
    return shape


def draw_dtype(operation: str, dtype: DTypeLike | None, default: DType, key: Tensor) -> DType:
    """`dtype` or the default, which says whether it must be a float or an integer."""
    chosen = default if dtype is None else as_dtype(operation, dtype, key.device)
    if not (chosen.is_float if default.is_float else chosen.is_integer):
        needs = "a real float" if default.is_float else "an integer"
        raise TrivetTypeError(f"{operation}: needs {needs} dtype, got {chosen}")
    return key.device.kind(operation, chosen).dtype
