"""The kernels that a graph takes, cached by the graph's structure."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from trivet.fusion.generator import Generator, Program
from trivet.fusion.kernel import Kernel
from trivet.fusion.plan.graph import Node
from trivet.fusion.plan.grouping import Grouping, is_short_reduction
from trivet.fusion.plan.lowering import Lowering
from trivet.fusion.plan.symbols import Symbol, spelled
from trivet.fusion.plan.values import Description, read_descriptions
from trivet.types.dtypes import DType
from trivet.types.layout import Layout

_GRAPHS_KEPT = 2048
_PROGRAMS_KEPT = 1024
_WIDE = 64  # fewer elements gain nothing from wide accesses
_WORTH_A_GUARD = 1 << 16  # elements, on which wide accesses repay a plan for each alignment


class Step(NamedTuple):
    """One launch. Values are named by slot: their position in the graph's description."""

    kernel: Kernel
    sizes: list[int]
    operations: tuple[str, ...]
    program: Program
    outputs: list[tuple[int, Layout, DType, int]]
    """The slot of each, its layout and dtype, and how many elements it has."""
    buffers: list[int]
    scalars: list[int]
    checks: list[int]
    reusable: dict[int, int]
    """For outputs, an input whose memory they can take if nothing else needs it."""


class Planner:
    """Groups and compiles for one generator."""

    def __init__(self, generator: Generator, needs_alignment: bool) -> None:
        self.generator, self._needs_alignment = generator, needs_alignment
        self._steps = functools.lru_cache(_GRAPHS_KEPT)(self._make_steps)
        self.program = functools.lru_cache(_PROGRAMS_KEPT)(generator.compile)

    def steps(self, nodes: list[Node], wanted: set[Node]) -> tuple[list[Step], list[Any]]:
        """How to store the wanted ones among `nodes`, which is a whole graph, inputs first.

        The second list has the node or number in each slot.
        """
        key, held = _describe(nodes, wanted, self._aligned(nodes))
        return self._steps(key), held

    def short_reductions(self, nodes: list[Node]) -> set[Node]:
        """The reductions in a whole graph that a kernel could unroll."""
        key, held = _describe(nodes, (), ())
        values = read_descriptions(key, self.generator)
        return {held[v.slot] for v in values if v.slot < len(held) and is_short_reduction(v)}

    def _aligned(self, nodes: list[Node]) -> set[Node]:
        """Slices share one flag, as a flag each would double the kernels with every slice."""
        stored = [node for node in nodes if node.op == "stored"] if self._needs_alignment else []
        wholes = {node for node in stored if _is_whole(node)}
        parts = [node for node in stored if node not in wholes and node.reach >= _WIDE]
        aligned = set(filter(_is_aligned, wholes))
        return aligned.union(parts) if all(map(_is_aligned, parts)) else aligned

    def _make_steps(self, key: Sequence[Description]) -> list[Step]:
        steps = []
        for group in reversed(Grouping(read_descriptions(key, self.generator)).groups):
            results = [store.value for store in group.stores if store.value.op != "stored"]
            lowered = Lowering(group, self.generator, self._needs_alignment)
            kernel = self.generator.adapted(lowered.kernel, lowered.sizes)
            slots, made = [v.slot for v in lowered.buffers], {v.slot for v in results}
            pairs = [(slots[new], slots[old]) for new, old in kernel.may_overwrite().items()]
            steps.append(
                Step(
                    kernel,
                    lowered.sizes,
                    lowered.operations,
                    self.program(kernel),
                    [(v.slot, Layout(v.shape, v.strides, 0), v.dtype, v.size) for v in results],
                    slots,
                    [value.slot for value in lowered.scalars],
                    [value.slot for value in lowered.checks],
                    {new: old for new, old in pairs if new in made},
                )
            )
        return steps


def _is_whole(node: Node) -> bool:
    """Whether it starts its memory and fills it, but perhaps for some padding."""
    offset, count = node.layout.offset, node.register.count
    if type(offset) is not int or offset:
        return False
    is_fixed = type(node.reach) is int and type(count) is int
    return 8 * node.reach > 7 * count if is_fixed else node.reach == count


def _is_aligned(node: Node) -> bool:
    excess: Any = (node.register.misalignment + node.layout.offset * node.dtype.itemsize) % 16
    return (type(excess) is not Symbol or node.reach >= _WORTH_A_GUARD) and excess == 0


def _describe(
    nodes: list[Node], wanted: Collection[Node], aligned: Collection[Node]
) -> tuple[tuple[Any, ...], list[Any]]:
    """The graph as plain tuples in the form of `Description`, and the node or number of each."""
    entries: list[Any] = []
    held: list[Any] = []
    slots: dict[Node, int] = {}
    places: dict[Hashable, int] = {}
    targets = {node.inputs[0] for node in nodes if node.op == "put"}
    for node in nodes:
        op, detail = node.op, node.detail
        inputs: tuple[int, ...] = ()
        if op == "stored":
            detail = node.layout.strides, node in aligned
            # Two views of one place are loaded once, unless they meet there only by chance.
            if node not in targets:
                place = node.register, *node.layout[:2], spelled(node.layout.offset)
                slots[node] = places.setdefault(place, len(entries))
                if slots[node] < len(entries):
                    continue
        elif op == "constant":
            if node not in wanted:
                continue
            op, detail, inputs = "copy", None, (len(entries),)
            entries.append(("constant", node.shape, node.dtype, (), None, False))
            held.append(node.detail)
        for source in node.inputs:
            if source.op == "constant":
                # A slot for each use, or two scalars that happen to be equal would make a new plan.
                inputs += (len(entries),)
                entries.append(("constant", source.shape, source.dtype, (), None, False))
                held.append(source.detail)
            else:
                inputs += (slots[source],)
        slots[node] = len(entries)
        entries.append((op, node.shape, node.dtype, inputs, detail, node in wanted))
        held.append(node)
    return tuple(entries), held
