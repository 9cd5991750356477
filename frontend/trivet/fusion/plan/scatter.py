"""Chooses how to scatter. Every way gives the same bits on each run."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from trivet.backend.protocol import Replay
from trivet.backend.verdicts import join, scatter_verdict
from trivet.core.primitives import Checks, Reduce
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import VIEWS, Node, elementwise, gather
from trivet.fusion.plan.sorted_scatter import sorted_put
from trivet.fusion.record.recorder import Lazy, Recorder
from trivet.fusion.run.capture import Capture
from trivet.fusion.run.recording import active_recording
from trivet.types import dtypes
from trivet.types.layout import Shape, row_major

_CAPTURES_KEPT = 64
_KINDS = {None: None, "add": "sum", "mul": "prod", "min": "min", "max": "max"}
_MOST_PLACES = 16  # for each update; a longer table over all places costs more than a sort
_MOST_UPDATES = 4096  # for each place; more would queue up for their atomics


class Places:
    """Where the updates go: `safe` indices on the leading axes of a target of this shape."""

    def __init__(
        self, shape: Shape, indices: Sequence[Lazy], checks: Checks, safe: list[Node]
    ) -> None:
        self.shape, self.safe = shape[: len(safe)], safe
        self.count = math.prod(self.shape)
        verdicts = [graph.in_range(i.node, check) for i, check in zip(indices, checks) if check]
        self._are_valid = _folded("bitwise_and", verdicts) if verdicts else None

    def allowed(self) -> Node:
        """Whether no index is bad."""
        if self._are_valid is None:
            return graph.constant(True, dtypes.bool)
        return graph.reduce("min", self._are_valid, (0,))

    def keys(self) -> Node:
        """The flat position of each, which is one past the last for a bad index."""
        dtype = graph.index_dtype(self.count + 1)
        terms = [
            elementwise("multiply", graph.cast(index, dtype), stride)
            if stride > 1
            else graph.cast(index, dtype)
            for index, stride in zip(self.safe, row_major(self.shape).strides)
        ]
        keys = _folded("add", terms)
        return elementwise("where", self._are_valid, keys, self.count) if self._are_valid else keys


class Scatters:
    """A backend's scatters. One that combines takes a dozen launches, so it is replayed."""

    def __init__(
        self, recorder: Recorder, argsort: Callable[[Lazy, int], Lazy], reports: bool
    ) -> None:
        """Unless kernels are to report bad indices, the caller has checked them."""
        self._recorder, self._argsort, self._reports = recorder, argsort, reports
        self._captured = functools.lru_cache(_CAPTURES_KEPT)(self._capture)

    def run(
        self, x: Lazy, indices: Sequence[Lazy], updates: Lazy, reduce: Reduce | None, checks: Checks
    ) -> Lazy:
        state = [x, updates, *indices]
        with self._recorder.lock:
            are_stored = all(array.node.op == "stored" for array in state[1:])
            if reduce and are_stored and not active_recording.get():
                types = tuple([(array.node.shape, array.node.dtype) for array in state])
                self._captured(types, reduce, tuple(checks))(state, [])
            else:
                self._write(reduce, checks, state, [])
        return state[0]

    def _write(
        self, reduce: Reduce | None, checks: Checks, state: list[Lazy], _: list[Any]
    ) -> list[Any]:
        x, updates, *indices = state
        old = functools.reduce(join, [index.node.doubts for index in indices], x.node.doubts)
        added = updates.node.doubts
        verdict = scatter_verdict(added, checks) if self._reports and any(checks) else None
        safe = self._recorder.safe_indices(indices, checks, verdict)
        places = Places(x.node.shape, indices, checks, safe)
        state[0] = _scatter(self._recorder, self._argsort, x, places, updates, reduce)
        state[0].node.doubts = join(old, frozenset([verdict]) if verdict else added)
        return []

    def _capture(self, _: object, reduce: Reduce, checks: Checks) -> Replay:
        replay = functools.partial(self._write, reduce, checks)
        return Capture(self._recorder, replay, [0], None).run


def _scatter(
    recorder: Recorder,
    argsort: Callable[[Lazy, int], Lazy],
    x: Lazy,
    places: Places,
    updates: Lazy,
    reduce: Reduce | None,
) -> Lazy:
    kind, values = _KINDS[reduce], updates.node
    count, atomic_dtypes = values.shape[0], recorder.generator.atomic_dtypes
    is_spread = count <= _MOST_UPDATES * places.count
    if kind:
        is_direct = kind != "prod" and values.dtype in atomic_dtypes and is_spread
    else:
        is_direct = _is_uniform(values)
        has_table = (
            graph.index_dtype(count) in atomic_dtypes and places.count <= _MOST_PLACES * count
        )
        if not is_direct and has_table and is_spread:
            return _through_table(recorder, x, places, values)
    recorder.prepare_write(x.node)
    if is_direct:
        write = graph.put(x.node, values, places.allowed(), places.safe, kind)
    else:
        keys = Lazy(places.keys())
        order = argsort(keys, 0).node
        ordered = gather(keys.node, [order])
        allowed = _less(graph.sliced(ordered, (count - 1,)), places.count)
        recorder.evaluate([inside := elementwise("minimum", ordered, places.count - 1), allowed])
        write = sorted_put(x.node, len(places.safe), inside, order, values, kind, allowed)
    recorder.evaluate([write])
    return x


def _through_table(recorder: Recorder, x: Lazy, places: Places, values: Node) -> Lazy:
    """An assignment, once a table has the last update of each place, or -1."""
    keys = places.keys()
    numbers = graph.positions(values.shape[0], graph.index_dtype(values.shape[0]))
    recorder.evaluate([table := graph.constant(-1, numbers.dtype, (places.count + 1,))])
    recorder.evaluate([graph.put(table, numbers, graph.constant(True, dtypes.bool), [keys], "max")])
    allowed = _less(graph.sliced(table, (places.count,)), 0)
    units = (1,) * (len(values.shape) - 1)
    if x.node.op == "copy":  # it has yet to be written, and can be once
        winners = graph.reshape(graph.sliced(table, (slice(places.count),)), places.shape)
        is_written = elementwise("bitwise_and", _less(-1, winners), allowed)
        new = gather(values, [elementwise("maximum", winners, 0)])
        is_written = graph.reshape(is_written, places.shape + units)
        return recorder.record(elementwise("where", is_written, new, x.node))
    recorder.prepare_write(x.node)
    wins = elementwise("equal", gather(table, [keys]), numbers, dtype=dtypes.bool)
    mask = graph.reshape(elementwise("bitwise_and", wins, allowed), numbers.shape + units)
    recorder.evaluate([graph.put(x.node, values, mask, places.safe)])
    return x


def _folded(op: str, nodes: list[Node]) -> Node:
    return functools.reduce(functools.partial(elementwise, op), nodes)


def _less(a: Node | int, b: Node | int) -> Node:
    return elementwise("less", a, b, dtype=dtypes.bool)


def _is_uniform(updates: Node) -> bool:
    """Whether all updates are alike, so that it makes no difference which repeat wins."""
    if updates.shape[0] == 1 or (updates.op == "stored" and updates.layout.strides[0] == 0):
        return True
    while updates.op in VIEWS:
        updates = updates.inputs[0]
    return updates.op == "constant"
