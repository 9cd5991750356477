"""Evenly spaced numbers, and grids of them."""

from __future__ import annotations

import math
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.core.tracking import anywhere
from trivet.numpy._arguments import axis_of, integer, integers, one_of, own_dtype
from trivet.numpy._calls import ArrayLike, function, tensor, weak
from trivet.types import layout
from trivet.types.errors import TrivetValueError
from trivet.types.scalars import is_number

__all__ = ["arange", "geomspace", "indices", "linspace", "logspace", "meshgrid"]


@function
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Tensor:
    """Evenly stepped values from `start` up to but not including `stop`."""
    start = 0 if start is None and stop is not None else start
    step = 1 if step is None else step
    return tv.arange(start, stop, step, dtype=own_dtype(dtype), device=device)


def _bounds(*bounds: ArrayLike) -> tuple[Tensor, ...]:
    """In their common shape, and their common float or complex dtype."""
    given = [weak(bound) for bound in bounds]
    dtype = tv.result_type(*given, 0.0)
    return tv.broadcast_arrays(*[tensor(bound, dtype) for bound in given])


def _finished(samples: Tensor, axis: int, dtype: Any, device: Any = None) -> Tensor:
    samples = tv.asarray(samples, dtype=own_dtype(dtype), device=device)
    return tv.moveaxis(samples, 0, axis) if axis_of(axis, samples.ndim) else samples


@function
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, which may be arrays."""
    num = integer(num, "num")
    if num < 0:
        raise TrivetValueError(f"num cannot be negative, got {num}")
    gaps = num - 1 if endpoint else num
    first, last = (start, stop) if is_number(start) and is_number(stop) else _bounds(start, stop)
    step = (last - first) / max(gaps, 1)
    if isinstance(first, Tensor):
        counts = tv.arange(num, dtype=first.dtype).reshape(layout.along(0, first.ndim + 1, num))
        samples = counts * step
        samples += first
        if endpoint and num > 1:
            samples[-1] = last
    else:
        samples = tv.linspace(start, stop, num, device=device, endpoint=bool(endpoint))
    if dtype is not None and tv.isdtype(own_dtype(dtype), "integral"):
        samples = tv.floor(samples)
    samples = _finished(samples, axis, dtype, device)
    return (samples, tensor(step) if gaps > 0 else math.nan) if retstep else samples


@function
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the power of evenly spaced values."""
    base = weak(base)
    if isinstance(base, Tensor) and base.ndim:
        start, stop = _bounds(start, stop)
        start = tv.broadcast_to(start, tv.broadcast_shapes(start.shape, base.shape))
    return _finished(base ** linspace(start, stop, num, endpoint), axis, dtype)


@function
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    """`num` values from `start` to `stop`, each the same multiple of the one before."""
    asked = tv.zeros((), dtype=own_dtype(dtype))
    first, last, _ = _bounds(tensor(start), tensor(stop), asked)
    if anywhere((first == 0) | (last == 0)):
        raise TrivetValueError("a geometric sequence cannot start or stop at zero")
    # Turned so that it starts on the positive axis, a complex spiral takes the short way round.
    turn = tv.sign(first)
    samples = logspace(tv.log10(first / turn), tv.log10(last / turn), num, endpoint)
    samples *= turn
    samples[:1] = first
    if endpoint and num > 1:
        samples[-1] = last
    return _finished(samples, axis, dtype)


@function
def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """Each vector repeated along the axes of the others. "xy" swaps the first two axes."""
    axes = list(range(len(xi)))
    if one_of(indexing, "indexing", ("xy", "ij")) == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [tensor(x).reshape(layout.along(axis, len(xi), -1)) for x, axis in zip(xi, axes)]
    grids = lines if sparse else tv.broadcast_arrays(*lines)
    return tuple(grid.copy() if copy else grid for grid in grids)


def grid_of(lines: list[Tensor], sparse: bool) -> Any:
    """The coordinates of each point of a grid, stacked unless they are `sparse`."""
    grids = meshgrid(*lines, copy=False, sparse=sparse, indexing="ij")
    return grids if sparse else tv.stack(grids)


@function
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """For each axis of this shape, every element's position along it."""
    shape = tv.broadcast_shapes(integers(dimensions, "a size"))
    if not shape and not sparse:
        return tv.zeros(0, dtype=own_dtype(dtype))
    return grid_of([tensor(tv.arange(size), own_dtype(dtype)) for size in shape], sparse)
