"""Strided layouts: where each element of a view lies in a flat run of elements."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

Shape = tuple[int, ...]
Axes = tuple[int, ...]
# One entry for each axis, all in range. An integer removes its axis.
Box = tuple[int | slice, ...]

WHOLE = slice(None)
MAX_DIMENSIONS = 32
MAX_ELEMENTS = 2**60  # at 8 bytes each, the most that a signed 64-bit size can count


class Layout(NamedTuple):
    """Element `i` lies at `offset + sum(i[k] * strides[k])`."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int

    def sliced(self, box: Box) -> Layout:
        shape, strides, offset = [], [], self.offset
        for entry, size, stride in zip(box, self.shape, self.strides):
            if entry is WHOLE:
                shape.append(size)
                strides.append(stride)
            elif isinstance(entry, int):
                offset += entry * stride
            else:
                picked = range(size)[entry]
                shape.append(len(picked))
                strides.append(picked.step * stride)
                offset += picked.start * stride
        return Layout(tuple(shape), tuple(strides), offset)

    def permuted(self, axes: Axes) -> Layout:
        return Layout(reorder(self.shape, axes), reorder(self.strides, axes), self.offset)

    def broadcast(self, shape: Shape) -> Layout:
        kept = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides)]
        return Layout(shape, (0,) * (len(shape) - len(kept)) + tuple(kept), self.offset)

    def reshaped(self, shape: Shape) -> Layout | None:
        """The same elements in the same order under `shape`, if strides can say so."""
        strides = _reshaped_strides(self.shape, self.strides, shape)
        return None if strides is None else Layout(shape, strides, self.offset)


def is_same_layout(a: Layout, b: Layout) -> bool:
    """Whether each element lies at the same place. An axis of size 1 may have any stride."""
    steps = zip(a.shape, a.strides, b.strides)
    is_alike = a.shape == b.shape and all(n == 1 or mine == theirs for n, mine, theirs in steps)
    return is_alike and a.offset == b.offset


def reorder(values: Sequence[int], axes: Sequence[int]) -> tuple[int, ...]:
    if len(axes) < 2:
        return (values[axes[0]],) if axes else ()
    return operator.itemgetter(*axes)(values)  # type: ignore[no-any-return]


def is_identity(axes: Axes) -> bool:
    return axes == tuple(range(len(axes)))


def inverse(axes: Axes) -> Axes:
    """The permutation that undoes `axes`."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def without(shape: Shape, axes: Axes) -> Shape:
    if len(axes) == 1:
        return shape[: axes[0]] + shape[axes[0] + 1 :]
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def other_axes(axes: Axes, ndim: int) -> Axes:
    return without(tuple(range(ndim)), axes)


def to_front(axes: Axes, ndim: int) -> Axes:
    """The permutation that puts `axes` first, and keeps the order of the others."""
    return axes + other_axes(axes, ndim)


def with_ones(shape: Shape, axes: Axes) -> Shape:
    """The shape of a reduction that keeps its axes."""
    sizes = list(shape)
    for axis in axes:
        sizes[axis] = 1
    return tuple(sizes)


def along(axis: int, ndim: int, size: int) -> Shape:
    """The shape of a vector that lies along `axis` and broadcasts over the other axes."""
    return (1,) * axis + (size,) + (1,) * (ndim - axis - 1)


def box_along(axis: int, ndim: int, entry: int | slice) -> Box:
    return (WHOLE,) * axis + (entry,) + (WHOLE,) * (ndim - axis - 1)


def row_major(shape: Shape) -> Layout:
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= size
    return Layout(shape, tuple(strides[::-1]), 0)


def dense(shape: Shape, order: Axes) -> Layout:
    """Without gaps, and with its axes in this order from slowest to fastest."""
    return row_major(reorder(shape, order)).permuted(inverse(order))


def order_of(layout: Layout) -> Axes:
    return tuple(sorted(range(len(layout.shape)), key=lambda axis: -abs(layout.strides[axis])))


def common_shape(longer: Shape = (), /, *others: Shape) -> Shape | None:
    """What the shapes broadcast to, if they do."""
    for shape in others:
        if len(shape) > len(longer):
            longer, shape = shape, longer
        axis = len(longer) - len(shape)
        for size in shape:
            if size != longer[axis] and size != 1:
                if longer[axis] != 1:
                    return None
                longer = (*longer[:axis], size, *longer[axis + 1 :])
            axis += 1
    return longer


def _reshaped_strides(old: Shape, old_strides: Axes, new: Shape) -> tuple[int, ...] | None:
    if 0 in new:
        return row_major(new).strides
    # Old axes merge into evenly spaced runs; each new axis must be cut from a single run.
    runs: list[tuple[int, int]] = []
    for size, stride in zip(old, old_strides):
        if size != 1:
            if runs and runs[-1][1] == size * stride:
                size *= runs.pop()[0]
            runs.append((size, stride))
    strides = []
    left, stride = 1, 1
    for size in reversed(new):
        if left == 1 and size != 1:
            left, stride = runs.pop()
        if left % size:
            return None
        strides.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(strides))


class Window(NamedTuple):
    """A layout as `permute(reshape(base, frame)[box], axes)`, less axes that never move."""

    frame: Shape
    box: Box
    axes: Axes


def find_window(base: Shape, layout: Layout) -> Window | None:
    """Describe a non-empty layout over a row-major base as a box, if it is one."""
    moving = [(n, stride) for n, stride in zip(layout.shape, layout.strides) if n > 1 and stride]
    slowest_first = sorted(range(len(moving)), key=lambda axis: -abs(moving[axis][1]))
    moving = [moving[axis] for axis in slowest_first]
    frame = base
    box = _fit(frame, moving, layout.offset)
    if box is None:
        # Regroup the base so that each moving axis has a frame axis to itself.
        cuts = [*itertools.accumulate((s for _, s in moving), math.gcd, initial=math.prod(base)), 1]
        frame = tuple(outer // inner for outer, inner in itertools.pairwise(cuts))
        box = _fit(frame, moving, layout.offset)
    return None if box is None else Window(frame, box, inverse(tuple(slowest_first)))


def _fit(frame: Shape, moving: list[tuple[int, int]], offset: int) -> Box | None:
    box: list[int | slice] = []
    placed = 0
    for size, unit in zip(frame, row_major(frame).strides):
        start, offset = divmod(offset, unit)
        if placed == len(moving) or abs(moving[placed][1]) < unit:
            box.append(start)
            continue
        count, stride = moving[placed]
        step, rest = divmod(stride, unit)
        last = start + (count - 1) * step
        if rest or not 0 <= last < size:
            return None
        box.append(slice(start, last + 1 if step > 0 else last - 1 if last else None, step))
        placed += 1
    return tuple(box) if placed == len(moving) else None
