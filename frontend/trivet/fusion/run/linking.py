"""Writes a schedule as straight-line Python: allocations, launches and library calls."""

from __future__ import annotations

import functools
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from trivet.backend.verdicts import Report
from trivet.core.codegen import Source
from trivet.core.profiling import KernelRecord, record_allocation, record_kernel
from trivet.fusion.generator import Generator, Launch, Memory
from trivet.fusion.plan.events import Block, KernelLaunch, LibraryCall, fixed, varies
from trivet.fusion.plan.graph import Node, Register
from trivet.fusion.plan.planner import Step
from trivet.fusion.plan.symbols import Symbol, Variable, simplest, spelled
from trivet.fusion.plan.traffic import bytes_moved
from trivet.fusion.record.tape import Cell
from trivet.fusion.run.graphs import GraphPool, SegmentRunner
from trivet.fusion.run.lifetimes import Lifetimes, Moment, is_light
from trivet.fusion.run.segments import Segment

_UNSHARED = 2  # the references to a memory that only one variable holds, during the count


class Runtime(NamedTuple):
    """What a plan's code calls."""

    generator: Generator
    chain: Callable[[Sequence[Launch]], Launch] | None
    call: Callable[..., Sequence[Memory]]
    """Takes a slot, a name, the layout and dtype of each result, and the arguments."""
    graphs: GraphPool | None


class Linker:
    """Register `n` has its memory in the variable `m{n}`."""

    def __init__(self, runtime: Runtime, lifetimes: Lifetimes, inputs: Sequence[Register]) -> None:
        self._runtime, self._lifetimes, self._inputs = runtime, lifetimes, inputs
        self.source = Source("plan", "tape, interrupts, rescue, symbols")
        self.needed: set[Variable] = set()
        """The variables that the code reads."""
        self._numbers: dict[Register, int] = defaultdict(itertools.count().__next__)
        self._foreign = set(inputs)

    def memory(self, register: Register) -> str:
        return f"m{self._numbers[register]}"

    def place(self, node: Node) -> str:
        return f"({self.memory(node.register)}, {self.spell(node.layout)})"

    def spell(self, item: Any) -> str:
        """An expression for an argument, in which there may be symbols and cells of the tape."""
        if type(item := simplest(item)) in (int, Symbol):
            return spelled(item, self.needed)
        if type(item) is Cell:
            return f"{item.column}[{item.row}]{item.attribute}"
        if type(item) is Node:
            parts = self.memory(item.register), self.spell(item.layout), self.spell(item.dtype)
            return f"[{', '.join(parts)}]"
        if not varies(item):
            return self.source.name(fixed(item))
        listed = "".join(f"{self.spell(part)}, " for part in item)
        if type(item) in (tuple, list):
            return f"({listed})" if type(item) is tuple else f"[{listed}]"
        return f"{self.source.name(tuple.__new__)}({self.source.name(type(item))}, ({listed}))"

    def body(
        self,
        blocks: Sequence[Block],
        empties: Sequence[Register],
        segments: Sequence[range],
        reports: bool,
    ) -> list[str]:
        """The variable `done` counts the blocks that are complete, once the empties are there."""
        lines = [self._allocation(register, False) for register in empties]
        lines += ["done = 0", *self._freeing([(-1, 0)])]
        numbered, start = list(enumerate(blocks)), 0
        for run in segments:
            lines += self._plain(numbered[start : run.start], reports)
            lines += self._graphed(Segment(blocks, run, self._lifetimes.ends), run.stop)
            lines += [f" {line}" for line in self._plain(numbered[run.start : run.stop], reports)]
            start = run.stop
        return lines + self._plain(numbered[start:], reports)

    def _graphed(self, segment: Segment, done: int) -> list[str]:
        """An `if` that runs the segment as a graph, up to its `else`."""
        assert self._runtime.graphs
        name, runner = self.source.name, SegmentRunner(segment, self._runtime.graphs)
        cells = [
            self._address(argument) if type(argument) is Node else self.spell(argument)
            for tabled in segment.tabled
            for argument in tabled.values()
        ]
        operands = _listed(map(self.memory, segment.operands))
        extents = _listed(map(self.spell, segment.extents))
        copied = _listed(map(self.memory, segment.copied_out))
        checks = _listed(self._checks(segment.launches))
        allocations = [
            f" {self.memory(new)} = {self._room(new, self._lifetimes.ancestor(new, segment.spent))}"
            for new in segment.results
        ]
        return [
            "interrupts.allow()",
            f"if graph := {name(runner.graph_for)}({operands}, {extents}):",
            *allocations,
            f" graph.run({operands}, {copied}, {_listed(cells)}, {checks})",
            f" done = {done}",
            *[f" del {self.memory(register)}" for register in segment.spent],
            "else:",
        ]

    def _plain(self, numbered: Sequence[tuple[int, Block]], reports: bool) -> list[str]:
        lines = []
        for is_joint, group in itertools.groupby(numbered, lambda each: _is_light(each[1])):
            if is_joint and not reports:
                lines += self._joint(list(group))
                continue
            for number, block in group:
                lines.append("interrupts.allow()")
                for at, event in enumerate(block):
                    lines += self._event(event, reports) + self._freeing([(number, at)])
                lines.append(f"done = {number + 1}")
        return lines

    def _event(self, event: KernelLaunch | LibraryCall, reports: bool) -> list[str]:
        name = self.source.name
        if isinstance(event, LibraryCall):
            self._foreign.update(event.made)
            made = [self.memory(register) for register in event.made]
            layouts = self.spell([(node.layout, node.dtype) for node in event.results])
            args = ", ".join(
                [str(event.slot), name(event.name), layouts, *map(self.spell, event.args)]
            )
            counted = [f"{name(record_allocation)}({m}, {m}.nbytes)" for m in made if reports]
            return [f"[{', '.join(made)}] = {name(self._runtime.call)}({args})", *counted]
        lines = [self._allocation(register, reports) for register in event.made]
        lines += self._launches([event])
        if reports:
            memories = ", ".join([self.memory(node.register) for node in event.buffers])
            sizes, moved = self.spell(event.step.sizes), self.spell(event.moved)
            lines.append(f"{name(_report)}({name(event.step)}, {sizes}, [{memories}], {moved})")
        return lines + self._bequeathed(event.made)

    def _joint(self, blocks: list[tuple[int, Any]]) -> list[str]:
        """Small launches in a row. Their allocations come first, so that they can be chained."""
        events = [event for _, block in blocks for event in block]
        made = [register for event in events for register in event.made]
        lines = [self._allocation(register, False) for register in made]
        # A kernel that fails to load must not have those before it run again.
        owners, launched = [number for number, block in blocks for _ in block], 0
        for is_fixed, run in itertools.groupby(events, lambda e: not varies(e.step.sizes)):
            for together in [list(run)] if is_fixed and self._runtime.chain else zip(run):
                lines += [f"done = {owners[launched]}", *self._launches(together)]
                launched += len(together)
        moments = [(number, at) for number, block in blocks for at in range(len(block))]
        done = f"done = {blocks[-1][0] + 1}"
        return [*lines, done, *self._bequeathed(made), *self._freeing(moments)]

    def _launches(self, events: Sequence[KernelLaunch]) -> list[str]:
        name, first = self.source.name, events[0].step
        if varies(first.sizes):
            launch = f"{name(first.program.bind)}({self.spell(first.sizes)})"
        else:
            bound = [event.step.program.bind(fixed(event.step.sizes)) for event in events]
            launch = name(self._runtime.chain(bound) if bound[1:] else bound[0])  # type: ignore[misc]
        addresses = [self._address(node) for event in events for node in event.buffers]
        scalars = [self.spell(scalar) for event in events for scalar in event.scalars]
        lists = map(_listed, (addresses, scalars, self._checks(events)))
        return [f"{launch}({', '.join(lists)})"]

    def _checks(self, events: Sequence[KernelLaunch]) -> list[str]:
        return [
            f"{self.source.name(Report)}({', '.join(map(self.spell, check))})"
            for event in events
            for check in event.checks
        ]

    def _address(self, node: Node) -> str:
        gap = self.spell(node.layout.offset * node.dtype.itemsize)
        return f"{self.memory(node.register)}.address" + f" + {gap}" * (gap != "0")

    def _allocation(self, register: Register, reports: bool) -> str:
        heir_to = self._lifetimes.heirs.get(register)
        return f"{self.memory(register)} = {self._room(register, heir_to, reports)}"

    def _room(self, register: Register, heir_to: Register | None, reports: bool = False) -> str:
        """An expression for the register's memory, which is the other's if that can be."""
        name, count = self.source.name, self.spell(register.count)
        allocate = self._runtime.generator.allocate
        allocate = functools.partial(_counted, allocate) if reports else allocate
        fresh = f"{name(allocate)}({count}, {name(register.dtype)})"
        if heir_to is None:
            return fresh
        old = self.memory(heir_to)
        if heir_to not in self._foreign:
            return old
        is_spent = f"{name(sys.getrefcount)}({old}) == {_UNSHARED} and not {old}.is_shared"
        fits = f"{old}.nbytes == {count} * {register.dtype.itemsize}"
        return f"{old} if {is_spent} and {fits} else {fresh}"

    def _bequeathed(self, made: Sequence[Register]) -> list[str]:
        heirs = self._lifetimes.heirs
        return [f"del {self.memory(heirs[register])}" for register in made if register in heirs]

    def _freeing(self, moments: Sequence[Moment]) -> list[str]:
        freed = self._lifetimes.freed
        return [f"del {self.memory(register)}" for at in moments for register in freed[at]]


def _listed(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _is_light(block: Block) -> bool:
    return all(type(event) is KernelLaunch and all(map(is_light, event.made)) for event in block)


def _counted(allocate: Callable[..., Memory], *request: Any) -> Memory:
    memory = allocate(*request)
    record_allocation(memory, memory.nbytes)
    return memory


def _report(step: Step, sizes: list[int], memories: list[Memory], moved: Any) -> None:
    moved = moved or bytes_moved(step.kernel, sizes, memories)
    record_kernel(KernelRecord(step.kernel.name, step.operations, step.program.source, *moved))
