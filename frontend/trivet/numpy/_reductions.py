"""Sums, extremes, moments and running totals."""

from __future__ import annotations

import math
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.core.tracking import anywhere
from trivet.numpy._calls import ArrayLike, alias, function, target, tensor, weak
from trivet.numpy._lanes import aligned_weights, cast_into, lane_size, lanes, reduced_shape, vector
from trivet.numpy._precision import rounded_at_the_end
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError, TrivetZeroDivisionError

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "average", "count_nonzero", "cumprod",
    "cumsum", "cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "ptp", "std",
    "sum", "var",
]  # fmt: skip


def operand(a: ArrayLike, axis: Any) -> tuple[Tensor, Any]:
    """NumPy lets most reductions take the first or last axis of a 0-d array."""
    x = tensor(a)
    return x, None if type(axis) is int and not x.ndim and axis in (0, -1) else axis


def _selection(where: ArrayLike, x: Tensor) -> Tensor:
    """A reduction's `where`, in the shape of `x`."""
    mask = tensor(where, None if hasattr(where, "dtype") else bool)
    if not mask.dtype.is_bool:
        raise TrivetTypeError(f"where must hold bools, got {mask.dtype}")
    return tv.broadcast_to(mask, x.shape)


def filled(x: Tensor, where: ArrayLike, fill: ArrayLike) -> Tensor:
    """`x`, with `fill` for the elements that `where` leaves out."""
    return x if where is True else tv.where(_selection(where, x), x, fill)


def start_of(initial: ArrayLike, dtype: tv.DType) -> Tensor:
    if (start := tensor(initial, dtype)).ndim:
        raise TrivetValueError(f"initial must be one number, got shape {start.shape}")
    return start


def _accumulator(x: Tensor, dtype: Any, out: Tensor | None) -> Any:
    if dtype is not None:
        return tv.result_type(dtype)
    return None if out is None else tv.result_type(x, target(out))


def _total(
    is_sum: bool, a: ArrayLike, axis: Any, dtype: Any, out: Tensor | None, keepdims: bool,
    initial: ArrayLike | None, where: ArrayLike,
) -> Tensor:  # fmt: skip
    x, axis = operand(a, axis)
    x, dtype = filled(x, where, not is_sum), _accumulator(x, dtype, out)
    if dtype is tv.bool:
        result = (tv.any if is_sum else tv.all)(x, axis=axis, keepdims=keepdims)
    else:
        result = (tv.sum if is_sum else tv.prod)(x, axis=axis, dtype=dtype, keepdims=keepdims)
    if initial is not None:
        result = (tv.add if is_sum else tv.multiply)(result, start_of(initial, result.dtype))
    return cast_into(out, result)


@function
def sum(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """The sum over `axis`."""
    return _total(True, a, axis, dtype, out, keepdims, initial, where)


@function
def prod(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """The product over `axis`."""
    return _total(False, a, axis, dtype, out, keepdims, initial, where)


def _complex_position(is_max: bool, rows: Tensor) -> Tensor:
    """Where in each row the first NaN is, or else the extreme by real and then imaginary part."""
    rows, is_nan = rows if is_max else -rows, tv.isnan(rows)
    real, imag = tv.where(is_nan, math.nan, tv.real(rows)), tv.imag(rows)
    is_tied = real == tv.max(real, axis=-1, keepdims=True)
    best = tv.max(tv.where(is_tied, imag, -math.inf), axis=-1, keepdims=True)
    return tv.argmax(is_tied & (imag == best) | is_nan, axis=-1, keepdims=True)


def _extreme(
    is_max: bool, a: ArrayLike, axis: Any, keepdims: bool, initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    x, axis = operand(a, axis)
    if initial is not None:
        start = start_of(initial, x.dtype)
        starts = tv.broadcast_to(start, reduced_shape(x, axis, keepdims))
        if not x.size:
            return tv.asarray(starts, copy=True)
        found = _extreme(is_max, filled(x, where, start), axis, keepdims)
        return _extreme(is_max, tv.stack([starts, found]), 0, False)
    if where is not True:
        raise TrivetValueError("where needs an initial, for a slice in which it selects nothing")
    if not x.dtype.is_complex:
        return (tv.max if is_max else tv.min)(x, axis=axis, keepdims=keepdims)
    rows = lanes(x, axis)
    found = tv.take_along_axis(rows, _complex_position(is_max, rows))
    return tv.reshape(found, reduced_shape(x, axis, keepdims))


@function
def max(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """The greatest value over `axis`."""
    return cast_into(out, _extreme(True, a, axis, keepdims, initial, where))


@function
def min(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """The least value over `axis`."""
    return cast_into(out, _extreme(False, a, axis, keepdims, initial, where))


amax = alias("amax", max)
amin = alias("amin", min)


@function
def ptp(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, keepdims: bool = False
) -> Tensor:
    """The greatest value over `axis` less the least."""
    x = tensor(a)
    return cast_into(out, _extreme(True, x, axis, keepdims) - _extreme(False, x, axis, keepdims))


def _position(is_max: bool, a: ArrayLike, axis: int | None, keepdims: bool) -> Tensor:
    x, axis = operand(a, axis)
    if x.dtype.is_complex:
        found = _complex_position(is_max, lanes(x, axis))
        return tv.reshape(found, reduced_shape(x, axis, keepdims))
    return (tv.argmax if is_max else tv.argmin)(x, axis=axis, keepdims=keepdims)


@function
def argmax(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the first NaN, or else of the first maximum."""
    return cast_into(out, _position(True, a, axis, keepdims))


@function
def argmin(
    a: ArrayLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the first NaN, or else of the first minimum."""
    return cast_into(out, _position(False, a, axis, keepdims))


@function
def any(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, keepdims: bool = False, *,
    where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """Whether any element over `axis` is nonzero."""
    x, axis = operand(a, axis)
    return cast_into(out, tv.any(filled(x, where, False), axis=axis, keepdims=keepdims))


@function
def all(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, keepdims: bool = False, *,
    where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """Whether every element over `axis` is nonzero."""
    x, axis = operand(a, axis)
    return cast_into(out, tv.all(filled(x, where, True), axis=axis, keepdims=keepdims))


@function
def count_nonzero(a: ArrayLike, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """How many elements over `axis` are not zero."""
    x, axis = operand(a, axis)
    return tv.count_nonzero(x, axis=axis, keepdims=keepdims)


def _moment_dtype(x: Tensor, dtype: Any) -> tv.DType:
    if dtype is not None:
        return tv.result_type(dtype)
    return x.dtype if x.dtype.is_inexact else x.device.widest_float


def _count(x: Tensor, axis: Any, keepdims: bool, where: ArrayLike) -> Tensor:
    if where is True:
        return tensor(lane_size(x, axis))
    return count_nonzero(_selection(where, x), axis, keepdims=keepdims)


def _ratio(total: Tensor, count: Tensor, dtype: tv.DType) -> Tensor:
    return tensor(total / tensor(count, dtypes.part_of(_moment_dtype(total, None))), dtype)


@rounded_at_the_end
def _mean(x: Tensor, axis: Any, dtype: Any, keepdims: bool, where: ArrayLike) -> Tensor:
    if dtype is None and where is True:
        return tv.mean(x, axis=axis, keepdims=keepdims)
    dtype = _moment_dtype(x, dtype)
    total = _total(True, x, axis, dtypes.widened(dtype), None, keepdims, None, where)
    return _ratio(total, _count(x, axis, keepdims, where), dtype)


@function
def mean(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None,
    keepdims: bool = False, *, where: ArrayLike = True,
) -> Tensor:  # fmt: skip
    """The arithmetic mean over `axis`."""
    return cast_into(out, _mean(tensor(a), axis, dtype, keepdims, where))


def correction_of(ddof: float, correction: float | None) -> float:
    if correction is not None and ddof != 0:
        raise TrivetValueError(f"takes ddof or correction, got both: {ddof} and {correction}")
    return ddof if correction is None else correction


@rounded_at_the_end
def _spread(
    is_std: bool, x: Tensor, axis: Any, dtype: Any, ddof: float, keepdims: bool,
    where: ArrayLike, centre: ArrayLike | None,
) -> Tensor:  # fmt: skip
    is_plain = dtype is None and where is True and centre is None
    # Without a degree of freedom, trivet's answer is NaN and NumPy's is a division by zero.
    if is_plain and (ddof == 0 or ddof < lane_size(x, axis)):
        return (tv.std if is_std else tv.var)(x, axis=axis, correction=ddof, keepdims=keepdims)
    if centre is None:
        centre = _mean(x, axis, dtype, True, where)
    deviations = filled(x - weak(centre), where, 0)
    wanted = dtypes.part_of(_moment_dtype(deviations, dtype))
    deviations = tensor(deviations, dtypes.widened(deviations.dtype))
    if deviations.dtype.is_complex:
        squares = tv.square(tv.real(deviations)) + tv.square(tv.imag(deviations))
    else:
        squares = tv.square(deviations)
    total = tv.sum(squares, axis=axis, dtype=dtypes.widened(wanted), keepdims=keepdims)
    freedom = tv.maximum(_count(x, axis, keepdims, where) - ddof, 0)
    variance = _ratio(total, freedom, total.dtype)
    if not is_std:
        return tensor(variance, wanted)
    is_constant = variance == 0  # where the gradient is 0, as that of trivet's `std` is
    return tensor(tv.where(is_constant, 0, tv.sqrt(tv.where(is_constant, 1, variance))), wanted)


@function
def var(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None, ddof: float = 0,
    keepdims: bool = False, *, where: ArrayLike = True, mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:  # fmt: skip
    """The variance over `axis`."""
    ddof = correction_of(ddof, correction)
    return cast_into(out, _spread(False, tensor(a), axis, dtype, ddof, keepdims, where, mean))


@function
def std(
    a: ArrayLike, axis: Any = None, dtype: Any = None, out: Tensor | None = None, ddof: float = 0,
    keepdims: bool = False, *, where: ArrayLike = True, mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:  # fmt: skip
    """The standard deviation over `axis`."""
    ddof = correction_of(ddof, correction)
    return cast_into(out, _spread(True, tensor(a), axis, dtype, ddof, keepdims, where, mean))


@function
@rounded_at_the_end
def average(
    a: ArrayLike, axis: Any = None, weights: ArrayLike | None = None, returned: bool = False, *,
    keepdims: bool = False,
) -> Any:  # fmt: skip
    """The weighted mean over `axis`, and if `returned` the sum of the weights too."""
    x = tensor(a)
    if weights is None:
        result = tv.mean(x, axis=axis, keepdims=keepdims)
        return (result, tv.full_like(result, lane_size(x, axis))) if returned else result
    weights = aligned_weights(weights, x, axis)
    dtype = tv.result_type(_moment_dtype(x, None), weights)
    total = tv.sum(weights, axis=axis, dtype=dtype, keepdims=keepdims)
    if anywhere(total == 0):
        raise TrivetZeroDivisionError("the weights sum to zero")
    result = tv.sum(tensor(x, dtype) * weights, axis=axis, keepdims=keepdims) / total
    return (result, total * tv.ones_like(result)) if returned else result


def _running(
    is_sum: bool, x: Tensor, axis: int | None, dtype: Any, out: Tensor | None, initial: bool = False
) -> Tensor:
    scan, dtype = tv.cumulative_sum if is_sum else tv.cumulative_prod, _accumulator(x, dtype, out)
    if dtype is tv.bool:
        return cast_into(out, scan(tensor(x, bool), axis=axis, include_initial=initial) != 0)
    return cast_into(out, scan(x, axis=axis, dtype=dtype, include_initial=initial))


@function
def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """Running sums along `axis`, or through all elements."""
    return _running(True, vector(a) if axis is None else tensor(a), axis, dtype, out)


@function
def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    """Running products along `axis`, or through all elements."""
    return _running(False, vector(a) if axis is None else tensor(a), axis, dtype, out)


@function
def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:  # fmt: skip
    """Running sums along `axis`, which only a vector may leave out."""
    return _running(True, tensor(x), axis, dtype, out, include_initial)


@function
def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:  # fmt: skip
    """Running products along `axis`, which only a vector may leave out."""
    return _running(False, tensor(x), axis, dtype, out, include_initial)
