"""Matrix products that are better done another way than they are written."""

from __future__ import annotations

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.plan.lowering import MOST_PLACES
from trivet.types import dtypes

_LARGE_MATRIX = 1 << 19  # elements
_WIDE_MATRIX = 128  # columns


def is_one_product(a: Node, b: Node) -> bool:
    """Whether a batch of rows meets one matrix, and they can be taken for the rows of another."""
    if len(a.shape) < 3 or len(b.shape) > 2:
        return False
    return (
        not graph.settle(a) or a.layout.reshaped((a.size // a.shape[-1], a.shape[-1])) is not None
    )


def is_thin(a: Node, b: Node) -> bool:
    """Whether a few rows meet a large matrix, which a library would spend its time repacking."""
    if len(a.shape) != 2 or len(b.shape) != 2 or not 1 < a.shape[0] <= MOST_PLACES:
        return False
    is_large = b.size >= _LARGE_MATRIX and b.shape[1] >= _WIDE_MATRIX
    return is_large and graph.settle(b) and b.layout.strides[1] == 1


def as_reduction(a: Node, b: Node) -> Node | None:
    """A thin product, or one with a single row or column, as a sum that fuses with other work."""
    if a.dtype.is_complex or (a.shape[-2] != 1 and b.shape[-1] != 1 and not is_thin(a, b)):
        return None
    wide = dtypes.widened(a.dtype)
    left = graph.reshape(graph.cast(a, wide), (*a.shape, 1))
    right = graph.reshape(graph.cast(b, wide), (*b.shape[:-2], 1, *b.shape[-2:]))
    terms = graph.elementwise("multiply", left, right)
    return graph.cast(graph.reduce("sum", terms, (len(terms.shape) - 2,)), a.dtype)
