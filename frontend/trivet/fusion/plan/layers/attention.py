"""Attention and its backward pass, each as one launch."""

from __future__ import annotations

import math
from collections.abc import Sequence

from trivet.fusion.layers import Attention, AttentionSpace
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node, Register
from trivet.fusion.plan.layers.launches import Launches, launch, nbytes
from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.layout import Shape, dense

_HEADS_INSIDE = 0, 2, 1, 3  # so that joining the heads again needs no copy


def attention(
    launches: Launches,
    query: Node,
    key: Node,
    value: Node,
    bias: Node | None,
    mask_out: Node | None,
    causal: bool,
    scale: float,
) -> Node:
    made = [((*query.shape[:3], value.shape[3]), query.dtype)]
    return _launch(launches, [query, key, value], bias, mask_out, causal, scale, made)[0]


def attention_backward(
    launches: Launches,
    g: Node,
    query: Node,
    key: Node,
    value: Node,
    bias: Node | None,
    mask_out: Node | None,
    causal: bool,
    scale: float,
    out: Node,
) -> list[Node]:
    """The cotangents of the query, the key and the value."""
    wide = dtypes.widened(g.dtype)
    made = [(query.shape, g.dtype), (key.shape, wide), (value.shape, wide)]
    results = _launch(launches, [query, key, value, out, g], bias, mask_out, causal, scale, made)
    return [graph.cast(result, g.dtype) for result in results]


def _launch(
    launches: Launches,
    operands: list[Node],
    bias: Node | None,
    mask_out: Node | None,
    causal: bool,
    scale: float,
    made: Sequence[tuple[Shape, DType]],
) -> list[Node]:
    terms = [x for x in (bias, mask_out) if x is not None]
    launches.schedule.evaluate([*operands, *terms])
    query, key, value, *others = [launches.stored(x, last=(-1,)) for x in operands]
    (batch, heads, keys, features), queries = key.shape, query.shape[2]
    terms = [graph.broadcast(x, (*query.shape[:3], keys)) for x in terms]
    block = len(launches.schedule.blocks)
    results = [
        graph.stored(Register(math.prod(shape), dtype), dense(shape, _HEADS_INSIDE), block)
        for shape, dtype in made
    ]
    read = [query, key, value, *terms, *others]
    name = "attention_backward" if others else "attention"
    form = Attention(name, query.dtype, bias is not None, mask_out is not None, bool(others))
    sizes = batch, heads, query.shape[1] // heads, queries, keys, features, value.shape[3]
    strides = tuple([x.layout.strides for x in read + results])
    space = AttentionSpace(*sizes, keys - queries if causal else keys, strides)
    moved = sum(map(nbytes, read)), sum(map(nbytes, results))
    program = launches.kernels.attention(form, space)
    event = launch(form, space, program, (name,), read + results, [scale], moved)
    event.made.extend([x.register for x in results])
    launches.schedule.blocks.append([event])
    return results
