"""What `linalg` and `fft` share: calls that only a backend's library can answer."""

from __future__ import annotations

from typing import Any

from trivet.core import primitives
from trivet.core.overrides import Types, call_for_several
from trivet.core.tensor import Tensor
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.dtypes import DType
from trivet.types.errors import UnsupportedError


def inexact_dtype(x: Tensor) -> DType:
    """The dtype of `x`, or the device's widest float for integers and bools."""
    kind = x._kind
    return kind.dtype if kind.dtype.is_inexact else kind.device.widest_float


def as_working(x: Tensor) -> Tensor:
    """`x` in a dtype that libraries factorise and transform: float32, float64 or complex."""
    return primitives.cast(x, dtypes.widened(inexact_dtype(x)))


def real_kind(x: Tensor) -> Kind:
    return primitives.kind_of(x, dtypes.part_of(x._kind.dtype))


def complex_kind(operation: str, x: Tensor) -> Kind:
    return x._kind.device.kind(operation, dtypes.complex_for(x._kind.dtype))


def call_capability(operation: str, name: str, types: Types, *args: Any) -> tuple[Tensor, ...]:
    """Run an override that has no definition in primitives. It returns a tuple of these types."""
    results = call_for_several(name, types, *args)
    if results is None:
        x = args[0]
        raise UnsupportedError(f"{operation}: {x.device} does not support {name} on {x.dtype}")
    return results
