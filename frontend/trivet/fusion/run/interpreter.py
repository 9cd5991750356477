"""Runs a tape's operations one by one in a library, so that a little work waits for no compiler."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from trivet.backend.protocol import Backend
from trivet.core.profiling import active_profiles, record_allocation
from trivet.fusion.generator import Memory, Place
from trivet.fusion.plan.opening import run_composite
from trivet.fusion.record.tape import VIEWS, WRITES, Cell, Entry, Tape
from trivet.fusion.run.calls import reported_call
from trivet.fusion.run.outcome import Outcome
from trivet.fusion.run.plans import Ending
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.layout import Axes, Layout, Shape

Rescue = Callable[[Tape, Outcome, Sequence[Place]], None]

_CALL = 8192  # elements that a library gets through in the time that interpreting an entry takes
# Work earns its kernels after so many runs and elements, which take about as long as planning.
_WARMING_RUNS, _WARMING_WORK = 2, 1000 * _CALL
_ONLY_PLANNED = ("scatter", "on_copy", "fold", "call", "ordered_copy")


class Interpreter(ABC):
    """An entry is a method here, or else the library backend's primitive or override of its name.

    It counts work and never looks at a clock, so a program takes the same way on every run.
    """

    threshold = 0
    """Work on this many elements or more is worth a kernel the first time."""

    def __init__(self, library: Backend[Any], array_types: tuple[type, ...]) -> None:
        self._library, self._array_types = library, array_types
        self._device = Device("fusion", "interpreter", library)

    @abstractmethod
    def array_at(self, memory: Memory, layout: Layout, dtype: DType) -> Any: ...

    @abstractmethod
    def place_of(self, array: Any) -> Place: ...

    @abstractmethod
    def getitem(self, x: Any, key: Any, shape: Shape) -> Any: ...

    @abstractmethod
    def write(self, x: Any, value: Any, path: Sequence[tuple[Any, Shape]]) -> Any:
        """`x`, after an assignment in place to the part that the keys lead to."""

    def takes(self, ending: Ending, tape: Tape) -> bool:
        """Whether to `run` it, rather than make a plan."""
        if ending.unplanned_runs >= _WARMING_RUNS and ending.unplanned_work >= _WARMING_WORK:
            return False
        if any(entry.is_repeated for entry in ending.listing.entries):
            return False  # a kernel may have used that value, and a library could give other bits

        def size(entry: Entry) -> int:
            if entry.array is not None:
                return math.prod(tape.arrays[entry.array].shape)
            return math.prod(tape.arguments[entry.args[2].row]) if entry.name in VIEWS else 1

        for entry in ending.entries:
            if entry.name == "write":
                path = tape.arguments[entry.args[2].row]
                work = math.prod(path[-1][1]) if path else size(entry)
            elif entry.name != "input" and entry.array is not None:
                work = max(map(size, [entry, *entry.operands[entry.name == "gather" :]]))
            else:
                continue
            if work >= self.threshold or entry.name in _ONLY_PLANNED:
                return False
            ending.unplanned_work += work + _CALL
        ending.unplanned_runs += 1
        return True

    def run(self, ending: Ending, tape: Tape, rescue: Rescue) -> tuple[Outcome, Sequence[Place]]:
        values: dict[Entry, Any] = {}
        places = ending.listing.input_places(tape)

        def resolved(arg: Any) -> Any:
            own = type(arg)
            if own is Entry:
                return values[arg]
            if own is Cell:
                return getattr(tape, arg.column)[arg.row]
            return list(map(resolved, arg)) if own is list else arg

        def place(entry: Entry) -> Place:
            if entry not in places:
                places[entry] = memory, _ = self.place_of(values[entry])
                if active_profiles():
                    record_allocation(memory, memory.nbytes)
            return places[entry]

        def is_stored(entry: Entry) -> bool:
            return entry.array is not None and (entry in values or entry in places)

        try:
            for entry, spent in ending.spent_values:
                if entry.name == "input":
                    values[entry] = self.array_at(*places[entry], entry.args[0])
                    continue
                values[entry] = self._function(entry.name)(*map(resolved, entry.args))
                if entry.name in WRITES and entry.operands[0] in places:
                    places[entry] = places[entry.operands[0]]
                for operand in spent:
                    del values[operand]
        except BaseException:
            stopped = Outcome(ending.listing, ending.live, is_stored, is_complete=False)
            rescue(tape, stopped, list(map(place, stopped.stored)))
            raise
        return ending.all_stored, list(map(place, ending.all_stored.stored))

    def _function(self, name: str) -> Callable[..., Any]:
        if own := getattr(self, name, None):
            return own  # type: ignore[no-any-return]
        native = getattr(self._library, name, None) or self._library.overrides[name]
        return functools.partial(_call, name, native) if active_profiles() else native

    def composite(self, name: str, *args: Any) -> Any:
        def run(*args: Any) -> Any:
            return run_composite(self._device, name, args, self._array_types)

        return _call(name, run, *args)

    def alias(self, x: Any) -> Any:
        """A copy, since two memories must never lie on the same bytes."""
        return self._function("copy")(x)

    def reshape(self, x: Any, shape: Shape, _: Shape) -> Any:
        return self._library.reshape(x, shape)

    def permute(self, x: Any, axes: Axes, _: Shape) -> Any:
        return self._library.permute(x, axes)

    def broadcast(self, x: Any, shape: Shape, _: Shape) -> Any:
        return self._library.broadcast(x, shape)

    def full(self, shape: Shape, value: Any, dtype: DType) -> Any:
        return _call("full", self._library.full, shape, self._library.item(value), dtype)

    def gather(self, x: Any, indices: list[Any], axis: int, checks: Any, _: None) -> Any:
        return _call("gather", self._library.gather, x, indices, axis, checks)

    def compact(self, x: Any, mask: Any, _: int) -> Any:
        return self._function("counted_rows")(x, mask)[1]

    def expand(self, x: Any, mask: Any, values: Any) -> Any:
        return self._function("write_masked_in_place")(self._function("copy")(x), mask, values)

    def reduce(self, x: Any, kind: str, axes: Axes, dtype: DType) -> Any:
        return self._function(kind)(x, axes, *[dtype] * (kind in ("sum", "prod")))

    def scan(self, x: Any, kind: str, axis: int) -> Any:
        return self._function(f"cum{kind}")(x, axis)

    def random_words(self, key: Any, stream: Any, count: int) -> Any:
        native = self._library.overrides["random_words"]
        return _call("random_words", native, key, self._library.item(stream), count)


def _call(name: str, native: Callable[..., Any], *args: Any) -> Any:
    return reported_call(name, native, args)
