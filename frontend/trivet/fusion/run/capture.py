"""Replays a compiled function by repeating its launches, with no graph and no plan.

One run through the recorder is recorded, and becomes a Python function that does the same to
other memory. It serves inputs with the same strides and alignment.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from trivet.backend.protocol import Replay
from trivet.backend.verdicts import Report, Verdict, pruned
from trivet.core.codegen import Source
from trivet.core.profiling import active_profiles, record_allocation, record_kernel
from trivet.core.scopes import call_with
from trivet.fusion.generator import NO_BOUNDS, Memory
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.record.recorder import Lazy, Recorder
from trivet.fusion.run.freezing import Freezer, named_array, with_graphs
from trivet.fusion.run.provenance import Direct, Launches, with_doubts
from trivet.fusion.run.recording import (
    Allocation,
    Event,
    KernelLaunch,
    LibraryCall,
    Recording,
    active_recording,
)

_MOST_RECORDINGS = 8
_ALIGNMENT = 16


class _Varying:
    """A number that can be recognised among a kernel's scalars."""

    expression: str


_VARYING = {cls: type("Varying", (_Varying, cls), {}) for cls in (int, float)}


def _marked(number: Any, expression: str) -> Any:
    if isinstance(number, int | float):
        number = _VARYING[float if isinstance(number, float) else int](number)
        number.expression = expression
    return number


class Capture:
    def __init__(
        self, recorder: Recorder, replay: Replay, written: Sequence[int], freezer: Freezer | None
    ) -> None:
        self._freezer = freezer
        self._recorder = recorder
        self._replay = replay
        self._written = written
        self._direct: list[Direct] = []
        self._recordings = 0

    def run(self, state: list[Any], numbers: list[Any]) -> list[Any]:
        reporting = bool(active_profiles())
        if any(type(x) is not Lazy for x in state):
            return self._replay(state, numbers)
        with self._recorder.lock:
            self._recorder.take_turn(x.node for x in state)
            for direct in self._direct:
                if (results := direct(state, numbers, reporting)) is not None:
                    return results
            # A constant, such as `asarray(position)`, can go to the kernels as an argument.
            self._recorder.evaluate([x.node for x in state if not _is_number(x.node)])
            for at in self._written:
                self._recorder.evaluate([state[at].node])
                if not state[at].node.memory.is_shared:
                    self._recorder.prepare_write(state[at].node)
            for direct in self._direct:
                if (results := direct(state, numbers, reporting)) is not None:
                    return results
            if self._recordings < _MOST_RECORDINGS and self._are_apart([x.node for x in state]):
                self._recordings += 1
                return self._record(state, numbers)
        return self._replay(state, numbers)

    def _are_apart(self, inputs: list[Node]) -> bool:
        """Whether no write could show in another input."""
        users = Counter(node.memory for node in inputs if node.op == "stored")
        if any(memory.is_shared for memory in users):
            return False
        return all(users[inputs[at].memory] == 1 for at in self._written)

    def _record(self, state: list[Any], numbers: list[Any]) -> list[Any]:
        # Inputs may share memory now and not at the next call, so each gets a handle of its own.
        held = [_stand_in(x.node, at) for at, x in enumerate(state)]
        inputs, values = [x.node for x in held], held.copy()
        # Each input's doubts go behind a verdict of their own, which shows where they end up.
        tokens = [Verdict(x.node.doubts) for x in state]
        for node, token in zip(inputs, tokens):
            token.holds, node.doubts = 1, frozenset([token])
        guards = [self._guard(at, node) for at, node in enumerate(inputs)]
        recording = Recording([None if _is_number(node) else node.memory for node in inputs])
        marked = [_marked(number, f"numbers[{at}]") for at, number in enumerate(numbers)]

        def recorded() -> list[Any]:
            results: list[Any] = []
            try:
                results = self._replay(values, marked)
            finally:
                due = [*results, *[values[at] for at in self._written]]
                self._recorder.evaluate([x.node for x in due if type(x) is Lazy], reuse=True)
            return results

        try:
            results = call_with(active_recording, recording, recorded)
        finally:
            replaced = [at for at in self._written if not _is_same(values[at], inputs[at])]
            for at in replaced:
                state[at] = values[at]
            for at in self._written:
                state[at].node.doubts = values[at].node.doubts
            for verdict in (*tokens, *recording.verdicts):
                verdict.holds -= 1
        made = [*results, *[values[at] for at in replaced]]
        if all(type(x) is Lazy for x in made):
            outputs = [(recording.register(x.node.memory), x.node) for x in made]
            are_fresh = len({r for r, _ in outputs if r >= len(inputs)}) == len(outputs)
            if are_fresh and not recording.is_spoilt:
                events = recording.events
                own = list(recording.verdicts)
                launches = self._generate(guards, events, outputs, replaced, own)
                if self._freezer and not replaced:
                    launches = with_graphs(
                        launches, events, own, self._written, self._recorder, self._freezer
                    )
                of_results = [x.node.doubts for x in results]
                of_written = {at: values[at].node.doubts for at in self._written}
                self._direct.append(
                    with_doubts(launches, tokens, recording.verdicts, of_results, of_written)
                )
        for array in (*results, *[state[at] for at in self._written]):
            if type(array) is Lazy:
                array.node.doubts = pruned(array.node.doubts)
        return results

    def _guard(self, r: int, node: Node) -> list[str]:
        """Lines that check an input, and set its number, or its memory, offset and address."""
        lines = [f"node = state[{r}].node", f"if node.op != {node.op!r}: return None"]
        if _is_number(node):
            return [*lines, f"n{r} = node.detail"]
        _, strides, offset = node.layout
        is_read = f" or m{r}.unread_at < recorded" if r in self._written else ""
        return [
            *lines,
            f"m{r} = node.memory",
            "_, strides, offset = node.layout",
            f"o{r} = offset - {offset}",
            f"a{r} = m{r}.address + o{r} * {node.dtype.itemsize}",
            f"if strides != {tuple(strides)} or m{r}.is_shared{is_read}: return None",
            f"if a{r} % {_ALIGNMENT} != {node.memory.address % _ALIGNMENT}: return None",
        ]

    def _generate(
        self,
        guards: list[list[str]],
        events: list[Event],
        outputs: list[tuple[int, Node]],
        replaced: list[int],
        verdicts: list[Verdict],
    ) -> Launches:
        """Register `r` has its memory in `m{r}`."""
        source = Source("launches", "state, numbers, reporting, verdicts")
        name, lines = source.name, source.lines
        lines.append(f"recorded = {name(self._recorder.recorded)}()")
        lines += [line for guard in guards for line in guard]
        lines += [f"m{at}.bounds = {name(NO_BOUNDS)}" for at in self._written]
        last_uses = {r: at for at, event in enumerate(events) for r in _registers(event)}
        freed: dict[int, list[str]] = {}
        for r in last_uses.keys() - {r for r, _ in outputs}:
            freed.setdefault(last_uses[r], []).append(f"del m{r}")
        for at, event in enumerate(events):
            lines += self._spell(event, name, len(guards), verdicts) + freed.get(at, [])
        arrays = [
            f"{name(functools.partial(named_array, node.layout, node.dtype))}(m{r}, recorded)"
            for r, node in outputs
        ]
        count = len(outputs) - len(replaced)
        lines += [f"state[{at}] = {array}" for at, array in zip(replaced, arrays[count:])]
        nbytes = sum(node.memory.nbytes for _, node in outputs)
        lines.append(f"{name(self._recorder.runner)}.allocated_bytes += {nbytes}")
        lines.append(f"return [{', '.join(arrays[:count])}]")
        return source.function()

    def _spell(
        self, event: Event, name: Callable[[object], str], inputs: int, verdicts: list[Verdict]
    ) -> list[str]:
        if isinstance(event, KernelLaunch):
            addresses = [
                (f"a{r}" if r < inputs else f"m{r}.address") + (f" + {gap}" if gap else "")
                for r, gap in event.buffers
            ]
            scalars = [
                number.expression if isinstance(number, _Varying) else name(number)
                for number in event.scalars
            ]
            reports = [
                f"{name(Report)}(verdicts[{verdicts.index(verdict)}], {name(check)}, {name(dtype)})"
                for verdict, check, dtype in event.checks
            ]
            arguments = ", ".join(
                [f"[{', '.join(each)}]" for each in (addresses, scalars, reports)]
            )
            return [
                f"{name(event.launch)}({arguments})",
                f"if reporting: {name(record_kernel)}({name(event.report)})",
            ]
        if isinstance(event, Allocation):
            made = [event.register]
            allocate = self._recorder.generator.allocate
            call = f"{name(allocate)}({event.elements}, {name(event.dtype)})"
            line = f"m{event.register} = {call}"
        else:
            made = event.results
            places = [
                f"(m{r}, ({shape}, {strides}, {offset}{f' + o{r}' if r < inputs else ''}))"
                for r, (shape, strides, offset) in event.operands
            ]
            call = f"{name(event.repeat)}([{', '.join(places)}], reporting)"
            line = f"[{', '.join(f'm{r}' for r in made)}] = {call}"
        return [
            line,
            *[f"if reporting: {name(record_allocation)}(m{r}, m{r}.nbytes)" for r in made],
        ]


def _registers(event: Event) -> list[int]:
    if isinstance(event, LibraryCall):
        return [r for r, _ in event.operands] + event.results
    return [event.register] if isinstance(event, Allocation) else [r for r, _ in event.buffers]


def _is_number(node: Node) -> bool:
    return node.op == "constant" and not node.dtype.is_bool


def _stand_in(node: Node, position: int) -> Lazy:
    if _is_number(node):
        return Lazy(graph.constant(_marked(node.detail, f"n{position}"), node.dtype, node.shape))
    memory = node.memory
    return named_array(
        node.layout, node.dtype, Memory(memory.owner, memory.address, memory.nbytes), 0
    )


def _is_same(array: Any, node: Node) -> bool:
    if type(array) is not Lazy or array.node.op != "stored":
        return False
    return array.node.memory is node.memory and graph.is_same_place(array.node, node)
