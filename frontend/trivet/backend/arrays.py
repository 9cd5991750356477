"""Between tensors and a backend's own arrays, for a plugin's exchange with its library."""

from __future__ import annotations

from typing import Any

from trivet.backend.registry import resolve_device
from trivet.core.bind import unwrap
from trivet.core.primitives import refuse_trace
from trivet.core.tensor import DeviceLike, Tensor, wrap
from trivet.core.tracking import refuse_tracked
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import MAX_DIMENSIONS, Shape


def tensor_of(operation: str, array: Any, shape: Shape, dtype: DType, device: DeviceLike) -> Tensor:
    """A tensor that takes over one of the backend's arrays. Errors name `operation`."""
    if len(shape) > MAX_DIMENSIONS:
        raise TrivetValueError(
            f"{operation}: a tensor has at most {MAX_DIMENSIONS} dimensions, got {len(shape)}"
        )
    return wrap(array, shape, resolve_device(device).kind(operation, dtype))


def array_of(operation: str, x: Tensor, device: DeviceLike) -> Any:
    """The backend's array for the present value of `x`, which a later write to `x` may consume.

    It refuses a tensor on another device, and one that a gradient or `compile` is following.
    """
    if type(x) is not Tensor:
        raise TrivetTypeError(f"{operation}: needs a Tensor, got {type(x).__name__}")
    if x.device is not (wanted := resolve_device(device)):
        raise TrivetValueError(
            f"{operation}: needs a tensor on {wanted}, got one on {x.device}; "
            "move it with to_device"
        )
    refuse_tracked(operation, x)
    refuse_trace(x)
    wanted.backend.raise_if_failed(array := unwrap(x))
    return array
