"""The operations that are yet to run, as a position in a trie of all sequences seen so far.

The key of an entry is its name, and then for each argument: the slot of an operand or a tuple of
them, a dtype, a string, None, or a `Column`. Sizes, offsets and numbers lie in the columns, so they
never make a new path.
"""

from __future__ import annotations

import bisect
import enum
import itertools
from collections.abc import Collection
from typing import Any, NamedTuple

from trivet.backend.verdicts import Verdict
from trivet.fusion.generator import Memory, Place
from trivet.fusion.record.lazy import Lazy
from trivet.fusion.record.loops import find_loop

Key = tuple[Any, ...]

VIEWS = frozenset({"getitem", "reshape", "permute", "broadcast"})
WRITES = frozenset({"write", "scatter"})
UPDATE = "="
"""A name that starts with it gives its result to the array that is its first operand."""

_NO_WORK = VIEWS | {"input", "scalar", "again", "item"}
_WITHOUT_ARRAY = VIEWS | WRITES | {"scalar", "again"}
_FIRST_REVIEW = 256  # operations, after which a tape that repeats is cut, and again at twice that
_SHORTEST = 24  # operations, which take twice as long to record as a flush does
_LONGEST = 2048  # operations, after which the next write ends any tape


class Column(enum.StrEnum):
    """The lists of a tape that entries take their arguments from."""

    ARGUMENTS = "arguments"
    NUMBERS = "numbers"
    VERDICTS = "verdicts"


class Cell(NamedTuple):
    column: Column
    row: int
    attribute: str = ""
    """What follows the cell in a plan's code, if only a part of its number is meant."""

    @property
    def real(self) -> Cell:
        return self._replace(attribute=".real")

    @property
    def imag(self) -> Cell:
        return self._replace(attribute=".imag")


class Position:
    """A sequence of entries. The last has the `key` and the `slot`."""

    __slots__ = (
        "endings", "is_cut", "key", "next", "operations", "parent", "planned_cut", "slot", "writes",
    )  # fmt: skip

    def __init__(self, parent: Position | None = None, key: Key = ()) -> None:
        self.parent, self.key = parent, key
        self.next: dict[Key, Position] = {}
        self.endings: dict[Any, Any] = {}
        """The plans for a flush here, by the arrays that are alive and those that are asked for."""
        self.slot: int = parent.slot + 1 if parent else -1
        self.operations: int = parent.operations if parent else 0
        self.writes: int = parent.writes + is_write(key[0]) if parent else 0
        self.planned_cut: int | None = parent.planned_cut if parent else None
        self.is_cut: bool = bool(parent and parent.is_cut)
        """Whether to flush before the next operation."""
        if key and key[0] not in _NO_WORK:
            self.operations += 1
            self.is_cut = self.is_cut or self._ends_a_step()

    def _ends_a_step(self) -> bool:
        count = self.operations
        is_reviewed = count >= _FIRST_REVIEW and count.bit_count() == 1
        if is_reviewed and self.planned_cut is None:
            loop = find_loop(self.keys(), _NO_WORK, is_write)
            if loop and loop.end == count:
                self.planned_cut = count + (loop.begin - count) % loop.period
        if count >= _LONGEST:
            return is_write(self.key[0]) or count >= _LONGEST + _FIRST_REVIEW
        return count == self.planned_cut

    def cut_sooner(self, slots: Collection[int], shortest: int = _SHORTEST) -> None:
        """From now on, end the tapes that lead here at the first of these slots that will do."""
        position, first = self, self
        while position.parent and position.operations >= shortest:
            first = position if position.slot in slots else first
            position = position.parent
        first.is_cut = True

    def keys(self) -> list[Key]:
        keys, position = [], self
        while position.parent:
            keys.append(position.key)
            position = position.parent
        return keys[::-1]


def is_write(name: str) -> bool:
    return name in WRITES or name.startswith(UPDATE)


class Tape:
    __slots__ = (
        "alive", "arguments", "arrays", "is_open", "memories", "numbers", "position", "verdicts",
    )  # fmt: skip

    def __init__(self, start: Position) -> None:
        self.position = start
        self.arrays: list[Lazy] = []
        """The inputs and the results. One that only this list holds is of no more interest."""
        self.alive = b""
        """For the first arrays, if a compiled function has put them here: which are of interest."""
        self.memories: list[Memory] = []
        """Those of the inputs, once each."""
        self.arguments: list[Any] = []
        self.numbers: list[Any] = []
        self.verdicts: list[Verdict] = []
        self.is_open = True
        """Whether its work has yet to be started."""


class Entry:
    """An entry of a tape, whose operands are the entries that made their values at that time."""

    def __init__(self, slot: int, name: str, args: list[Any], array: int | None) -> None:
        self.slot, self.name, self.args = slot, name, args
        self.array = array
        """The place in `Tape.arrays` of the array that gets its value."""
        self.is_repeated = False
        """Whether it was parked, and has been asked for again."""
        self.operands: list[Entry] = [
            part
            for arg in args
            for part in (arg if type(arg) is list else [arg])
            if type(part) is Entry
        ]


def origin(entry: Entry) -> Entry:
    """A further result of a library call is parked as a call of its own."""
    return entry.operands[0] if entry.name == "item" else entry


class Listing:
    """What the entries up to a position say, in single-assignment form."""

    def __init__(self, position: Position) -> None:
        keys = position.keys()
        self.entries: list[Entry] = []
        self.final: list[Entry] = []
        """For each of `Tape.arrays`, the entry of its last value."""
        self._by_slot: list[Entry] = []
        self._rows = dict.fromkeys(Column, 0)
        for slot, (name, *tags) in enumerate(keys):
            self._by_slot.append(self._read(slot, name, tags))
        self.step_ends: dict[int, int] = {}
        """If it holds a loop: the last slot of each step, and the operations in one."""
        if loop := find_loop(keys, _NO_WORK, is_write):
            slots = [slot for slot, key in enumerate(keys) if key[0] not in _NO_WORK]
            ends = range(loop.begin or loop.period, loop.end + 1, loop.period)
            self.step_ends = {slots[end - 1]: loop.period for end in ends}

    def latest(self, slot: int) -> Entry:
        entry = self._by_slot[slot]
        return entry if entry.array is None else self.final[entry.array]

    def has_changing_shapes(self, tape: Tape) -> bool:
        """Whether it holds a loop whose views have more shapes than two steps could give them.

        In a long step only a few may change, as those of a growing cache do, but then at each step.
        """
        ends = list(self.step_ends)
        steps: list[list[Any]] = [[] for _ in range(len(ends) + 1)]
        for entry in [entry for entry in self.entries if entry.name in VIEWS]:
            steps[bisect.bisect_left(ends, entry.slot)].append(tape.arguments[entry.args[2].row])
        shapes, whole = list(itertools.chain(*steps)), list(map(tuple, steps[1:-1]))
        return len(set(shapes)) * len(ends) > 2 * len(shapes) or len(set(whole)) == len(whole) > 2

    def input_places(self, tape: Tape) -> dict[Entry, Place]:
        places, new_numbers = {}, itertools.count()
        for entry in self.entries:
            if entry.name == "input":
                _, number, layout = entry.args
                memory = tape.memories[next(new_numbers) if number < 0 else number]
                places[entry] = memory, tape.arguments[layout.row]
        return places

    def _read(self, slot: int, name: str, tags: list[Any]) -> Entry:
        # An input has the number of its memory where other entries have a slot.
        args: list[Any] = [
            tag if name == "input" and type(tag) is int else self._argument(tag) for tag in tags
        ]
        if name == "again":
            args[0].is_repeated = True
            return args[0]  # type: ignore[no-any-return]
        array = args[0].array if is_write(name) else None if name in _WITHOUT_ARRAY else -1
        if name == UPDATE:
            name, args = "copy", args[1:]
        entry = Entry(slot, name.removeprefix(UPDATE), args, array)
        if array == -1:
            entry.array = len(self.final)
            self.final.append(entry)
        elif array is not None:
            self.final[array] = entry
        self.entries.append(entry)
        return entry

    def _argument(self, tag: Any) -> Any:
        if type(tag) is Column:
            self._rows[tag] += 1
            return Cell(tag, self._rows[tag] - 1)
        if type(tag) is tuple:
            return list(map(self.latest, tag))
        return self.latest(tag) if type(tag) is int else tag
