"""Writes a schedule as straight-line Python: allocations, launches and library calls."""

from __future__ import annotations

import functools
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trivet.backend.verdicts import Report
from trivet.core.codegen import Source
from trivet.core.profiling import KernelRecord, record_allocation, record_kernel
from trivet.fusion.generator import Generator, Launch, Memory
from trivet.fusion.plan.events import Block, KernelLaunch, LibraryCall
from trivet.fusion.plan.graph import Node, Register
from trivet.fusion.plan.planner import Step
from trivet.fusion.plan.symbols import Symbol, Variable, simplest, spelled
from trivet.fusion.plan.traffic import bytes_moved
from trivet.fusion.record.tape import Cell
from trivet.fusion.run.lifetimes import Lifetimes, Moment, is_light

_UNSHARED = 2  # the references to a memory that only one variable holds, during the count


class Runtime(NamedTuple):
    """What a plan's code calls."""

    generator: Generator
    chain: Callable[[Sequence[Launch]], Launch] | None
    call: Callable[..., Sequence[Memory]]
    """Takes a slot, a name, the layout and dtype of each result, and the arguments."""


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
            return f"{item.column}[{item.row}]"
        if type(item) is Node:
            parts = self.memory(item.register), self.spell(item.layout), self.spell(item.dtype)
            return f"[{', '.join(parts)}]"
        if not _varies(item):
            return self.source.name(_fixed(item))
        listed = "".join(f"{self.spell(part)}, " for part in item)
        if type(item) in (tuple, list):
            return f"({listed})" if type(item) is tuple else f"[{listed}]"
        return f"{self.source.name(tuple.__new__)}({self.source.name(type(item))}, ({listed}))"

    def body(
        self, blocks: Sequence[Block], empties: Sequence[Register], reports: bool
    ) -> list[str]:
        """The variable `done` counts the blocks that are complete."""
        lines = self._freeing([(-1, 0)])
        lines += [line for register in empties for line in self._allocation(register, False)]
        numbered = enumerate(blocks)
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
        lines = [line for register in event.made for line in self._allocation(register, reports)]
        lines += self._launches([event])
        if reports:
            memories = ", ".join([self.memory(node.register) for node in event.buffers])
            sizes = self.spell(event.step.sizes)
            lines.append(f"{name(_report)}({name(event.step)}, {sizes}, [{memories}])")
        return lines + self._bequeathed(event.made)

    def _joint(self, blocks: list[tuple[int, Any]]) -> list[str]:
        """Small launches in a row. Nothing can fail after their allocations, so those come first."""
        events = [event for _, block in blocks for event in block]
        made = [register for event in events for register in event.made]
        lines = [line for register in made for line in self._allocation(register, False)]
        for is_fixed, run in itertools.groupby(events, lambda e: not _varies(e.step.sizes)):
            for together in [list(run)] if is_fixed and self._runtime.chain else zip(run):
                lines += self._launches(together)
        moments = [(number, at) for number, block in blocks for at in range(len(block))]
        done = f"done = {blocks[-1][0] + 1}"
        return [*lines, done, *self._bequeathed(made), *self._freeing(moments)]

    def _launches(self, events: Sequence[KernelLaunch]) -> list[str]:
        name, first = self.source.name, events[0].step
        if _varies(first.sizes):
            launch = f"{name(first.program.bind)}({self.spell(first.sizes)})"
        else:
            bound = [event.step.program.bind(_fixed(event.step.sizes)) for event in events]
            launch = name(self._runtime.chain(bound) if bound[1:] else bound[0])  # type: ignore[misc]
        addresses = [self._address(node) for event in events for node in event.buffers]
        scalars = [self.spell(scalar) for event in events for scalar in event.scalars]
        checks = [
            f"{name(Report)}({', '.join(map(self.spell, check))})"
            for event in events
            for check in event.checks
        ]
        lists = [f"[{', '.join(each)}]" for each in (addresses, scalars, checks)]
        return [f"{launch}({', '.join(lists)})"]

    def _address(self, node: Node) -> str:
        gap = self.spell(node.layout.offset * node.dtype.itemsize)
        return f"{self.memory(node.register)}.address" + f" + {gap}" * (gap != "0")

    def _allocation(self, register: Register, reports: bool) -> list[str]:
        name, new, count = self.source.name, self.memory(register), self.spell(register.count)
        allocate = self._runtime.generator.allocate
        allocate = functools.partial(_counted, allocate) if reports else allocate
        fresh = f"{name(allocate)}({count}, {name(register.dtype)})"
        if (heir_to := self._lifetimes.heirs.get(register)) is None:
            return [f"{new} = {fresh}"]
        old = self.memory(heir_to)
        if heir_to not in self._foreign:
            return [f"{new} = {old}"]
        is_spent = f"{name(sys.getrefcount)}({old}) == {_UNSHARED} and not {old}.is_shared"
        fits = f"{old}.nbytes == {count} * {register.dtype.itemsize}"
        return [f"{new} = {old} if {is_spent} and {fits} else {fresh}"]

    def _bequeathed(self, made: Sequence[Register]) -> list[str]:
        heirs = self._lifetimes.heirs
        return [f"del {self.memory(heirs[register])}" for register in made if register in heirs]

    def _freeing(self, moments: Sequence[Moment]) -> list[str]:
        freed = self._lifetimes.freed
        return [f"del {self.memory(register)}" for at in moments for register in freed[at]]


def _is_light(block: Block) -> bool:
    return all(type(event) is KernelLaunch and all(map(is_light, event.made)) for event in block)


def _varies(item: Any) -> bool:
    if isinstance(item, tuple | list) and type(item) is not Cell:
        return any(map(_varies, item))
    return type(simplest(item)) in (Symbol, Cell, Node)


def _fixed(item: Any) -> Any:
    """The item with ints for its symbols, all of which guards have fixed."""
    if isinstance(item, tuple):
        return tuple.__new__(type(item), map(_fixed, item))
    return list(map(_fixed, item)) if type(item) is list else simplest(item)


def _counted(allocate: Callable[..., Memory], *request: Any) -> Memory:
    memory = allocate(*request)
    record_allocation(memory, memory.nbytes)
    return memory


def _report(step: Step, sizes: list[int], memories: list[Memory]) -> None:
    moved = bytes_moved(step.kernel, sizes, memories)
    record_kernel(KernelRecord(step.kernel.name, step.operations, step.program.source, *moved))
