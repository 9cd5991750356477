"""Matrix products as contractions."""

from __future__ import annotations

from typing import Any

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.plan.layers.contraction import Contraction
from trivet.fusion.plan.layers.launches import Launches
from trivet.fusion.plan.products import transposed
from trivet.types import dtypes
from trivet.types.layout import common_shape, is_same_layout

_FEW_COLUMNS = 64
_TALL_RATIO = 8


def suits_library(launches: Launches, a: Node, b: Node) -> bool:
    """BLAS computes only half of a matrix times its own transpose."""
    if not a.dtype.is_float:
        return True
    if a.dtype.is_half or len(a.shape) != 2 or a.shape != b.shape[::-1]:
        return False
    launches.schedule.evaluate([a, b])
    return a.register is b.register and is_same_layout(a.layout, transposed(b).layout)


def product(launches: Launches, a: Node, b: Node) -> Node:
    """`a @ b` in float32 or float64, for two floats of two axes or more."""
    rows, columns = a.shape[-2], b.shape[-1]
    # Only the right operand is converted in registers, so that is the place of large weights.
    if a.dtype.is_half and columns <= _FEW_COLUMNS and rows > _TALL_RATIO * max(columns, 8):
        return transposed(_product(launches, transposed(b), transposed(a)))
    return _product(launches, a, b)


def _product(launches: Launches, a: Node, b: Node) -> Node:
    a = graph.cast(a, dtypes.widened(a.dtype))
    launches.schedule.evaluate([a, b])
    a = launches.stored(a, last=(-1, -2))
    batch: Any = common_shape(a.shape[:-2], b.shape[:-2]) if b.shape[2:] else ()
    if batch:
        a, b = [graph.broadcast(x, (*batch, *x.shape[-2:])) for x in (a, b)]
    shape = (*a.shape[:-1], b.shape[-1])
    whole = Contraction(a, b, len(batch), lambda layout: layout)
    return launches.product("matmul", shape, tuple(range(len(shape))), a.dtype, [whole])
