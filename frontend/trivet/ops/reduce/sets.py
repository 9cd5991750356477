"""Distinct values, membership and counts.

The `unique` functions sort their values. Each NaN is a value of its own, and of the two zeros
the one that comes first stands for both.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from trivet.core import primitives
from trivet.core.op import Types, composite, like_first
from trivet.core.primitives import flattened
from trivet.core.tensor import Operand, Tensor
from trivet.ops.checks.arguments import as_flag, as_int, check_real, check_tensor, possible_shape
from trivet.ops.checks.operands import first_tensor, promoted, settle
from trivet.ops.creation.conversion import beside
from trivet.ops.elementwise.arithmetic import minimum
from trivet.ops.elementwise.comparison import isnan, matches
from trivet.ops.indexing.indices import extremes, pick
from trivet.ops.reduce.searching import count_true, insertion_points, true_positions
from trivet.ops.reduce.sorting import sort
from trivet.ops.reduce.statistics import diff
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Shape

__all__ = ["bincount", "isin", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


class _Runs:
    """The runs of equal elements in a sorted vector."""

    def __init__(self, ascending: Tensor) -> None:
        self._ascending = ascending
        self._is_start = _run_starts(ascending)
        self.starts = true_positions(self._is_start, count_true(self._is_start))

    def values(self) -> Tensor:
        return pick(self._ascending, self.starts)

    def lengths(self) -> Tensor:
        return _run_lengths(self.starts, len(self._ascending))

    def numbers(self, order: Tensor, shape: Shape) -> Tensor:
        """The run of each element, as they stood before `order` sorted them."""
        return primitives.reshape(_run_numbers(self._is_start, order), shape)


def _flag_kind(x: Tensor) -> Kind:
    return primitives.kind_of(x, dtypes.bool)


@composite(lambda ascending: (ascending._shape, _flag_kind(ascending)))
def _run_starts(ascending: Tensor) -> Tensor:
    """Whether each element of a sorted vector is the first, or unequal to the one before it."""
    first = primitives.full((min(len(ascending), 1),), True, _flag_kind(ascending))
    return primitives.concat([first, ascending[1:] != ascending[:-1]], 0)


@composite(like_first)
def _run_lengths(starts: Tensor, size: int) -> Tensor:
    """The differences of the vector `starts`, with `size` appended to it."""
    return diff(starts, append=size)


@composite(lambda is_start, order: (order._shape, order._kind))
def _run_numbers(is_start: Tensor, order: Tensor) -> Tensor:
    """A vector that has `cumsum(is_start) - 1` at the positions `order`."""
    numbers = primitives.scan("cumsum", primitives.cast(is_start, order.dtype), 0) - 1
    result = primitives.zeros(order._shape, order._kind)
    return primitives.scatter(result, [order], numbers, None, (None,))


def _stable_order(x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return primitives.argsort(x, 0)
    # NumPy's order: by real part and then imaginary, with all that hold a NaN at the end.
    real, imag = primitives.real(x), primitives.imag(x)
    order = primitives.argsort(imag, 0)
    for key in (real, isnan(imag), isnan(real)):
        order = pick(order, primitives.argsort(pick(key, order), 0))
    return order


@composite(lambda x: [(x._shape, x._kind), (x._shape, primitives.index_kind(x))])
def _grouped(x: Tensor) -> tuple[Tensor, ...]:
    """A vector sorted, and its order. An override need be stable only among NaNs and zeros."""
    order = _stable_order(x)
    return pick(x, order), order


def _distinct(
    operation: str, x: Tensor, *, inverse: bool = False, counts: bool = False
) -> list[Tensor]:
    """The distinct values, and then what else is asked for."""
    check_tensor(operation, x)
    return list(_counted_unique(x, inverse, counts))


def _unique_types(x: Tensor, inverse: bool, counts: bool) -> Callable[[int], Types]:
    index = primitives.index_kind(x)
    return lambda n: [((n,), x._kind), *[(x._shape, index)] * inverse, *[((n,), index)] * counts]


@composite(_unique_types, is_counted=True)
def _counted_unique(x: Tensor, inverse: bool, counts: bool) -> Sequence[Tensor]:
    """The distinct values, ascending, and if asked for the inverse indices and the counts."""
    vector = flattened(x)
    if inverse:
        ascending, order = (_grouped if len(vector) else _grouped.definition)(vector)
        runs = _Runs(ascending)
        results = [runs.values(), runs.numbers(order, x._shape)]
    else:
        runs = _Runs(pick(vector, _stable_order(vector)) if x.dtype.is_complex else sort(vector))
        results = [runs.values()]
    return [*results, runs.lengths()] if counts else results


def unique_values(x: Tensor, /) -> Tensor:
    """The distinct elements, ascending.

    >>> tv.unique_values(tv.asarray([[3, 1], [3, 2]])).tolist()
    [1, 2, 3]
    """
    return _distinct("unique_values", x)[0]


def unique_counts(x: Tensor, /) -> UniqueCounts:
    """The distinct elements, ascending, and how often each occurs.

    >>> tv.unique_counts(tv.asarray([3, 1, 3])).counts.tolist()
    [1, 2]
    """
    return UniqueCounts(*_distinct("unique_counts", x, counts=True))


def unique_inverse(x: Tensor, /) -> UniqueInverse:
    """The distinct elements, ascending, and for each element of `x` its position among them.

    >>> tv.unique_inverse(tv.asarray([3, 1, 3])).inverse_indices.tolist()
    [1, 0, 1]
    """
    return UniqueInverse(*_distinct("unique_inverse", x, inverse=True))


def unique_all(x: Tensor, /) -> UniqueAll:
    """All that `unique_inverse` and `unique_counts` give, and where each value first occurs.

    >>> tv.unique_all(tv.asarray([3, 1, 3])).indices.tolist()
    [1, 0]
    """
    check_tensor("unique_all", x)
    vector = flattened(x)
    order = _stable_order(vector)
    runs = _Runs(pick(vector, order))
    inverse = runs.numbers(order, x._shape)
    return UniqueAll(runs.values(), pick(order, runs.starts), inverse, runs.lengths())


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` equals some element of `x2`, or with `invert` none.

    >>> tv.isin(tv.asarray([1, 2, 3]), tv.asarray([3, 1])).tolist()
    [True, False, True]
    """
    invert = as_flag("isin", invert, "invert")
    a, b = settle("isin", (x1, x2), first_tensor((x1, x2)))
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        found = _among(a, flattened(b))
    else:
        found = matches("isin", a, b)
        found = found if isinstance(a, Tensor) else found.any()
    return ~found if invert else found


def _among(x: Tensor, members: Tensor) -> Tensor:
    if 0 in x._shape or 0 in members._shape:
        return primitives.zeros(x._shape, _flag_kind(x))
    dtype = promoted((x, members), x.device)
    if dtype.is_float and x.dtype.is_integer and members.dtype.is_integer:
        # No integer dtype holds both, and a float would round. What wraps can match nothing.
        x, members = [primitives.cast(own, x.device.default_int) for own in (x, members)]
        return _isin(x, members) & (x >= 0)
    return _isin(primitives.cast(x, dtype), primitives.cast(members, dtype))


@composite(lambda x, members: (x._shape, _flag_kind(x)))
def _isin(x: Tensor, members: Tensor) -> Tensor:
    """For a vector `members` of the dtype of `x`. Neither is empty."""
    if x.dtype.is_complex:  # which cannot be searched, so each value gets a number
        numbers = unique_inverse(primitives.concat([flattened(x), members], 0)).inverse_indices
        x, members = primitives.reshape(numbers[: x.size], x._shape), numbers[x.size :]
    ascending = sort(members)
    return pick(ascending, minimum(insertion_points(ascending, x, False), len(members) - 1)) == x


def bincount(x: Tensor, /, weights: Operand | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, ..., `max(x)` occurs in a vector, or the sum of its `weights`.

    The result has at least `minlength` elements. Weights add in the device's widest float.

    >>> tv.bincount(tv.asarray([1, 3, 1])).tolist()
    [0, 2, 0, 1]
    """
    check_tensor("bincount", x)
    if x.dtype.is_inexact:
        raise TrivetTypeError(f"bincount: needs integers, got {x.dtype}")
    if len(x._shape) != 1:
        raise TrivetValueError(f"bincount: x must be 1-D, got shape {x.shape}")
    length = as_int("bincount", minlength, "minlength")
    if length < 0:
        raise TrivetValueError(f"bincount: minlength cannot be negative, got {length}")
    return _counted_bins(x, None if weights is None else _as_weights(weights, x), length)[0]


def _bins_kind(x: Tensor, weights: Tensor | None) -> Kind:
    device = x._kind.device
    return device.index_kind if weights is None else device.kind("bincount", device.widest_float)


@composite(lambda x, weights, _: lambda n: [((n,), _bins_kind(x, weights))], is_counted=True)
def _counted_bins(x: Tensor, weights: Tensor | None, length: int) -> tuple[Tensor]:
    """`bincount`, of at least this length. The weights have any real dtype."""
    if len(x):
        least, greatest = primitives.to_host(extremes(x)).tolist()
        if least < 0:
            raise TrivetValueError(f"bincount: x cannot be negative, got {least}")
        length = max(length, int(greatest) + 1)
    possible_shape("bincount", (length,))
    terms = None if weights is None else primitives.cast(weights, _bins_kind(x, weights).dtype)
    return (_bincount(primitives.cast(x, x.device.default_int), terms, length),)


def _as_weights(weights: Operand, x: Tensor) -> Tensor:
    terms = beside("bincount", weights, x)
    check_real("bincount", terms)
    if terms._shape != x._shape:
        raise TrivetValueError(f"bincount: weights must have shape {x.shape}, got {terms.shape}")
    return terms


@composite(lambda x, weights, length: ((length,), (x if weights is None else weights)._kind))
def _bincount(x: Tensor, weights: Tensor | None, length: int) -> Tensor:
    """Exactly `length` bins, in the dtype of `weights` or else of `x`, which is in range."""
    if weights is None:
        weights = primitives.broadcast(primitives.full((), 1, x._kind), x._shape)
    bins = primitives.zeros((length,), weights._kind)
    return primitives.scatter(bins, [x], weights, "add", (None,))
