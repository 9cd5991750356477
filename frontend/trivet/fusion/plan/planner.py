"""The launches that a graph takes, cached by the graph's structure."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from trivet.fusion.generator import Generator, Launch, Program
from trivet.fusion.kernel import Kernel
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.plan.grouping import Grouping, is_short_reduction
from trivet.fusion.plan.lowering import Lowering
from trivet.fusion.plan.values import Entry, read_entries
from trivet.types.dtypes import DType
from trivet.types.layout import Layout

_PLANS_KEPT = 2048
_PROGRAMS_KEPT = 1024
_WIDE = 64  # fewer elements gain nothing from wide accesses


class Step(NamedTuple):
    """One launch. Values are named by slot: their position in the plan's key."""

    kernel: Kernel
    sizes: list[int]
    operations: tuple[str, ...]
    program: Program
    launch: Launch
    outputs: list[tuple[int, Layout, DType, int]]
    """The slot of each, its layout and dtype, and how many elements it has."""
    buffers: list[int]
    scalars: list[int]
    checks: list[int]
    finished: list[int]
    """Slots that no later step needs, so that their memory can go."""
    reusable: dict[int, int]
    """For outputs, a finished input whose memory they can take if nothing else needs it."""


class Plan:
    """The launches for every graph with this key."""

    def __init__(self, key: Sequence[Entry], steps: list[Step]) -> None:
        self.key = key
        self.steps = steps
        self.searches = 0
        """How often it was looked up by its key."""
        self.computed = [slot for slot, entry in enumerate(key) if entry[0] not in graph.FREE]
        self.may_reuse = any(step.reusable for step in steps)
        used = {slot for step in steps for slot in step.finished}
        self.unused = [slot for slot in range(len(key)) if slot not in used] if steps[1:] else []
        self.added = [None] * (max(used, default=0) + 1 - len(key))
        """Room for the values that the planner has added."""


class Planner:
    """Plans and compiles for one generator."""

    def __init__(self, generator: Generator) -> None:
        self._generator = generator
        self._plan = functools.lru_cache(_PLANS_KEPT)(self._make_plan)
        self._program = functools.lru_cache(_PROGRAMS_KEPT)(generator.compile)

    def plan(self, nodes: list[Node], wanted: set[Node]) -> tuple[Plan, list[Any]]:
        """How to store the wanted ones among `nodes`, which is a whole graph, inputs first.

        The list has the node or number in each slot.
        """
        key, held = _describe(nodes, wanted)
        return self._plan(key), held

    def short_reductions(self, nodes: list[Node]) -> set[Node]:
        """The reductions in a whole graph that a kernel could unroll."""
        key, held = _describe(nodes, ())
        values = read_entries(key, self._generator)
        return {held[v.slot] for v in values if v.slot < len(held) and is_short_reduction(v)}

    def _make_plan(self, key: Sequence[Entry]) -> Plan:
        steps = []
        needed_later: set[int] = set()
        for group in Grouping(read_entries(key, self._generator)).groups:
            lowered = Lowering(group, self._generator)
            kernel = self._generator.adapted(lowered.kernel, lowered.sizes)
            program = self._program(kernel)
            results = [store.value for store in group.stores if store.value.op != "stored"]
            arguments = [
                [value.slot for value in values]
                for values in (lowered.buffers, lowered.scalars, lowered.checks)
            ]
            finished = {slot for slots in arguments for slot in slots} - needed_later
            needed_later |= finished
            buffers = lowered.buffers
            pairs = [(buffers[new], buffers[old]) for new, old in kernel.may_overwrite().items()]
            reusable = {
                new.slot: old.slot
                for new, old in pairs
                if new in results
                and old.op == "stored"
                and old.slot in finished
                and old.size == new.size
            }
            steps.append(
                Step(
                    kernel,
                    lowered.sizes,
                    lowered.operations,
                    program,
                    program.bind(lowered.sizes),
                    [(v.slot, Layout(v.shape, v.strides, 0), v.dtype, v.size) for v in results],
                    arguments[0],
                    arguments[1],
                    arguments[2],
                    list(finished),
                    reusable,
                )
            )
        return Plan(key, steps[::-1])


def _describe(nodes: list[Node], wanted: Collection[Node]) -> tuple[tuple[Any, ...], list[Any]]:
    """The graph as plain tuples in the form of `Entry`, and the node or number in each slot."""
    entries: list[Any] = []
    held: list[Any] = []
    slots: dict[Node, int] = {}
    # Slices share one flag, as a flag each would double the kernels to compile with every slice.
    parts = {node for node in nodes if node.op == "stored" and not node.is_whole}
    are_aligned = not parts or all(part.address % 16 == 0 for part in parts if part.reach >= _WIDE)
    for node in nodes:
        op, detail = node.op, node.detail
        inputs: tuple[int, ...] = ()
        if op == "stored":
            is_aligned = (
                are_aligned and node.reach >= _WIDE if node in parts else node.address % 16 == 0
            )
            detail = node.layout.strides, is_aligned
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
