"""Matrix products that are better done another way than they are written."""

from __future__ import annotations

import math
from collections.abc import Callable

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.types import dtypes

_MANY_ROWS = 16


def transposed(x: Node) -> Node:
    """With its last two axes swapped."""
    rank = len(x.shape)
    order = *range(rank - 2), rank - 1, rank - 2
    return x.inputs[0] if x.op == "permute" and x.detail == order else graph.permute(x, order)


def as_rows(x: Node) -> Node:
    return x if len(x.shape) == 2 else graph.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def with_bias(product: Node, bias: Node | None) -> Node:
    """In the type of the product, which may be wider."""
    return graph.elementwise("add", product, graph.cast(bias, product.dtype)) if bias else product


def is_one_product(a: Node, b: Node) -> bool:
    """Whether a batch of rows meets one matrix, and they can be taken for the rows of another."""
    if len(a.shape) < 3 or len(b.shape) > 2:
        return False
    return (
        not graph.settle(a) or a.layout.reshaped((a.size // a.shape[-1], a.shape[-1])) is not None
    )


def as_reduction(a: Node, b: Node, evaluate: Callable[[list[Node]], None]) -> Node | None:
    """A product with a single row or column as a sum, which fuses with other work."""
    if a.dtype.is_complex or (a.shape[-2] != 1 and b.shape[-1] != 1):
        return None
    left, right = [graph.cast(x, dtypes.widened(a.dtype)) for x in (a, b)]
    vector, matrix, depth = (left, b, -2) if a.shape[-2] == 1 else (right, a, -1)
    is_row_by_row = graph.settle(matrix) and matrix.layout.strides[depth] == 1
    if is_row_by_row and matrix.size >= _MANY_ROWS * vector.size:
        evaluate([vector])  # or it would be computed again for each row
    return summed_product(left, right)


def summed_product(a: Node, b: Node) -> Node:
    """That of halves is in float32."""
    left, right = [graph.cast(x, dtypes.widened(a.dtype)) for x in (a, b)]
    left = graph.reshape(left, (*a.shape, 1))
    right = graph.reshape(right, (*b.shape[:-2], 1, *b.shape[-2:]))
    terms = graph.elementwise("multiply", left, right)
    return graph.reduce("sum", terms, (len(terms.shape) - 2,))
