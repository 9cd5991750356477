"""Operations that move values between chunks and change none."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trivet.backend import Axes, Box, DType, Shape
from trivet_dask.chunks import (
    Cuts,
    Edges,
    Index,
    bounded,
    box_at,
    edges_of,
    largest,
    lengths,
    replaced,
    shape_at,
    uncut,
    without_crumbs,
)
from trivet_dask.kernels import primitive
from trivet_dask.nodes import Node, Part, Step, Stored


class Piece(NamedTuple):
    """What an entry of a box takes from one chunk along an axis."""

    chunk: int
    entry: Any
    length: int


def _pieces(edges: Edges, entry: int | slice) -> list[Piece]:
    if not isinstance(entry, slice):
        chunk = bisect.bisect(edges, entry) - 1
        return [Piece(chunk, entry - edges[chunk], 1)]
    rest, pieces = range(edges[-1])[entry], []
    while rest:
        chunk = bisect.bisect(edges, rest[0]) - 1
        start, end = edges[chunk], edges[chunk + 1] if rest.step > 0 else edges[chunk] - 1
        length = min(len(range(rest[0], end, rest.step)), len(rest))
        stop = rest[length - 1] - start + (1 if rest.step > 0 else -1)
        local = slice(rest[0] - start, stop if stop >= 0 else None, rest.step)
        pieces.append(Piece(chunk, local, length))
        rest = rest[length:]
    return pieces


def _cut_out(box: Box, chunk: Any) -> Any:
    """A small part is copied, since a view would keep the whole chunk alive."""
    part = chunk[box]
    is_small = part.size <= chunk.size / 2
    return np.array(part, order="C", copy=True if is_small else None)


def _part(x: Node, pieces: Sequence[Piece]) -> Part:
    index, box = tuple([p.chunk for p in pieces]), tuple([p.entry for p in pieces])
    if box == tuple([slice(0, length, 1) for length in shape_at(x.cuts, index)]):
        return x, index
    return Step(functools.partial(_cut_out, box), (x, index))


def _assemble(cuts: Cuts, *parts: Any) -> Any:
    result = np.empty([edges[-1] for edges in cuts], parts[0].dtype)
    boxes = itertools.product(*[list(map(slice, edges, edges[1:])) for edges in cuts])
    for box, part in zip(boxes, parts):
        result[box] = part
    return result


def empty(shape: Shape, dtype: DType) -> Node:
    chunks = {(0,) * len(shape): np.empty(shape, dtype.numpy)}
    return Node("empty", uncut(shape), dtype, Stored(chunks))


def rechunk(x: Node, cuts: Cuts) -> Node:
    if cuts == x.cuts:
        return x
    if recut := x.recut:
        recent = x.recent
        if recent is None or recent.cuts != cuts:
            recent = x.recent = recut(cuts)
        return recent

    def recipe(index: Index) -> Part:
        by_axis = list(map(_pieces, x.cuts, box_at(cuts, index)))
        parts = [_part(x, pieces) for pieces in itertools.product(*by_axis)]
        if len(parts) == 1:
            return parts[0]
        grid = tuple([edges_of([piece.length for piece in pieces]) for pieces in by_axis])
        return Step(functools.partial(_assemble, grid), *parts, joins=True)

    return Node("rechunk", cuts, x.dtype, recipe, [x])


def joined(x: Node, axis: int) -> Node:
    """With one chunk along `axis`, and cut finer along the others to make up for it."""
    cuts = replaced(x.cuts, axis, (0, x.shape[axis]))
    return x if cuts == x.cuts else rechunk(x, bounded(cuts, [axis], largest(x.cuts)))


def projection(cuts: Cuts, shape: Shape) -> Cuts:
    """The cuts that an operand of this shape needs, to broadcast to an array with `cuts`."""
    own = cuts[len(cuts) - len(shape) :]
    return tuple([(0, 1) if size == 1 else edges for edges, size in zip(own, shape)])


def spread(index: Index, x: Node) -> Index:
    """The chunk of `x` that broadcasts to the chunk at `index`."""
    own = index[len(index) - len(x.shape) :]
    return tuple([0 if size == 1 else k for k, size in zip(own, x.shape)])


def broadcast(x: Node, shape: Shape) -> Node:
    if 0 in shape:
        return empty(shape, x.dtype)
    own = ((0, 1),) * (len(shape) - len(x.shape)) + x.cuts
    cuts = tuple([edges if edges[-1] == size else (0, size) for edges, size in zip(own, shape)])
    return _stretched(x, bounded(cuts, allowed=largest(x.cuts)))


def _stretched(x: Node, cuts: Cuts) -> Node:
    aligned = rechunk(x, projection(cuts, x.shape))

    def recipe(index: Index) -> Step:
        return Step(primitive("broadcast", shape_at(cuts, index)), (aligned, spread(index, x)))

    node = Node("broadcast", cuts, x.dtype, recipe, [aligned])
    node.is_pliant, node.recut = True, functools.partial(_stretched, x)
    return node


def permute(x: Node, axes: Axes) -> Node:
    function, back = primitive("permute", axes), [axes.index(a) for a in range(len(axes))]

    def recipe(index: Index) -> Step:
        return Step(function, (x, tuple([index[axis] for axis in back])))

    node = Node("permute", tuple([x.cuts[axis] for axis in axes]), x.dtype, recipe, [x])
    node.is_transposed = (axes[-2:] == (len(axes) - 1, len(axes) - 2)) != x.is_transposed
    return node


def _window(x: Node, box: Box) -> tuple[list[list[Piece]], list[int], Cuts]:
    """The box's pieces along each axis, the axes that it keeps, and its own cuts."""
    by_axis = list(map(_pieces, x.cuts, box))
    kept = [axis for axis, entry in enumerate(box) if isinstance(entry, slice)]
    return by_axis, kept, tuple([edges_of([p.length for p in by_axis[axis]]) for axis in kept])


def sliced(x: Node, box: Box) -> Node:
    by_axis, kept, cuts = _window(x, box)
    if not all(by_axis):
        return empty(tuple([edges[-1] for edges in cuts]), x.dtype)

    def recipe(index: Index) -> Part:
        places = dict(zip(kept, index))
        return _part(x, [pieces[places.get(axis, 0)] for axis, pieces in enumerate(by_axis)])

    return Node("slice", cuts, x.dtype, recipe, [x])


def _overwritten(box: Box, chunk: Any, value: Any) -> Any:
    result = np.array(chunk)
    result[box] = value
    return result


def write_slice(x: Node, box: Box, value: Node) -> Node:
    by_axis, kept, cuts = _window(x, box)
    value = rechunk(value, cuts)
    places = [{piece.chunk: k for k, piece in enumerate(pieces)} for pieces in by_axis]

    def recipe(index: Index) -> Part:
        if not all(map(dict.__contains__, places, index)):
            return x, index
        place = list(map(dict.__getitem__, places, index))
        local = tuple([pieces[k].entry for pieces, k in zip(by_axis, place)])
        written = value, tuple([place[axis] for axis in kept])
        return Step(functools.partial(_overwritten, local), (x, index), written)

    return Node("write_slice", x.cuts, x.dtype, recipe, [x, value])


def concat(parts: Sequence[Node], axis: int) -> Node:
    common = max(parts, key=lambda part: (not part.is_pliant, part.nbytes)).cuts
    aligned = [rechunk(part, replaced(common, axis, part.cuts[axis])) for part in parts]
    places = [(part, k) for part in aligned for k in range(len(part.cuts[axis]) - 1)]
    edges = edges_of([length for part in aligned for length in lengths(part.cuts[axis])])

    def recipe(index: Index) -> Part:
        part, k = places[index[axis]]
        return part, replaced(index, axis, k)

    node = Node("concat", replaced(common, axis, edges), parts[0].dtype, recipe, aligned)
    return rechunk(node, bounded(without_crumbs(node.cuts, axis), allowed=largest(common)))
