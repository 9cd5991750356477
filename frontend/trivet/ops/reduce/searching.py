"""Finding elements: nonzero ones, places in a sorted vector, the greatest few, and near ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, overload

from trivet.core import primitives
from trivet.core.bind import active_tracer
from trivet.core.op import Type, Types, composite
from trivet.core.primitives import flattened
from trivet.core.tensor import Indices, Operand, Tensor
from trivet.ops.checks.arguments import (
    as_axis,
    as_flag,
    as_int,
    broadcast_together,
    check_ndim,
    check_real,
    check_tensor,
    show,
)
from trivet.ops.checks.operands import comparable, first_tensor, settle
from trivet.ops.creation.conversion import beside
from trivet.ops.elementwise import choice
from trivet.ops.elementwise.comparison import isfinite, isnan
from trivet.ops.indexing.gathers import gather_along_axis, take_slices
from trivet.ops.indexing.indices import as_index_array, counting_kind, pick
from trivet.ops.reduce.reductions import count_nonzero
from trivet.ops.reduce.sorting import sorting_order
from trivet.ops.shape.manipulation import resized
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError
from trivet.types.layout import box_along

__all__ = ["allclose", "nonzero", "searchsorted", "topk", "where"]


def _read_count(mask: Tensor) -> int:
    return int(primitives.item(count_nonzero(mask)).real)


@composite(lambda mask: None)
def _count_true(mask: Tensor) -> int:
    """How many elements of a mask are true, for a call that goes on to use that mask."""
    return _read_count(mask)


def count_true(mask: Tensor) -> int:
    """The one wait for the device that a result of data-dependent size needs."""
    return _read_count(mask) if active_tracer() else _count_true(mask)


@composite(lambda mask, count: ((count,), primitives.index_kind(mask)))
def true_positions(mask: Tensor, count: int) -> Tensor:
    """Where the `count` true elements of `mask` stand in row-major order."""
    kind = counting_kind(mask, mask.size)
    seen = primitives.scan("cumsum", primitives.cast(flattened(mask), kind.dtype), 0)
    return insertion_points(seen, primitives.iota(count, kind), True)


def _coordinates_types(mask: Tensor) -> Callable[[int], Types]:
    return lambda count: [((count,), primitives.index_kind(mask))] * len(mask._shape)


@composite(_coordinates_types, is_counted=True)
def _counted_nonzero(mask: Tensor) -> tuple[Tensor, ...]:
    """`nonzero`, of one axis or more."""
    rest, coordinates = true_positions(mask, count_true(mask)), []
    for size in reversed(mask._shape[1:]):
        coordinates.append(rest % size)
        rest = rest // size
    return (rest, *reversed(coordinates))


def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    """For each axis, the positions along it of the nonzero elements, in row-major order.

    >>> [along.tolist() for along in tv.nonzero(tv.asarray([[0, 7], [8, 0]]))]
    [[0, 1], [1, 0]]
    """
    check_ndim("nonzero", x, 1)
    return _counted_nonzero(primitives.cast(x, dtypes.bool))


def searchsorted(
    x1: Tensor,
    x2: Operand,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Indices | None = None,
) -> Tensor:
    """Where each of `x2` would go in the ascending vector `x1`: left or right of its equals.

    NaN is greater than every number. If `x1` is not sorted, `sorter` is its `argsort`.

    >>> tv.searchsorted(tv.asarray([1, 2, 2, 5]), tv.asarray([2, 9]), side="right").tolist()
    [3, 4]
    """
    check_tensor("searchsorted", x1, "x1")
    if len(x1._shape) != 1:
        raise TrivetValueError(f"searchsorted: x1 must be 1-D, got shape {x1.shape}")
    if not isinstance(side, str) or side not in ("left", "right"):
        raise TrivetValueError(f"searchsorted: side must be 'left' or 'right', got {show(side)}")
    if sorter is not None:
        order = as_index_array("searchsorted", sorter, x1)
        if order.shape != x1._shape:
            raise TrivetValueError(
                f"searchsorted: sorter must have shape {x1.shape}, got {order.shape}"
            )
        x1 = take_slices("searchsorted", x1, order, 0, 0)
    if type(x2) is not Tensor or x2._kind is not x1._kind:
        (sought,) = settle("searchsorted", (x2,), x1)
        dtype = comparable((x1, sought), x1.device)
        if isinstance(sought, int) and dtype.is_integer:
            least, greatest = dtype.limits
            if not least <= sought <= greatest:
                return primitives.full((), 0 if sought < 0 else len(x1), primitives.index_kind(x1))
        x1, x2 = primitives.cast(x1, dtype), beside("searchsorted", sought, x1, dtype)
    check_real("searchsorted", x1)
    return insertion_points(x1, x2, side == "right")


def insertion_points(ascending: Tensor, sought: Tensor, right: bool) -> Tensor:
    """`searchsorted` for checked tensors of one dtype."""
    if 0 in ascending._shape or 0 in sought._shape:
        return primitives.zeros(sought._shape, primitives.index_kind(sought))
    return _searchsorted(ascending, sought, right)


@composite(lambda ascending, sought, right: (sought._shape, primitives.index_kind(sought)))
def _searchsorted(ascending: Tensor, sought: Tensor, right: bool) -> Tensor:
    """For operands of one dtype that are not empty. `right` means `side="right"`."""
    # The answer lies in `low + range(span + 1)`. Every element takes the same number of steps.
    low, span = primitives.zeros(sought._shape, primitives.index_kind(sought)), len(ascending)
    while span:
        step = (span + 1) // 2
        probe = pick(ascending, low + (step - 1))
        is_beyond = ~_precedes(sought, probe) if right else _precedes(probe, sought)
        low, span = choice.where(is_beyond, low + step, low), span - step
    return low


def _precedes(a: Tensor, b: Tensor) -> Tensor:
    return (a < b) | (isnan(b) & ~isnan(a)) if a.dtype.is_float else a < b


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def topk(x: Tensor, k: int, /, *, axis: int = -1, largest: bool = True) -> TopK:
    """The `k` greatest or least elements along `axis`, best first, and their positions.

    Among equal elements the lowest position comes first. NaN is greater than every number.

    >>> values, indices = tv.topk(tv.asarray([3, 9, 5, 9]), 3)
    >>> values.tolist(), indices.tolist()
    ([9, 9, 5], [1, 3, 2])
    """
    largest = as_flag("topk", largest, "largest")
    check_real("topk", x)
    axis, k = as_axis("topk", axis, len(x._shape)), as_int("topk", k, "k")
    if not 0 <= k <= x._shape[axis]:
        raise TrivetValueError(
            f"topk: k must be from 0 to {x._shape[axis]} for axis {axis} of shape {x.shape}, "
            f"got {k}"
        )
    if k == 0 or 0 in x._shape:
        indices = primitives.zeros(*_topk_type(x, k, axis))
    else:
        indices = _topk_indices(x, k, axis, largest)
    return TopK(gather_along_axis(x, indices, axis, None), indices)


def _topk_type(x: Tensor, k: int, axis: int, *_: object) -> Type:
    return resized(x._shape, axis, k), primitives.index_kind(x)


@composite(_topk_type)
def _topk_indices(x: Tensor, k: int, axis: int, largest: bool) -> Tensor:
    """The first `k` positions in a stable sort, which descends if `largest`. `k` is not 0."""
    order = sorting_order(x, axis, largest)
    return primitives.copy(primitives.slice(order, box_along(axis, x.ndim, slice(0, k, 1))))


def allclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere. An infinity is close only to itself.

    >>> tv.allclose(tv.asarray([1.0, 100.0]), tv.asarray([1.0, 100.0001]))
    True
    """
    equal_nan = as_flag("allclose", equal_nan, "equal_nan")
    anchor = first_tensor((a, b))
    operands = settle("allclose", (a, b, rtol, atol), anchor)
    assert anchor is not None
    broadcast_together("allclose", *[o._shape for o in operands if isinstance(o, Tensor)])
    common = comparable(operands[:2], anchor.device)
    dtype = dtypes.widened(common) if common.is_inexact else anchor.device.widest_float
    x, y = [beside("allclose", operand, anchor, dtype) for operand in operands[:2]]
    relative, absolute = [beside("allclose", o, x, dtypes.part_of(dtype)) for o in operands[2:]]
    return bool(_allclose(x, y, relative, absolute, equal_nan))


@composite(lambda x, *_: ((), primitives.kind_of(x, dtypes.bool)))
def _allclose(x: Tensor, y: Tensor, relative: Tensor, absolute: Tensor, equal_nan: bool) -> Tensor:
    """A 0-d bool. `x` and `y` have one inexact dtype, and the tolerances that of its parts."""
    close = (abs(x - y) <= absolute + relative * abs(y)) & isfinite(y) | (x == y)
    if equal_nan:
        close = close | isnan(x) & isnan(y)
    return close.all()


@overload
def where(condition: Operand, x1: Operand, x2: Operand, /) -> Tensor: ...
@overload
def where(condition: Tensor, /) -> tuple[Tensor, ...]: ...
def where(condition: Any, x1: Any = None, x2: Any = None, /) -> Tensor | tuple[Tensor, ...]:
    """`x1` where `condition` is true, and `x2` elsewhere. Without them it is `nonzero`.

    >>> x = tv.asarray([-1.0, 2.0])
    >>> tv.where(x > 0, x, 0).tolist()
    [0.0, 2.0]
    """
    if x1 is None and x2 is None:
        check_ndim("where", condition, 1)
        return nonzero(condition)
    return choice.where(condition, x1, x2)
