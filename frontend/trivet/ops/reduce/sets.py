"""Distinct values, membership and counts.

The `unique` functions sort their values. Each NaN is a value of its own, and of the two zeros
the one that comes first stands for both.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from trivet.core import primitives
from trivet.core.op import Types, composite
from trivet.core.primitives import flattened
from trivet.core.tensor import Operand, Tensor
from trivet.ops.checks.arguments import as_flag, as_int, check_real, check_tensor, possible_shape
from trivet.ops.checks.operands import comparable, first_tensor, settle
from trivet.ops.creation.conversion import beside
from trivet.ops.elementwise.arithmetic import minimum
from trivet.ops.elementwise.comparison import isnan, matches
from trivet.ops.indexing.indices import extremes, pick
from trivet.ops.reduce.differences import diff
from trivet.ops.reduce.searching import count_true, insertion_points, true_positions
from trivet.ops.reduce.sorting import sort
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetTypeError, TrivetValueError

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


@composite(lambda x: [(x._shape, x._kind), (x._shape, primitives.index_kind(x))])
def _grouped(x: Tensor) -> tuple[Tensor, ...]:
    """A vector sorted, and its order. An override need be stable only among NaNs and zeros."""
    keys = [x]
    if x.dtype.is_complex:
        # NumPy's order: by real part and then imaginary, with all that hold a NaN at the end.
        real, imag = primitives.real(x), primitives.imag(x)
        keys = [imag, real, isnan(imag), isnan(real)]
    order = primitives.argsort(keys[0], 0)
    for key in keys[1:]:
        order = pick(order, primitives.argsort(pick(key, order), 0))
    return pick(x, order), order


@composite(lambda is_start, order: (order._shape, order._kind))
def _run_numbers(is_start: Tensor, order: Tensor) -> Tensor:
    """For each element, which run of equal ones it is in once `order` has sorted them."""
    numbers = primitives.scan("cumsum", primitives.cast(is_start, order.dtype), 0) - 1
    result = primitives.zeros(order._shape, order._kind)
    return primitives.scatter(result, [order], numbers, None, (None,))


def _unique_types(x: Tensor, inverse: bool, counts: bool) -> Callable[[int], Types]:
    index = primitives.index_kind(x)
    return lambda n: [((n,), x._kind), *[(x._shape, index)] * inverse, *[((n,), index)] * counts]


@composite(_unique_types, is_counted=True)
def _counted_unique(x: Tensor, inverse: bool, counts: bool) -> Sequence[Tensor]:
    """The distinct values, ascending, and if asked for the inverse indices and the counts."""
    vector = flattened(x)
    if inverse or x.dtype.is_complex:
        ascending, order = (_grouped if x.size else _grouped.definition)(vector)
    else:
        ascending = sort(vector)
    first = primitives.full((min(x.size, 1),), True, primitives.kind_of(x, dtypes.bool))
    is_start = primitives.concat([first, ascending[1:] != ascending[:-1]], 0)
    starts = true_positions(is_start, count_true(is_start))
    results = [pick(ascending, starts)]
    if inverse:
        results.append(primitives.reshape(_run_numbers(is_start, order), x._shape))
    return [*results, diff(starts, append=x.size)] if counts else results


def unique_values(x: Tensor, /) -> Tensor:
    """The distinct elements, ascending.

    >>> tv.unique_values(tv.asarray([[3, 1], [3, 2]])).tolist()
    [1, 2, 3]
    """
    check_tensor("unique_values", x)
    return _counted_unique(x, False, False)[0]


def unique_counts(x: Tensor, /) -> UniqueCounts:
    """The distinct elements, ascending, and how often each occurs.

    >>> tv.unique_counts(tv.asarray([3, 1, 3])).counts.tolist()
    [1, 2]
    """
    check_tensor("unique_counts", x)
    return UniqueCounts(*_counted_unique(x, False, True))


def unique_inverse(x: Tensor, /) -> UniqueInverse:
    """The distinct elements, ascending, and for each element of `x` its position among them.

    >>> tv.unique_inverse(tv.asarray([3, 1, 3])).inverse_indices.tolist()
    [1, 0, 1]
    """
    check_tensor("unique_inverse", x)
    return UniqueInverse(*_counted_unique(x, True, False))


def unique_all(x: Tensor, /) -> UniqueAll:
    """All that `unique_inverse` and `unique_counts` give, and where each value first occurs.

    >>> tv.unique_all(tv.asarray([3, 1, 3])).indices.tolist()
    [1, 0]
    """
    check_tensor("unique_all", x)
    values, inverse, counts = _counted_unique(x, True, True)
    beyond = primitives.full(values._shape, x.size, counts._kind)
    positions = primitives.iota(x.size, counts._kind)
    first = primitives.scatter(beyond, [flattened(inverse)], positions, "min", (None,))
    return UniqueAll(values, first, inverse, counts)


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
        return primitives.zeros(x._shape, primitives.kind_of(x, dtypes.bool))
    dtype = comparable((x, members), x.device)
    if dtype.is_float and x.dtype.is_integer and members.dtype.is_integer:
        # No integer dtype holds both, and a float would round. What wraps can match nothing.
        x, members = [primitives.cast(own, x.device.default_int) for own in (x, members)]
        return _isin(x, members) & (x >= 0)
    return _isin(primitives.cast(x, dtype), primitives.cast(members, dtype))


@composite(lambda x, members: (x._shape, primitives.kind_of(x, dtypes.bool)))
def _isin(x: Tensor, members: Tensor) -> Tensor:
    """For a vector `members` of the dtype of `x`. Neither is empty."""
    if x.dtype.is_complex:  # which cannot be searched, so each value gets a number
        numbers = unique_inverse(primitives.concat([flattened(x), members], 0)).inverse_indices
        x, members = primitives.reshape(numbers[: x.size], x._shape), numbers[x.size :]
    ascending = sort(members)
    return pick(ascending, minimum(insertion_points(ascending, x, False), len(members) - 1)) == x


def bincount(x: Tensor, /, weights: Operand | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, ..., `max(x)` occurs in a vector, or the sum of its `weights`.

    The result has at least `minlength` elements. Weights add in the device's widest float,
    and under a narrower default their sums are then rounded to it.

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
    if weights is not None:
        weights = beside("bincount", weights, x)
        check_real("bincount", weights)
        if weights._shape != x._shape:
            raise TrivetValueError(
                f"bincount: weights must have shape {x.shape}, got {weights.shape}"
            )
    bins = _counted_bins(x, weights, length)[0]
    if weights is None:
        return bins
    return primitives.cast(bins, x.device.promotion(bins.dtype, [weights.dtype]))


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
    kind = _bins_kind(x, weights)
    bins = primitives.zeros(possible_shape("bincount", (length,)), kind)
    terms = (
        primitives.full((), 1, kind) if weights is None else primitives.cast(weights, kind.dtype)
    )
    slots = primitives.cast(x, x.device.default_int)
    return (
        primitives.scatter(bins, [slots], primitives.broadcast(terms, x._shape), "add", (None,)),
    )
