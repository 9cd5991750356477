"""Finds the loop that a tape has unrolled, and the best place to part one step from the next."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

_LEAST_STEPS = 3


class Loop(NamedTuple):
    """Counted in operations. Steps start at `begin`, and the last one may be cut short at `end`."""

    begin: int
    end: int
    period: int


def find_loop(
    keys: Sequence[tuple[Any, ...]], ignored: Collection[str], is_write: Callable[[str], bool]
) -> Loop | None:
    """The shortest step whose repeats cover the middle of the tape, and half of it or more."""
    slots = [slot for slot, key in enumerate(keys) if key[0] not in ignored]
    count, middle = len(slots), len(slots) // 2
    signatures = [_signature(keys, slot) for slot in slots]
    for period in range(1, count // _LEAST_STEPS + 1):
        begin, end = middle - period, middle
        while end < count and signatures[end] == signatures[end - period]:
            end += 1
        while begin > 0 and signatures[begin - 1] == signatures[begin - 1 + period]:
            begin -= 1
        if end - begin >= max(_LEAST_STEPS * period, middle):
            break
    else:
        return None
    crossings = _crossings(keys, slots, ignored)

    def cost(start: int) -> tuple[Any, ...]:
        # The last term picks the same place wherever in the loop the tape began.
        ends_with_write = is_write(keys[slots[start - 1]][0])
        return not ends_with_write, crossings[start], signatures[start : start + period]

    start = min(range(begin + period, begin + 2 * period), key=cost)
    return Loop(start - period, end, period)


def _operands(key: tuple[Any, ...]) -> list[int]:
    tags = [part for tag in key[1:] for part in (tag if type(tag) is tuple else (tag,))]
    return [] if key[0] == "input" else [tag for tag in tags if type(tag) is int]


def _signature(keys: Sequence[tuple[Any, ...]], slot: int) -> tuple[str, ...]:
    """What is alike in every step, though the first reads inputs where the others read results."""
    names = [keys[operand][0] for operand in _operands(keys[slot])]
    return keys[slot][0], *[name if name in ("getitem", "scalar") else "" for name in names]


def _crossings(
    keys: Sequence[tuple[Any, ...]], slots: list[int], ignored: Collection[str]
) -> list[int]:
    """For each operation, how many earlier results are needed by it or after it."""
    numbers = {slot: number for number, slot in enumerate(slots)}
    last_uses: dict[int, int] = {}
    for number, slot in enumerate(slots):
        operands = _operands(keys[slot])
        while operands:
            operand = operands.pop()
            if keys[operand][0] in ignored:
                operands += _operands(keys[operand])
            else:
                last_uses[numbers[operand]] = number
    changes = [0] * (len(slots) + 1)
    for made, used in last_uses.items():
        changes[made + 1] += 1
        changes[used + 1] -= 1
    for number in range(len(slots)):
        changes[number + 1] += changes[number]
    return changes
