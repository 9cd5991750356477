"""A sum of products of two strided arrays, which is what matrix products and convolutions are."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from trivet.fusion.layers import LEFT, RIGHT, Axis, Bound, ProductSpace
from trivet.fusion.plan.graph import Node
from trivet.types.layout import Layout

_ROUND_BLOCK = 16  # terms, which whole vectors cover


class Contraction(NamedTuple):
    """It gives all of a value, or an evenly spaced part."""

    left: Node
    """Stored, with the axes of the batch, the rows and the depth."""
    right: Node
    """Stored, with the axes of the batch and the depth, and then the columns."""
    batch_rank: int
    part_of: Callable[[Layout], Layout | None]
    """From a layout of the whole value to one of the batch, the rows and the columns."""
    bounds: Sequence[Layout] = ()
    """Each has the strides of a position along the axes of `left`, which must lie in its shape."""
    skips_outside: bool = False
    is_depthwise: bool = False
    """Whether each column has a left operand of its own, one element after the last."""


def arranged(
    work: Contraction, results: Sequence[Layout], longest: int
) -> tuple[ProductSpace, tuple[bool, bool]]:
    """Its space, and whether each operand is transposed.

    `results` are its parts of the result and of the epilogue's operands.
    """
    left, right, first = work.left.layout, work.right.layout, work.batch_rank
    last = len(results[0].shape) - 1
    rows, depth = last - first, len(left.shape) - last
    strides = [
        (*left.strides, int(work.is_depthwise)),
        (*right.strides[:first], *[0] * rows, *right.strides[first:]),
        *[(*each.strides[:-1], *[0] * depth, each.strides[-1]) for each in results],
        *[(*bound.strides, 0) for bound in work.bounds],
    ]
    *axes, columns = map(Axis, (*left.shape, right.shape[-1]), zip(*strides))
    batch, across, along = map(_merged, (axes[:first], axes[first:last], axes[last:]))

    def ends_in_run(axes: Sequence[Axis]) -> bool:
        return (
            bool(axes) and axes[-1].steps[LEFT] == 1 and not any(axes[-1].steps[2 + len(results) :])
        )

    single = Axis(1, (1, *[0] * (len(strides) - 1)))
    is_left_transposed = not (work.is_depthwise or ends_in_run(along)) and ends_in_run(across)
    if not (along and (is_left_transposed or ends_in_run(along))):
        along.append(single)
    unit = None if columns.steps[RIGHT] == 1 else _least_run(along, longest)
    block = _block(math.prod([axis.extent for axis in along]), unit or 1, longest)
    bounds = tuple([Bound(bound.offset, *bound.shape) for bound in work.bounds])
    space = ProductSpace(
        tuple(batch), tuple(across or [single]), tuple(along), columns, bounds, block
    )
    return space, (is_left_transposed, unit is not None)


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    """As few axes as go through the same places in the same order."""
    merged: list[Axis] = []
    if any(axis.extent == 0 for axis in axes):
        return [Axis(0, (1, *[0] * len(axes[0].steps[1:])))]
    for extent, steps in axes:
        if extent != 1:
            if merged and all(a == extent * b for a, b in zip(merged[-1].steps, steps)):
                extent *= merged.pop().extent
            merged.append(Axis(extent, steps))
    return merged


def _least_run(depth: Sequence[Axis], longest: int) -> int | None:
    """The fewest terms such that each so many of a column fill a run of memory, in some order."""
    axes = [axis for axis in depth if axis.extent != 1]
    for cut in reversed(range(len(axes) + 1)):
        inner = sorted(axes[cut:], key=lambda axis: axis.steps[RIGHT])
        filled = 1
        for extent, steps in (*inner, *reversed(axes[:cut])):
            filled = filled * extent if steps[RIGHT] == filled else -1
            if filled < 0:
                break
        else:
            run = math.prod([axis.extent for axis in inner])
            return run if 0 < run <= longest else None
    return None


def _block(terms: int, unit: int, longest: int) -> int:
    """Blocks are about equal, and multiples of the unit."""
    unit = _ROUND_BLOCK if unit == 1 else unit
    units = max(-(-terms // unit), 1)
    blocks = -(-units // (longest // unit))
    return -(-units // blocks) * unit
