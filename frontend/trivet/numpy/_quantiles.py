"""Medians, quantiles and percentiles, read from sorted lanes, in which NaNs come last."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.core.tracking import anywhere
from trivet.numpy._calls import ArrayLike, function, target, tensor
from trivet.numpy._lanes import aligned_weights, cast_into, lanes, reduced_shape, vector
from trivet.numpy._precision import rounded_at_the_end
from trivet.numpy._sorting import sort
from trivet.types import dtypes
from trivet.types.errors import TrivetIndexError, TrivetTypeError, TrivetValueError

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

Position = Callable[[Tensor, Tensor], Tensor]
"""Where the quantile `q` lies among `n` sorted values, counted from 0."""


def _plotting_position(alpha: float, beta: float) -> Position:
    """The continuous family of Hyndman and Fan (1996)."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


_PICKING: dict[str, Position] = {
    "inverted_cdf": lambda n, q: tv.ceil(n * q) - 1,
    "closest_observation": lambda n, q: tv.round(n * q) - 1,
    "lower": lambda n, q: tv.floor((n - 1) * q),
    "higher": lambda n, q: tv.ceil((n - 1) * q),
    "nearest": lambda n, q: tv.round((n - 1) * q),
}
_INTERPOLATING: dict[str, Position] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (tv.floor((n - 1) * q) + tv.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (tv.floor(n * q) + tv.ceil(n * q) - 1) / 2,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _sorted_lanes(rows: Tensor, skips_nans: bool) -> tuple[Tensor, Tensor | int]:
    """The rows sorted, and how many of each count. An empty row becomes one NaN."""
    if not rows.shape[-1]:
        rows = tv.mean(rows, axis=-1, keepdims=True)
    if skips_nans and rows.dtype.is_inexact:
        return sort(rows), tv.count_nonzero(~tv.isnan(rows), axis=-1, keepdims=True)
    return sort(rows), rows.shape[-1]


def _at(ascending: Tensor, position: Tensor, count: Tensor | int) -> Tensor:
    places = tv.maximum(tv.minimum(tensor(position, int), count - 1), 0)
    return (
        tv.take(ascending, places, axis=-1)
        if places.ndim == 1
        else tv.take_along_axis(ascending, places)
    )


def _nan_if_any(ascending: Tensor, count: Tensor | int, result: Tensor) -> Tensor:
    if not ascending.dtype.is_inexact:
        return result
    last = ascending[..., -1:] if isinstance(count, int) else _at(ascending, count, count)
    return tv.where(tv.isnan(last), last, result)


def _median(x: Tensor, axis: Any, keepdims: bool, skips_nans: bool) -> Tensor:
    ascending, count = _sorted_lanes(lanes(x, axis), skips_nans)
    if isinstance(count, int):
        result = tv.mean(ascending[..., (count - 1) // 2 : count // 2 + 1], axis=-1, keepdims=True)
    else:
        middle = _at(ascending, tv.concat([count - 1, count], axis=-1) // 2, count)
        result = tv.where(count % 2 == 1, middle[..., :1], tv.mean(middle, axis=-1, keepdims=True))
    return tv.reshape(_nan_if_any(ascending, count, result), reduced_shape(x, axis, keepdims))


@function
def median(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:  # fmt: skip
    """The median over `axis`. The input is never overwritten."""
    return cast_into(out, _median(tensor(a), axis, keepdims, False))


@function
def nanmedian(
    a: ArrayLike, axis: Any = None, out: Tensor | None = None, overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:  # fmt: skip
    """`median` of the elements that are not NaN."""
    return cast_into(out, _median(tensor(a), axis, keepdims, True))


def _interpolated(
    ascending: Tensor, position: Tensor, count: Tensor | int, dtype: tv.DType
) -> Tensor:
    below, wide = tv.floor(position), dtypes.widened(dtype)
    index, share = tensor(below, int), position - below
    own = dtypes.widened(ascending.dtype) if ascending.dtype.is_float else wide
    low, high = [tensor(_at(ascending, place, count), own) for place in (index, index + 1)]
    # From the nearer end, so that each end is exact and the results never decrease.
    from_low = low + (high - low) * tensor(share, wide)
    from_high = high - (high - low) * tensor(1 - share, wide)
    return tensor(tv.where(share < 0.5, from_low, from_high), dtype)


def _weighted(rows: Tensor, weights: Tensor, q: Tensor, skips_nans: bool) -> Tensor:
    """In each row, the first value at which the share of the weight reaches `q`."""
    order = tv.argsort(rows)
    ascending, weights = tv.take_along_axis(rows, order), tv.take_along_axis(weights, order)
    is_counted = ~tv.isnan(ascending) | (not skips_nans)
    count = tv.count_nonzero(is_counted, axis=-1, keepdims=True)
    totals = tv.cumulative_sum(
        tv.where(is_counted, weights, False), axis=-1, dtype=rows.device.widest_float
    )
    whole = totals[..., -1:]
    if anywhere(tv.any(weights < 0) | ~tv.all((whole > 0) & tv.isfinite(whole) | (count == 0))):
        raise TrivetValueError("weights must be finite, not negative, and not all zero in a slice")
    # A value without weight is not even the quantile 0.
    shares = tv.where(totals == 0, -1, tensor(totals / whole, q.dtype))
    if rows.ndim == 1:
        position = tv.searchsorted(shares, q)
    else:
        position = tv.count_nonzero(shares[..., None, :] < q[:, None], axis=-1)
    return _nan_if_any(ascending, count, _at(ascending, position, count))


def _levels(q: ArrayLike, whole: int, x: Tensor) -> Tensor:
    """`q` as a vector of floats from 0 to 1. Host data is checked without a wait."""
    given: Any = tv.stop_gradient(q) if isinstance(q, Tensor) else np.asarray(q)
    if not ((given >= 0) & (given <= whole)).all():
        raise TrivetValueError(f"q must be from 0 to {whole}, got {given.tolist()}")
    is_typed = hasattr(q, "dtype") and tensor(q).dtype.is_float
    return vector(tensor(q, None if is_typed else x.device.widest_float)) / whole


def _quantile(
    x: Tensor, q: ArrayLike, whole: int, axis: Any, out: Tensor | None, method: str,
    keepdims: bool, weights: ArrayLike | None, skips_nans: bool,
) -> Tensor:  # fmt: skip
    if x.dtype.is_complex:
        raise TrivetTypeError(f"needs real numbers, got {x.dtype}")
    methods = _PICKING | _INTERPOLATING if weights is None else ["inverted_cdf"]
    if method not in list(methods):
        suffix = "" if weights is None else " with weights"
        raise TrivetValueError(f"method{suffix} must be one of {list(methods)}, got {method!r}")
    rows, given, levels = lanes(x, axis), tensor(q), _levels(q, whole, x)
    if not (rows.shape[-1] or skips_nans):
        raise TrivetIndexError(f"shape {x.shape} has no elements over axis {axis}")
    if weights is not None and x.size:
        weights = tv.broadcast_to(aligned_weights(weights, x, axis), x.shape)
        result = _weighted(rows, lanes(weights, axis), levels, skips_nans)
    else:
        ascending, count = _sorted_lanes(rows, skips_nans)
        wide = dtypes.widened(levels.dtype)
        position = (_PICKING | _INTERPOLATING)[method](tensor(count, wide), tensor(levels, wide))
        if method in _PICKING or (method == "linear" and whole == 1 and not given.dtype.is_float):
            result = _at(ascending, position, count)
        else:
            is_weak = type(q) in (int, float) and x.dtype.is_float
            dtype = x.dtype if is_weak else tv.result_type(x, levels)
            result = _interpolated(ascending, position, count, dtype)
        result = _nan_if_any(ascending, count, result)
    result = tv.reshape(tv.moveaxis(result, -1, 0), given.shape + reduced_shape(x, axis, keepdims))
    return cast_into(out, result if out is None else tv.broadcast_to(result, target(out).shape))


@function
@rounded_at_the_end
def quantile(
    a: ArrayLike, q: ArrayLike, axis: Any = None, out: Tensor | None = None,
    overwrite_input: bool = False, method: str = "linear", keepdims: bool = False, *,
    weights: ArrayLike | None = None,
) -> Tensor:  # fmt: skip
    """The quantiles `q`, from 0 to 1, over `axis`. The input is never overwritten."""
    return _quantile(tensor(a), q, 1, axis, out, method, keepdims, weights, False)


@function
@rounded_at_the_end
def percentile(
    a: ArrayLike, q: ArrayLike, axis: Any = None, out: Tensor | None = None,
    overwrite_input: bool = False, method: str = "linear", keepdims: bool = False, *,
    weights: ArrayLike | None = None,
) -> Tensor:  # fmt: skip
    """`quantile`, for `q` from 0 to 100."""
    return _quantile(tensor(a), q, 100, axis, out, method, keepdims, weights, False)


@function
@rounded_at_the_end
def nanquantile(
    a: ArrayLike, q: ArrayLike, axis: Any = None, out: Tensor | None = None,
    overwrite_input: bool = False, method: str = "linear", keepdims: bool = False, *,
    weights: ArrayLike | None = None,
) -> Tensor:  # fmt: skip
    """`quantile` of the elements that are not NaN."""
    return _quantile(tensor(a), q, 1, axis, out, method, keepdims, weights, True)


@function
@rounded_at_the_end
def nanpercentile(
    a: ArrayLike, q: ArrayLike, axis: Any = None, out: Tensor | None = None,
    overwrite_input: bool = False, method: str = "linear", keepdims: bool = False, *,
    weights: ArrayLike | None = None,
) -> Tensor:  # fmt: skip
    """`percentile` of the elements that are not NaN."""
    return _quantile(tensor(a), q, 100, axis, out, method, keepdims, weights, True)
