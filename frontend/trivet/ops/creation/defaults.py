"""Choosing the default float."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from trivet.backend.selection import get_backend
from trivet.core.tensor import DTypeLike
from trivet.ops.checks.arguments import as_dtype
from trivet.types import dtypes
from trivet.types.defaults import process, scoped_float
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError

__all__ = ["default_dtype", "set_default_dtype"]


def _as_default(operation: str, dtype: DTypeLike) -> DType | None:
    """None for float64, the ordinary default, which a device without it narrows."""
    chosen = dtypes.float64 if dtype is float else as_dtype(operation, dtype, get_backend())
    if not chosen.is_float:
        raise TrivetTypeError(f"{operation}: needs a float dtype, got {chosen}")
    return None if chosen is dtypes.float64 else chosen


def set_default_dtype(dtype: DTypeLike, /) -> None:
    """Choose the default float in every thread, outside `default_dtype` blocks.

    Creation and Python numbers beside integers get it. If it is narrower than float64, a result is
    float64 only where an operand is, or where that is asked for.

    >>> tv.set_default_dtype(tv.float32)
    >>> (tv.arange(3) * tv.ones(3)).dtype, (tv.arange(3) / tv.arange(3)).dtype
    (trivet.float32, trivet.float32)
    >>> tv.set_default_dtype(tv.float64)
    """
    process.float = _as_default("set_default_dtype", dtype)


@contextlib.contextmanager
def default_dtype(dtype: DTypeLike, /) -> Iterator[None]:
    """Do as `set_default_dtype` does, inside the block and in this thread or task alone.

    >>> with tv.default_dtype(tv.float32):
    ...     tv.zeros(2).dtype, (tv.arange(2) * 0.5).dtype
    (trivet.float32, trivet.float32)
    """
    token = scoped_float.set(_as_default("default_dtype", dtype))
    try:
        yield
    finally:
        scoped_float.reset(token)
