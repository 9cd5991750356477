"""A scatter as a graph over sorted indices: no atomics, so every run gives the same bits."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from trivet.core import dtypes
from trivet.core.layout import WHOLE, Shape, row_major
from trivet.core.primitives import Reduce
from trivet.fusion import graph
from trivet.fusion.graph import COMBINERS, Node, elementwise, gather

_BLOCK = 32
_KINDS = {"add": "sum", "mul": "prod", "min": "min", "max": "max"}


def flat_keys(indices: Sequence[Node], shape: Shape) -> Node:
    """One number for each update, equal for those that go to the same place."""
    dtype = graph.index_dtype(math.prod(shape))
    terms = [
        elementwise("multiply", graph.cast(index, dtype), stride)
        if stride > 1
        else graph.cast(index, dtype)
        for index, stride in zip(indices, row_major(shape).strides)
    ]
    return functools.reduce(functools.partial(elementwise, "add"), terms)


def sorted_put(
    target: Node,
    rank: int,
    keys: Node,
    order: Node,
    updates: Node,
    reduce: Reduce | None,
    allowed: Node,
) -> Node:
    """Write each run of equal `keys`, which are sorted by `order`, from its last member."""
    (count,) = keys.shape
    value = gather(updates, [order])
    at = graph.positions(count, graph.index_dtype(count))
    if reduce:
        wide = dtypes.uint8 if value.dtype.is_bool else dtypes.widened(value.dtype)
        value = _running(_KINDS[reduce], graph.cast(value, wide), keys)
        at = _blocks(count)
    key = _clamped(keys, at)
    differs = elementwise(
        "bitwise_xor", _equal(key, _clamped(keys, elementwise("add", at, 1))), True
    )
    is_last = elementwise("bitwise_or", differs, _equal(at, count - 1))
    indices = _unravel(key, target.shape[:rank])
    if reduce:
        old = graph.cast(gather(target, indices), value.dtype)
        value = graph.cast(elementwise(COMBINERS[_KINDS[reduce]], old, value), target.dtype)
    mask = _over_rows(elementwise("bitwise_and", is_last, allowed), value)
    return graph.put(target, value, mask, indices)


def _running(kind: str, values: Node, keys: Node) -> Node:
    """Running results within each run of keys, in blocks: the shape is `(blocks, 32, ...)`.

    Each block scans itself. What its last run carries into later blocks is the same problem again,
    32 times smaller, so the error of a sum grows only with the logarithm of its length.
    """
    at = _blocks(keys.shape[0])
    key, blocked = _clamped(keys, at), _clamped(values, at)
    local = graph.scan(kind, blocked, 1, _over_rows(key, blocked))
    blocks = at.shape[0]
    if blocks == 1:
        return local
    last_keys = graph.sliced(key, (WHOLE, _BLOCK - 1))
    in_last_run = _over_rows(_equal(key, graph.reshape(last_keys, (blocks, 1))), blocked)
    tails = elementwise("where", in_last_run, blocked, graph.identity(kind, blocked.dtype))
    carries = _running(kind, graph.reduce(kind, tails, (1,)), last_keys)
    carries = graph.reshape(carries, (carries.shape[0] * _BLOCK, *values.shape[1:]))
    block = graph.reshape(graph.positions(blocks, at.dtype), (blocks, 1))
    previous = elementwise("maximum", elementwise("subtract", block, 1), 0)
    is_later = elementwise("less", 0, block, dtype=dtypes.bool)
    continues = elementwise("bitwise_and", _equal(key, gather(last_keys, [previous])), is_later)
    joined = elementwise(COMBINERS[kind], gather(carries, [previous]), local)
    return elementwise("where", _over_rows(continues, local), joined, local)


def _blocks(count: int) -> Node:
    blocks = -(-count // _BLOCK)
    at = graph.positions(blocks * _BLOCK, graph.index_dtype(blocks * _BLOCK))
    return graph.reshape(at, (blocks, _BLOCK))


def _clamped(x: Node, at: Node) -> Node:
    """`x[at]`, with the last element for positions past the end."""
    return gather(x, [elementwise("minimum", at, x.shape[0] - 1)])


def _equal(a: Node, b: Node | int) -> Node:
    return elementwise("equal", a, b, dtype=dtypes.bool)


def _over_rows(x: Node, like: Node) -> Node:
    return graph.reshape(x, x.shape + (1,) * (len(like.shape) - len(x.shape)))


def _unravel(key: Node, shape: Shape) -> list[Node]:
    indices = []
    for size in reversed(shape[1:]):
        indices.append(elementwise("remainder", key, size))
        key = elementwise("floor_divide", key, size)
    return [key, *reversed(indices)]
