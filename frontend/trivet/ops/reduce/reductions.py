"""Reductions and scans. Half types accumulate in float32."""

from __future__ import annotations

import math
from typing import Literal

from trivet.core import primitives
from trivet.core.op import composite, like_first
from trivet.core.tensor import AxisLike, DTypeLike, Tensor
from trivet.core.tracking import untracked
from trivet.ops.checks.arguments import (
    as_axes,
    as_axis,
    as_dtype,
    as_flag,
    as_number,
    as_only_axis,
    check_cast,
    check_real,
    check_tensor,
)
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.mathematics import sqrt
from trivet.ops.elementwise.real_formulas import greatest_exponent
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Axes, Shape, with_ones, without
from trivet.types.scalars import exact_scalar

__all__ = [
    "all", "any", "argmax", "argmin", "cumulative_prod", "cumulative_sum", "max", "mean", "min",
    "prod", "std", "sum", "var",
]  # fmt: skip


def _axes(operation: str, x: Tensor, axis: AxisLike) -> Axes:
    check_tensor(operation, x)
    return as_axes(operation, axis, len(x._shape))


def _check_filled(operation: str, x: Tensor, axes: Axes) -> None:
    for axis in axes:
        if not x._shape[axis]:
            raise TrivetValueError(
                f"{operation}: axis {axis} of shape {x.shape} is empty, so there is no answer"
            )


def _keep(result: Tensor, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return primitives.reshape(result, with_ones(x._shape, axes)) if keepdims else result


def _for_totals(operation: str, x: Tensor, dtype: DTypeLike | None) -> tuple[Tensor, DType]:
    """The input and the result's dtype for a sum or product."""
    own, device = x._kind.dtype, x._kind.device
    if dtype is None:
        if own.is_inexact:
            return x, own
        wide = device.default_int
        return x, dtypes.UNSIGNED[wide.bits] if own.category == "unsigned" else wide
    wanted = device.kind(operation, as_dtype(operation, dtype, device)).dtype
    if wanted.is_bool:
        raise TrivetTypeError(f"{operation}: needs an integer or float dtype, got bool")
    check_cast(operation, own, wanted)
    widens = dtypes.promote(own, wanted) is wanted and not wanted.is_half  # as the backend can
    return x if widens else primitives.cast(x, wanted), wanted


def _total(
    name: Literal["sum", "prod"], x: Tensor, axis: AxisLike, dtype: DTypeLike | None, keepdims: bool
) -> Tensor:
    keepdims = as_flag(name, keepdims, "keepdims")
    axes = _axes(name, x, axis)
    x, wanted = _for_totals(name, x, dtype)
    total = primitives.accumulate(name, x, axes, dtypes.widened(wanted))
    return _keep(primitives.cast(total, wanted), x, axes, keepdims)


def _extreme(name: Literal["max", "min"], x: Tensor, axis: AxisLike, keepdims: bool) -> Tensor:
    keepdims = as_flag(name, keepdims, "keepdims")
    check_real(name, x)
    axes = _axes(name, x, axis)
    _check_filled(name, x, axes)
    return _keep(primitives.extreme(name, x, axes), x, axes, keepdims)


def _truth(name: Literal["any", "all"], x: Tensor, axis: AxisLike, keepdims: bool) -> Tensor:
    keepdims = as_flag(name, keepdims, "keepdims")
    axes = _axes(name, x, axis)
    if 0 in x._shape:
        kind = primitives.kind_of(x, dtypes.bool)
        result = primitives.full(without(x._shape, axes), name == "all", kind)
    else:
        result = _truth_over(x, axes, name == "any")
    return _keep(result, x, axes, keepdims)


@composite(lambda x, axes, _: (without(x._shape, axes), primitives.kind_of(x, dtypes.bool)))
def _truth_over(x: Tensor, axes: Axes, is_any: bool) -> Tensor:
    """`any` or else `all` over `axes`, for an `x` of any dtype that is not empty."""
    return primitives.extreme("max" if is_any else "min", primitives.cast(x, dtypes.bool), axes)


def _position(
    name: Literal["argmax", "argmin"], x: Tensor, axis: int | None, keepdims: bool
) -> Tensor:
    keepdims = as_flag(name, keepdims, "keepdims")
    check_real(name, x)
    axes = tuple(range(x.ndim)) if axis is None else (as_axis(name, axis, x.ndim),)
    _check_filled(name, x, axes)
    find = primitives.argmax if name == "argmax" else _argmin
    result = find(primitives.reshape(x, (x.size,)), 0) if axis is None else find(x, axes[0])
    return _keep(result, x, axes, keepdims)


def _positions_type(x: Tensor, axis: int) -> tuple[Shape, Kind]:
    return without(x._shape, (axis,)), primitives.index_kind(x)


@composite(_positions_type)
def _argmin(x: Tensor, axis: int) -> Tensor:
    """The position of the first NaN, or else of the first minimum."""
    return primitives.argmax(order_reversed(x), axis)


def order_reversed(x: Tensor) -> Tensor:
    """Values that order the other way. Unlike `-x`, `~x` cannot overflow."""
    return -x if x.dtype.is_float else ~x


def _moment_dtype(x: Tensor) -> DType:
    return x.dtype if x.dtype.is_inexact else x.device.widest_float


def _wide_mean(x: Tensor, axes: Axes, correction: float = 0) -> Tensor:
    total = primitives.accumulate("sum", x, axes, dtypes.widened(_moment_dtype(x)))
    count = math.prod([x._shape[axis] for axis in axes]) - correction
    divisor = count if count > 0 else math.nan
    if total.dtype.is_complex:  # by parts, or an infinite one would spoil the other
        real, imag = primitives.real(total), primitives.imag(total)
        return primitives.make_complex(real / divisor, imag / divisor)
    total /= divisor
    return total


def first_along(x: Tensor, axes: Axes) -> Tensor:
    """The first element over `axes`, which stay with a size of 1, as a constant."""
    box = tuple([slice(0, 1 if at in axes else n, 1) for at, n in enumerate(x._shape)])
    return primitives.slice(untracked(x), box) if x.size else sum(x, axis=axes, keepdims=True)


def centred(x: Tensor, axes: Axes) -> Tensor:
    """Floats less their mean over `axes`.

    One of the values is taken off first, which is exact for those near it. So no offset rounds the
    mean, and equal values give zeros.
    """
    deviations = x - first_along(x, axes)
    deviations -= _keep(_wide_mean(deviations, axes), x, axes, True)
    return deviations


@composite(like_first)
def _squared_deviations(x: Tensor, centre: Tensor) -> Tensor:
    """`(x - centre) ** 2`, for floats of one dtype. `centre` broadcasts to `x`."""
    deviations = x - centre
    return deviations * deviations


def _squared_sizes(x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return x * x
    real, imag = primitives.real(x), primitives.imag(x)
    return real * real + imag * imag


def _variance_type(x: Tensor, axes: Axes, correction: float) -> tuple[Shape, Kind]:
    dtype = dtypes.part_of(dtypes.widened(_moment_dtype(x)))
    return without(x._shape, axes), primitives.kind_of(x, dtype)


@composite(_variance_type)
def _variance(x: Tensor, axes: Axes, correction: float) -> Tensor:
    """`var`. The result is real: float32 for half types, and the widest float for integers."""
    # Two passes: the mean of squares less the squared mean cancels under a large offset.
    centre = _keep(_wide_mean(x, axes), x, axes, True)
    if x.dtype.is_complex:
        squares = _squared_sizes(x - centre)
    else:
        squares = _squared_deviations(primitives.cast(x, centre.dtype), centre)
    return _wide_mean(squares, axes, correction)


@composite(_variance_type)
def _std(x: Tensor, axes: Axes, correction: float) -> Tensor:
    """The root of `variance`, in its dtype, also where the squares would underflow."""
    if not x.dtype.is_inexact:
        return sqrt(_variance(x, axes, correction))
    deviations = x - _keep(_wide_mean(x, axes), x, axes, True)
    count = math.prod([x._shape[axis] for axis in axes]) - correction
    count = count if count > 0 else math.nan
    # Small deviations' squares underflow, so they are also summed scaled up.
    squares = _squared_sizes(deviations)
    step = 2.0 ** (greatest_exponent(squares) * 11 // 16)
    plain, raised = [
        primitives.accumulate("sum", each, axes, each.dtype)
        for each in (squares, _squared_sizes(deviations * step))
    ]
    if_small = sqrt(raised) * (1 / step / math.sqrt(count))
    return where(plain < 1 / step, if_small, sqrt(plain / count))


def _spread(
    name: Literal["var", "std"], x: Tensor, axis: AxisLike, correction: float, keepdims: bool
) -> Tensor:
    keepdims = as_flag(name, keepdims, "keepdims")
    axes = _axes(name, x, axis)
    spread = _std if name == "std" else _variance
    result = spread(x, axes, as_number(name, correction, "correction"))
    return _keep(primitives.cast(result, dtypes.part_of(_moment_dtype(x))), x, axes, keepdims)


@composite(lambda x, _, kind: (x._shape, kind))
def _cumsum_widening(x: Tensor, axis: int, kind: Kind) -> Tensor:
    """Running sums of integers or bools in a wider integer."""
    return primitives.scan("cumsum", primitives.cast(x, kind.dtype), axis)


def _running(
    operation: str, x: Tensor, axis: int | None, dtype: DTypeLike | None, include_initial: bool
) -> Tensor:
    include_initial = as_flag(operation, include_initial, "include_initial")
    check_tensor(operation, x)
    x = x if x.ndim else primitives.reshape(x, (1,))
    axis = as_only_axis(operation, axis, x)
    x, wanted = _for_totals(operation, x, dtype)
    is_sum = operation == "cumulative_sum"
    if is_sum and wanted.is_integer and x.dtype is not wanted:
        result = _cumsum_widening(x, axis, primitives.kind_of(x, wanted))
    else:
        wide = primitives.cast(x, dtypes.widened(wanted))
        scanned = primitives.scan("cumsum" if is_sum else "cumprod", wide, axis)
        result = primitives.cast(scanned, wanted)
    if not include_initial:
        return result
    initial = exact_scalar(operation, 0 if is_sum else 1, wanted)
    edge = primitives.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), initial, result._kind)
    return primitives.concat([edge, result], axis)


def sum(
    x: Tensor, /, *, axis: AxisLike = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The sum over `axis`. Bools and integers add in the device's widest integer.

    >>> tv.sum(tv.asarray([[1, 2], [3, 4]]), axis=0).tolist()
    [4, 6]
    """
    return _total("sum", x, axis, dtype, keepdims)


def prod(
    x: Tensor, /, *, axis: AxisLike = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The product over `axis`, in the dtype that `sum` would have.

    >>> tv.prod(tv.asarray([[1, 2], [3, 4]]), axis=1).tolist()
    [2, 12]
    """
    return _total("prod", x, axis, dtype, keepdims)


def max(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """The greatest value over `axis`, or NaN if any is NaN.

    >>> tv.max(tv.asarray([[1, 2], [3, 4]]), axis=1).tolist()
    [2, 4]
    """
    return _extreme("max", x, axis, keepdims)


def min(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """The least value over `axis`, or NaN if any is NaN.

    >>> tv.min(tv.asarray([[1, 2], [3, 4]])).tolist()
    1
    """
    return _extreme("min", x, axis, keepdims)


def any(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Whether any element over `axis` is nonzero.

    >>> tv.any(tv.asarray([[1, 2], [3, 4]]) > 3, axis=1).tolist()
    [False, True]
    """
    return _truth("any", x, axis, keepdims)


def all(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Whether every element over `axis` is nonzero.

    >>> tv.all(tv.asarray([[1, 2], [3, 4]]) > 1, axis=1).tolist()
    [False, True]
    """
    return _truth("all", x, axis, keepdims)


def argmax(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first maximum.

    >>> tv.argmax(tv.asarray([1, 7, 7])).tolist()
    1
    """
    return _position("argmax", x, axis, keepdims)


def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first minimum.

    >>> tv.argmin(tv.asarray([3, 1, 1])).tolist()
    1
    """
    return _position("argmin", x, axis, keepdims)


def mean(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """The arithmetic mean over `axis`; NaN if that is empty.

    >>> tv.mean(tv.asarray([[1, 2], [3, 4]]), axis=1).tolist()
    [1.5, 3.5]
    """
    keepdims = as_flag("mean", keepdims, "keepdims")
    axes = _axes("mean", x, axis)
    return _keep(primitives.cast(_wide_mean(x, axes), _moment_dtype(x)), x, axes, keepdims)


def var(
    x: Tensor, /, *, axis: AxisLike = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The variance over `axis`. It divides by `count - correction`, or is NaN if that is <= 0.

    >>> tv.var(tv.asarray([[1, 2], [3, 4]])).tolist()
    1.25
    """
    return _spread("var", x, axis, correction, keepdims)


def std(
    x: Tensor, /, *, axis: AxisLike = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The square root of `var`.

    >>> tv.std(tv.asarray([[1, 2], [3, 4]]), axis=0).tolist()
    [1.0, 1.0]
    """
    return _spread("std", x, axis, correction, keepdims)


def cumulative_sum(
    x: Tensor,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running sums along `axis`, which only a vector may leave out.

    >>> tv.cumulative_sum(tv.asarray([1, 2, 4])).tolist()
    [1, 3, 7]
    """
    return _running("cumulative_sum", x, axis, dtype, include_initial)


def cumulative_prod(
    x: Tensor,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running products along `axis`, which only a vector may leave out.

    >>> tv.cumulative_prod(tv.asarray([1, 2, 4])).tolist()
    [1, 2, 8]
    """
    return _running("cumulative_prod", x, axis, dtype, include_initial)
