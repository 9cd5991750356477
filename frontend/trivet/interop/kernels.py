"""A user's function on the arrays of a backend's library."""

from __future__ import annotations

from typing import Any

import numpy as np

from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.layout import Shape


def contiguous(array: Any) -> Any:
    """Kernels index memory by hand, and few of them look at strides."""
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array, order="C")
    return array.contiguous() if hasattr(array, "contiguous") else array


def is_like(result: Any, operand: Any) -> bool:
    """Whether a result is an array of the operand's library, and on its device."""
    if isinstance(operand, np.ndarray):
        return isinstance(result, np.ndarray | np.generic)
    is_beside = getattr(result, "device", None) == getattr(operand, "device", None)
    return isinstance(result, type(operand)) and is_beside


def type_of(array: Any) -> tuple[Shape, DType] | None:
    """The shape and dtype, if the array tells them and a tensor can have them."""
    dtype = dtypes.BY_NAME.get(str(getattr(array, "dtype", "")).rpartition(".")[2])
    return (tuple(array.shape), dtype) if dtype and hasattr(array, "shape") else None


def owned(array: Any, others: list[Any]) -> Any:
    """The array, or a copy if a tensor could not write to it without changing one of the others."""
    if isinstance(array, np.ndarray | np.generic):
        array = np.require(np.asarray(array), requirements=["C", "W", "A"])
        is_shared = any(np.may_share_memory(array, other) for other in others)
        return array.copy() if is_shared else array
    if not hasattr(array, "untyped_storage"):  # as PyTorch's have
        return array
    array = array.detach().resolve_conj().resolve_neg().contiguous()
    address = array.untyped_storage().data_ptr()
    is_shared = any(other.untyped_storage().data_ptr() == address for other in others)
    return array.clone() if is_shared else array
