"""A log of backend calls, turned into a Python function that repeats them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trivet.backend.protocol import Replay
from trivet.core.codegen import Source


class Array(NamedTuple):
    """Stands for a backend's array in the arguments of a step."""

    slot: int


class Number(NamedTuple):
    """Stands for a varying float."""

    slot: int


class Operand(NamedTuple):
    """A backend's own operand for a fixed number, which may be any Python object."""

    value: Any


class Call(NamedTuple):
    function: Callable[..., Any]
    args: Sequence[Any]
    results: int | tuple[int, ...]
    may_raise: bool = False
    reporting: Callable[..., Any] | None = None
    """What runs in place of `function` under a profile, if that reports nothing itself."""


class Assign(NamedTuple):
    """An input gets a new value."""

    position: int
    value: Array


Step = Call | Assign


def _slots(item: Any) -> list[int]:
    if type(item) is Array:
        return [item.slot]
    return [slot for part in item for slot in _slots(part)] if type(item) is list else []


def _results(step: Call) -> tuple[int, ...]:
    return (step.results,) if isinstance(step.results, int) else step.results


def generate(
    inputs: Sequence[int], steps: Sequence[Step], outputs: Sequence[int], *, reporting: bool
) -> Replay:
    """The steps that matter, as a function that lets go of each array after its last use."""
    source = Source("replay", "state, numbers")

    def spell(item: Any) -> str:
        if type(item) is Array:
            return f"v{item.slot}"
        if type(item) is Operand:
            return source.name(item.value)
        if type(item) is Number:
            return f"numbers[{item.slot}]"
        return f"[{', '.join(map(spell, item))}]" if type(item) is list else source.name(item)

    backwards = [f"return {spell(list(map(Array, outputs)))}"]
    live = set(outputs)
    for step in reversed(steps):
        if isinstance(step, Assign):
            line, used = f"state[{step.position}] = {spell(step.value)}", {step.value.slot}
        elif step.may_raise or live.intersection(_results(step)):
            function = (reporting and step.reporting) or step.function
            line = f"{source.name(function)}({', '.join(map(spell, step.args))})"
            targets = ", ".join(f"v{slot}" if slot in live else "_" for slot in _results(step))
            line = f"{targets if isinstance(step.results, int) else f'[{targets}]'} = {line}"
            used = set(_slots(list(step.args)))
        else:
            continue
        backwards += [f"del v{slot}" for slot in used - live]
        backwards.append(line)
        live |= used
    source.lines += [f"v{slot} = state[{at}]" for at, slot in enumerate(inputs) if slot in live]
    source.lines += reversed(backwards)
    return source.function()
