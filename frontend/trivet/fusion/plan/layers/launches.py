"""Adds the launches of a generator's own kernels to a schedule."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trivet.fusion.layers import Layers, Product
from trivet.fusion.plan import graph
from trivet.fusion.plan.events import KernelLaunch
from trivet.fusion.plan.graph import Node, Register
from trivet.fusion.plan.layers.contraction import Contraction, arranged
from trivet.fusion.plan.layers.epilogue import PendingProduct
from trivet.fusion.plan.opening import Opener
from trivet.fusion.plan.planner import Step
from trivet.fusion.record.tape import Entry
from trivet.types.dtypes import DType
from trivet.types.layout import Axes, Layout, Shape, dense, inverse

if TYPE_CHECKING:
    from trivet.fusion.plan.schedule import Schedule

_UNLISTED = ("product", "load", "scalar")


def view(x: Node, layout: Layout) -> Node:
    """Other elements of a stored value's memory."""
    return graph.stored(x.register, layout, x.block)


def nbytes(x: Node) -> int:
    return min(x.reach, x.register.count) * x.dtype.itemsize


class Launches:
    def __init__(self, schedule: Schedule, opener: Opener, kernels: Layers) -> None:
        self.schedule, self.opener, self.kernels = schedule, opener, kernels
        self._pending: list[PendingProduct] = []

    def stored(self, x: Node, *, last: Sequence[int] = ()) -> Node:
        """`x` in memory. A copy is made unless one of the axes in `last` steps by 1."""
        self.schedule.evaluate([x])
        if not last or any(x.layout.strides[axis] == 1 or x.shape[axis] == 1 for axis in last):
            return x
        return self.in_order(x, tuple(range(len(x.shape))))

    def in_order(self, x: Node, order: Axes) -> Node:
        """A copy whose axes lie in this order, from slowest to fastest."""
        self.schedule.evaluate([copy := graph.copy(graph.permute(x, order), row_major=True)])
        return graph.permute(copy, inverse(order))

    def product(
        self, name: str, shape: Shape, order: Axes, dtype: DType, parts: Sequence[Contraction]
    ) -> Node:
        """The value that the parts make up, with its axes in this order. It is launched later."""
        node = Node("product", shape, dtype, ())
        node.reach = node.size
        self._pending.append(PendingProduct(name, node, dense(shape, order), parts))
        return node

    def follow(self, entry: Entry, node: Node, has_one_use: bool) -> None:
        """Launch the products that a new entry uses, unless one can take it as an epilogue."""
        used = [each for each in self._pending if not each.entry or each.entry in entry.operands]
        if used:
            self._launch(used[:-1])
            if used[-1] in self._pending and used[-1].extend_to(node) and has_one_use:
                used[-1].entry = entry
            else:
                self._launch(used[-1:])

    def launch_products(self) -> None:
        """All other launches come after this, so no other part of the planner meets a product."""
        self._launch(self._pending)

    def _launch(self, products: Sequence[PendingProduct]) -> None:
        due = [each for each in products if each in self._pending]
        others, self._pending = [each for each in self._pending if each not in due], []
        for product in due:  # its operands need none of the others, which may go on waiting
            self._launch_one(product)
        self._pending = others

    def _launch_one(self, product: PendingProduct) -> None:
        instructions, operands, numbers = product.epilogue()
        self.schedule.evaluate([node for node, _ in operands])
        result, dtype, block = product.result, product.node.dtype, len(self.schedule.blocks)
        registers = [Register(result.size, result.dtype)]
        operations = product.name, *[op for op, *_ in instructions if op not in _UNLISTED]
        events = []
        for part in product.parts:
            places: Any = [part.part_of(x) for x in (product.layout, *[x for _, x in operands])]
            space, transposed = arranged(part, places, self.kernels.longest_block)
            terms = math.prod([axis.extent for axis in space.depth])
            if result.dtype is not dtype and terms > space.block and not registers[1:]:
                registers.append(Register(result.size, dtype))
            out, sums = [graph.stored(registers[at], places[0], block) for at in (0, -1)]
            loaded = [view(node, place) for (node, _), place in zip(operands, places[1:])]
            dtypes, epilogue = (dtype, part.right.dtype), tuple(instructions)
            form = Product(product.name, *dtypes, *transposed, part.skips_outside, epilogue)
            program = self.kernels.product(form, space)
            buffers = [part.left, part.right, out, *loaded, sums]
            moved = sum(map(nbytes, [part.left, part.right, *loaded])), nbytes(out)
            events.append(launch(form, space, program, operations, buffers, numbers, moved))
        events[0].made.extend(registers)
        self.schedule.blocks.append([*events])
        result.store(registers[0], product.members[result].layout, block)


def launch(
    form: Any,
    space: Any,
    program: Any,
    operations: tuple[str, ...],
    buffers: list[Node],
    numbers: list[Any],
    moved: tuple[int, int],
) -> KernelLaunch:
    step = Step(form, space, operations, program, [], [], [], [], {})
    return KernelLaunch(step, buffers, numbers, [], [], {}, moved)
