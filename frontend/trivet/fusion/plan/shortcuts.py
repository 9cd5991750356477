"""Recognises a graph that has run often, at a fraction of the cost of walking and keying it.

A shortcut is straight-line code that compares each node with the one seen before, in all that
the choice of a plan looks at.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from trivet.core.codegen import Source
from trivet.fusion.plan.graph import FREE, Node
from trivet.fusion.plan.planner import Plan


class Found(NamedTuple):
    plan: Plan
    held: list[Any]
    """What the plan's slots hold."""
    unstable: list[Node]
    """What it computes without storing, though another kernel might give other bits."""
    wanted: set[Node]
    """What it stores, if there are such values."""


Shortcut = Callable[[list[Node]], Found | None]

_DUE = frozenset({4, 64, 1024})  # runs of a plan without a shortcut, at which it gets one
_MOST_SLOTS = 512
_MOST_ALIKE = 16
_MOST_ROOTS = 512


class Shortcuts:
    def __init__(self) -> None:
        self._by_root: dict[Hashable, list[Shortcut]] = {}

    def find(self, targets: list[Node]) -> Found | None:
        root = targets[0]
        for shortcut in self._by_root.get((root.op, root.shape, len(targets)), ()):
            if found := shortcut(targets):
                return found
        return None

    def learn(self, targets: list[Node], found: Found) -> None:
        """Note a plan that was found the long way, and has not yet run."""
        plan, held, _, _ = found
        plan.searches += 1
        if plan.searches not in _DUE or len(held) > _MOST_SLOTS:
            return
        if any(type(node) is Node and node.op == "constant" for node in held):
            return
        if len(self._by_root) >= _MOST_ROOTS:
            self._by_root.clear()
        alike = self._by_root.setdefault((targets[0].op, targets[0].shape, len(targets)), [])
        alike[:] = _shortcut(targets, found), *alike[: _MOST_ALIKE - 1]


def _shortcut(targets: list[Node], found: Found) -> Shortcut:
    plan, held, unstable, wanted = found
    source = Source("shortcut", "targets")
    name, lines = source.name, source.lines
    bound: set[int] = set()

    def unpack(slots: list[int] | tuple[int, ...], sequence: str) -> None:
        names, repeats = [], []
        for at, slot in enumerate(slots):
            names.append(f"again{at}" if slot in bound else f"n{slot}")
            repeats += [f"if again{at} is not n{slot}: return"] * (slot in bound)
            bound.add(slot)
        lines.extend([f"if len({sequence}) != {len(slots)}: return"])
        lines.extend([f"[{', '.join(names)}] = {sequence}", *repeats])

    slot_of = {node: slot for slot, node in enumerate(held) if type(node) is Node}
    unpack([slot_of[target] for target in targets], "targets")
    for slot, (op, shape, dtype, inputs, detail, _) in reversed(list(enumerate(plan.key))):
        n, node = f"n{slot}", held[slot]
        tests = [f"{n}.op != {op!r}", f"{n}.shape != {name(shape)}"]
        tests.append(f"{n}.dtype is not {name(dtype)}")
        if op == "stored":
            tests.append(f"{n}.layout[1] != {name(detail[0])}")
            tests.append(f"{'' if node.address % 16 == 0 else 'not '}{n}.address % 16")
        elif op != "constant":
            tests.append(f"{n}.detail != {name(detail)}")
        if op not in FREE:
            is_named = node.named and node.named()
            tests.append(f"{n}.runs != {node.runs}")
            tests.append(f"({n}.named and {n}.named()) is {'' if is_named else 'not '}None")
        lines.append(f"if {' or '.join(tests)}: return")
        if inputs:
            unpack(inputs, f"{n}.inputs")
    # Two slots may hold one stored value, but not one piece of work.
    if len(work := [f"n{slot}" for slot in plan.computed]) > 1:
        lines.append(f"if len({{{', '.join(work)}}}) != {len(work)}: return")
    contents = [f"n{slot}{'' if type(x) is Node else '.detail'}" for slot, x in enumerate(held)]
    loose, stored = [", ".join([f"n{slot_of[n]}" for n in nodes]) for nodes in (unstable, wanted)]
    fields = (
        name(plan),
        f"[{', '.join(contents)}]",
        f"[{loose}]",
        f"{{{stored}}}" if unstable else "()",
    )
    lines.append(f"return {name(tuple.__new__)}({name(Found)}, ({', '.join(fields)}))")
    return source.function()
