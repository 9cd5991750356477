"""The least and greatest that a node's integers can be, as far as is known without reading them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from trivet.fusion.generator import Bounds
from trivet.fusion.plan.graph import VIEWS, Node, postorder

FEW_INDICES = 1 << 17  # NumPy finds the extremes of fewer sooner than a kernel or a recipe does

_LAYOUTS_KEPT = 8  # for each memory
_PASSING = VIEWS | {"copy", "gather"}  # their values are some of their first input's


def known_bounds(root: Node) -> Bounds:
    if noted := noted_bounds(root):
        return noted
    bounds: dict[Node, Bounds] = {}
    for node in postorder([root], deciding_inputs):
        found = noted_bounds(node) or _derived(node, [bounds[s] for s in deciding_inputs(node)])
        least, greatest = limits = node.dtype.limits
        # An integer that leaves its dtype's range wraps around, and may then be anything.
        bounds[node] = found if found and least <= found[0] and found[1] <= greatest else limits
    return bounds[root]


def noted_bounds(node: Node) -> Bounds | None:
    if node.op != "stored":
        return node.bounds
    noted = node.memory.bounds
    return noted.get(node.layout) or noted.get(None)


def note_bounds(node: Node, bounds: Bounds) -> None:
    """Remember bounds. A stored value's hold until its memory is written to."""
    if node.op != "stored":
        node.bounds = bounds
    elif not node.memory.is_shared:
        noted = node.memory.bounds
        recent = noted if len(noted) < _LAYOUTS_KEPT else {}
        node.memory.bounds = {**recent, None if node.is_whole else node.layout: bounds}


def deciding_inputs(node: Node) -> Sequence[Node]:
    """The inputs whose bounds give those of the node."""
    op, inputs = node.op, node.inputs
    if op in _PASSING or (op == "cast" and inputs[0].dtype.is_integer):
        return inputs[:1]
    if op == "where":
        return inputs[1:]
    if op == "reduce":  # the last input of an `argmax` holds the positions
        return () if node.detail[0] in ("sum", "prod") else inputs[-1:]
    return inputs if op == "concat" or op in _ARITHMETIC else ()


def _derived(node: Node, operands: list[Bounds]) -> Bounds | None:
    if node.op == "constant":
        return node.detail, node.detail
    if node.op == "iota":
        return 0, node.shape[0] - 1
    if node.op == "cast" and node.inputs[0].dtype.is_bool:
        return 0, 1
    if node.op in _ARITHMETIC:
        return _ARITHMETIC[node.op](*operands)
    return (min(o[0] for o in operands), max(o[1] for o in operands)) if operands else None


def _at_corners(function: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    values = [function(x, y) for x in a for y in b]
    return min(values), max(values)


def _masked(a: Bounds, b: Bounds) -> Bounds | None:
    tops = [high for low, high in (a, b) if low >= 0]
    return (0, min(tops)) if tops else None


_ARITHMETIC: dict[str, Callable[..., Bounds | None]] = {
    "add": functools.partial(_at_corners, operator.add),
    "subtract": functools.partial(_at_corners, operator.sub),
    "multiply": functools.partial(_at_corners, operator.mul),
    "maximum": functools.partial(_at_corners, max),
    "minimum": functools.partial(_at_corners, min),
    "floor_divide": lambda a, b: _at_corners(operator.floordiv, a, b) if b[0] > 0 else None,
    "remainder": lambda _, b: (min(b[0] + 1, 0), max(b[1] - 1, 0)),
    "negative": lambda a: (-a[1], -a[0]),
    "abs": lambda a: (0, max(-a[0], a[1])),
    "bitwise_and": _masked,
    "bitwise_right_shift": lambda a, b: _at_corners(operator.rshift, a, b) if b[0] >= 0 else None,
}
