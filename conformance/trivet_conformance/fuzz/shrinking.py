"""Makes a failing program short, and then small."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from trivet_conformance.fuzz.program import Program, names_in

P = TypeVar("P")

_PATIENCE = 60  # seconds; each attempt at a large program can take several
_NUMBER = r"(?<![\w.])\d+(?![\w.])"


def _simpler(program: Program) -> Iterator[Program]:
    steps = program.steps
    for at, step in enumerate(steps[:-2]):
        for name in names_in(step)[:1]:
            yield replace(program, steps=(*steps[: at + 1], f"read({name})"))
    for length in (16, 8, 4, 2, 1):
        for start in reversed(range(0, len(steps), length)):
            yield _without(program, range(start, start + length))
    for at in range(len(steps)):
        yield from _bypassed(program, at)
    used = names_in(" ".join(steps))
    for name in sorted(program.inputs.keys() - used):
        yield replace(program, inputs={k: v for k, v in program.inputs.items() if k != name})
    sizes = {size for entry in program.inputs.values() for size in entry.shape}
    for size in sorted(sizes.union(map(int, re.findall(_NUMBER, " ".join(steps)))), reverse=True):
        for smaller in sorted({1, 2, size // 16, size // 2, size * 7 // 8}):
            if 0 < smaller < size:
                yield _resized(program, size, smaller)
    for name, entry in program.inputs.items():
        for axis in (axis for axis, size in enumerate(entry.shape) if size > 1):
            thinner = entry._replace(shape=(*entry.shape[:axis], 1, *entry.shape[axis + 1 :]))
            yield replace(program, inputs={**program.inputs, name: thinner})


def shrink(
    program: P,
    still_fails: Callable[[P], bool],
    simpler: Callable[[Any], Iterator[Any]] = _simpler,
) -> P:
    """After a success the search goes on from the same place, and later starts over."""
    tried, start = {repr(program)}, 0
    deadline = time.monotonic() + _PATIENCE
    while True:
        for place, candidate in enumerate(itertools.islice(simpler(program), start, None), start):
            if time.monotonic() > deadline:
                return program
            if (key := repr(candidate)) not in tried:
                tried.add(key)
                if still_fails(candidate):
                    program, start = candidate, place
                    break
        else:
            if not start:
                return program
            start = 0


def _without(program: Program, dropped: range) -> Program:
    """Steps that need a dropped one go too."""
    known, kept = set(program.inputs), []
    for at, step in enumerate(program.steps):
        target, _, expression = step.partition(" = ")
        needed = names_in(expression if target.isidentifier() else step)
        if at not in dropped and known.issuperset(needed):
            kept.append(step)
            known.update(names_in(step))
    return replace(program, steps=tuple(kept))


def _bypassed(program: Program, at: int) -> Iterator[Program]:
    """With one of a step's operands in place of its result."""
    target, _, expression = program.steps[at].partition(" = ")
    for operand in names_in(expression) if target.isidentifier() else []:
        later = [step for step in program.steps[at + 1 :] if step != f"del {operand}"]
        renamed = [re.sub(rf"\b{target}\b", operand, step) for step in later]
        yield replace(program, steps=(*program.steps[:at], *renamed))


def _resized(program: Program, old: int, new: int) -> Program:
    """Equal numbers change together, since they are mostly the same axis."""
    inputs = {
        name: entry._replace(shape=tuple(new if size == old else size for size in entry.shape))
        for name, entry in program.inputs.items()
    }
    steps = [
        re.sub(_NUMBER, lambda found: str(new) if int(found[0]) == old else found[0], step)
        for step in program.steps
    ]
    return replace(program, inputs=inputs, steps=tuple(steps))
