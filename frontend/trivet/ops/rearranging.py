"""Repeating, rolling, padding and splitting."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.dispatch import composite, like_first
from trivet.core.errors import TrivetValueError
from trivet.core.layout import Axes
from trivet.core.tensor import AxisLike, ShapeLike, Tensor
from trivet.ops.arguments import as_axis, as_ints, check_tensor
from trivet.ops.indices import counting_kind
from trivet.ops.logic import where

__all__ = ["roll"]


def roll(x: Tensor, /, shift: ShapeLike, *, axis: AxisLike = None) -> Tensor:
    """Shift elements along `axis`, or in row-major order; those that fall off come round again.

    >>> tv.roll(tv.asarray([1, 2, 3, 4]), 1).tolist()
    [4, 1, 2, 3]
    """
    check_tensor("roll", x)
    shifts = as_ints("roll", shift, "shift")
    source = primitives.reshape(x, (x.size,)) if axis is None else x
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
    # Unlike slices, index arithmetic has the same structure for every shift, and so one kernel.
    for shift, axis in zip(shifts, axes):
        size = x._shape[axis]
        behind = primitives.iota(size, counting_kind(x, size)) - shift
        x = primitives.gather(x, [where(behind < 0, behind + size, behind)], axis, (None,))
    return x
