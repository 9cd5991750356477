"""Distinct values, and operations on sets of them."""

from __future__ import annotations

from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, function, tensor
from trivet.numpy._lanes import lanes, reduced_axes, vector
from trivet.numpy._precision import rounded_at_the_end
from trivet.numpy._sorting import argsort, ranks_of, sort
from trivet.types.errors import TrivetValueError
from trivet.types.layout import other_axes

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


@function
def unique_values(x: ArrayLike, /) -> Tensor:
    """The distinct elements, which always ascend."""
    return tv.unique_values(tensor(x))


@function
def unique_counts(x: ArrayLike, /) -> Any:
    """The distinct elements, and how often each occurs."""
    return tv.unique_counts(tensor(x))


@function
def unique_inverse(x: ArrayLike, /) -> Any:
    """The distinct elements, and the position of each element of `x` among them."""
    return tv.unique_inverse(tensor(x))


@function
def unique_all(x: ArrayLike, /) -> Any:
    """The distinct elements, where each first occurs, the inverse indices and the counts."""
    return tv.unique_all(tensor(x))


def _row_ranks(rows: Tensor) -> Tensor:
    """Integers that order the rows of a matrix. A row with a NaN equals no other."""
    places = tv.arange(len(rows))
    if not rows.size:
        return tv.zeros_like(places)
    tie_breaks = tv.where(tv.any(tv.isnan(rows), axis=1), places, 0)
    while rows.shape[1] > 1:  # Each step merges pairs of columns.
        if rows.shape[1] % 2:
            rows = tv.concat([rows, rows[:, -1:]], axis=1)
        rows = ranks_of([rows[:, 1::2], rows[:, ::2]])
    return ranks_of([tie_breaks, rows[:, 0]])


def _merge_nans(found: dict[str, Tensor]) -> dict[str, Tensor]:
    """The parts of a result, with the NaNs at its end as one value."""
    last = len(found["values"]) - int(tv.count_nonzero(tv.isnan(found["values"])))
    if last + 1 >= len(found["values"]):
        return found
    merged = {name: part[: last + 1] for name, part in found.items() if name != "inverse_indices"}
    if "counts" in found:
        merged["counts"][last] = len(found["values"]) - last
    if "inverse_indices" in found:
        merged["inverse_indices"] = tv.minimum(found["inverse_indices"], last)
    return merged


@function
def unique(
    ar: ArrayLike, return_index: bool = False, return_inverse: bool = False,
    return_counts: bool = False, axis: int | None = None, *, equal_nan: bool = True,
    sorted: bool = True,
) -> Any:  # fmt: skip
    """The distinct elements, or slices along `axis`, which always ascend."""
    x = tensor(ar)
    others = () if axis is None else other_axes(reduced_axes(x, axis), x.ndim)
    if others:
        found = tv.unique_all(_row_ranks(lanes(x, others)))._asdict()
        found["values"] = tv.take(x, found["indices"], axis=axis)
    elif return_index or (return_inverse and return_counts):
        found = tv.unique_all(x)._asdict()
    elif return_inverse or return_counts:
        found = (tv.unique_inverse(x) if return_inverse else tv.unique_counts(x))._asdict()
    else:
        found = {"values": tv.unique_values(x)}
    if equal_nan and x.dtype.is_inexact and not others:
        found = _merge_nans(found)
    wanted = {"indices": return_index, "inverse_indices": return_inverse, "counts": return_counts}
    extras = [found[name] for name, is_wanted in wanted.items() if is_wanted]
    return (found["values"], *extras) if extras else found["values"]


@function
def isin(
    element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False,
    *, kind: str | None = None,
) -> Tensor:  # fmt: skip
    """Whether each element is one of `test_elements`. The backend chooses the method."""
    if kind not in (None, "sort", "table"):
        raise TrivetValueError(f"kind must be None, 'sort' or 'table', got {kind!r}")
    return tv.isin(tensor(element), tensor(test_elements), invert=bool(invert))


def _members(a: ArrayLike, assume_unique: bool) -> Tensor:
    return vector(a) if assume_unique else unique(a)


@function
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Any:
    """The values that are in either, ascending."""
    return unique(tv.concat([vector(ar1), vector(ar2)]))


@function
@rounded_at_the_end
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The values that are in both, ascending, and if asked where each first occurs in each."""
    if not return_indices:
        both = sort(tv.concat([_members(ar, assume_unique) for ar in (ar1, ar2)]))
        return both[:-1][both[:-1] == both[1:]]
    values, places = zip(*[unique(ar, return_index=True) for ar in (ar1, ar2)])
    order = argsort(both := tv.concat(values))
    both, origins = both[order], tv.concat(places)[order]
    (pairs,) = tv.nonzero(both[:-1] == both[1:])
    return both[pairs], origins[pairs], origins[pairs + 1]


@function
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tensor:
    """The values of `ar1` that are not in `ar2`."""
    values = _members(ar1, assume_unique)
    return values[tv.isin(values, _members(ar2, assume_unique), invert=True)]


@function
@rounded_at_the_end
def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Tensor:
    """The values that are in just one of the two, ascending."""
    values, counts = tv.unique_counts(tv.concat([_members(ar, assume_unique) for ar in (ar1, ar2)]))
    return values[counts == 1]
