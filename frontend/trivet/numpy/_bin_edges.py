"""The edges of a histogram's bins, and the rules that choose how many there are."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import tensor
from trivet.numpy._quantiles import percentile
from trivet.types.errors import TrivetTypeError, TrivetValueError

Limits = tuple[Tensor, Tensor]


def _limits(x: Tensor, given: Any) -> Limits:
    """The first and the last edge, in the float that NumPy spaces the others in."""
    if given is None:
        given = (tv.min(x), tv.max(x)) if x.size else (0, 1)
    if len(given) != 2:
        raise TrivetValueError(f"a range must have 2 items, got {len(given)}")
    typed = [tensor(limit) for limit in given if type(limit) not in (int, float)]
    dtype = tv.result_type(*typed, 0.0) if typed else x.device.widest_float
    first, last = [tensor(limit, dtype) for limit in given]
    tv.evaluate(first, last)  # together, so that they share a pass
    low, high = _number(first), _number(last)
    if not -math.inf < low <= high < math.inf:
        raise TrivetValueError(f"the range must be finite and ascend, got [{low}, {high}]")
    return (first - 0.5, last + 0.5) if low == high else (first, last)


def _number(x: Tensor) -> float:
    return float(tv.stop_gradient(x))


def _spaced(limits: Limits, count: int) -> Tensor:
    first, last = limits
    inner = tv.arange(count, dtype=first.dtype) * ((last - first) / count) + first
    return tv.concat([inner, last[None]])


def counts_between(ascending: Tensor, edges: Tensor) -> Tensor:
    """The histogram of sorted values. Only the last bin includes its right edge."""
    starts = tv.searchsorted(ascending, edges[:-1])
    return tv.diff(tv.concat([starts, tv.searchsorted(ascending, edges[-1:], side="right")]))


def _distance(low: Tensor, high: Tensor) -> float:
    """On the host, but still in its own float, whose rounding can decide the number of bins."""
    if low.dtype.is_float:
        return cast(float, low.dtype.numpy.type(float(high - low)))
    return np.float64(int(high) - int(low))


def _extent(x: Tensor) -> float:
    return _distance(tv.min(x), tv.max(x))


def _sqrt(x: Tensor, _: Limits) -> float:
    return _extent(x) / np.float64(math.sqrt(x.size))


def _sturges(x: Tensor, _: Limits) -> float:
    return _extent(x) / np.float64(math.log2(x.size) + 1)


def _freedman_diaconis(x: Tensor, _: Limits) -> float:
    lower, upper = percentile(x, [25, 75]).tolist()
    return float(2 * (upper - lower) * x.size ** (-1 / 3))


def _doane(x: Tensor, _: Limits) -> float:
    n, spread = x.size, float(tv.std(x))
    if n <= 2 or not spread:
        return 0
    scores = (x - tv.mean(x)) / spread
    skew, noise = (
        float(tv.mean(scores * scores * scores)),
        math.sqrt(6 * (n - 2) / (n + 1) / (n + 3)),
    )
    return _extent(x) / (1 + math.log2(n) + math.log2(1 + abs(skew) / noise))


def _stone(x: Tensor, limits: Limits) -> float:
    """The width whose error is least by leave-one-out cross-validation."""
    ascending, n = tv.sort(tensor(x, limits[0].dtype)), x.size
    risks = []
    for count in range(1, max(100, math.isqrt(n)) + 1):
        shares = counts_between(ascending, _spaced(limits, count)) / n
        risks.append((2 - (n + 1) * tv.sum(shares * shares)) * count)
    return _extent(x) / (int(tv.argmin(tv.stack(risks))) + 1)


def _auto(x: Tensor, limits: Limits) -> float:
    return min(max(_freedman_diaconis(x, limits), _sqrt(x, limits) / 2), _sturges(x, limits))


_WIDTHS: dict[str, Callable[[Tensor, Limits], float]] = {
    "auto": _auto,
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": lambda x, _: _extent(x) / (2 * x.size ** (1 / 3)),
    "scott": lambda x, _: (24 * math.sqrt(math.pi) / x.size) ** (1 / 3) * float(tv.std(x)),
    "sqrt": _sqrt,
    "stone": _stone,
    "sturges": _sturges,
}


def _estimated_count(x: Tensor, rule: str, limits: Limits, has_range: bool) -> int:
    if rule not in _WIDTHS:
        raise TrivetValueError(f"bins must be one of {list(_WIDTHS)}, got {rule!r}")
    x, first, last = tv.stop_gradient((x, *limits))
    if has_range:
        x = x[(x >= first) & (x <= last)]
    if not x.size or not (width := _WIDTHS[rule](x, (first, last))):
        return 1
    return math.ceil(_distance(first, last) / (max(width, 1) if x.dtype.is_integer else width))


def are_edges(bins: Any) -> bool:
    return isinstance(bins, list | tuple | range) or getattr(bins, "ndim", 0) > 0


def given_edges(bins: Any) -> Tensor:
    edges = tensor(bins)
    if edges.ndim != 1:
        raise TrivetValueError(f"the edges must be 1-D, got shape {edges.shape}")
    if tv.any(edges[1:] < edges[:-1]):
        raise TrivetValueError("the edges must ascend")
    return edges


def even_edges(x: Tensor, bins: Any, span: Any) -> Tensor:
    """The edges of equal bins. `bins` is their number, or the name of a rule for it."""
    limits = _limits(x, span)
    if isinstance(bins, str):
        bins = _estimated_count(x, bins, limits, span is not None)
    try:
        count = operator.index(bins)
    except TypeError:
        raise TrivetTypeError(f"bins must be an integer, a name or edges, got {bins!r}") from None
    if count < 1:
        raise TrivetValueError(f"needs at least one bin, got {count}")
    return _spaced(limits, count)
