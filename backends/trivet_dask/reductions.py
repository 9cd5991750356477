"""Reductions: each chunk gives a partial result, and these are combined."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import trivet as tv
from trivet.backend import Axes, DType
from trivet_dask.chunks import Index, fan_in, replaced
from trivet_dask.kernels import (
    NUMPY,
    Function,
    converted,
    fold,
    in_order,
    on_numpy,
    row_major,
    widened,
)
from trivet_dask.nodes import Node, Part, Step, tree
from trivet_numpy.support import are_sound_squares

_COMBINERS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _reduced(
    name: str,
    x: Node,
    axes: Axes,
    dtype: DType,
    partial: Callable[[Index], Function],
    combine: Function,
    finish: Function | None = None,
) -> Node:
    kept = [axis for axis in range(len(x.cuts)) if axis not in axes]
    width = fan_in()

    def recipe(index: Index) -> Part:
        places = dict(zip(kept, index))
        ranges = [[places[a]] if a in places else range(len(e) - 1) for a, e in enumerate(x.cuts)]
        parts = [Step(partial(source), (x, source)) for source in itertools.product(*ranges)]
        total = tree(combine, parts, width)
        return Step(finish, total) if finish else total

    return Node(name, tuple([x.cuts[axis] for axis in kept]), dtype, recipe, [x])


def reduce(name: str, x: Node, axes: Axes, *dtype: DType) -> Node:
    partial = functools.partial(in_order, name, (axes, *dtype))
    combine = functools.partial(fold, _COMBINERS[name])
    return _reduced(name, x, axes, dtype[0] if dtype else x.dtype, lambda _: partial, combine)


def _best_in(axis: int, start: int, chunk: Any) -> tuple[Any, Any]:
    return NUMPY.max(chunk, (axis,)), NUMPY.argmax(chunk, axis) + start


def _best_of(*parts: tuple[Any, Any]) -> tuple[Any, Any]:
    values, positions = map(np.stack, zip(*parts))
    winners = np.asarray(NUMPY.argmax(values, 0))[None]
    return NUMPY.max(values, (0,)), np.take_along_axis(positions, winners, 0)[0]


def _position(best: tuple[Any, Any]) -> Any:
    return best[1]


def argmax(x: Node, axis: int) -> Node:
    def partial(index: Index) -> Function:
        return functools.partial(_best_in, axis, x.cuts[axis][index[axis]])

    return _reduced("argmax", x, (axis,), tv.int64, partial, _best_of, _position)


def _leaders(k: int, axis: int, largest: bool, values: Any) -> tuple[Any, Any]:
    found = tv.topk(on_numpy(values), min(k, values.shape[axis]), axis=axis, largest=largest)
    return found.values.numpy(), found.indices.numpy()


def _leaders_in(find: Function, start: int, chunk: Any) -> tuple[Any, Any]:
    values, positions = find(chunk)
    return values, positions + start


def _leaders_of(find: Function, axis: int, *parts: tuple[Any, Any]) -> tuple[Any, Any]:
    values, positions = [np.concatenate(own, axis) for own in zip(*parts)]
    values, winners = find(values)
    return values, np.take_along_axis(positions, winners, axis)


def topk_indices(x: Node, k: int, axis: int, largest: bool) -> Any:
    """From each chunk's own first `k`, where the definition would join the axis to sort it."""
    if not (k and x.nbytes):
        return NotImplemented
    find = functools.partial(_leaders, k, axis, largest)
    combine, width = functools.partial(_leaders_of, find, axis), fan_in()

    def recipe(index: Index) -> Step:
        parts = [
            Step(functools.partial(_leaders_in, find, start), (x, replaced(index, axis, place)))
            for place, start in enumerate(x.cuts[axis][:-1])
        ]
        return Step(_position, tree(combine, parts, width))

    return Node("topk", replaced(x.cuts, axis, (0, k)), tv.int64, recipe, [x])


class _Moments(NamedTuple):
    """The mean is `centre + excess`, kept apart so that a large offset costs no digits."""

    size: int
    centre: Any
    excess: Any
    squares: Any
    """The sum of the squared deviations from the mean."""
    root: Any
    """The root of that sum, which is right also where the sum leaves the range."""


def _moments_in(axes: Axes, dtype: DType, chunk: Any) -> _Moments:
    chunk = row_major(converted(chunk, dtype))
    size = math.prod([chunk.shape[axis] for axis in axes])
    centre = NUMPY.sum(chunk, axes, dtype) / size
    deviations = chunk - np.expand_dims(centre, axes)
    excess = converted(NUMPY.sum(deviations, axes, dtype), tv.float64) / size
    deviations *= deviations
    squares = converted(NUMPY.sum(deviations, axes, dtype), tv.float64)
    squares = np.where(np.isinf(squares), squares, np.maximum(squares - size * excess**2, 0))
    centre, root = converted(centre, tv.float64), np.sqrt(squares)
    if not are_sound_squares(converted(squares / size, dtype)):
        root = np.hypot.reduce(abs(chunk - np.expand_dims(centre + excess, axes)), axes)
    return _Moments(size, centre, excess, squares, root)


def _moments_of(*parts: _Moments) -> _Moments:
    size, centre, excess, squares, root = parts[0]
    for other in parts[1:]:
        gap = (other.centre - centre) + (other.excess - excess)
        share = other.size / (size + other.size)
        squares = squares + other.squares + gap**2 * (size * share)
        root = np.hypot(np.hypot(root, other.root), gap * math.sqrt(size * share))
        size, excess = size + other.size, excess + gap * share
    return _Moments(size, centre, excess, squares, root)


def _spread_of(name: str, correction: float, dtype: DType, moments: _Moments) -> Any:
    count = moments.size - correction if moments.size > correction else math.nan
    variance = moments.squares / count
    if name == "variance":
        return converted(variance, dtype)
    is_sound = are_sound_squares(converted(variance, dtype))
    return converted(np.sqrt(variance) if is_sound else moments.root / math.sqrt(count), dtype)


def spread(name: str, x: Node, axes: Axes, correction: float) -> Any:
    """The "variance" or "std" in one pass over the chunks, where the definition takes two."""
    if x.dtype.is_complex or not x.nbytes or not axes:
        return NotImplemented
    dtype = widened(x.dtype) if x.dtype.is_float else tv.float64
    partial = functools.partial(_moments_in, axes, dtype)
    finish = functools.partial(_spread_of, name, correction, dtype)
    return _reduced(name, x, axes, dtype, lambda _: partial, _moments_of, finish)
