"""A scatter as a graph over sorted indices: no atomics, so every run gives the same bits."""

from __future__ import annotations

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import COMBINERS, Node, elementwise, gather
from trivet.fusion.plan.subscripts import Run
from trivet.types import dtypes
from trivet.types.layout import Shape

_BLOCK = 32


def sorted_put(
    target: Node,
    rank: int,
    keys: Node,
    order: Node,
    updates: Node,
    kind: str | None,
    allowed: Node,
) -> Node:
    """Write each run of equal `keys`, which are sorted by `order`, from its last member."""
    (count,) = keys.shape
    at = _blocks(count) if kind else graph.positions(count, graph.index_dtype(count))
    value, key = _clamped(gather(updates, [order]), at), _clamped(keys, at)
    is_last = _ends_run(keys, at)
    if kind:
        wide = dtypes.uint8 if value.dtype.is_bool else dtypes.widened(value.dtype)
        value = _running(kind, graph.cast(value, wide), keys, ends_only=True)
    indices = _unravel(key, target.shape[:rank])
    if kind:
        old = graph.cast(gather(target, indices), value.dtype)
        value = graph.cast(elementwise(COMBINERS[kind], old, value), target.dtype)
    mask = _over_rows(elementwise("bitwise_and", is_last, allowed), value)
    return graph.put(target, value, mask, indices)


def _ends_run(keys: Node, at: Node) -> Node:
    goes_on = _equal(_clamped(keys, at), _clamped(keys, elementwise("add", at, 1)))
    return elementwise("bitwise_or", _equal(goes_on, False), _equal(at, keys.shape[0] - 1))


def _running(kind: str, values: Node, keys: Node, *, ends_only: bool = False) -> Node:
    """Running results within each run of keys, for values of shape `(blocks, 32, ...)`.

    Each block scans itself. What its last run carries into later blocks is the same problem again,
    32 times smaller, so the error of a sum grows only with the logarithm of its length. If only
    the ends of runs count, each value is needed by one of the two, and is read only there.
    """
    at = _blocks(keys.shape[0])
    key, blocks, nothing = _clamped(keys, at), at.shape[0], graph.identity(kind, values.dtype)
    if blocks == 1:
        return graph.scan(kind, values, 1, _over_rows(key, values))
    last_at = graph.sliced(at, (Run(0, 1, blocks), _BLOCK - 1))
    last_keys = _clamped(keys, last_at)
    is_carried = _equal(key, graph.reshape(last_keys, (blocks, 1)))
    own = values
    if ends_only:
        next_at = graph.reshape(elementwise("add", last_at, 1), (blocks, 1))
        has_next = elementwise("less", next_at, keys.shape[0], dtype=dtypes.bool)
        is_carried = elementwise("bitwise_and", _equal(key, _clamped(keys, next_at)), has_next)
        own = elementwise("where", _over_rows(is_carried, values), nothing, values)
    local = graph.scan(kind, own, 1, _over_rows(key, values))
    tails = graph.reduce(
        kind, elementwise("where", _over_rows(is_carried, values), values, nothing), (1,)
    )
    carries = _running(kind, _clamped(tails, _blocks(blocks)), last_keys)
    carries = graph.reshape(carries, (carries.shape[0] * _BLOCK, *values.shape[2:]))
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
