"""The elementwise work that a product's kernel does on each result before it is stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trivet.fusion.kernel import Instruction
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node, postorder, settle, sources_of
from trivet.fusion.plan.layers.contraction import Contraction
from trivet.fusion.plan.opening import BINARY, COMPARISONS, UNARY
from trivet.fusion.record.tape import Entry
from trivet.types.layout import Layout, inverse, is_same_layout, row_major

_FUSED = frozenset({*UNARY, *BINARY, *COMPARISONS, "where", "cast"}) - {"copy"}
_MOST_TERMS = 64
_SMALL_RATIO = 8  # an operand so much smaller than the product costs little to store first


class _Member(NamedTuple):
    """A value that the kernel can compute where it has an element of the product."""

    term: Node
    """Its recipe, of nodes that no other launch can store meanwhile."""
    layout: Layout
    """Where it would lie in the product's memory."""
    undo_views: Callable[[Layout], Layout | None]
    """From a layout of its shape to one of the product's."""


def _term(op: str, like: Node, inputs: Sequence[Node] = (), detail: Any = None) -> Node:
    return Node(op, (), like.dtype, tuple(inputs), detail)


class PendingProduct:
    """A product that waits to be launched for as long as elementwise work is its only use."""

    def __init__(self, name: str, node: Node, layout: Layout, parts: Sequence[Contraction]) -> None:
        self.name, self.node, self.layout, self.parts = name, node, layout, parts
        self.members = {node: _Member(_term("product", node), layout, lambda same: same)}
        self.result = node
        """The last member that is no view."""
        self.entry: Entry | None = None
        """The entry whose one use may extend the epilogue."""

    def extend_to(self, node: Node) -> bool:
        """Take in all the work between the result and this node, or none of it."""
        members, first = self.members.copy(), self.node.serial
        for each in postorder([node], lambda n: n.inputs * (n.serial > first and n not in members)):
            if each not in members and any(source in members for source in each.inputs):
                if (member := self._member(each, members)) is None:
                    return False
                members[each] = member
        if node not in members or len(postorder([members[node].term], sources_of)) > _MOST_TERMS:
            return False
        self.members, self.result = members, graph.view_chain(node)[-1]
        return True

    def _member(self, node: Node, members: dict[Node, _Member]) -> _Member | None:
        first, *others = [members[source] for source in node.inputs if source in members]
        term, layout, undo = first
        if node.op == "permute":
            back = inverse(node.detail)
            return _Member(term, layout.permuted(node.detail), lambda x: undo(x.permuted(back)))
        if node.op == "reshape":
            moved, shape = layout.reshaped(node.shape), layout.shape
            return moved and _Member(term, moved, lambda x: (y := x.reshaped(shape)) and undo(y))
        if node.op not in _FUSED or node.shape != layout.shape:
            return None
        if not all(is_same_layout(other.layout, layout) for other in others):
            return None

        def inputs(each: Node) -> Sequence[Node]:
            """Other pending work of this size is taken in too, such as an activation's slope."""
            is_taken = each.op in _FUSED and each.shape == node.shape and each not in members
            return each.inputs if is_taken else ()

        terms: dict[Node, Any] = {}
        for each in postorder([node], inputs):
            if inputs(each):
                terms[each] = _term(each.op, each, [terms[source] for source in each.inputs])
            else:
                terms[each] = members[each].term if each in members else self._operand(each, first)
            if terms[each] is None:
                return None
        return first._replace(term=terms[node])

    def _operand(self, node: Node, beside: _Member) -> Node | None:
        """A load has what to store first, and the layout of that over the product."""
        if node.op == "constant":
            return _term("scalar", node, detail=node.detail)
        is_small = _SMALL_RATIO * node.size <= self.node.size
        own = node.layout if settle(node) else row_major(node.shape)
        spread = beside.undo_views(own.broadcast(beside.layout.shape))
        if not (spread and (is_small or settle(node)) and self._reads(spread, is_small)):
            return None
        stored = node if settle(node) else graph.copy(node, row_major=True)
        return _term("load", node, detail=(stored, spread))

    def _reads(self, operand: Layout, is_small: bool) -> bool:
        """Whether the kernel can, at little cost."""
        parts = [part.part_of(operand) for part in self.parts]
        return all(part and (is_small or part.strides[-1] in (0, 1)) for part in parts)

    def epilogue(self) -> tuple[list[Instruction], list[tuple[Node, Layout]], list[Any]]:
        """The instructions, their operands and their numbers."""
        terms = postorder(
            [self.members[self.node].term, self.members[self.result].term], sources_of
        )
        arguments: dict[str, list[Any]] = {"load": [], "scalar": []}
        instructions = []
        for term in terms:
            listed = arguments.get(term.op, [])
            args = tuple(map(terms.index, term.inputs))
            instructions.append(Instruction(term.op, term.dtype, args, len(listed), 0))
            listed.append(term.detail)
        return instructions, arguments["load"], arguments["scalar"]
