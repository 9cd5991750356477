"""Creation, and functions of each element."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.backend import DType, Scalar, Shape, from_numpy
from trivet_dask.chunks import (
    Cuts,
    Edges,
    Index,
    bounded,
    box_at,
    indices,
    largest,
    natural,
    shape_at,
)
from trivet_dask.kernels import NUMPY, primitive
from trivet_dask.movement import empty, projection, rechunk, spread
from trivet_dask.nodes import Node, Step, Stored


def from_host(array: NDArray[Any], donate: bool) -> Node:
    dtype, cuts = from_numpy(array.dtype), natural(array.shape)
    assert dtype is not None
    chunks = {
        index: np.array(array[box_at(cuts, index)], order="C", copy=None if donate else True)
        for index in indices(cuts)
    }
    return Node("from_host", cuts, dtype, Stored(chunks))


def scalar(value: Scalar, dtype: DType) -> Node:
    return Node("scalar", (), dtype, Stored({(): NUMPY.scalar(value, dtype)}))


def _created(name: str, cuts: Cuts, dtype: DType, make: Callable[[Cuts, Index], Any]) -> Node:
    node = Node(name, cuts, dtype, lambda index: Step(make(cuts, index)))
    node.is_pliant, node.recut = True, lambda other: _created(name, other, dtype, make)
    return node


def full(shape: Shape, value: Scalar, dtype: DType) -> Node:
    def make(cuts: Cuts, index: Index) -> Any:
        return primitive("full", shape_at(cuts, index), value, dtype)

    return _created("full", natural(shape), dtype, make)


def iota(size: int, dtype: DType) -> Node:
    def make(cuts: Cuts, index: Index) -> Any:
        (part,) = box_at(cuts, index)
        return functools.partial(np.arange, part.start, part.stop, dtype=dtype.numpy)

    return _created("iota", natural((size,)), dtype, make)


def rank(node: Node) -> tuple[bool, int, int]:
    """Of several operands, the one that ranks highest keeps its cuts."""
    return not node.is_pliant, node.nbytes // node.dtype.itemsize, node.count


def common_cuts(layouts: Sequence[Cuts]) -> Cuts:
    """The cuts of a broadcast: on each axis, those of the first array that spans it."""
    result: list[Edges] = [(0, 1)] * max(map(len, layouts))
    for cuts in reversed(layouts):
        for axis, edges in enumerate(cuts, len(result) - len(cuts)):
            if edges[-1] != 1:
                result[axis] = edges
    return tuple(result)


def apply(name: str, function: Callable[..., Any], dtype: DType, *operands: Node) -> Node:
    """`function` on the matching chunks of operands that broadcast together."""
    if not all(operand.nbytes for operand in operands):
        return empty(np.broadcast_shapes(*[operand.shape for operand in operands]), dtype)
    layouts = {operand.cuts for operand in operands if operand.cuts}
    if len(layouts) < 2:
        return _applied(name, function, dtype, operands, layouts.pop() if layouts else ())
    ranked = [operand.cuts for operand in sorted(operands, key=rank, reverse=True)]
    cuts = common_cuts(ranked)
    if cuts != ranked[0]:
        cuts = bounded(cuts, allowed=max(map(largest, ranked)))
    return _applied(name, function, dtype, operands, cuts)


def _applied(
    name: str, function: Callable[..., Any], dtype: DType, operands: Sequence[Node], cuts: Cuts
) -> Node:
    aligned = [rechunk(operand, projection(cuts, operand.shape)) for operand in operands]

    def recipe(index: Index) -> Step:
        return Step(
            function, *[(x, index if x.cuts == cuts else spread(index, x)) for x in aligned]
        )

    node = Node(name, cuts, dtype, recipe, aligned)
    shaped = [operand for operand in operands if operand.cuts]
    node.is_pliant = all(operand.is_pliant for operand in shaped)
    if cuts and all(operand.may_be_recut for operand in shaped):
        node.recut = functools.partial(_applied, name, function, dtype, operands)
    return node
