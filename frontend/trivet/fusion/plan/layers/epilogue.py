"""The elementwise work that a product's kernel does on each result before it is stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trivet.fusion.kernel import Instruction
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node, postorder, settle
from trivet.fusion.plan.layers.contraction import Contraction
from trivet.fusion.plan.opening import BINARY, COMPARISONS, UNARY
from trivet.fusion.record.tape import Entry
from trivet.types.layout import Layout, inverse, is_same_layout, row_major

_FUSED = frozenset({*UNARY, *BINARY, *COMPARISONS, "where", "cast"}) - {"copy"}
_VIEWS = ("reshape", "permute")
_MOST_NODES = 48
_SMALL_RATIO = 8  # an operand so much smaller than the product costs little to store first


class _Member(NamedTuple):
    layout: Layout
    """Where it would lie in the product's memory."""
    undo_views: Callable[[Layout], Layout | None]
    """From a layout of its shape to one of the product's."""
    operands: dict[Node, tuple[Node, Layout]]
    """For its inputs from elsewhere: what to store, and its layout over the product."""


class PendingProduct:
    """A product that waits to be launched for as long as elementwise work is its only use."""

    def __init__(self, name: str, node: Node, layout: Layout, parts: Sequence[Contraction]) -> None:
        self.name, self.node, self.layout, self.parts = name, node, layout, parts
        self.members = {node: _Member(layout, lambda same: same, {})}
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
        if node not in members or len(members) > _MOST_NODES:
            return False
        self.members, self.result = members, graph.view_chain(node)[-1]
        return True

    def _member(self, node: Node, members: dict[Node, _Member]) -> _Member | None:
        sources = [source for source in node.inputs if source in members]
        layout, undo_views, _ = members[sources[0]]
        if node.op == "permute":
            back = inverse(node.detail)
            return _Member(layout.permuted(node.detail), lambda x: undo_views(x.permuted(back)), {})
        if node.op == "reshape":
            moved, shape = layout.reshaped(node.shape), layout.shape
            return moved and _Member(
                moved, lambda x: (y := x.reshaped(shape)) and undo_views(y), {}
            )
        if node.op not in _FUSED or node.shape != layout.shape:
            return None
        if not all(is_same_layout(members[source].layout, layout) for source in sources):
            return None
        operands = {}
        for source in node.inputs:
            if source not in members and source.op != "constant":
                is_small = _SMALL_RATIO * source.size <= node.size
                own = source.layout if settle(source) else row_major(source.shape)
                spread = undo_views(own.broadcast(node.shape))
                if not (spread and (is_small or settle(source)) and self._reads(spread, is_small)):
                    return None
                stored = source if settle(source) else graph.copy(source, row_major=True)
                operands[source] = stored, spread
        return _Member(layout, undo_views, operands)

    def _reads(self, operand: Layout, is_small: bool) -> bool:
        """Whether the kernel can, at little cost."""
        parts = [part.part_of(operand) for part in self.parts]
        return all(part and (is_small or part.strides[-1] in (0, 1)) for part in parts)

    def epilogue(self) -> tuple[list[Instruction], list[tuple[Node, Layout]], list[Any]]:
        """The instructions, their operands and their numbers."""
        instructions: list[Instruction] = []
        operands: list[tuple[Node, Layout]] = []
        numbers: list[Any] = []

        def add(op: str, like: Node, args: Sequence[int] = (), detail: Any = None) -> int:
            instructions.append(Instruction(op, like.dtype, tuple(args), detail, 0))
            return len(instructions) - 1

        def argument(source: Node, user: Node) -> int:
            if source in self.members:
                return positions[source]
            if source.op == "constant":
                numbers.append(source.detail)
                return add("scalar", source, detail=len(numbers) - 1)
            operands.append(self.members[user].operands[source])
            return add("load", source, detail=len(operands) - 1)

        positions = {self.node: add("product", self.node)}
        for node in postorder([self.result], lambda n: [s for s in n.inputs if s in self.members]):
            if args := [argument(source, node) for source in node.inputs]:
                positions[node] = args[0] if node.op in _VIEWS else add(node.op, node, args)
        return instructions, operands, numbers
