"""The modes of `pad` that compute new values.

Each function gives the `width` slices that go before `x` along axis 0. The other end is the same
for `x` reversed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.elementwise import rounding
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import isnan
from trivet.ops.reduce import reductions
from trivet.ops.reduce.sorting import sort
from trivet.types import dtypes

Border = Callable[[Tensor, int, Any], Tensor]


def _median(x: Tensor, *, axis: int) -> Tensor:
    ascending = sort(x, axis=axis)
    middle = reductions.mean(ascending[(len(x) - 1) // 2 : len(x) // 2 + 1], axis=axis)
    return where(isnan(ascending[-1]), ascending[-1], middle)


def _statistic(function: Callable[..., Tensor]) -> Border:
    def border(x: Tensor, width: int, length: int | None) -> Tensor:
        value = function(x[:length], axis=0)
        value = primitives.cast(rounding.round(value) if x.dtype.is_integer else value, x.dtype)
        return primitives.broadcast(value[None], (width, *value.shape))

    return border


STATISTICS = {
    "maximum": _statistic(reductions.max),
    "minimum": _statistic(reductions.min),
    "mean": _statistic(reductions.mean),
    "median": _statistic(_median),
}


def ramp(x: Tensor, width: int, end: complex) -> Tensor:
    dtype = dtypes.widened(x.dtype) if x.dtype.is_inexact else x.device.widest_float
    counts = primitives.positions((width, *x.shape[1:]), 0, primitives.index_kind(x))
    step = (primitives.cast(x[:1], dtype) - end) / width
    values = primitives.cast(counts, dtype) * step + end
    return primitives.cast(rounding.floor(values) if x.dtype.is_integer else values, x.dtype)


def odd_reflection(x: Tensor, width: int, skips_edge: bool) -> Tensor:
    """`x` turned half way round its first element, as often as it takes."""
    skipped = int(skips_edge and len(x) > 1)
    parts, dtype = [], x.dtype
    x = primitives.cast(x, dtypes.widened(dtype))
    while width:
        edge, count = x[:1], min(width, len(x) - skipped)
        turned = (edge + edge - x[: count + skipped])[::-1]
        parts.append(turned[:count])
        x, width = turned, width - count
    return primitives.cast(primitives.concat(parts[::-1], 0), dtype)
