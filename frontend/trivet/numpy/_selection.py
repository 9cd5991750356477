"""Reading and writing by condition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.numpy._arguments import check_casting
from trivet.numpy._calls import ArrayLike, function, into, target, tensor, weak
from trivet.numpy._indexing import cycled, flatnonzero, take
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = ["compress", "copyto", "extract", "place", "putmask", "select", "where"]


@function
def where(condition: ArrayLike, x: Any = None, y: Any = None, /) -> Any:
    """`x` where `condition` is true, and `y` elsewhere. Without them it is `nonzero`."""
    if x is None and y is None:
        return tv.nonzero(tensor(condition))
    if x is None or y is None:
        raise TrivetValueError("needs both x and y, or neither")
    return tv.where(tensor(condition, tv.bool), weak(x), weak(y))


@function
def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Tensor:
    """Each element from the first choice whose condition is true."""
    if not 0 < len(condlist) == len(choicelist):
        raise TrivetValueError(
            f"needs a choice for each of one or more conditions, "
            f"got {len(choicelist)} for {len(condlist)}"
        )
    choices = [weak(choice) for choice in choicelist]
    result = tensor(default, tv.result_type(*choices, weak(default)))
    for condition, choice in zip([tensor(c) for c in condlist][::-1], choices[::-1]):
        if not condition.dtype.is_bool:
            raise TrivetTypeError(f"conditions must be bool, got {condition.dtype}")
        result = tv.where(condition, choice, result)
    return result


@function
def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """The slices along `axis`, or the elements, for which a vector is true."""
    keep = tensor(condition)
    if keep.ndim != 1:
        raise TrivetValueError(f"condition must be a vector, got shape {keep.shape}")
    return into(out, take(a, flatnonzero(keep), axis))


@function
def extract(condition: ArrayLike, arr: ArrayLike) -> Tensor:
    """The elements for which `condition` is true, both flattened."""
    return take(arr, flatnonzero(condition))


def _mask_for(x: Tensor, mask: ArrayLike) -> Tensor:
    mask = tensor(mask, bool)
    if mask.size != x.size:
        raise TrivetValueError(f"mask must have {x.size} elements, got {mask.size}")
    return tv.reshape(mask, x.shape)


def _write_where(x: Tensor, mask: Tensor, values: Tensor) -> None:
    if values.ndim:
        x[...] = tv.where(mask, values, x)
    else:
        x[tv.broadcast_to(mask, x.shape)] = values


@function
def putmask(a: Tensor, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where `mask` is true, write what `values`, repeated to the size of `a`, has there."""
    mask, values = _mask_for(target(a, "a"), mask), tensor(values, a.dtype)
    if values.size:
        _write_where(a, mask, cycled(values, a.shape))


@function
def place(arr: Tensor, mask: ArrayLike, vals: ArrayLike) -> None:
    """Where `mask` is true, write `vals` one after another, over and over."""
    mask, values = _mask_for(target(arr, "arr"), mask), tensor(vals, arr.dtype)
    count = int(tv.count_nonzero(mask))
    if count and not values.size:
        raise TrivetValueError("needs at least one value, got none")
    arr[mask] = cycled(values, (count,))


@function
def copyto(
    dst: Tensor, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True
) -> None:
    """Write `src` to `dst`."""
    dtype, src = target(dst, "dst").dtype, weak(src)
    check_casting(src if isinstance(src, Tensor) else tv.result_type(dtype, src), dtype, casting)
    if where is True:
        dst[...] = src
        return
    mask = tensor(where)
    if not mask.dtype.is_bool:
        raise TrivetTypeError(f"where must be bool, got {mask.dtype}")
    _write_where(dst, mask, tensor(src, dtype))
