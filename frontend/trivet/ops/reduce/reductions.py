"""Reductions and scans. Half types accumulate in float32."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from trivet.core import primitives
from trivet.core.op import Type, composite
from trivet.core.tensor import AxisLike, DTypeLike, Tensor
from trivet.core.tracking import untracked
from trivet.ops.capabilities import inexact_dtype
from trivet.ops.checks.arguments import (
    as_axes,
    as_dtype,
    as_flag,
    as_int,
    as_number,
    as_only_axis,
    check_cast,
    check_real,
    check_tensor,
)
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.floats import greatest_exponent
from trivet.ops.elementwise.mathematics import sqrt
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Axes, reorder, with_ones, without
from trivet.types.scalars import exact_scalar

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "cumulative_prod", "cumulative_sum", "max",
    "mean", "min", "prod", "std", "sum", "var",
]  # fmt: skip


_NEED_ORDER = ("max", "min", "argmax", "argmin")


def _reduce(
    name: str, over: Callable[..., Tensor], x: Tensor, axis: Any, keepdims: bool, option: Any = None
) -> Tensor:
    """Check what all reductions take. Then `over(name, x, axes, option)` removes the axes."""
    keepdims = as_flag(name, keepdims, "keepdims")
    (check_real if name in _NEED_ORDER else check_tensor)(name, x)
    if over is _position and axis is not None:
        axis = as_int(name, axis, "axis")
    axes = as_axes(name, axis, len(x._shape))
    if 0 in x._shape and name in _NEED_ORDER and 0 in (sizes := reorder(x._shape, axes)):
        raise TrivetValueError(
            f"{name}: axis {axes[sizes.index(0)]} of shape {x.shape} is empty, "
            "so there is no answer"
        )
    result = over(name, x, axes, option)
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


def _total(name: Any, x: Tensor, axes: Axes, dtype: DTypeLike | None) -> Tensor:
    x, wanted = _for_totals(name, x, dtype)
    if wanted.is_half:
        return primitives.cast(primitives.accumulate(name, x, axes, dtypes.float32), wanted)
    return primitives.accumulate(name, x, axes, wanted)


def _extreme(name: Any, x: Tensor, axes: Axes, _: None) -> Tensor:
    return primitives.extreme(name, x, axes)


@composite(lambda x, axes, _: (without(x._shape, axes), x._kind))
def extreme_of_numbers(x: Tensor, axes: Axes, is_max: bool) -> Tensor:
    """`max` or `min` of floats, less the NaNs. It is NaN where all are. `x` is not empty."""
    is_nan = x != x
    numbers = where(is_nan, -math.inf if is_max else math.inf, x)
    found = primitives.extreme("max" if is_max else "min", numbers, axes)
    return where(_truth_over(is_nan, axes, False), math.nan, found)


def _truth(name: str, x: Tensor, axes: Axes, _: None) -> Tensor:
    if 0 in x._shape:
        kind = primitives.kind_of(x, dtypes.bool)
        return primitives.full(without(x._shape, axes), name == "all", kind)
    return _truth_over(x, axes, name == "any")


@composite(lambda x, axes, _: (without(x._shape, axes), primitives.kind_of(x, dtypes.bool)))
def _truth_over(x: Tensor, axes: Axes, is_any: bool) -> Tensor:
    """`any` or `all`, of an `x` of any dtype that is not empty."""
    return primitives.extreme("max" if is_any else "min", primitives.cast(x, dtypes.bool), axes)


def _position(name: str, x: Tensor, axes: Axes, _: None) -> Tensor:
    find = primitives.argmax if name == "argmax" else _argmin
    return find(x, axes[0]) if len(axes) == 1 else find(primitives.flattened(x), 0)


@composite(lambda x, axis: (without(x._shape, (axis,)), primitives.index_kind(x)))
def _argmin(x: Tensor, axis: int) -> Tensor:
    """The position of the first NaN, or else of the first minimum."""
    # `~x` reverses the order of integers, where `-x` could overflow.
    return primitives.argmax(-x if x.dtype.is_float else ~x, axis)


def _count(name: str, x: Tensor, axes: Axes, _: None) -> Tensor:
    return _count_nonzero(x, axes)


@composite(lambda x, axes: (without(x._shape, axes), primitives.index_kind(x)))
def _count_nonzero(x: Tensor, axes: Axes) -> Tensor:
    """How many elements are not zero, over `axes`, which may be none."""
    return primitives.accumulate("sum", primitives.cast(x, dtypes.bool), axes, x.device.default_int)


def _mean_dtype(x: Tensor) -> DType:
    """Integers are added and centred in the widest float, whatever the result is rounded to."""
    kind = x._kind
    return kind.dtype if kind.dtype.is_inexact else kind.device.widest_float


def degrees_of_freedom(x: Tensor, axes: Axes, correction: float) -> float:
    """What a sum over `axes` is divided by: NaN unless that is positive."""
    count = math.prod(reorder(x._shape, axes)) - correction
    return count if count > 0 else math.nan


def _wide_mean(x: Tensor, axes: Axes, correction: float = 0) -> Tensor:
    total = primitives.accumulate("sum", x, axes, dtypes.widened(_mean_dtype(x)))
    divisor = degrees_of_freedom(x, axes, correction)
    if total._kind.dtype.is_complex:  # by parts, or an infinite one would spoil the other
        real, imag = primitives.real(total), primitives.imag(total)
        return primitives.make_complex(real / divisor, imag / divisor)
    return total / divisor


def _mean(name: str, x: Tensor, axes: Axes, _: None) -> Tensor:
    return primitives.cast(_wide_mean(x, axes), inexact_dtype(x))


def _centre(x: Tensor, axes: Axes) -> Tensor:
    return primitives.reshape(_wide_mean(x, axes), with_ones(x._shape, axes))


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
    deviations -= _centre(deviations, axes)
    return deviations


def _squared_sizes(x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return x * x
    real, imag = primitives.real(x), primitives.imag(x)
    return real * real + imag * imag


def _variance_type(x: Tensor, axes: Axes, correction: float) -> Type:
    dtype = dtypes.part_of(dtypes.widened(_mean_dtype(x)))
    return without(x._shape, axes), primitives.kind_of(x, dtype)


@composite(_variance_type)
def _variance(x: Tensor, axes: Axes, correction: float) -> Tensor:
    """`var`. The result is real: float32 for half types, and the widest float for integers."""
    # Two passes: the mean of squares less the squared mean cancels under a large offset.
    return _wide_mean(_squared_sizes(x - _centre(x, axes)), axes, correction)


@composite(_variance_type)
def _std(x: Tensor, axes: Axes, correction: float) -> Tensor:
    """The root of `variance`, in its dtype, also where the squares would underflow."""
    if not x.dtype.is_inexact:
        return sqrt(_variance(x, axes, correction))

    def squares(terms: Tensor) -> Tensor:
        sizes = _squared_sizes(terms)
        return primitives.accumulate("sum", sizes, axes, sizes.dtype)

    return root_of_squares(squares, x - _centre(x, axes), degrees_of_freedom(x, axes, correction))


def root_of_squares(squares: Callable[[Tensor], Tensor], terms: Tensor, count: float) -> Tensor:
    """`sqrt(squares(terms) / count)`, by larger terms where their squares would underflow."""
    plain = squares(terms)
    step = 2.0 ** (greatest_exponent(plain) * 11 // 16)
    raised = squares(terms * step)
    if_small = sqrt(raised) * (1 / step / math.sqrt(count))
    return where(plain < 1 / step, if_small, sqrt(plain / count))


def _spread(name: str, x: Tensor, axes: Axes, correction: float) -> Tensor:
    spread = _std if name == "std" else _variance
    result = spread(x, axes, as_number(name, correction, "correction"))
    return primitives.cast(result, dtypes.part_of(inexact_dtype(x)))


@composite(lambda x, _, kind: (x._shape, kind))
def _cumsum_widening(x: Tensor, axis: int, kind: Kind) -> Tensor:
    """Running sums of integers or bools in a wider integer."""
    return primitives.scan("cumsum", primitives.cast(x, kind.dtype), axis)


def _running(
    operation: str, x: Tensor, axis: int | None, dtype: DTypeLike | None, include_initial: bool
) -> Tensor:
    include_initial = as_flag(operation, include_initial, "include_initial")
    check_tensor(operation, x)
    x = x if x._shape else primitives.reshape(x, (1,))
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
    edge = primitives.full(with_ones(x._shape, (axis,)), initial, result._kind)
    return primitives.concat([edge, result], axis)


def sum(
    x: Tensor, /, *, axis: AxisLike = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The sum over `axis`. Bools and integers add in the device's widest integer.

    >>> tv.sum(tv.asarray([[1, 2], [3, 4]]), axis=0).tolist()
    [4, 6]
    """
    return _reduce("sum", _total, x, axis, keepdims, dtype)


def prod(
    x: Tensor, /, *, axis: AxisLike = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The product over `axis`, in the dtype that `sum` would have.

    >>> tv.prod(tv.asarray([[1, 2], [3, 4]]), axis=1).tolist()
    [2, 12]
    """
    return _reduce("prod", _total, x, axis, keepdims, dtype)


def max(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """The greatest value over `axis`, or NaN if any is NaN.

    >>> tv.max(tv.asarray([[1, 2], [3, 4]]), axis=1).tolist()
    [2, 4]
    """
    return _reduce("max", _extreme, x, axis, keepdims)


def min(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """The least value over `axis`, or NaN if any is NaN.

    >>> tv.min(tv.asarray([[1, 2], [3, 4]])).tolist()
    1
    """
    return _reduce("min", _extreme, x, axis, keepdims)


def any(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Whether any element over `axis` is nonzero.

    >>> tv.any(tv.asarray([[1, 2], [3, 4]]) > 3, axis=1).tolist()
    [False, True]
    """
    return _reduce("any", _truth, x, axis, keepdims)


def all(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Whether every element over `axis` is nonzero.

    >>> tv.all(tv.asarray([[1, 2], [3, 4]]) > 1, axis=1).tolist()
    [False, True]
    """
    return _reduce("all", _truth, x, axis, keepdims)


def count_nonzero(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """How many elements over `axis` are not zero.

    >>> tv.count_nonzero(tv.asarray([[0, 1, 2], [0, 0, 3]]), axis=1).tolist()
    [2, 1]
    """
    return _reduce("count_nonzero", _count, x, axis, keepdims)


def argmax(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first maximum.

    >>> tv.argmax(tv.asarray([1, 7, 7])).tolist()
    1
    """
    return _reduce("argmax", _position, x, axis, keepdims)


def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first minimum.

    >>> tv.argmin(tv.asarray([3, 1, 1])).tolist()
    1
    """
    return _reduce("argmin", _position, x, axis, keepdims)


def mean(x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """The arithmetic mean over `axis`; NaN if that is empty.

    >>> tv.mean(tv.asarray([[1, 2], [3, 4]]), axis=1).tolist()
    [1.5, 3.5]
    """
    return _reduce("mean", _mean, x, axis, keepdims)


def var(
    x: Tensor, /, *, axis: AxisLike = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The variance over `axis`. It divides by `count - correction`, or is NaN if that is <= 0.

    >>> tv.var(tv.asarray([[1, 2], [3, 4]])).tolist()
    1.25
    """
    return _reduce("var", _spread, x, axis, keepdims, correction)


def std(
    x: Tensor, /, *, axis: AxisLike = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The square root of `var`.

    >>> tv.std(tv.asarray([[1, 2], [3, 4]]), axis=0).tolist()
    [1.0, 1.0]
    """
    return _reduce("std", _spread, x, axis, keepdims, correction)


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
