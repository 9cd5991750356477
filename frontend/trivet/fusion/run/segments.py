"""The runs of a plan's blocks that a device graph could hold, and what crosses their borders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from trivet.fusion.plan.events import Block, Event, KernelLaunch, LibraryCall, fixed, varies
from trivet.fusion.plan.graph import Node, Register
from trivet.fusion.run.lifetimes import Moment

_LEAST_LAUNCHES = 8  # fewer cost no more than starting a graph does
_MOST_HELD_BYTES = 64 << 20  # a graph keeps its temporaries, and work this large hides its launches


def find_segments(blocks: Sequence[Block]) -> list[range]:
    """The numbers of the blocks in each. No size changes within one."""
    runs, start, made = [], 0, set[Register]()
    for number, block in enumerate(blocks):
        own = {register for event in block for register in event.made}
        # Only the plan's code can work out an address that moves, so the graph cannot own it.
        shifted = {node.register for node in _buffers(block) if varies(node.layout.offset)}
        if not all(map(_is_steady, block)) or shifted & own:
            runs.append(range(start, number))
            start, made = number + 1, set()
        elif shifted & made:
            runs.append(range(start, number))
            start, made = number, own
        else:
            made |= own
    runs.append(range(start, len(blocks)))
    return [run for run in runs if _repays([event for at in run for event in blocks[at]])]


def _buffers(events: Sequence[Event]) -> list[Node]:
    return [node for event in events if type(event) is KernelLaunch for node in event.buffers]


def _is_steady(event: Event) -> bool:
    if isinstance(event, KernelLaunch):
        return not varies([event.step.sizes, [register.count for register in event.made]])
    return not varies([x.layout if type(x) is Node else x for x in [*event.args, *event.results]])


def _repays(events: Sequence[Event]) -> bool:
    sizes = [fixed(made.count) * made.dtype.itemsize for event in events for made in event.made]
    return len(events) >= _LEAST_LAUNCHES and sum(sizes) <= _MOST_HELD_BYTES


class Segment:
    """A kernel can read an address or a number from a table, but a library call cannot."""

    def __init__(
        self, blocks: Sequence[Block], numbers: range, ends: Mapping[Register, Moment]
    ) -> None:
        """`ends` has the last moment at which each register is needed."""
        self.events = events = [event for at in numbers for event in blocks[at]]
        self.launches = [event for event in events if type(event) is KernelLaunch]
        calls = [event for event in events if type(event) is LibraryCall]
        made = dict.fromkeys(register for event in events for register in event.made)
        in_library = {register for call in calls for register in call.registers}
        self.results = [register for register in made if ends[register][0] >= numbers.stop]
        """What outlives it. Each run gets new memory for these."""
        self.copied_out = [register for register in self.results if register in in_library]
        self.own = made.keys() - (set(self.results) - in_library)
        """The registers whose memory belongs to the graph."""
        self.spent = [r for r, (end, _) in ends.items() if end in numbers and r not in made]
        """The earlier registers that nothing needs after it."""
        self.operands: dict[Register, int] = {}
        """The earlier registers that a library reads, each with how many elements that spans."""
        for node in [arg for call in calls for arg in call.args if type(arg) is Node]:
            if node.register not in made:
                self.operands[node.register] = max(self.operands.get(node.register, 0), _end(node))
        self.written = {
            launch.buffers[each.detail].register
            for launch in self.launches
            for each in launch.step.kernel.instructions
            if each.op == "store"
        }
        self.tabled = list(map(self._tabled, self.launches))
        """For each launch, its arguments that come from the table, as in `Kernel.indirect`."""

    def _tabled(self, launch: KernelLaunch) -> dict[int, Any]:
        buffers = {at: x for at, x in enumerate(launch.buffers) if x.register not in self.own}
        numbers = enumerate(launch.scalars, len(launch.buffers))
        return buffers | {at: number for at, number in numbers if varies(number)}


def _end(node: Node) -> int:
    shape, strides, offset = fixed(node.layout)
    return 0 if 0 in shape else offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides))
