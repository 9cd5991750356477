"""Reductions that skip NaNs. The median and the quantiles are with their plain forms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.core.tracking import anywhere
from trivet.numpy import _reductions as plain
from trivet.numpy._calls import ArrayLike, function, target, tensor
from trivet.numpy._lanes import cast_into, lanes, reduced_axes, reduced_shape
from trivet.ops.reduce.reductions import extreme_of_numbers
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = [
    "nan_to_num", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean",
    "nanmin", "nanprod", "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _without_nans(a: ArrayLike, fill: int) -> Tensor:
    x = tensor(a)
    return tv.where(tv.isnan(x), fill, x) if x.dtype.is_inexact else x


@function
def nansum(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """`sum`, with NaNs as zeros."""
    return plain.sum(_without_nans(a, 0), axis, dtype, out, keepdims, initial, where)


@function
def nanprod(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """`prod`, with NaNs as ones."""
    return plain.prod(_without_nans(a, 1), axis, dtype, out, keepdims, initial, where)


@function
def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """`cumsum`, with NaNs as zeros."""
    return plain.cumsum(_without_nans(a, 0), axis, dtype, out)


@function
def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """`cumprod`, with NaNs as ones."""
    return plain.cumprod(_without_nans(a, 1), axis, dtype, out)


def _extreme(
    is_max: bool, x: Tensor, axis: Any, keepdims: bool, initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    if not (x.dtype.is_inexact and x.size):
        return (plain.max if is_max else plain.min)(x, axis, None, keepdims, initial, where)
    x, axis = plain.operand(x, axis)
    if initial is not None:
        start = plain.start_of(initial, x.dtype)
        found = _extreme(is_max, plain.filled(x, where, start), axis, keepdims)
        return _extreme(is_max, tv.stack(tv.broadcast_arrays(start, found)), 0, False)
    if x.dtype.is_float and where is True:
        found = extreme_of_numbers(x, tuple(sorted(reduced_axes(x, axis))), is_max)
        return tv.reshape(found, reduced_shape(x, axis, keepdims))
    # Complex NaNs give way to a number of their own lane, if it has one.
    rows = lanes(x, axis)
    is_nan = tv.isnan(rows)
    number = tv.take_along_axis(rows, tv.argmin(is_nan, axis=-1, keepdims=True))
    found = (plain.max if is_max else plain.min)(tv.where(is_nan, number, rows), -1, where=where)
    return tv.reshape(found, reduced_shape(x, axis, keepdims))


@function
def nanmax(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """`max` of the elements that are not NaN, or NaN if there are none."""
    return cast_into(out, _extreme(True, tensor(a), axis, keepdims, initial, where))


@function
def nanmin(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """`min` of the elements that are not NaN, or NaN if there are none."""
    return cast_into(out, _extreme(False, tensor(a), axis, keepdims, initial, where))


def _candidates(x: Tensor, axis: int | None, loser: float) -> Tensor:
    if not x.dtype.is_inexact or not x.size:
        return x
    if anywhere(plain.all(is_nan := tv.isnan(x), axis)):
        raise TrivetValueError("a slice holds only NaNs, so there is no answer")
    return tv.where(is_nan, loser, x)


@function
def nanargmax(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """`argmax` of the elements that are not NaN."""
    return plain.argmax(_candidates(tensor(a), axis, -math.inf), axis, out, keepdims=keepdims)


@function
def nanargmin(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """`argmin` of the elements that are not NaN."""
    return plain.argmin(_candidates(tensor(a), axis, math.inf), axis, out, keepdims=keepdims)


def _counted(x: Tensor, dtype: Any, out: Tensor | None, where: ArrayLike) -> ArrayLike:
    """The `where` of a moment, less the NaNs."""
    if not x.dtype.is_inexact:
        return where
    for wanted in (dtype, None if out is None else target(out)):
        if wanted is not None and not tv.result_type(wanted).is_inexact:
            raise TrivetTypeError(
                f"the result may be NaN, so it cannot be {tv.result_type(wanted)}"
            )
    return plain.filled(~tv.isnan(x), where, False)


@function
def nanmean(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None,
    keepdims: bool = False, *, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """`mean` of the elements that are not NaN."""
    x = tensor(a)
    return plain.mean(x, axis, dtype, out, keepdims, where=_counted(x, dtype, out, where))


def _spread(
    spread: Callable[..., Tensor], x: Tensor, axis: Any, dtype: Any, out: Tensor | None,
    ddof: float, keepdims: bool, where: ArrayLike, mean: ArrayLike | None,
) -> Tensor:  # fmt: skip
    where = _counted(x, dtype, out, where)
    result = spread(x, axis, dtype, None, ddof, keepdims, where=where, mean=mean)
    if x.dtype.is_inexact and ddof > 0:
        is_free = plain.count_nonzero(where, axis, keepdims=keepdims) > ddof
        result = tv.where(is_free, result, math.nan)
    return cast_into(out, result)


@function
def nanvar(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None, ddof: float = 0,
    keepdims: bool = False, *, where: ArrayLike = True, mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:  # fmt: skip
    """`var` of the elements that are not NaN."""
    ddof = plain.correction_of(ddof, correction)
    return _spread(plain.var, tensor(a), axis, dtype, out, ddof, keepdims, where, mean)


@function
def nanstd(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None, ddof: float = 0,
    keepdims: bool = False, *, where: ArrayLike = True, mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:  # fmt: skip
    """`std` of the elements that are not NaN."""
    ddof = plain.correction_of(ddof, correction)
    return _spread(plain.std, tensor(a), axis, dtype, out, ddof, keepdims, where, mean)


def from_parts(real: Tensor, imag: Tensor) -> Tensor:
    """`real + 1j * imag`, where an infinite or NaN `imag` does not spoil the real part."""
    rotated = tv.where(tv.isnan(imag), complex(0, math.nan), 1j * imag)
    for infinity in (math.inf, -math.inf):
        rotated = tv.where(imag == infinity, complex(0, infinity), rotated)
    return real + rotated


@function
def nan_to_num(
    x: ArrayLike, copy: bool | None = True, nan: ArrayLike = 0.0, posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Tensor:  # fmt: skip
    """`x` with numbers in place of NaNs and infinities. Without `copy`, `x` itself changes."""
    x = tensor(x)
    if not x.dtype.is_inexact:
        return tv.asarray(x, copy=bool(copy) or None)

    def replaced(part: Tensor) -> Tensor:
        greatest = tv.finfo(part).max
        result = tv.clip(part, -greatest, greatest)
        for infinity, fill in (math.inf, posinf), (-math.inf, neginf):
            if fill is not None:
                result = tv.where(part == infinity, tensor(fill, part.dtype), result)
        return tv.where(tv.isnan(part), tensor(nan, part.dtype), result)

    if x.dtype.is_complex:
        result = from_parts(replaced(tv.real(x)), replaced(tv.imag(x)))
    else:
        result = replaced(x)
    return result if copy else cast_into(x, result)
