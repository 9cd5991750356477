"""The runs of a plan's blocks that a device graph could hold, and what crosses their borders."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trivet.fusion.plan.events import Block, Event, KernelLaunch, LibraryCall, fixed, varies
from trivet.fusion.plan.graph import Node, Register
from trivet.fusion.plan.symbols import example_of, spelled
from trivet.fusion.run.lifetimes import Moment

_LEAST_LAUNCHES = 8  # fewer cost no more than starting a graph does
_MOST_HELD_BYTES = 64 << 20  # a graph keeps its temporaries, and work this large hides its launches
_ROOM_TO_GROW = 2
_MOST_ROWS = 1 << 26  # where they change; room for more could overflow a kernel's 32-bit indices


def find_segments(blocks: Sequence[Block]) -> list[range]:
    """The numbers of the blocks in each. No library call in one has a size that changes."""
    runs, start, made = [], 0, set[Register]()
    for number, block in enumerate(blocks):
        own = {register for event in block for register in event.made}
        # Only the plan's code can work out an address that moves, so the graph cannot own it.
        shifted = {node.register for node in _buffers(block) if varies(node.layout.offset)}
        # Nor can it copy out memory whose length changes, as it must that of a library's operand.
        calls = [event for event in block if type(event) is LibraryCall]
        shifted |= {each for call in calls for each in call.registers if varies(each.count)}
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
        # A graph fixes how many programs start, and only those for further rows can stay idle.
        kernel, sizes = event.step.kernel, event.step.sizes
        shared = [kernel.part_length, kernel.reduced_count] if kernel.part_length else []
        strips = [kernel.kept_count, *kernel.kept] if kernel.strips else []
        return not varies([sizes[size.position] for size in shared + strips])
    return not varies([x.layout if type(x) is Node else x for x in [*event.args, *event.results]])


def _repays(events: Sequence[Event]) -> bool:
    return len(events) >= _LEAST_LAUNCHES and _is_small(events, lambda n: example_of(fixed(n)))


def _is_small(events: Sequence[Event], value_of: Callable[[Any], int]) -> bool:
    made = [register for event in events for register in event.made]
    return sum(value_of(each.count) * each.dtype.itemsize for each in made) <= _MOST_HELD_BYTES


class Segment:
    """A kernel can read an address, a number or a size from a table, but a library call cannot."""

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
        counts = [register.count for register in made]
        counts += [each.step.sizes[each.step.kernel.kept_count.position] for each in self.launches]
        self.extents = list({spelled(count): count for count in counts if varies(count)}.values())
        """The lengths of memory and the numbers of rows that change."""

    def limits_for(self, extents: Sequence[int]) -> list[int] | None:
        """How far a graph that is made at these `extents` lets each grow. None if too large."""
        is_small = _is_small(self.events, lambda count: self.value_of(count, extents))
        is_small = is_small and max(extents, default=0) <= _MOST_ROWS
        return [_ROOM_TO_GROW * extent for extent in extents] if is_small else None

    def value_of(self, number: Any, extents: Sequence[int]) -> int:
        """At these `extents`. Another number that changes gets any of its values."""
        known = zip(self.extents, extents) if varies(number) else ()
        same = [value for extent, value in known if spelled(extent) == spelled(number)]
        return same[0] if same else example_of(fixed(number))

    def _tabled(self, launch: KernelLaunch) -> dict[int, Any]:
        buffers = {at: x for at, x in enumerate(launch.buffers) if x.register not in self.own}
        numbers = enumerate([*launch.scalars, *launch.step.sizes], len(launch.buffers))
        return buffers | {at: number for at, number in numbers if varies(number)}


def _end(node: Node) -> int:
    shape, strides, offset = fixed(node.layout)
    return 0 if 0 in shape else offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides))
