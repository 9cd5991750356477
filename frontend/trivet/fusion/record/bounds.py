"""The least and greatest that an array's integers can be, as far as is known without reading."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from trivet.fusion.record.lazy import Bounds, Lazy


def known_bounds(x: Lazy) -> Bounds:
    x = x.root
    if x.recipe and x.recipe[0] == "scalar":
        return x.recipe[1], x.recipe[1]
    return x.bounds or ((0, 1) if x.dtype.is_bool else x.dtype.limits)


def note_bounds(x: Lazy, bounds: Bounds) -> None:
    """They hold until it is written to. Those of a part say nothing of the whole."""
    while x.base is not None and x.recipe[0] != "getitem":
        x = x.base
    if x.base is None and not (x.memory and x.memory.is_shared):
        x.bounds = bounds


def derive_bounds(result: Lazy, name: str, *operands: Lazy) -> None:
    """For an operation on integers. Under the name `copy`, the values are some of the operands'."""
    rule = _RULES.get(name)
    if rule and (found := rule(*map(known_bounds, operands))):
        least, greatest = result.dtype.limits
        # An integer that leaves its dtype's range wraps around, and may then be anything.
        if least <= found[0] and found[1] <= greatest:
            result.bounds = found


def _at_corners(function: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    values = [function(x, y) for x in a for y in b]
    return min(values), max(values)


def _masked(a: Bounds, b: Bounds) -> Bounds | None:
    tops = [high for low, high in (a, b) if low >= 0]
    return (0, min(tops)) if tops else None


_RULES: dict[str, Callable[..., Bounds | None]] = {
    "copy": lambda *parts: (min(low for low, _ in parts), max(high for _, high in parts)),
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "multiply": functools.partial(_at_corners, operator.mul),
    "maximum": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "minimum": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "floor_divide": lambda a, b: _at_corners(operator.floordiv, a, b) if b[0] > 0 else None,
    "remainder": lambda _, b: (min(b[0] + 1, 0), max(b[1] - 1, 0)),
    "negative": lambda a: (-a[1], -a[0]),
    "abs": lambda a: (0, max(-a[0], a[1])),
    "bitwise_and": _masked,
    "bitwise_right_shift": lambda a, b: _at_corners(operator.rshift, a, b) if b[0] >= 0 else None,
}
