"""Native calls for searches and sets."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import Axes, quiet
from trivet_numpy.accumulation import binned_sums
from trivet_numpy.pieces import PIECE
from trivet_numpy.probes import greatest_as_unsigned, least
from trivet_numpy.silence import silent

Array = Any

# Below this many elements, a selection costs more than the sort that it saves.
_LEAST_TO_SELECT = 1024
_MOST_PLACES = 16  # of a partition, each of which takes a pass
_SHORTEST_BLOCK = 96  # whose extreme is found sooner than it is partitioned
_SHORTEST_TO_PACK = 512  # below which the extra passes of `stable_order` cost what they save
_LONG_RUN = 64  # of keys in order, which the stable sort merges faster than any other sorts them
_DENSE_SHARE = 0.9  # of true flags, above which their runs are long enough to copy whole
_SIGNED = {size: np.dtype(f"i{size}") for size in (2, 4, 8)}


def comparable(x: Array) -> Array:
    """ml_dtypes leaves NaN unordered in sorts and skips it in searches."""
    return x.astype(np.float32) if x.dtype.kind == "V" else x


def _has_negative_zero(x: Array) -> bool:
    if x.dtype.kind not in "fV" or not x.size:
        return False
    bits = x.view(_SIGNED[x.itemsize])
    return bool(least(bits) == -(1 << 8 * x.itemsize - 1))  # only -0.0 has just the sign bit set


def sort(x: Array, axis: int, descending: bool) -> Array:
    # NumPy's AVX-512 sort of float16 can leave long runs of negative numbers out of order.
    is_half = x.itemsize == 2 and x.dtype.kind in "fV"
    # The copy comes first, since a broadcast may be too large even to search.
    result = x.astype(np.float32) if is_half else x.copy("K")
    # Stability shows only in the order of 0.0 and -0.0, and the unstable sort is many times faster.
    needs_stable = _has_negative_zero(result)
    backwards = (slice(None),) * axis + (slice(None, None, -1),)
    if descending and needs_stable:
        result = result[backwards].copy("K")
    result.sort(axis, stable=needs_stable)
    if is_half:
        result = quiet().run(result.astype, x.dtype)
    return result[backwards] if descending else result


def stable_order(x: Array, axis: int) -> Array:
    """A stable `argsort` from the unstable sorts, which are several times faster on wide keys."""
    if x.itemsize <= 2 or not _SHORTEST_TO_PACK <= x.shape[axis] < 2**31 or not x.size:
        return x.argsort(axis, stable=True)
    rows = x.swapaxes(axis, -1)
    descents = np.count_nonzero(rows[..., 1:] < rows[..., :-1])
    if min(descents, x.size - descents) * _LONG_RUN < x.size:
        return x.argsort(axis, stable=True)
    bits = x.shape[axis].bit_length()
    if x.dtype.kind in "iu" and max(-int(x.min()), int(x.max())).bit_length() + bits < 64:
        keys, order = rows.astype(np.int64, "C"), np.arange(x.shape[axis])
    else:
        order = rows.argsort()
        ascending = np.sort(rows)  # which is faster than a lookup by `order`
        before, after = ascending[..., :-1], ascending[..., 1:]
        is_step = (before != after) & (before == before)  # NaNs are ties too.
        if is_step.all():
            return order.swapaxes(axis, -1)
        keys = np.zeros(rows.shape, np.int64)
        is_step.cumsum(-1, out=keys[..., 1:])
    # With its position in the low bits, no key equals another.
    keys <<= bits
    keys |= order
    keys.sort()
    keys &= (1 << bits) - 1
    return keys.swapaxes(axis, -1)


def _is_worth_selecting(x: Array) -> bool:
    """Narrow keys have a fast stable sort."""
    return bool(x.size >= _LEAST_TO_SELECT and x.itemsize > 2)


def _partition(x: Array, places: tuple[int, ...], axis: int) -> Array:
    if len(places) != 1 or not _is_worth_selecting(x):  # for several, NumPy's sort is as fast
        return NotImplemented
    result = x.copy("K")
    if _has_negative_zero(result):
        return NotImplemented
    result.partition(places[0], axis)
    return result


def _partition_order(x: Array, places: tuple[int, ...], axis: int) -> Array:
    if not (0 < len(places) <= _MOST_PLACES and _is_worth_selecting(x)):
        return NotImplemented
    order = x.argpartition(places, axis)
    pivots = [np.take_along_axis(x, order.take([place], axis), axis) for place in places]
    if np.isnan(pivots[-1]).any():
        return NotImplemented
    if all(np.count_nonzero(x == pivot) == pivot.size for pivot in pivots):
        return order
    # A pivot has ties, which must fall on the sides where a stable sort puts them.
    bands = np.full_like(x, 2 * len(pivots), np.uint8)
    for pivot in pivots:
        bands -= (x < pivot).view(np.uint8)
        bands -= (x <= pivot).view(np.uint8)
    return bands.argsort(axis, stable=True)


def _extreme_of_numbers(x: Array, axes: Axes, is_max: bool) -> Array:
    return (np.fmax if is_max else np.fmin).reduce(x, axes) if x.itemsize > 2 else NotImplemented


def _count_nonzero(x: Array, axes: Axes) -> Array:
    if len(axes) < x.ndim:
        return NotImplemented
    return np.int64(np.count_nonzero(x if x.dtype.kind in "biu" else x.astype(bool)))


def _is_mostly_true(flags: Array) -> bool:
    sample = flags[:: len(flags) // _LEAST_TO_SELECT | 1]
    return bool(np.count_nonzero(sample) > _DENSE_SHARE * len(sample))


def _counted_rows(x: Array, mask: Array) -> tuple[int, Array]:
    # NumPy copies run by run, which a lookup by positions beats unless the runs are long.
    is_large = mask.size > _LEAST_TO_SELECT and x.flags.c_contiguous
    if not is_large or _is_mostly_true(flags := mask.ravel()):
        rows = np.asarray(x)[mask]
        return len(rows), rows
    source, count = x.reshape(mask.size, *x.shape[mask.ndim :]), int(np.count_nonzero(flags))
    rows, done = np.empty((count, *source.shape[1:]), x.dtype), 0
    for start in range(0, len(flags), PIECE):
        (places,) = flags[start : start + PIECE].nonzero()
        source[start:].take(places, 0, rows[done : done + len(places)], "clip")  # unbuffered
        done += len(places)
    return count, rows


def _counted_nonzero(mask: Array) -> tuple[Any, ...]:
    coordinates = mask.nonzero()
    return len(coordinates[0]), *coordinates


def _write_masked_in_place(x: Array, mask: Array, values: Array) -> Array:
    x = np.asarray(x)
    while mask.shape != x.shape[: mask.ndim]:
        mask = mask[..., 0]
    x[mask] = values
    return x


def _searchsorted(ascending: Array, sought: Array, right: bool) -> Array:
    return comparable(ascending).searchsorted(comparable(sought), "right" if right else "left")


def _topk_indices(x: Array, k: int, axis: int, largest: bool) -> Array:
    rows = comparable(x).swapaxes(axis, -1)
    size = rows.shape[-1]
    if x.size < _LEAST_TO_SELECT or 2 * k > size:
        return _best_first(rows, largest)[..., :k].swapaxes(axis, -1).copy()
    block = math.isqrt(size // k)
    if block < _SHORTEST_BLOCK:
        found = _selected(rows, k, largest)
    else:
        found = _selected_by_blocks(rows, k, largest, block)
    return found if found is NotImplemented else found.swapaxes(axis, -1)


def _best_first(rows: Array, largest: bool) -> Array:
    """The order of each row. Reversed before and after the sort, ties keep theirs."""
    if not largest:
        return rows.argsort(kind="stable")
    return rows.shape[-1] - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]


def _selected_by_blocks(rows: Array, k: int, largest: bool, block: int) -> Array:
    """The first `k` elements lie in the first `k` blocks by their extremes, or after all blocks."""
    *batch, size = rows.shape
    end = size - size % block
    extreme = np.maximum if largest else np.fmin  # NaN is greatest
    # `reduceat` takes much less for each block than `reduce` does.
    best = _selected(extreme.reduceat(rows[..., :end], np.arange(0, end, block), -1), k, largest)
    if best is NotImplemented:
        return best
    inside = (np.sort(best)[..., None] * block + np.arange(block)).reshape(*batch, -1)
    after = np.broadcast_to(np.arange(end, size), (*batch, size - end))
    places = np.concatenate([inside, after], -1)
    found = _selected(np.take_along_axis(rows, places, -1), k, largest)
    return found if found is NotImplemented else np.take_along_axis(places, found, -1)


def _selected(rows: Array, k: int, largest: bool) -> Array:
    size = rows.shape[-1]
    place = size - k if largest else k - 1
    threshold = np.partition(rows, place)[..., place, None]
    if np.isnan(threshold).any():
        return NotImplemented
    kept = ~(rows < threshold) if largest else rows <= threshold
    places = np.flatnonzero(kept)
    if len(places) > k * threshold.size:  # each row drops its last ties, as many as it has too many
        row, is_tied = places // size, (rows == threshold).ravel()[places]
        counts, ties = np.bincount(row), is_tied.cumsum()
        last_kept = ties[counts.cumsum() - 1] - (counts - k)
        places = places[~is_tied | (ties <= last_kept[row])]
    picked = (places % size).reshape(*rows.shape[:-1], k)
    order = _best_first(np.take_along_axis(rows, picked, -1), largest)
    return np.take_along_axis(picked, order, -1)


def _grouped(x: Array) -> Array:
    if x.dtype.kind == "c" or x.dtype.itemsize <= 2:  # narrow keys have a fast stable sort
        return NotImplemented
    if x.dtype.kind == "f" and (np.isnan(x).any() or _has_negative_zero(x)):
        return NotImplemented
    order = x.argsort()
    return x.take(order), order


def run_starts(ascending: Array) -> Array:
    is_start = np.empty(len(ascending), bool)
    is_start[:1] = True
    quiet().run(np.not_equal, ascending[1:], ascending[:-1], is_start[1:])
    return is_start


def _run_lengths(starts: Array, size: int) -> Array:
    lengths = np.empty_like(starts)
    lengths[:-1], lengths[-1:] = starts[1:], size
    lengths -= starts
    return lengths


def _run_numbers(is_start: Array, order: Array) -> Array:
    numbers, result = is_start.cumsum(), np.empty_like(order)
    numbers -= 1
    result[order] = numbers
    return result


def _counted_unique(x: Array, inverse: bool, counts: bool) -> Any:
    if x.dtype.kind == "c" or not x.size:
        return NotImplemented
    vector = x.ravel()
    grouped = _grouped(vector) if inverse else (sort(vector, 0, False), None)
    if grouped is NotImplemented:
        return NotImplemented
    ascending, order = grouped
    is_start = run_starts(ascending)
    results = [_counted_rows(ascending, is_start)[1]]
    if inverse:
        results.append(_run_numbers(is_start, order).reshape(x.shape))
    if counts:
        results.append(_run_lengths(is_start.nonzero()[0], x.size))
    return len(results[0]), *results


def _isin(x: Array, members: Array) -> Array:
    return np.isin(x, members) if x.dtype.kind in "biuf" else NotImplemented


def _allclose(x: Array, y: Array, rtol: Array, atol: Array, equal_nan: bool) -> Array:
    """In pieces, so that the temporaries stay in the cache."""
    if x.shape != y.shape or rtol.ndim or atol.ndim:
        return NotImplemented
    if x.size <= PIECE:
        return np.isclose(x, y, rtol, atol, equal_nan).all()
    pieces = np.nditer([x, y], ["external_loop", "buffered"], buffersize=PIECE)
    return np.bool(all(np.allclose(a, b, rtol, atol, equal_nan) for a, b in pieces))


def bincount(x: Array, weights: Array | None, length: int) -> Array:
    """For one or more int64s, all in `range(length)`."""
    if weights is None:
        if len(x) <= _LEAST_TO_SELECT:
            return np.bincount(x, minlength=length)
        bins = np.zeros(length, np.int64)
        np.add.at(bins, x, 1)  # `bincount` would look for the extremes again
        return bins
    return quiet().run(binned_sums, x, weights, length)


def _counted_bins(x: Array, weights: Array | None, length: int) -> Any:
    if not len(x):
        return NotImplemented
    x = x.astype(np.int64, copy=False)
    # Never left to NumPy's `bincount`, whose length overflows at the greatest integer.
    length = max(length, greatest_as_unsigned(x) + 1)
    return (length, bincount(x, weights, length)) if length < 2**48 else NotImplemented


OVERRIDES: dict[str, Callable[..., Any]] = {
    "allclose": silent(_allclose),
    "count_nonzero": _count_nonzero,
    "extreme_of_numbers": silent(_extreme_of_numbers),
    "grouped": _grouped,
    "isin": _isin,
    "write_masked_in_place": _write_masked_in_place,
    "counted_bins": _counted_bins,
    "counted_nonzero": _counted_nonzero,
    "counted_rows": _counted_rows,
    "counted_unique": _counted_unique,
    "partition": _partition,
    "partition_order": silent(_partition_order),
    "run_numbers": _run_numbers,
    "searchsorted": _searchsorted,
    "topk_indices": _topk_indices,
    "true_positions": lambda mask, count: mask.ravel().nonzero()[0],
}
