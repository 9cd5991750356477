"""Checks a lookup's indices at the call, so that the lookup itself can still wait and fuse."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from trivet.core.primitives import check_host_indices
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.record.bounds import (
    FEW_INDICES,
    deciding_inputs,
    known_bounds,
    note_bounds,
    noted_bounds,
)
from trivet.fusion.record.recorder import Lazy, Recorder
from trivet.types.errors import IndexCheck
from trivet.types.layout import Layout


class IndexChecker:
    """It reads indices only if what is known of their range does not settle the matter."""

    def __init__(self, recorder: Recorder, to_host: Callable[[Lazy], NDArray[Any]]) -> None:
        self._recorder, self._to_host = recorder, to_host

    def check(self, index: Node, check: IndexCheck) -> None:
        def is_in_range() -> bool:
            least, greatest = known_bounds(index)
            return -check.size <= least and greatest < check.size

        with self._recorder.lock:
            while index.op in ("reshape", "broadcast"):
                index = index.inputs[0]
            if is_in_range():
                return
            # The bounds of stored operands also serve the next indices that are made from them.
            for node in [*_unmeasured_operands(index), index]:
                self._measure(node)
                if is_in_range():
                    return
            check_host_indices(self._to_host(Lazy(index)), check)

    def _measure(self, node: Node) -> None:
        values = _without_repeats(node) if node.op == "stored" else node
        if math.prod(values.shape) < FEW_INDICES:
            array = self._to_host(Lazy(values))
            least, greatest = array.min(), array.max()
        else:
            axes = tuple(range(len(values.shape)))
            extremes = [graph.reduce(kind, values, axes) for kind in ("min", "max")]
            self._recorder.evaluate(extremes)
            least, greatest = (self._to_host(Lazy(each)).item() for each in extremes)
        note_bounds(node, (int(least), int(greatest)))


def _unmeasured_operands(index: Node) -> list[Node]:
    """The stored values under a pending index that cost no more to read than it does."""
    size = math.prod(index.shape)
    under = graph.postorder(deciding_inputs(index), deciding_inputs)
    return [n for n in under if n.op == "stored" and n.reach <= size and not noted_bounds(n)]


def _without_repeats(node: Node) -> Node:
    shape, strides, offset = node.layout
    distinct = tuple([size if stride else 1 for size, stride in zip(shape, strides)])
    return graph.stored(node.memory, Layout(distinct, strides, offset), node.dtype)
