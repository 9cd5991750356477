"""Whether a write to one place could change what is read from another."""

from __future__ import annotations

from trivet.fusion.plan.graph import PARTS, VIEWS, Node, postorder, settle, sources_of
from trivet.types.layout import is_same_layout

# The nodes that read their inputs elsewhere than at their own position. One part of a complex
# number may be written before the other is read.
MOVING = VIEWS | {"concat", "gather", "reduce", "fold", "scan", *PARTS}


def is_same_place(a: Node, b: Node) -> bool:
    is_same_register = a.op == b.op == "stored" and a.register is b.register
    return is_same_register and is_same_layout(a.layout, b.layout)


def may_overlap(a: Node, b: Node) -> bool:
    """For stored values. It tells apart those in separate spans, and those that interleave."""
    if a.register is not b.register:
        return False
    steps = [abs(step) for x in (a, b) for n, step in zip(x.shape, x.layout.strides) if n > 1]
    least = min([step for step in steps if step], default=1)
    gap = a.layout.offset - b.layout.offset
    if least > 1 and not any(step % least for step in steps) and gap % least:
        return False
    (a_low, a_high), (b_low, b_high) = _span(a), _span(b)
    # At most one of these is negative. Their product is one guard, whichever span comes first.
    reaches = b_high - a_low - gap, a_high - b_low + gap
    return (2 * reaches[0] + 1) * (2 * reaches[1] + 1) > 0


def _span(x: Node) -> tuple[int, int]:
    """The first and the last of its elements in memory, counted from its offset."""
    extents = [(size - 1) * step for size, step in zip(x.shape, x.layout.strides)]
    return sum(min(extent, 0) for extent in extents), sum(max(extent, 0) for extent in extents)


def to_store_first(write: Node) -> list[Node]:
    """What a `put` must not compute itself, since it would read elements that it has written.

    A kernel may read an element just where it writes it.
    """
    window, *sources = write.inputs
    readers: set[Node] = set()
    for node in postorder(sources, lambda each: () if settle(each) else sources_of(each)):
        if may_overlap(node, window) if node.op == "stored" else readers.intersection(node.inputs):
            readers.add(node)

    def in_step(node: Node) -> bool:
        return node in readers and node.op not in MOVING and node.shape == window.shape

    ends = postorder(sources, lambda node: node.inputs if in_step(node) else ())
    ends = [node for node in ends if node in readers and not (node.inputs and in_step(node))]
    ends = [node for node in ends if not is_same_place(node, window)]
    # A part that is broadcast, such as one row, is cheaper to put aside than the whole value.
    return ends if 2 * sum(node.size for node in ends) <= window.size else sources * bool(ends)
