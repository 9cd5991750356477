"""Chooses how to scatter. Every way gives the same bits on each run."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence
from typing import Protocol

from trivet.core.primitives import Checks, Reduce
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import VIEWS, Node, elementwise, gather
from trivet.fusion.plan.sorted_scatter import Sequel, SortedScatter, less
from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.layout import Shape, row_major

_KINDS = {None: None, "add": "sum", "mul": "prod", "min": "min", "max": "max"}
_MOST_PLACES = 16  # for each update; a longer table over all places costs more than a sort
_MOST_UPDATES = 4096  # for each place; more would queue up for their atomics


class Scheduler(Protocol):
    """What a scatter needs of the plan that it is part of."""

    dtypes: Collection[DType]
    atomic_dtypes: Collection[DType]

    def evaluate(self, targets: Sequence[Node]) -> None: ...

    def argsort(self, x: Node, axis: int) -> Node: ...

    def writable(self, x: Node) -> Node:
        """`x` in memory that no later work needs as it is."""

    def put(
        self, write: Node, whole: Node, sequel: Sequel | None = None, *, is_last: bool = True
    ) -> Node:
        """Carry out a write to a `writable` value, and give its next."""


class Places:
    """Where the updates go: `safe` indices on the leading axes of a target of this shape."""

    def __init__(
        self, shape: Shape, indices: Sequence[Node], checks: Checks, safe: list[Node]
    ) -> None:
        self.shape, self.safe = shape[: len(safe)], safe
        self.count = math.prod(self.shape)
        verdicts = [graph.in_range(i, check) for i, check in zip(indices, checks) if check]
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


def scatter(plan: Scheduler, x: Node, places: Places, values: Node, reduce: Reduce | None) -> Node:
    kind, count = _KINDS[reduce], values.shape[0]
    is_spread = count <= _MOST_UPDATES * places.count
    if kind:
        is_direct = kind != "prod" and values.dtype in plan.atomic_dtypes and is_spread
    else:
        is_direct = _is_uniform(values)
        has_atomics = graph.index_dtype(count) in plan.atomic_dtypes
        if not is_direct and has_atomics and places.count <= _MOST_PLACES * count and is_spread:
            return _through_table(plan, x, places, values)
    x = plan.writable(x)
    if is_direct:
        return plan.put(graph.put(x, values, places.allowed(), places.safe, kind), x)
    keys = places.keys()
    # A radix sort takes a pass for each byte of its keys.
    is_short = dtypes.int16 in plan.dtypes and places.count <= dtypes.int16.limits[1]
    keys = graph.cast(keys, dtypes.int16) if is_short else keys
    runs = SortedScatter(x, len(places.safe), keys, plan.argsort(keys, 0), plan.evaluate)
    write, sequel = runs.combine(kind, values) if kind else (runs.assign(values), None)
    return plan.put(write, x, sequel)


def _through_table(plan: Scheduler, x: Node, places: Places, values: Node) -> Node:
    """An assignment, once a table has the last update of each place, or -1.

    A bad index puts a number above them all in one more place, so that none counts.
    """
    keys, count = places.keys(), values.shape[0]
    numbers = graph.positions(count, graph.index_dtype(count))
    plan.evaluate([table := graph.constant(-1, numbers.dtype, (places.count + 1,))])
    always = graph.constant(True, dtypes.bool)
    marks = elementwise("where", less(keys, places.count), numbers, count)
    table = plan.put(graph.put(table, marks, always, [keys], "max"), table, is_last=False)
    floor = graph.sliced(table, (places.count,))
    units = (1,) * (len(values.shape) - 1)
    if x.op == "copy":  # it has yet to be written, and can be once
        winners = graph.reshape(graph.part(table, 0, 0, places.count), places.shape)
        is_written = less(floor, winners)
        new = gather(values, [elementwise("maximum", winners, 0)])
        return elementwise("where", graph.reshape(is_written, places.shape + units), new, x)
    x = plan.writable(x)
    wins = elementwise("equal", gather(table, [keys]), numbers, dtype=dtypes.bool)
    mask = graph.reshape(elementwise("bitwise_and", wins, less(floor, 0)), numbers.shape + units)
    return plan.put(graph.put(x, values, mask, places.safe), x)


def _folded(op: str, nodes: list[Node]) -> Node:
    return functools.reduce(functools.partial(elementwise, op), nodes)


def _is_uniform(updates: Node) -> bool:
    """Whether all updates are alike, so that it makes no difference which repeat wins."""
    if updates.shape[0] == 1 or (updates.op == "stored" and updates.layout.strides[0] == 0):
        return True
    while updates.op in VIEWS:
        updates = updates.inputs[0]
    return updates.op == "constant"
