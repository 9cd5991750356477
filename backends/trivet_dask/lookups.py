"""Reads and writes through index arrays.

The indices are computed at the call. So a bad one is refused at once, and the graph links only the
chunks that have elements to exchange: a batch of rows costs the chunks that it lies in.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import trivet as tv
from trivet.backend import Checks, DType, Reduce, Shape, check_host_indices
from trivet_dask.chunks import (
    Cuts,
    Index,
    bounded,
    chunk_bytes,
    edges_of,
    fan_in,
    largest,
    shape_at,
    without_crumbs,
)
from trivet_dask.elementwise import common_cuts, iota, rank
from trivet_dask.evaluation import fetch
from trivet_dask.kernels import NUMPY, converted, doubled, widened
from trivet_dask.movement import projection, rechunk, spread
from trivet_dask.nodes import Node, Part, Step, tree
from trivet_dask.reshaping import reshape


class Route(NamedTuple):
    """The indices of one chunk that lead into one chunk of the indexed array."""

    places: Any
    """Where they stand among their chunk's flattened indices, in order."""
    local: tuple[Any, ...]
    """For each indexed axis, their values from the start of the chunk that they lead into."""


Routes = dict[Index, Route]


def _routes_in(cuts: Cuts, checks: Checks, *chunks: Any) -> Routes | IndexError:
    """The error is returned, since a worker would log one that is raised as a failure."""
    flat = []
    for chunk, check, edges in zip(np.broadcast_arrays(*chunks), checks, cuts):
        index = chunk.astype(np.intp).ravel()
        if check:
            try:
                check_host_indices(chunk, check)
            except IndexError as error:
                return error.with_traceback(None)
            np.add(index, edges[-1], out=index, where=index < 0)
        flat.append(index)
    grid = [len(edges) - 1 for edges in cuts]
    if math.prod(grid) == 1:
        return {(0,) * len(cuts): Route(slice(None), tuple(flat))}
    targets = [np.searchsorted(edges, index, "right") - 1 for edges, index in zip(cuts, flat)]
    numbers = np.ravel_multi_index(targets, grid).astype(np.min_scalar_type(math.prod(grid)))
    order = numbers.argsort(stable=True)  # narrow keys sort by radix
    routes = {}
    for places in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        target = tuple([int(along[places[0]]) for along in targets])
        local = [index[places] - edges[k] for index, edges, k in zip(flat, cuts, target)]
        routes[target] = Route(places, tuple(local))
    return routes


def _targets_in(routes: Routes | IndexError) -> list[Index] | IndexError:
    return routes if isinstance(routes, IndexError) else list(routes)


def _survey(
    indices: Sequence[Node], cuts: Cuts, indexed: Cuts, checks: Checks
) -> tuple[Node, dict[Index, Any]]:
    """The `Routes` of each chunk of the indices, and the chunks that those lead into."""
    aligned = [rechunk(index, projection(cuts, index.shape)) for index in indices]
    function = functools.partial(_routes_in, indexed, checks)

    def recipe(place: Index) -> Step:
        return Step(function, *[(index, spread(place, index)) for index in aligned])

    routes = surveyed = Node("routes", cuts, tv.int64, recipe, aligned)
    if routes.nbytes > chunk_bytes():  # too large to keep, so they are made again when used
        ones = tuple([tuple(range(len(edges))) for edges in cuts])
        surveyed = Node(
            "targets", ones, tv.int64, lambda i: Step(_targets_in, (routes, i)), [routes]
        )
    found = fetch(surveyed)
    for targets in found.values():
        if isinstance(targets, IndexError):
            raise type(targets)(*targets.args)
    return routes, {place: list(targets) for place, targets in found.items()}


def _picked(axis: int, target: Index, chunk: Any, routes: Routes) -> tuple[Any, Any]:
    places, local = routes[target]
    return places, NUMPY.gather(chunk, local, axis, (None,) * len(local))


def _merged(axis: int, picked: Shape, *parts: tuple[Any, Any]) -> Any:
    result = first = parts[0][1]
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    if len(parts) > 1:
        result = np.empty((*before, math.prod(picked), *after), first.dtype)
        for places, values in parts:
            result[(slice(None),) * axis + (places,)] = values
    return result.reshape(before + picked + after)


def gather(x: Node, indices: Sequence[Node], axis: int, checks: Checks) -> Node:
    end = axis + len(indices)
    before, after = x.cuts[:axis], x.cuts[end:]
    picked = common_cuts([index.cuts for index in sorted(indices, key=rank, reverse=True)])
    stop = axis + len(picked)
    fixed = [*range(axis), *range(stop, stop + len(after))]
    cuts = bounded(before + picked + after, fixed, max(map(largest, [x.cuts, picked])))
    picked = cuts[axis:stop]
    routes, targets = _survey(indices, picked, x.cuts[axis:end], checks)

    def recipe(index: Index) -> Step:
        place = index[axis:stop]
        parts = [
            Step(
                functools.partial(_picked, axis, target),
                (x, index[:axis] + target + index[stop:]),
                (routes, place),
            )
            for target in targets[place]
        ]
        merge = functools.partial(_merged, axis, shape_at(picked, place))
        return Step(merge, *parts, joins=len(parts) > 1)

    return Node("gather", cuts, x.dtype, recipe, [x, routes])


class Updates(NamedTuple):
    """The updates that fall in one chunk, in order."""

    slots: Any
    """Flat positions on the indexed axes."""
    values: Any


def _condensed(shape: Shape, reduce: Reduce | None, *parts: Updates) -> Updates:
    """Updates with the same effect, and no more of them than the chunk has slots."""
    slots, values = map(np.concatenate, zip(*parts)) if len(parts) > 1 else parts[0]
    size = math.prod(shape)
    if len(slots) <= size:
        return Updates(slots, values)
    first = np.full(size, len(slots))
    np.minimum.at(first, slots, np.arange(len(slots)))
    touched = np.flatnonzero(first < len(slots))
    # Each slot starts from its first update, since no number is an identity for every value.
    totals = np.empty((size, *values.shape[1:]), values.dtype)
    totals[touched] = values[first[touched]]
    is_later = np.ones(len(slots), bool)
    is_later[first[touched]] = False
    totals = NUMPY.scatter(totals, [slots[is_later]], values[is_later], reduce, (None,))
    return Updates(touched, totals[touched])


def _addressed(
    target: Index, shape: Shape, reduce: Reduce | None, dtype: DType, chunk: Any, routes: Routes
) -> Updates:
    places, local = routes[target]
    updates = Updates(np.ravel_multi_index(local, shape), converted(chunk[places], dtype))
    return _condensed(shape, reduce, updates)


def _updated(shape: Shape, reduce: Reduce | None, chunk: Any, updates: Updates) -> Any:
    rows = np.array(chunk, order="C").reshape(-1, *chunk.shape[len(shape) :])
    if updates.values.dtype == rows.dtype:
        return NUMPY.scatter(rows, [updates.slots], updates.values, reduce, (None,)).reshape(
            chunk.shape
        )
    touched, slots = np.unique(updates.slots, return_inverse=True)
    wide = rows[touched].astype(updates.values.dtype)
    rows[touched] = NUMPY.scatter(wide, [slots], updates.values, reduce, (None,))
    return rows.reshape(chunk.shape)


def scatter(
    x: Node, indices: Sequence[Node], updates: Node, reduce: Reduce | None, checks: Checks
) -> Node:
    count, width = len(indices), fan_in()
    indexed, after = x.cuts[:count], x.cuts[count:]
    edges = max([updates, *indices], key=rank).cuts[0]
    allowed = max(largest(x.cuts), largest(updates.cuts))
    updates = rechunk(updates, bounded((edges, *after), range(1, 1 + len(after)), allowed))
    routes, targets = _survey(indices, updates.cuts[:1], indexed, checks)
    senders: dict[Index, list[Index]] = {}
    for place, reached in targets.items():
        for target in reached:
            senders.setdefault(target, []).append(place)
    dtype = {"add": doubled, "mul": widened}.get(reduce or "", lambda same: same)(x.dtype)

    def recipe(index: Index) -> Part:
        target = index[:count]
        if target not in senders:
            return x, index
        shape = shape_at(indexed, target)
        address = functools.partial(_addressed, target, shape, reduce, dtype)
        parts = [Step(address, (updates, p + index[count:]), (routes, p)) for p in senders[target]]
        total = tree(functools.partial(_condensed, shape, reduce), parts, width)
        return Step(functools.partial(_updated, shape, reduce), (x, index), total)

    return Node("scatter", x.cuts, x.dtype, recipe, [x, updates, routes])


def _masked(rows: Node, mask: Node) -> Any:
    """The rows where a vector is true. Each chunk keeps its own, once all have been counted."""
    mask = rechunk(mask, rows.cuts[:1])
    ones = (tuple(range(mask.count + 1)),)
    counts = fetch(
        Node("count", ones, tv.int64, lambda i: Step(np.count_nonzero, (mask, i)), [mask])
    )
    filled = [k for (k,), count in counts.items() if count]
    if not filled:
        return NotImplemented

    def recipe(index: Index) -> Step:
        k = filled[index[0]]
        return Step(operator.getitem, (rows, (k, *index[1:])), (mask, (k,)))

    cuts = (edges_of([int(counts[k,]) for k in filled]), *rows.cuts[1:])
    node = Node("masked", cuts, rows.dtype, recipe, [rows, mask])
    return rechunk(node, without_crumbs(cuts, 0))


def counted_rows(x: Node, mask: Node) -> Any:
    if not x.nbytes:
        return NotImplemented
    size = math.prod(mask.shape)
    rows = _masked(reshape(x, (size, *x.shape[len(mask.shape) :])), reshape(mask, (size,)))
    return rows if rows is NotImplemented else (rows.shape[0], rows)


def true_positions(mask: Node, count: int) -> Any:
    if not count:
        return NotImplemented
    flat = reshape(mask, (math.prod(mask.shape),))
    return _masked(rechunk(iota(flat.shape[0], tv.int64), flat.cuts), flat)
