"""`reshape`, as each chunk's own reshape between rechunkings that move as little as they can.

The axes fall into groups that have the same size before and after. A group is cut *in runs* if
each chunk is one run of its flat order: the axes before some axis are cut at every element, and
those after it not at all. Then it can be flattened chunk by chunk, and a flat one unflattened.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

from trivet.backend import Shape
from trivet_dask.chunks import (
    Cuts,
    Edges,
    Index,
    divided,
    edges_of,
    largest,
    lengths,
    shape_at,
    uncut,
)
from trivet_dask.kernels import primitive
from trivet_dask.movement import empty, rechunk
from trivet_dask.nodes import Node, Step


def reshape(x: Node, shape: Shape) -> Node:
    if 0 in shape:
        return empty(shape, x.dtype)
    node = _relabelled(x, uncut(shape)) if x.count == 1 else _through(x, *_plan(x.cuts, shape))
    if x.may_be_recut:
        node.recut = functools.partial(_reshaped_to, x)
    return node


def _reshaped_to(x: Node, cuts: Cuts) -> Node:
    if all(len(edges) == 2 for edges in cuts):
        return _relabelled(rechunk(x, uncut(x.shape)), cuts)
    return rechunk(_through(x, *reversed(_plan(cuts, x.shape))), cuts)


def _plan(cuts: Cuts, shape: Shape) -> tuple[Cuts, Cuts, Cuts, Cuts]:
    """The way from `cuts` to `shape`: in runs, flat, flat for the new shape, and in that shape."""
    before: Cuts = ()
    after: Cuts = ()
    flat_before, flat_after = [], []
    for old, new in _groups(tuple([edges[-1] for edges in cuts]), shape):
        runs = _in_runs(cuts[old])
        flat_before.append(_flattened(runs))
        target = _unflattened(flat_before[-1], shape[new])
        flat_after.append(_flattened(target))
        before, after = before + runs, after + target
    return before, tuple(flat_before), tuple(flat_after), after


def _through(x: Node, before: Cuts, flat_before: Cuts, flat_after: Cuts, after: Cuts) -> Node:
    x = rechunk(x, before)
    if flat_before != flat_after:
        x = rechunk(_relabelled(x, flat_before), flat_after)
    return _relabelled(x, after)


def _groups(old: Shape, new: Shape) -> Iterator[tuple[slice, slice]]:
    """The shortest stretches of axes with equal sizes. Axes of size 1 go with a neighbour."""
    ends = [
        {size: count for count, size in enumerate(itertools.accumulate(s, int.__mul__), 1)}
        for s in (old, new)
    ]
    common = [(0, 0)] + [(n, ends[1][size]) for size, n in ends[0].items() if size in ends[1]]
    for (a, b), (c, d) in itertools.pairwise(common):
        yield slice(a, c), slice(b, d)


def _in_runs(cuts: Cuts) -> Cuts:
    last = max([axis for axis, edges in enumerate(cuts) if len(edges) > 2], default=0)
    if all(len(edges) - 1 == edges[-1] for edges in cuts[:last]):
        return cuts
    return _runs_of(tuple([edges[-1] for edges in cuts]), largest(cuts))


def _runs_of(shape: Shape, longest: int) -> Cuts:
    """Cuts in runs of at most this many elements."""
    return tuple(
        divided((0, size), max(longest // math.prod(shape[axis + 1 :]), 1))
        for axis, size in enumerate(shape)
    )


def _flattened(runs: Cuts) -> Edges:
    return edges_of(list(map(math.prod, itertools.product(*map(lengths, runs)))))


def _unflattened(flat: Edges, shape: Shape) -> Cuts:
    first = next((axis for axis, size in enumerate(shape) if size > 1), 0)
    row = math.prod(shape[first + 1 :])
    if any(edge % row for edge in flat):
        return _runs_of(shape, max(lengths(flat)))
    edges = tuple([edge // row for edge in flat])
    return (*uncut(shape[:first]), edges, *uncut(shape[first + 1 :]))


def _relabelled(x: Node, cuts: Cuts) -> Node:
    """Each chunk reshaped to that of `cuts` which has the same place in row-major order."""

    def recipe(index: Index) -> Step:
        number = 0
        for edges, k in zip(cuts, index):
            number = number * (len(edges) - 1) + k
        source = []
        for edges in reversed(x.cuts):
            number, k = divmod(number, len(edges) - 1)
            source.append(k)
        return Step(primitive("reshape", shape_at(cuts, index)), (x, tuple(reversed(source))))

    node = Node("reshape", cuts, x.dtype, recipe, [x])
    node.is_pliant = x.is_pliant
    return node
