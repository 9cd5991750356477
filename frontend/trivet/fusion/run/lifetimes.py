"""When a plan can let go of each register, and which can take the memory of another."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from trivet.fusion.plan.events import Block, KernelLaunch
from trivet.fusion.plan.graph import Node, Register
from trivet.fusion.plan.symbols import spelled
from trivet.fusion.record.tape import Entry, origin

_MOST_RECYCLED_BYTES = 4 << 20  # a larger block goes back at once, so the peak does not rise

Moment = tuple[float, int]  # a block, and an event in it


def is_light(register: Register) -> bool:
    return register.count * register.dtype.itemsize <= _MOST_RECYCLED_BYTES


class Lifetimes:
    """A register outlives its last use until no failure could leave a recipe that reads it."""

    def __init__(
        self,
        blocks: Sequence[Block],
        inputs: Sequence[Register],
        entries: Sequence[Entry],
        stored: Mapping[Entry, Node],
        live: Sequence[Entry],
        segments: Sequence[range],
    ) -> None:
        self.heirs: dict[Register, Register] = {}
        """For registers that need no allocation, the one whose memory each takes."""
        self.freed: dict[Moment, list[Register]] = defaultdict(list)
        """After each event. What no event needs is under the moment before the first."""
        ends: dict[Register, Moment] = dict.fromkeys(inputs, (-1, 0))
        self.ends = ends
        """The last moment at which each register is needed."""
        for number, block in enumerate(blocks):
            for at, event in enumerate(block):
                ends |= dict.fromkeys(event.registers, (number, at))
        needed_until: dict[Entry, float] = dict.fromkeys(live, math.inf)
        for entry in reversed(entries):
            until = needed_until.get(entry, -1)
            if node := stored.get(entry):
                if until > node.block:
                    last = 0 if until == math.inf else len(blocks[int(until)]) - 1
                    ends[node.register] = max(ends.get(node.register, (-1, 0)), (until, last))
                until = node.block
            # An `item` is parked as its call, even if the call's first result is stored.
            for operand in entry.operands + origin(entry).operands:
                needed_until[operand] = max(needed_until.get(operand, -1), until)
        for register, moment in ends.items():
            self.freed[moment].append(register)
        borders = {border for run in segments for border in (run.start, run.stop)}
        self._find_heirs(blocks, set(inputs), borders)

    def ancestor(self, register: Register, among: Collection[Register]) -> Register | None:
        """The one of these whose memory comes down to the register, so that its address stays."""
        old = self.heirs.get(register)
        while old is not None and old not in among:
            old = self.heirs.get(old)
        return old

    def _find_heirs(
        self, blocks: Sequence[Block], foreign: set[Register], borders: set[int]
    ) -> None:
        """Memory that is foreign, as an input's is, passes on only within a kernel."""
        idle: dict[object, list[tuple[Register, Moment]]] = defaultdict(list)
        for number, block in enumerate(blocks):
            if number in borders:  # a graph has temporaries of its own
                idle.clear()
            for at, event in enumerate(block):
                ending = self.freed[number, at]
                if type(event) is not KernelLaunch:
                    foreign.update(event.made)
                for new in event.made if type(event) is KernelLaunch else ():
                    old, moment = event.reusable.get(new), (number, at)  # type: ignore[union-attr]
                    if old not in ending and (free := idle[_form(new)]):
                        old, moment = free.pop()  # type: ignore[assignment]
                    if old in self.freed[moment]:
                        self.heirs[new] = old
                        self.freed[moment].remove(old)
                for register in ending:
                    if register not in foreign and is_light(register):
                        idle[_form(register)].append((register, (number, at)))


def _form(register: Register) -> object:
    return register.dtype, spelled(register.count)
