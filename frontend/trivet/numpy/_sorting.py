"""Sorting and searching. Every sort is stable, which suits any `kind`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.core.tracking import anywhere
from trivet.numpy._calls import ArrayLike, function, tensor
from trivet.numpy._lanes import reduced_axes, vector
from trivet.numpy._precision import rounded_at_the_end
from trivet.ops.reduce import sorting
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = [
    "argpartition", "argsort", "digitize", "lexsort", "partition", "searchsorted", "sort",
    "sort_complex",
]  # fmt: skip


def _sortable(a: ArrayLike, axis: int | None, order: object) -> tuple[Tensor, int]:
    if order is not None:
        raise TrivetValueError(f"order names fields, which a tensor does not have; got {order!r}")
    return (vector(a), 0) if axis is None else (tensor(a), axis)


def _check_kind(kind: str | None, stable: bool | None) -> None:
    if kind is not None and stable is not None:
        raise TrivetValueError(f"takes kind or stable, got both: {kind!r} and {stable}")
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise TrivetValueError(f"kind must be quicksort, mergesort, heapsort or stable, got {kind}")


def _real_keys(key: Tensor) -> list[Tensor]:
    """Complex numbers go by real and then imaginary part, with those that hold a NaN last."""
    if not key.dtype.is_complex:
        return [key]
    real, imag = tv.real(key), tv.imag(key)
    return [imag, real, tensor(tv.isnan(real), tv.uint8) * 2 + tv.isnan(imag)]


def _lexical_order(keys: Sequence[Tensor], axis: int) -> Tensor:
    first, *others = [part for key in keys for part in _real_keys(key)]
    order = tv.argsort(first, axis=axis)
    for key in others:
        refined = tv.argsort(tv.take_along_axis(key, order, axis=axis), axis=axis)
        order = tv.take_along_axis(order, refined, axis=axis)
    return order


@function
def sort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: None = None, *,
    stable: bool | None = None,
) -> Tensor:  # fmt: skip
    """A sorted copy."""
    _check_kind(kind, stable)
    x, axis = _sortable(a, axis, order)
    if x.dtype.is_complex:
        return tv.take_along_axis(x, _lexical_order([x], axis), axis=axis)
    return tv.sort(x, axis=axis)


@function
def argsort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: None = None, *,
    stable: bool | None = None,
) -> Tensor:  # fmt: skip
    """The positions that would sort `a`. Equal elements keep their order."""
    _check_kind(kind, stable)
    x, axis = _sortable(a, axis, order)
    return _lexical_order([x if x.ndim else vector(x)], axis)


@function
def lexsort(keys: ArrayLike, axis: int = -1) -> Tensor:
    """The positions that would sort by the last key, and among its ties by those before."""
    keys = keys if isinstance(keys, list | tuple) else tv.unstack(tensor(keys))
    columns = [tensor(key) for key in keys]
    if not columns:
        raise TrivetTypeError("needs at least one key")
    if len(shapes := {key.shape for key in columns}) > 1:
        raise TrivetValueError(f"the keys must have one shape, got {sorted(shapes)}")
    return _lexical_order(columns, axis) if columns[0].ndim else tensor(0)


@function
@rounded_at_the_end
def sort_complex(a: ArrayLike) -> Tensor:
    """A sorted copy, as complex numbers."""
    x = sort(a)
    is_short = x.dtype.is_integer and x.dtype.bits <= 16
    wide = tv.result_type(x.device.widest_float, tv.complex64)
    return x if x.dtype.is_complex else tensor(x, tv.complex64 if is_short else wide)


def _places(x: Tensor, kth: Any, axis: int, kind: str) -> tuple[tuple[int, ...], int]:
    """`kth` in ascending order and the axis, all counted from the front."""
    (axis,) = reduced_axes(x, [axis])
    given, size = vector(kth), x.shape[axis]
    if not given.dtype.is_integer:
        raise TrivetTypeError(f"kth must hold integers, got {given.dtype}")
    if kind != "introselect":
        raise TrivetValueError(f"kind must be 'introselect', got {kind!r}")
    places = [kth] if type(kth) is int else given.tolist()
    for place in places:
        if size and not -size <= place < size:
            raise TrivetValueError(f"kth {place} is out of range for an axis of size {size}")
    return tuple(sorted({place % size for place in places if size})), axis


@function
def partition(
    a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Tensor:
    """A copy with each `kth` in its sorted place. The order between those varies by backend."""
    x, axis = _sortable(a, axis, order)
    places, axis = _places(x, kth, axis, kind)
    return sort(x, axis) if x.dtype.is_complex else sorting.partition(x, places, axis)


@function
def argpartition(
    a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Tensor:
    """The positions of `argsort` at each `kth`. The order between those varies by backend."""
    x, axis = _sortable(a, axis, order)
    x = x if x.ndim else vector(x)
    places, axis = _places(x, kth, axis, kind)
    return argsort(x, axis) if x.dtype.is_complex else sorting.partition_order(x, places, axis)


@function
def searchsorted(a: ArrayLike, v: ArrayLike, side: Any = "left", sorter: Any = None) -> Tensor:
    """Where each of `v` would go in the ascending vector `a`."""
    known, sought = tensor(a), tensor(v)
    if known.dtype.is_complex or sought.dtype.is_complex:
        ranks = ranks_of([tv.concat([known, sought], axis=None)])
        sought = tv.reshape(ranks[known.size :], sought.shape)
        known = tv.reshape(ranks[: known.size], known.shape)
    return tv.searchsorted(known, sought, side=side, sorter=sorter)


def ranks_of(keys: Sequence[Tensor]) -> Tensor:
    """Integers that order the first axis as `lexsort` does. Ties, NaNs too, get the same one."""
    order = _lexical_order(keys, 0)
    if not order.size:
        return order
    is_step = tv.zeros(order[1:].shape, dtype=tv.bool)
    for part in [part for key in keys for part in _real_keys(key)]:
        ascending = tv.take_along_axis(part, order, axis=0)
        before, after = ascending[:-1], ascending[1:]
        is_step |= (before != after) & ~(tv.isnan(before) & tv.isnan(after))
    ranks = tv.cumulative_sum(is_step, axis=0, include_initial=True)
    return tv.scatter_along_axis(ranks, order, ranks, axis=0)


@function
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tensor:
    """The bin of each element, for edges that ascend or descend."""
    x, edges = tensor(x), tensor(bins)
    side: Any = "left" if right else "right"
    if edges.ndim != 1:
        raise TrivetValueError(f"bins must be 1-D, got shape {edges.shape}")
    if not anywhere(edges[1:] < edges[:-1]):
        return tv.searchsorted(edges, x, side=side)
    if tv.any(edges[1:] > edges[:-1]):
        raise TrivetValueError("bins must ascend or descend, but they do both")
    return len(edges) - tv.searchsorted(tv.flip(edges), x, side=side)
