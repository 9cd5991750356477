"""Repeating, rolling and splitting."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from trivet.core import primitives
from trivet.core.op import composite, like_first
from trivet.core.primitives import flattened
from trivet.core.tensor import AxisLike, Indices, ShapeLike, Tensor
from trivet.ops.checks.arguments import (
    as_axis,
    as_int,
    as_ints,
    as_shape,
    as_tensors,
    broadcast_together,
    check_tensor,
    possible_shape,
    show,
)
from trivet.ops.creation.conversion import beside
from trivet.ops.elementwise.choice import where
from trivet.ops.indexing.indices import counting_kind, extremes, pick
from trivet.ops.reduce.searching import insertion_points
from trivet.ops.shape.manipulation import resized
from trivet.ops.shape.padding import pad
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import WHOLE, Axes, Shape, along

__all__ = ["broadcast_shapes", "meshgrid", "pad", "repeat", "roll", "split", "tile"]


def roll(x: Tensor, /, shift: ShapeLike, *, axis: AxisLike = None) -> Tensor:
    """Shift elements along `axis`, or in row-major order; those that fall off come round again.

    >>> tv.roll(tv.asarray([1, 2, 3, 4]), 1).tolist()
    [4, 1, 2, 3]
    """
    check_tensor("roll", x)
    shifts = as_ints("roll", shift, "shift")
    source = flattened(x) if axis is None else x
    axes = (0,) if axis is None else as_ints("roll", axis, "axis")
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    elif len(shifts) != len(axes):
        raise TrivetValueError(f"roll: shifts {shifts} and axes {axes} must pair up")
    sizes = source._shape
    totals: dict[int, int] = {}
    for given, step in zip(axes, shifts):
        own = as_axis("roll", given, len(sizes))
        totals[own] = (totals.get(own, 0) + step) % (sizes[own] or 1)
    if not totals or 0 in sizes:
        return primitives.copy(x)
    return primitives.reshape(_roll(source, tuple(totals.values()), tuple(totals)), x._shape)


@composite(like_first)
def _roll(x: Tensor, shifts: tuple[int, ...], axes: Axes) -> Tensor:
    """For distinct axes in any order, each with a shift in `range(size)`. `x` is not empty."""
    # Unlike slices, index arithmetic has the same structure for every shift, and so one kernel.
    for shift, axis in zip(shifts, axes):
        size = x._shape[axis]
        behind = primitives.iota(size, counting_kind(x, size)) - shift
        x = pick(x, where(behind < 0, behind + size, behind), axis)
    return x


def repeat(x: Tensor, repeats: Indices, /, *, axis: int | None = None) -> Tensor:
    """Each slice along `axis`, or each element, `repeats` times: one count, or one for each.

    >>> tv.repeat(tv.asarray([1, 2, 3]), tv.asarray([2, 0, 1])).tolist()
    [1, 1, 3]
    """
    check_tensor("repeat", x)
    x, axis = (flattened(x), 0) if axis is None else (x, as_axis("repeat", axis, len(x._shape)))
    counts = _as_counts(repeats, x, x._shape[axis])
    if isinstance(counts, Tensor):
        return _counted_repeat(x, counts, axis)[0]
    return _repeated(x, counts, axis)


@composite(lambda x, _, axis: lambda n: [(resized(x._shape, axis, n), x._kind)], is_counted=True)
def _counted_repeat(x: Tensor, counts: Tensor, axis: int) -> tuple[Tensor]:
    """`repeat`, with a count for each position. An override declines a negative one."""
    return (_repeated(x, counts, axis),)


def _repeated(x: Tensor, counts: Tensor | int, axis: int) -> Tensor:
    size = x._shape[axis]
    least, total = (counts, counts * size) if isinstance(counts, int) else _least_and_total(counts)
    if least < 0:
        raise TrivetValueError(f"repeat: repeats cannot be negative, got {least}")
    shape = possible_shape("repeat", resized(x._shape, axis, total))
    if 0 in shape:
        return primitives.zeros(shape, x._kind)
    if isinstance(counts, Tensor):
        counts = primitives.cast(counts, x.device.default_int)
    return _repeat(x, counts, axis, total)


def _as_counts(repeats: Indices, x: Tensor, size: int) -> Tensor | int:
    if type(repeats) is int:
        return as_int("repeat", repeats, "repeats")
    counts = beside("repeat", repeats, x)
    if counts._kind.dtype.is_inexact and counts.size:
        raise TrivetTypeError(f"repeat: repeats must be integers, got {counts.dtype}")
    if counts._shape not in ((), (1,), (size,)):
        raise TrivetValueError(
            f"repeat: repeats must have shape (), (1,) or ({size},), got {counts.shape}"
        )
    if size > 1 and counts._shape == (size,):
        return counts
    return int(counts.item().real) if counts.size else 0


def _least_and_total(counts: Tensor) -> tuple[int, int]:
    total = counts.sum(keepdims=True)
    summary = primitives.concat([primitives.cast(extremes(counts), total.dtype), total], 0)
    least, greatest, wrapped = summary.tolist()
    if greatest * len(counts) <= total.dtype.limits[1]:
        return least, wrapped
    return least, sum(counts.tolist())


@composite(lambda x, counts, axis, total: (resized(x._shape, axis, total), x._kind))
def _repeat(x: Tensor, counts: Tensor | int, axis: int, total: int) -> Tensor:
    """With one count, or one for each position, none negative. `axis` gets `total` elements."""
    if isinstance(counts, int):
        slices, width = math.prod(x._shape[: axis + 1]), math.prod(x._shape[axis + 1 :])
        rows = primitives.reshape(x, (slices, 1, width))
        copies = primitives.broadcast(rows, (slices, counts, width))
        return primitives.copy(primitives.reshape(copies, resized(x._shape, axis, total)))
    kind = counting_kind(x, total)
    places = primitives.iota(total, kind)
    ends = primitives.scan("cumsum", primitives.cast(counts, kind.dtype), 0)
    return pick(x, insertion_points(ends, places, True), axis)


def tile(x: Tensor, repetitions: ShapeLike, /) -> Tensor:
    """Copies of `x` side by side, `repetitions` of them along each of the last axes.

    >>> tv.tile(tv.asarray([1, 2]), (2, 2)).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    check_tensor("tile", x)
    counts = as_ints("tile", repetitions, "repetitions")
    if counts and min(counts) < 0:
        raise TrivetValueError(f"tile: repetitions cannot be negative, got {counts}")
    missing = len(counts) - len(x._shape)
    sizes, counts = (1,) * missing + x._shape, (1,) * -missing + counts
    shape = possible_shape("tile", tuple([size * count for size, count in zip(sizes, counts)]))
    if 0 in shape:
        return primitives.zeros(shape, x._kind)
    return _tile(primitives.reshape(x, sizes), counts, shape)


@composite(lambda x, counts, shape: (shape, x._kind))
def _tile(x: Tensor, counts: Shape, shape: Shape) -> Tensor:
    """With a count for each axis of `x`. The result has `shape`, which is not empty."""
    # Each axis gets a broadcast one before it. Unit axes are left out, to keep the rank low.
    pairs = [pair for n, size in zip(counts, x._shape) for pair in ((1, n), (size, size))]
    spread = primitives.reshape(x, tuple([own for own, full in pairs if full > 1]))
    copies = primitives.broadcast(spread, tuple([full for _, full in pairs if full > 1]))
    return primitives.reshape(primitives.copy(copies), shape)


def meshgrid(*arrays: Tensor, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """Each vector repeated along the axes of all the others. "xy" swaps the first two axes.

    >>> [grid.tolist() for grid in tv.meshgrid(tv.asarray([1, 2]), tv.asarray([7]))]
    [[[1, 2]], [[7, 7]]]
    """
    if not isinstance(indexing, str) or indexing not in ("xy", "ij"):
        raise TrivetValueError(f"meshgrid: indexing must be 'xy' or 'ij', got {show(indexing)}")
    vectors = as_tensors("meshgrid", arrays) if arrays else []
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = possible_shape("meshgrid", tuple([vectors[axis].size for axis in axes]))
    lines = [primitives.reshape(x, along(a, len(axes), x.size)) for x, a in zip(vectors, axes)]
    return tuple([primitives.copy(primitives.broadcast(line, shape)) for line in lines])


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that tensors of these shapes broadcast to.

    >>> tv.broadcast_shapes((2, 1), (3,))
    (2, 3)
    """
    checked = [as_shape("broadcast_shapes", shape) for shape in shapes]
    return broadcast_together("broadcast_shapes", *checked)


def split(
    x: Tensor, /, indices_or_sections: int | Sequence[int] | Tensor, axis: int = 0
) -> list[Tensor]:
    """Views of this many equal parts along `axis`, or of the parts between these positions.

    >>> [part.tolist() for part in tv.split(tv.arange(5), [1, 3])]
    [[0], [1, 2], [3, 4]]
    """
    check_tensor("split", x)
    axis = as_axis("split", axis, len(x._shape))
    size = x._shape[axis]
    given = indices_or_sections
    given = given.tolist() if isinstance(given, Tensor) else given
    if type(given) is not int and (isinstance(given, Sequence) or getattr(given, "ndim", 0) == 1):
        stops: Iterable[int] = (*as_ints("split", given, "a position"), size)
    else:
        sections = as_int("split", given, "the number of sections")
        if sections < 1 or size % sections:
            raise TrivetValueError(
                f"split: axis {axis} of shape {x.shape} does not divide into {sections} equal parts"
            )
        if size:
            stops = range(size // sections, size + 1, size // sections)
        else:  # which any number divides
            stops = (0,) * possible_shape("split", (sections,))[0]
    # A library spends time on each entry of a key.
    before = (...,) if 0 < axis == len(x._shape) - 1 else (WHOLE,) * axis
    parts, start = [], 0
    for stop in stops:
        parts.append(x[(*before, slice(start, stop))])
        start = stop
    return parts
