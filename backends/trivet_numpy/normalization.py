"""Normalisation in place, where the statistics show that the plain formula is right."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import Axes, Shape
from trivet_numpy.accumulation import blocked_sum
from trivet_numpy.probes import greatest, least
from trivet_numpy.silence import silent

Array = Any

# A mean of this many standard deviations costs as many roundings.
_MOST_OFFSET = 32.0
# A formula may take the cube of `rstd`, the reciprocal of the standard deviation.
_LEAST_RSTD = 2.0**-32
# Beside a smaller `eps`, that cube may overflow, or the digits that tiny squares lose may count.
LEAST_EPS = 2.0**-64
# A dot product adds too many terms in a row past this.
_LONGEST_ROW = 2**14


def is_accurate(mean: Array, rstd: Array, eps: float) -> bool:
    """Whether a normalisation with these statistics lost little to an offset or to the range."""
    # Past this, `eps` hides the variance, and only a mean of zero is known to be small beside it.
    ceiling = 0.99 / math.sqrt(eps or LEAST_EPS)
    if rstd.size == 1:
        factor = rstd.item()
        limit = _MOST_OFFSET if factor < ceiling else 0
        return bool(factor >= _LEAST_RSTD and abs(mean.item()) * factor <= limit)
    if not least(rstd) >= _LEAST_RSTD:
        return False
    limits = _MOST_OFFSET / rstd
    if greatest(rstd) >= ceiling:
        limits[rstd >= ceiling] = 0
    return bool(greatest(abs(mean) - limits) <= 0)


def _has_plain_rows(x: Array, axes: Axes) -> bool:
    is_short = len(axes) == 1 and x.size and x.shape[-1] <= _LONGEST_ROW
    return bool(is_short and x.dtype.char in "fd" and x.flags.c_contiguous)


def _mean(x: Array) -> Array:
    return np.add.reduce(x, -1, keepdims=True) / x.shape[-1]


def _mean_product(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[..., None] / a.shape[-1]


def _layer_norm(x: Array, weight: Array, bias: Array, axes: Axes, eps: float) -> Any:
    if eps < LEAST_EPS or not _has_plain_rows(x, axes):
        return NotImplemented
    mean = _mean(x)
    out = x - mean
    rstd = (_mean_product(out, out) + eps) ** -0.5
    if not is_accurate(mean, rstd, eps):
        return NotImplemented
    out *= rstd
    if weight is not None:
        out *= weight
    if bias is not None:
        out += bias
    return out, mean, rstd


def _over_rows(x: Array) -> Array:
    return blocked_sum(x.reshape(-1, x.shape[-1]), (0,), x.dtype)


def _layer_norm_backward(
    g: Array,
    shapes: tuple[Shape | None, ...],
    x: Array,
    weight: Array,
    axes: Axes,
    eps: float,
    mean: Array,
    rstd: Array,
) -> Any:
    if mean is None:
        return NotImplemented
    g, unit = np.ascontiguousarray(g), x - mean
    unit *= rstd
    cotangents = []
    if shapes[1] is not None:
        cotangents.append(_over_rows(g * unit))
    if shapes[2] is not None:
        cotangents.append(_over_rows(g))
    if shapes[0] is None:
        return tuple(cotangents)
    inner = g if weight is None else g * weight
    unit *= -_mean_product(inner, unit)
    unit += inner
    unit -= _mean(inner)
    unit *= rstd
    return unit, *cotangents


def _channel_sums(x: Array) -> Array:
    """The sum of each channel, in a shape that broadcasts against `x`."""
    return blocked_sum(x, (0, *range(2, x.ndim)), x.dtype).reshape(-1, *[1] * (x.ndim - 2))


def _centred_channels(x: Array, eps: float) -> tuple[Array, ...] | None:
    """`x` less its mean, that mean, the variance and `rstd`, if they are accurate."""
    if eps < LEAST_EPS or x.dtype.char not in "fd" or not x.size:
        return None
    count = x.size // x.shape[1]
    mean = _channel_sums(x) / count
    centred = x - mean
    variance = _channel_sums(centred * centred) / count
    rstd = (variance + eps) ** -0.5
    return (centred, mean, variance, rstd) if is_accurate(mean, rstd, eps) else None


def _batch_norm(x: Array, weight: Array, bias: Array, eps: float) -> Any:
    if (statistics := _centred_channels(x, eps)) is None:
        return NotImplemented
    (out, mean, variance, rstd), count = statistics, x.size // x.shape[1]
    out *= rstd
    if weight is not None:
        out *= weight.reshape(mean.shape)
    if bias is not None:
        out += bias.reshape(mean.shape)
    return out, mean.ravel(), variance.ravel() * (count / (count - 1))


def _batch_norm_backward(
    g: Array, shapes: tuple[Shape | None, ...], x: Array, weight: Array, eps: float, *_: Array
) -> Any:
    if (statistics := _centred_channels(x, eps)) is None:
        return NotImplemented
    unit, rstd, count = statistics[0], statistics[3], x.size // x.shape[1]
    unit *= rstd
    of_weight, of_bias = _channel_sums(g * unit), _channel_sums(g)
    if shapes[0] is not None:
        unit *= of_weight / -count
        unit += g
        unit -= of_bias / count
        unit *= rstd if weight is None else rstd * weight.reshape(rstd.shape)
    cotangents = unit, of_weight.ravel(), of_bias.ravel()
    return tuple([part for part, shape in zip(cotangents, shapes) if shape is not None])


OVERRIDES: dict[str, Callable[..., Any]] = {
    "layer_norm": silent(_layer_norm),
    "layer_norm_backward": silent(_layer_norm_backward),
    "batch_norm": silent(_batch_norm),
    "batch_norm_backward": silent(_batch_norm_backward),
}
