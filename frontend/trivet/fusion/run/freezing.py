"""Starts all of a recording's launches at once, where the device can freeze them into a graph.

A graph holds addresses and scalars. So it serves calls whose scalars and large inputs stay as they
were; small inputs that move are copied to where it expects them, and results are copied out.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from trivet.backend.verdicts import Report, Verdict
from trivet.fusion.generator import NO_BOUNDS, Memory
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.record.recorder import Lazy, Recorder
from trivet.fusion.run.provenance import Launches
from trivet.fusion.run.recording import Allocation, Event, KernelLaunch
from trivet.types.dtypes import DType
from trivet.types.errors import IndexCheck
from trivet.types.layout import Layout

Frozen = Callable[[list[Node], list[object], Sequence[Verdict]], list[Any] | None]

_LEAST_LAUNCHES = 8  # fewer cost no more than a graph's copies
_MOST_HELD_BYTES = 64 << 20  # a graph keeps its temporaries, and work this large hides its launches
_MOST_COPIED_BYTES = 1 << 20
_MOST_GRAPHS = 4


class Freezer(Protocol):
    """A device's graphs."""

    def freeze(
        self, launches: Callable[[], object], checks: int
    ) -> Callable[[list[Report]], bool] | None:
        """Call `launches` without running any, for a function that runs them all, or for None.

        That function takes the reports of the `checks` that the launches make, in their order. It
        gives False, having run nothing, if the graph cannot run now.
        """

    def copy(self, target: Memory, source: Memory) -> None:
        """Between whole allocations of one size and dtype."""


def with_graphs(
    direct: Launches,
    events: list[Event],
    verdicts: list[Verdict],
    written: Sequence[int],
    recorder: Recorder,
    freezer: Freezer,
) -> Launches:
    """`direct`, through a graph if its time goes into launching."""
    sizes = [e.elements * e.dtype.itemsize for e in events if isinstance(e, Allocation)]
    if len(events) - len(sizes) < _LEAST_LAUNCHES or sum(sizes) > _MOST_HELD_BYTES:
        return direct
    reports = [report for e in events if isinstance(e, KernelLaunch) for report in e.checks]
    checks = [(verdicts.index(verdict), check, dtype) for verdict, check, dtype in reports]
    return _Graphed(direct, checks, written, recorder, freezer)


def named_array(layout: Layout, dtype: DType, memory: Memory, recorded: int) -> Lazy:
    array = Lazy(graph.stored(memory, layout, dtype))
    memory.named, memory.unread_at = weakref.ref(array), recorded
    return array


def _form(node: Node) -> object:
    """All that launches hold of an input, but for its address."""
    if node.op == "stored":
        return node.layout, node.memory.nbytes, node.memory.is_shared
    return repr(node.detail) if node.op == "constant" else None  # -0.0 equals 0.0


def _addresses(nodes: list[Node]) -> list[int]:
    return [node.memory.address if node.op == "stored" else 0 for node in nodes]


class _Graphed:
    def __init__(
        self,
        direct: Launches,
        checks: list[tuple[int, IndexCheck, DType]],
        written: Sequence[int],
        recorder: Recorder,
        freezer: Freezer,
    ) -> None:
        self._direct, self._checks, self._written = direct, checks, written
        self._recorder, self._freezer = recorder, freezer
        self._graphs_left = _MOST_GRAPHS
        self._last: tuple[list[object], list[int]] = [], []
        self._moving: set[int] = set()
        self._frozen: Frozen | None = None

    def __call__(
        self, state: list[Any], numbers: list[Any], reporting: bool, verdicts: Sequence[Verdict]
    ) -> list[Any] | None:
        """The caller holds the recorder's lock."""
        if reporting or not (self._frozen or self._graphs_left):
            return self._direct(state, numbers, reporting, verdicts)
        nodes = [array.node for array in state]
        forms = [*map(_form, nodes), *map(repr, numbers)]
        results = self._frozen(nodes, forms, verdicts) if self._frozen else None
        if results is None:
            results = self._direct(state, numbers, False, verdicts)
            if results is not None and self._graphs_left and self._repeats(nodes, forms):
                self._graphs_left -= 1
                self._frozen = self._freeze(state, numbers, forms, verdicts)
        return results

    def _repeats(self, nodes: list[Node], forms: list[object]) -> bool:
        """Whether this call and the last differ only in inputs that are cheap to copy."""
        addresses = _addresses(nodes)
        (old_forms, old_addresses), self._last = self._last, (forms, addresses)
        moved = {at for at, pair in enumerate(zip(addresses, old_addresses)) if pair[0] != pair[1]}
        if forms != old_forms or not moved.isdisjoint(self._written):
            return False
        moved |= self._moving
        if not all(
            nodes[at].is_whole and nodes[at].memory.nbytes <= _MOST_COPIED_BYTES for at in moved
        ):
            return False
        self._moving = moved
        return True

    def _duplicate(self, node: Node) -> Lazy:
        memory = self._recorder.generator.allocate(node.reach, node.dtype)
        self._freezer.copy(memory, node.memory)
        return named_array(node.layout, node.dtype, memory, self._recorder.recorded())

    def _freeze(
        self, state: list[Any], numbers: list[Any], forms: list[object], unused: Sequence[Verdict]
    ) -> Frozen | None:
        homes = {at: self._duplicate(state[at].node) for at in self._moving}
        inputs = [homes.get(at, array) for at, array in enumerate(state)]
        expected = _addresses([array.node for array in inputs])
        made: list[Any] = []
        run = self._freezer.freeze(
            lambda: made.append(self._direct(inputs, numbers, False, unused)), len(self._checks)
        )
        if run is None or made[0] is None or not all(x.node.is_whole for x in made[0]):
            self._graphs_left = 0
            return None
        inputs.clear()  # the graph knows them by address alone, and must keep none alive

        def replay(
            nodes: list[Node], now: list[object], verdicts: Sequence[Verdict]
        ) -> list[Any] | None:
            if now != forms:
                return None
            addresses, recorded = _addresses(nodes), self._recorder.recorded()
            for at in homes:
                addresses[at] = expected[at]
            is_read = any(nodes[at].memory.unread_at < recorded for at in self._written)
            if addresses != expected or is_read:
                return None
            for at in self._written:
                nodes[at].memory.bounds = NO_BOUNDS
            self._recorder.take_turn([home.node for home in homes.values()])
            for at, home in homes.items():
                self._freezer.copy(home.node.memory, nodes[at].memory)
            reports = [Report(verdicts[at], check, dtype) for at, check, dtype in self._checks]
            return [self._duplicate(array.node) for array in made[0]] if run(reports) else None

        return replay
