"""New arrays. An `order` or `subok` is about memory and classes, and changes no value."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.core.tracking import anywhere
from trivet.numpy._arguments import host_dtype, integer, one_of, own_dtype
from trivet.numpy._calls import ArrayLike, alias, function, tensor, weak
from trivet.numpy._host import starts_with_text, with_own_errors
from trivet.numpy._layouts import is_contiguous, is_writable
from trivet.numpy._shapes import transpose, with_ndim
from trivet.types.errors import TrivetValueError

__all__ = [
    "array", "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray", "asfortranarray",
    "astype", "copy", "empty", "empty_like", "from_dlpack", "full", "full_like", "ones",
    "ones_like", "require", "zeros", "zeros_like",
]  # fmt: skip


@function
def asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Tensor:
    """`a` as a tensor. A NumPy array is copied, unless `copy=False` asks to share its memory."""
    dtype = own_dtype(dtype)
    if dtype is not None and starts_with_text(a):
        a = with_own_errors(np.array, a, host_dtype(dtype))
    elif isinstance(a, list | tuple | deque) and copy is not False:
        a, copy = tensor(a, dtype), None
    return tv.asarray(a, dtype=dtype, device=device, copy=copy)


@function
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int | None = None,
    like: Any = None,
) -> Tensor:
    """A tensor with a copy of the data."""
    if ndmax is not None:
        raise TrivetValueError(
            f"ndmax={ndmax} is for arrays of objects, which tensors cannot hold; "
            "leave it out, and check the result's ndim"
        )
    return with_ndim(asarray(object, dtype, copy=copy), integer(ndmin, "ndmin"))


@function
def asarray_chkfinite(a: ArrayLike, dtype: Any = None, order: Any = None) -> Tensor:
    """`asarray` that refuses infinities and NaNs."""
    x = asarray(a, dtype)
    if anywhere(~tv.isfinite(x)):
        raise TrivetValueError("needs finite numbers, got an infinity or a NaN")
    return x


@function
def ascontiguousarray(a: ArrayLike, dtype: Any = None, *, like: Any = None) -> Tensor:
    """`a` with at least one axis, copied unless it is row-major."""
    x = with_ndim(asarray(a, dtype), 1)
    return x if is_contiguous(x) else x.copy()


@function
def asfortranarray(a: ArrayLike, dtype: Any = None, *, like: Any = None) -> Tensor:
    """`a` with at least one axis, copied unless it is column-major."""
    x = with_ndim(asarray(a, dtype), 1)
    return x if is_contiguous(x, "F") else transpose(transpose(x).copy())


@function
def require(
    a: ArrayLike, dtype: Any = None, requirements: Any = None, *, like: Any = None
) -> Tensor:
    """`a`, copied unless it has the order, and can be written to, as required."""
    x = asarray(a, dtype)
    flags = {one_of(name[:1].upper(), "a requirement", "CFAWOE") for name in requirements or ()}
    if {"C", "F"} <= flags:
        raise TrivetValueError("cannot require both 'C' and 'F' order")
    if "O" in flags or ("W" in flags and not is_writable(x)):
        x = x.copy()
    if x.ndim and flags & {"C", "F"}:
        return ascontiguousarray(x) if "C" in flags else asfortranarray(x)
    return x


@function
def copy(a: ArrayLike, order: Any = "K", subok: bool = False) -> Tensor:
    """A copy."""
    return asarray(a, copy=True)


@function
def astype(x: ArrayLike, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tensor:
    """Cast to `dtype`. Floats become integers by truncating and saturating."""
    return tv.astype(tensor(x), own_dtype(dtype), copy=copy, device=device)


@function
def from_dlpack(x: object, /, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of another library's array."""
    return tv.from_dlpack(x, device=device, copy=copy)


@function
def full(
    shape: Any,
    fill_value: ArrayLike,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Tensor:
    """An array with `fill_value` everywhere."""
    return tv.full(shape, weak(fill_value), dtype=own_dtype(dtype), device=device)


@function
def zeros(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Tensor:
    """An array of zeros."""
    return tv.zeros(shape, dtype=own_dtype(dtype), device=device)


@function
def ones(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Tensor:
    """An array of ones."""
    return tv.ones(shape, dtype=own_dtype(dtype), device=device)


@function
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tensor:
    """`full` with the shape, dtype and device of `a`."""
    x = tensor(a)
    shape, dtype = x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    return full(shape, fill_value, dtype, device=x.device if device is None else device)


@function
def zeros_like(
    a: ArrayLike,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tensor:
    """`zeros` with the shape, dtype and device of `a`."""
    return full_like(a, 0, dtype, shape=shape, device=device)


@function
def ones_like(
    a: ArrayLike,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tensor:
    """`ones` with the shape, dtype and device of `a`."""
    return full_like(a, 1, dtype, shape=shape, device=device)


asanyarray = alias("asanyarray", asarray)
empty = alias("empty", zeros)
empty_like = alias("empty_like", zeros_like)
