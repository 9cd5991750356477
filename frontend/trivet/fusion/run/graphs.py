"""Starts all of a segment's launches at once, as a device graph, after it has run often.

A graph holds its kernels' arguments. So those that may change are read from a table on the device,
filled before each run. A library's operands must stay in place, or be small enough to copy. Where
a size changes, a graph has the memory and the programs for a larger one.
"""

from __future__ import annotations

import itertools
import operator
import struct
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from trivet.backend.verdicts import Report
from trivet.fusion.generator import Graphs, Memory, Program
from trivet.fusion.plan.events import KernelLaunch, LibraryCall, fixed
from trivet.fusion.plan.graph import Node, Register
from trivet.fusion.plan.planner import Planner
from trivet.fusion.run.calls import DeclinedError, LibraryCalls
from trivet.fusion.run.segments import Segment
from trivet.types import dtypes

_HOT_RUNS = 8  # after which a segment earns the compilations and the capture that a graph takes
_MOST_COPIED_BYTES = 1 << 20
_MOST_GRAPHS = 32
_IDLE_RUNS = 1024  # of other segments, after which a graph may have to give up its place
_CELL_BYTES = 8


class GraphPool:
    """The graphs of one device, and what it takes to make them."""

    def __init__(
        self,
        device: Graphs,
        planner: Planner,
        calls: LibraryCalls,
        take_turn: Callable[[Sequence[Memory]], None],
    ) -> None:
        self.device, self.planner, self.calls, self.take_turn = device, planner, calls, take_turn
        self.clock = 0
        """How often any segment has run."""
        self.holders = weakref.WeakSet["SegmentRunner"]()

    def make_room(self) -> bool:
        if len(self.holders) < _MOST_GRAPHS:
            return True
        oldest = min(self.holders, key=lambda holder: holder.last_replay)
        if is_idle := self.clock - oldest.last_replay > _IDLE_RUNS:
            oldest.drop_graph()
        return is_idle


class SegmentRunner:
    """Decides for each run of a segment whether a graph does it, and when to capture one."""

    def __init__(self, segment: Segment, pool: GraphPool) -> None:
        self._segment, self._pool = segment, pool
        self._graph: Graph | None = None
        self.last_replay = 0
        self._plain_runs, self._patience = 0, _HOT_RUNS
        self._addresses: list[int] = []
        self._moves = Counter[int]()
        self._thread: int | None = None

    def graph_for(self, operands: list[Memory], extents: list[int]) -> Graph | None:
        """For the segment's `operands` and `extents`. With None, the plan launches one by one."""
        pool = self._pool
        pool.clock += 1
        if not pool.device.is_available() or pool.calls.has_stand_in(operands):
            return None
        before, self._addresses = self._addresses, [memory.address for memory in operands]
        if not (self._graph and self._graph.fits(self._addresses, extents)):
            self._moves.update(at for at, old in enumerate(before) if old != self._addresses[at])
            self._plain_runs += 1
            # A library sets itself up for each thread, which it could not do during a capture.
            thread, self._thread = self._thread, threading.get_ident()
            is_due = self._plain_runs > self._patience and thread == self._thread
            if not (is_due and self._capture(operands, extents)):
                return None
        self.last_replay = pool.clock
        return self._graph

    def drop_graph(self) -> None:
        self._graph = None
        self._pool.holders.discard(self)

    def _capture(self, operands: list[Memory], extents: list[int]) -> bool:
        """Each try waits twice as long as the last, so those that do not pay cost ever less."""
        moving = {at for at, count in self._moves.items() if count > 1}
        self._plain_runs, self._patience, self._moves = 0, 2 * self._patience, Counter()
        limits = self._segment.limits_for(extents)
        if limits is None or not self._may_copy(moving):
            return False
        self.drop_graph()
        if not self._pool.make_room():
            return False
        try:
            self._graph = Graph(self._segment, self._pool, operands, moving, limits)
        except Exception as error:
            if isinstance(error, DeclinedError) or self._pool.calls.is_out_of_memory(error):
                return False
            raise
        self._pool.holders.add(self)
        return True

    def _may_copy(self, moving: set[int]) -> bool:
        segment = self._segment
        spans = [span for at, span in enumerate(segment.operands.items()) if at in moving]
        return 2 * (len(moving) + len(segment.copied_out)) <= len(segment.events) and all(
            count * register.dtype.itemsize <= _MOST_COPIED_BYTES
            and register not in segment.written
            for register, count in spans
        )


class Graph:
    """It knows the operands by their addresses alone, and keeps none alive."""

    def __init__(
        self,
        segment: Segment,
        pool: GraphPool,
        operands: list[Memory],
        moving: set[int],
        limits: list[int],
    ) -> None:
        self._segment, self._pool, self._limits = segment, pool, limits
        self._allocate = allocate = pool.planner.generator.allocate
        self._places = [(at, x.address) for at, x in enumerate(operands) if at not in moving]
        self._copies = [
            (at, allocate(count, register.dtype), count)
            for at, (register, count) in enumerate(segment.operands.items())
            if at in moving
        ]
        self._counts = [fixed(register.count) for register in segment.copied_out]
        codes = [
            "Q" if type(argument) is Node else _number_code(launch, at)
            for launch, tabled in zip(segment.launches, segment.tabled)
            for at, argument in tabled.items()
        ]
        self._pack, self._packed = struct.Struct("=" + "".join(codes)).pack, b""
        self._table = allocate(len(codes), dtypes.int64)
        self._held = [self._table, *[copy for _, copy, _ in self._copies]]
        programs = list(map(self._program, segment.launches, segment.tabled))
        # A kernel stays loaded only while its launcher lives, and none can be loaded in a capture.
        self._launchers = [
            program.bind(list(map(self._greatest, launch.step.sizes)))
            for program, launch in zip(programs, segment.launches)
        ]
        inputs = dict(enumerate(operands)) | {at: copy for at, copy, _ in self._copies}
        memories = dict(zip(segment.operands, inputs.values()))
        checks = sum(len(launch.checks) for launch in segment.launches)
        replay = pool.device.freeze(lambda: self._launch_all(memories), checks)
        if replay is None:
            raise DeclinedError
        self._replay, self._results = replay, [memories[each] for each in segment.copied_out]
        memories.clear()

    def fits(self, addresses: list[int], extents: list[int]) -> bool:
        is_in_place = all(addresses[at] == address for at, address in self._places)
        return is_in_place and all(map(operator.le, extents, self._limits))

    def _greatest(self, size: Any) -> int:
        return self._segment.value_of(size, self._limits)

    def run(
        self, operands: list[Memory], results: list[Memory], cells: list[Any], reports: list[Report]
    ) -> None:
        """The lists follow the segment's `operands`, `copied_out`, `tabled` and checks."""
        device = self._pool.device
        self._pool.take_turn(self._held)
        if (packed := self._pack(*cells)) != self._packed:
            device.upload(self._table, packed)
            self._packed = packed
        for at, copy, count in self._copies:
            device.copy(copy, operands[at], count)
        self._replay(reports)
        for result, own, count in zip(results, self._results, self._counts):
            device.copy(result, own, count)

    def _program(self, launch: KernelLaunch, tabled: dict[int, Any]) -> Program:
        return self._pool.planner.program(launch.step.kernel._replace(indirect=tuple(tabled)))

    def _launch_all(self, memories: dict[Register, Memory]) -> None:
        segment, cell = self._segment, self._table.address
        last_uses = {register: event for event in segment.events for register in event.registers}
        launchers = zip(self._launchers, segment.tabled)
        for event in segment.events:
            if isinstance(event, LibraryCall):
                memories.update(zip(event.made, self._call(event, memories)))
            else:
                for register in segment.own.intersection(event.made):
                    memories[register] = self._allocate(
                        self._greatest(register.count), register.dtype
                    )
                launcher, tabled = next(launchers)
                arguments = []
                cells = dict(zip(tabled, itertools.count(cell, _CELL_BYTES)))
                cell += _CELL_BYTES * len(tabled)
                for at, argument in enumerate([*event.buffers, *event.scalars]):
                    arguments.append(cells.pop(at) if at in cells else _direct(argument, memories))
                arguments += cells.values()
                # The verdicts come with each run, and a capture needs only their number.
                count, checks = len(event.buffers), [Report(*check) for check in event.checks]
                launcher(arguments[:count], arguments[count:], checks)
            for register in segment.own.intersection(event.registers):
                if last_uses[register] is event and register not in segment.copied_out:
                    del memories[register]

    def _call(self, call: LibraryCall, memories: dict[Register, Memory]) -> list[Memory]:
        args = [
            [memories[x.register], fixed(x.layout), x.dtype] if type(x) is Node else fixed(x)
            for x in call.args
        ]
        results = [(fixed(node.layout), node.dtype) for node in call.results]
        return self._pool.calls.natively(call.slot, call.name, results, args)


def _number_code(launch: KernelLaunch, at: int) -> str:
    """How `struct` packs the number that is this argument."""
    scalars, at = launch.step.kernel.scalars, at - len(launch.buffers)
    dtype = scalars[at] if at < len(scalars) else dtypes.int64
    return "d" if dtype.is_float else "Q" if dtype is dtypes.uint64 else "q"


def _direct(argument: Any, memories: dict[Register, Memory]) -> Any:
    if type(argument) is not Node:
        return fixed(argument)
    gap = fixed(argument.layout.offset) * argument.dtype.itemsize
    return memories[argument.register].address + gap
