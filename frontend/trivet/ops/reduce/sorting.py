"""Sorting. It is always stable, and NaN is greater than every number."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.op import composite, like_first
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_axis, as_flag, check_real
from trivet.ops.indexing.gathers import gather_along_axis
from trivet.types.layout import box_along

__all__ = ["argsort", "sort"]


def argsort(
    x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """The positions that would sort `x` along `axis`. Equal elements keep their order.

    >>> tv.argsort(tv.asarray([2, 9, 2, 5]), descending=True).tolist()
    [1, 3, 0, 2]
    """
    descending = as_flag("argsort", descending, "descending")
    as_flag("argsort", stable, "stable")
    check_real("argsort", x)
    return sorting_order(x, as_axis("argsort", axis, len(x._shape)), descending)


def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """A sorted copy of `x` along `axis`.

    >>> tv.sort(tv.asarray([2.0, math.nan, -1.0])).tolist()
    [-1.0, 2.0, nan]
    """
    descending = as_flag("sort", descending, "descending")
    as_flag("sort", stable, "stable")
    check_real("sort", x)
    return _sort(x, as_axis("sort", axis, len(x._shape)), descending)


def sorting_order(x: Tensor, axis: int, descending: bool) -> Tensor:
    if not descending:
        return primitives.argsort(x, axis)
    # Reversing both input and output keeps ties in order, which negating could not do for NaN.
    backwards = box_along(axis, x.ndim, slice(None, None, -1))
    order = primitives.argsort(primitives.slice(x, backwards), axis)
    return x.shape[axis] - 1 - primitives.slice(order, backwards)


@composite(like_first)
def _sort(x: Tensor, axis: int, descending: bool) -> Tensor:
    """Stable. NaN counts as the greatest value, and both zeros as equal."""
    return gather_along_axis(x, sorting_order(x, axis, descending), axis, None)


@composite(like_first)
def partition(x: Tensor, places: tuple[int, ...], axis: int) -> Tensor:
    """`sort`, but the elements between the ascending `places` may come in any order."""
    return _sort(x, axis, False)


@composite(lambda x, *_: (x._shape, primitives.index_kind(x)))
def partition_order(x: Tensor, places: tuple[int, ...], axis: int) -> Tensor:
    """The stable `argsort`, but the positions between ascending `places` may come in any order."""
    return primitives.argsort(x, axis)
