"""Histograms. An element's slot is its bin plus 1, so that outliers have a slot on each side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.numpy._bin_edges import are_edges, counts_between, even_edges, given_edges
from trivet.numpy._calls import ArrayLike, function, tensor
from trivet.numpy._lanes import vector
from trivet.numpy._precision import rounded_at_the_end
from trivet.ops.indexing.indices import pick
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import along

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


@function
def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, ..., `max(x)` occurs, or the sum of its weights."""
    x = tensor(x, int if isinstance(x, list | tuple) and not x else None)
    return tv.bincount(x, None if weights is None else tensor(weights), minlength)


def _sample(a: ArrayLike, weights: ArrayLike | None) -> tuple[Tensor, Tensor | None]:
    x, weights = tensor(a), None if weights is None else tensor(weights)
    if weights is not None and weights.shape != x.shape:
        raise TrivetValueError(f"weights must have shape {x.shape}, got {weights.shape}")
    x = tensor(x, tv.uint8) if x.dtype.is_bool else x
    return vector(x), None if weights is None else vector(weights)


def _edges(x: Tensor, bins: Any, span: Any, weights: Tensor | None) -> Tensor:
    if are_edges(bins):
        return given_edges(bins)
    if isinstance(bins, str) and weights is not None:
        raise TrivetTypeError(f"the rule {bins!r} cannot choose bins for weighted data")
    edges = even_edges(x, bins, span)
    typed = [] if span is None else [tensor(e) for e in span if type(e) not in (int, float)]
    if (dtype := tv.result_type(x, *typed)).is_float:
        edges = tensor(edges, dtype)
    if not tv.all(edges[:-1] < edges[1:]):
        raise TrivetValueError(
            f"the range is too narrow for {len(edges) - 1} bins of {edges.dtype}"
        )
    return edges


def _searched_slots(x: Tensor, edges: Tensor) -> Tensor:
    slots = tv.searchsorted(edges, x, side="right")
    slots -= x == edges[-1]  # The last bin includes its right edge.
    return slots


def _even_slots(x: Tensor, edges: Tensor) -> Tensor:
    """Arithmetic finds the nearest edge, and an exact comparison the side of it."""
    x, edges = tv.stop_gradient((x, edges))
    first, last = tensor(edges[0], x.device.widest_float), edges[-1:]
    nearest = x - first
    nearest /= (last - first) / (len(edges) - 1)
    nearest += 0.5
    slots = tensor(tv.clip(nearest, 0, len(edges) - 1), int)
    starts = tv.concat([edges[:-1], tv.nextafter(last, math.inf)])
    slots += x >= pick(starts, slots)  # which needs no pass to check them
    return slots


def _totals(slots: Tensor, weights: Tensor | None, length: int) -> Tensor:
    if weights is None:
        return tv.bincount(slots, None, length)
    if weights.dtype.is_float:
        return tensor(tv.bincount(slots, weights, length), weights.dtype)
    return tv.scatter(tv.zeros(length, dtype=weights.dtype), slots, weights, reduce="add")


def _density(totals: Tensor, edges: Sequence[Tensor]) -> Tensor:
    result = totals
    for axis, own in enumerate(edges):
        widths = tv.diff(tensor(own, own.device.widest_float))
        result = result / tv.reshape(widths, along(axis, len(edges), len(widths)))
    return result / tv.sum(totals)


@function
@rounded_at_the_end
def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike | None = None
) -> Tensor:
    """The edges that `histogram` would use."""
    x, weights = _sample(a, weights)
    return _edges(x, bins, range, weights)


@function
@rounded_at_the_end
def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The count or weight in each bin, and the edges of the bins."""
    x, weights = _sample(a, weights)
    edges = _edges(x, bins, range, weights)
    is_even = not (are_edges(bins) or edges.dtype.is_half)  # Half types round too much.
    # A sort is faster than finding each element's bin, unless that is arithmetic in one kernel.
    if weights is None and not (is_even and x.device.backend.deferred):
        totals = counts_between(tv.sort(x), edges)
    else:
        slots = (_even_slots if is_even else _searched_slots)(x, edges)
        totals = _totals(slots, weights, len(edges) + 1)[1:-1]
    return _density(totals, [edges]) if density else totals, edges


def _joint(
    columns: Sequence[Tensor],
    bins: Any,
    spans: Any,
    density: bool | None,
    weights: ArrayLike | None,
) -> tuple[Tensor, list[Tensor]]:
    bins = bins if are_edges(bins) else [bins] * len(columns)
    spans = [None] * len(columns) if spans is None else spans
    for name, given in ("bins", bins), ("range", spans):
        if len(given) != len(columns):
            raise TrivetValueError(f"{name} must have {len(columns)} items, got {len(given)}")
    if len(shapes := {x.shape for x in columns}) != 1 or columns[0].ndim != 1:
        raise TrivetValueError(
            f"the coordinates must be vectors of one length, got {sorted(shapes)}"
        )
    edges = [
        given_edges(own) if are_edges(own) else even_edges(x, own, span)
        for x, own, span in zip(columns, bins, spans)
    ]
    slots, shape = tensor(0), tuple([len(own) + 1 for own in edges])
    for x, own, size in zip(columns, edges, shape):
        slots = slots * size + _searched_slots(x, own)
    totals = tv.reshape(bincount(slots, weights, math.prod(shape)), shape)
    totals = tensor(totals[(slice(1, -1),) * len(shape)], slots.device.widest_float)
    return _density(totals, edges) if density else totals, edges


@function
@rounded_at_the_end
def histogramdd(
    sample: ArrayLike, bins: Any = 10, range: Any = None, density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tensor, list[Tensor]]:  # fmt: skip
    """The histogram of the rows of an array, or of a sequence of coordinates, and its edges."""
    points = tensor(sample)
    is_by_rows = hasattr(sample, "shape") and points.ndim == 2
    columns = tv.unstack(points, axis=int(is_by_rows)) if points.ndim > 1 else [vector(points)]
    return _joint(columns, bins, range, density, weights)


@function
@rounded_at_the_end
def histogram2d(
    x: ArrayLike, y: ArrayLike, bins: Any = 10, range: Any = None, density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """The histogram of the points `(x, y)`, and its edges along each axis."""
    if are_edges(bins) and len(bins) > 2:
        bins = [bins, bins]
    dtype = tv.result_type(x := tensor(x), y := tensor(y))
    totals, edges = _joint([tensor(x, dtype), tensor(y, dtype)], bins, range, density, weights)
    return totals, edges[0], edges[1]
