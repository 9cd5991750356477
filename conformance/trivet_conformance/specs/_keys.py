"""Random indices and shapes for a tensor of a given shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Input
from trivet_conformance.oracle import Shape

Key = tuple[Any, ...]


def _slice(draw: Draw, size: int) -> slice:
    """Seldom empty, so that there are values to check."""
    near, far = draw.integer(0, size // 2), draw.integer(size // 2 + 1, size + 2)
    return draw.pick(
        slice(None),
        slice(None, None, -1),
        slice(near, None),
        slice(near, far, draw.pick(1, 2, 3)),
        slice(far, None, draw.pick(-1, -2, -3)),
        slice(-far, -1),
        slice(-1, near - size - 1, -2),
    )


def _basic_entry(draw: Draw, size: int) -> int | slice:
    is_integer = size and draw.pick(True, False, False, False)
    return draw.integer(-size, size - 1) if is_integer else _slice(draw, size)


def _decorated(draw: Draw, entries: list[Any]) -> Key:
    """With a new axis, or an ellipsis that stands for no axis, somewhere."""
    for extra in draw.pick((), (), (None,), (...,), (None, ...)):
        entries.insert(draw.integer(0, len(entries)), extra)
    return tuple(entries)


def basic_key(draw: Draw, shape: Shape) -> Key:
    entries = [_basic_entry(draw, size) for size in shape]
    whole = _decorated(draw, entries.copy())
    return draw.pick(whole, whole, tuple(entries[:1]), (..., *entries[1:]))


def picked_shape(draw: Draw, size: int) -> Shape:
    """The shape of indices into an axis of `size`: often more than it has, so that some repeat."""
    if not size or draw.traits.shape == "empty":
        return draw.pick((0,), (2, 0))
    many = (1100,) if draw.traits.shape == "block" and size > 100 else (11,)
    return draw.pick((), (1,), (2, 3), (5,), many, many)


def array_key(draw: Draw, shape: Shape) -> Key:
    """Index arrays that broadcast together on some axes, among integers and slices."""
    axes = draw.permutation(len(shape))[: draw.pick(1, 2, 2, 3)]
    picked = picked_shape(draw, min(shape[axis] for axis in axes))
    entries: list[Any] = [_basic_entry(draw, size) for size in shape]
    for axis in axes:
        own = draw.broadcastable(picked) if axis != axes[0] and shape[axis] else picked
        entries[axis] = draw.indices(own, shape[axis])
    return _decorated(draw, entries)


def mask_key(draw: Draw, shape: Shape) -> Any:
    first = draw.pick(0, 0, min(1, len(shape)))
    mask = np.asarray(draw.rng.random(shape[first:][: draw.pick(1, 2, len(shape))]) < 0.6)
    given = draw.pick(Input(mask), draw.other(mask), mask)
    return (_slice(draw, shape[0]), given) if first else given


def regrouped(draw: Draw, shape: Shape) -> Shape:
    """Another shape of the same size, perhaps with a -1."""
    size = math.prod(shape)
    merged = (math.prod(shape[:2]), *shape[2:])
    unknown = (*shape[:1], -1) if size else (0, 5)
    return draw.pick((size,), shape[::-1], (1, *shape, 1), merged, unknown)
