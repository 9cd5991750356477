"""Plans work on the elements that a mask selects.

`x[mask]` is a gather by the mask's true positions, which a library finds when a kernel needs them.
Where such work goes back through its mask or into a reduction, it is done on the whole arrays
instead, unless few elements are selected.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Protocol

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import PARTS, Node, postorder, settle, sources_of
from trivet.fusion.plan.opening import BINARY, COMPARISONS, UNARY
from trivet.fusion.plan.overlap import is_same_place
from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.layout import Shape

_ELEMENTWISE = {*UNARY, *BINARY, *COMPARISONS, *PARTS, "where", "cast", "bitcast", "make_complex"}
SPARSE_RATIO = 16  # with fewer than one element in so many selected, most cache lines are skipped


class Scheduler(Protocol):
    """What masked work needs of the plan that it is part of."""

    def evaluate(self, targets: Sequence[Node]) -> None: ...

    def call(
        self, picked: int, name: str, types: Sequence[tuple[Shape, DType]], *args: Any
    ) -> Node: ...

    def put(self, write: Node, whole: Node, *, is_last: bool = True) -> Node: ...


class Compactions:
    def __init__(self, plan: Scheduler, position: DType) -> None:
        self._plan, self._position = plan, position
        self._masks: dict[Node, Node] = {}
        """For the true positions of each mask, that mask."""
        self._wholes: dict[Node, Node] = {}
        """For each selection of single elements, the value that they are taken from."""

    def _positions(self, mask: Node, count: int) -> Node:
        settle(mask)
        for positions, known in self._masks.items():
            if known is mask or (is_same_place(known, mask) and known.block == mask.block):
                return positions
        positions = Node("true_positions", (count,), self._position, (mask,))
        self._masks[positions] = mask
        return positions

    def find_positions(self, targets: Sequence[Node]) -> None:
        """Store the true positions that these depend on, since no kernel computes them."""
        if self._masks:
            for node in postorder(targets, sources_of):
                if node.op == "true_positions":
                    types = [(node.shape, node.dtype)]
                    found = self._plan.call(0, node.op, types, *node.inputs, node.size)
                    node.store(found.register, found.layout, found.block)

    def compact(self, x: Node, mask: Node, count: int) -> Node:
        """`x[mask]`, for a mask of the leading axes."""
        row = x.shape[len(mask.shape) :]
        selected = graph.gather(graph.reshape(x, (mask.size, *row)), [self._positions(mask, count)])
        if not row:
            self._wholes[selected] = x
        return selected

    def expand(self, x: Node, mask: Node, values: Node) -> Node:
        """A copy of `x` after `x[mask] = values`, for a full mask and a vector of values."""
        positions = self._positions(mask, values.size)
        if (found := self._on_whole(values)) and found[1] is positions:
            return graph.elementwise("where", mask, found[0], x)
        self._plan.evaluate([result := graph.copy(x, row_major=True)])
        flat, always = graph.reshape(result, (x.size,)), graph.constant(True, dtypes.bool)
        return self._plan.put(graph.put(flat, values, always, [positions]), result)

    def terms(self, x: Node, kind: str, dtype: DType) -> Node | None:
        """A whole array whose reduction is that of the vector `x`, if that is the quicker way."""
        if (found := self._on_whole(x)) is None:
            return None
        whole, positions = found
        nothing = graph.identity(kind, dtypes.part_of(dtype))
        return graph.elementwise("where", self._masks[positions], graph.cast(whole, dtype), nothing)

    def _on_whole(self, x: Node) -> tuple[Node, Node] | None:
        """If `x` is elementwise work on selections by one dense mask, that work on all elements.

        The mask's true positions come with it.
        """
        if not self._wholes or len(x.shape) != 1:
            return None
        nodes = postorder([x], lambda n: n.inputs if n.shape and n.op in _ELEMENTWISE else ())
        selections = [node for node in nodes if node.op == "gather" and node in self._wholes]
        if len({node.inputs[1] for node in selections}) != 1:
            return None
        positions = selections[0].inputs[1]
        shape = self._masks[positions].shape
        if SPARSE_RATIO * positions.size < math.prod(shape):
            return None
        wholes = {node: self._wholes[node] for node in selections}
        for node in nodes:
            if not node.shape:
                wholes[node] = node
            elif node.op == "constant":
                wholes[node] = graph.constant(node.detail, node.dtype, shape)
            elif node.op in _ELEMENTWISE and not node.detail:
                inputs = tuple([wholes[source] for source in node.inputs])
                wholes[node] = Node(node.op, shape, node.dtype, inputs)
            elif node not in wholes:
                return None
        return wholes[x], positions
