"""Group norm of images whose channels lie side by side, as a convolution leaves them.

A group is then a short run at each position, too short for a kernel's vectors. So the graph of the
definition is rewritten to keep a statistic for each channel, and every pass runs along all of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node, postorder, settle, sources_of
from trivet.fusion.plan.layers.launches import Launches

_POSITIONS = 3  # the axis after those of the batch, the groups and their channels


def group_norm(launches: Launches, x: Node, *rest: Any) -> Node:
    result: Node = _opened(launches, "group_norm", x, *rest)
    _launch_by_channel(launches, x, [result])
    return result


def group_norm_backward(
    launches: Launches, g: Node, shapes: Any, x: Node, *rest: Any
) -> list[Node]:
    results = _opened(launches, "group_norm_backward", g, shapes, x, *rest)
    _launch_by_channel(launches, x, results)
    return list(results)


def _opened(launches: Launches, name: str, *args: Any) -> Any:
    """On stored operands, so that the rewriting meets only the nodes of the definition."""
    launches.schedule.evaluate([arg for arg in args if type(arg) is Node])
    return launches.opener.composite(name, *args)


def _launch_by_channel(launches: Launches, x: Node, results: Sequence[Node]) -> None:
    """Launch the passes that these results need, if the channels of `x` lie side by side."""
    if x.layout.strides[2] != 1 or x.shape[2] == 1 or x.shape[_POSITIONS] == 1:
        return
    sums, statistics = [], dict[Node, Node]()

    def for_each_channel(operand: Node) -> Node:
        if operand.shape != (*x.shape[:2], 1, 1) or operand.op == "constant":
            return operand
        spread = graph.broadcast(operand, (*x.shape[:_POSITIONS], 1))
        return statistics.setdefault(operand, graph.copy(spread, row_major=True))

    for node in postorder(results, sources_of):
        if node.op == "reduce" and node.inputs[0].shape == x.shape and node.detail[1][1:]:
            sums.append(graph.reduce("sum", node.inputs[0], (_POSITIONS,)))
            rest = graph.reduce("sum", sums[-1], node.detail[1][:-1])  # a copy, for a batch of one
            node.op, node.inputs, node.detail = rest.op, rest.inputs, rest.detail
        elif node.shape == x.shape and node.op not in graph.VIEWS:
            node.inputs = tuple(map(for_each_channel, node.inputs))
    passes = [*sums, *statistics.values()]

    def is_ready(node: Node) -> bool:
        return all(map(settle, set(passes).intersection(postorder(node.inputs, sources_of))))

    while ready := [node for node in passes if not settle(node) and is_ready(node)]:
        # Statistics go first, so that the sums which need them can share a pass with the others.
        launches.schedule.evaluate([node for node in ready if node not in sums] or ready)
