"""What becomes of a tape's arrays when a flush ends, however far it has come."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from trivet.backend.verdicts import Verdict
from trivet.fusion.generator import Place
from trivet.fusion.plan.graph import postorder
from trivet.fusion.record import lazy
from trivet.fusion.record.lazy import Lazy
from trivet.fusion.record.readers import hand_over_readers, note_reader
from trivet.fusion.record.tape import VIEWS, WRITES, Cell, Column, Entry, Tape, origin


class Outcome:
    """Each live array is stored, or else parked with a recipe over what is stored."""

    def __init__(
        self,
        live: Sequence[Entry],
        is_stored: Callable[[Entry], bool],
        folds: Collection[Entry] = (),
        is_complete: bool = True,
    ) -> None:
        self._live, self._folds, self._is_complete = set(live), folds, is_complete
        unstored = [entry for entry in live if not is_stored(entry)]
        under = postorder(
            unstored, lambda entry: () if is_stored(entry) else origin(entry).operands
        )
        self._parked = [entry for entry in under if not is_stored(entry)]
        changed = [entry for entry in live if is_stored(entry) and entry.name != "input"]
        self._changed: list[Any] = [entry.array for entry in changed]
        self._read = list(filter(is_stored, under))
        self.stored = changed + self._read
        """The entries whose places `apply` takes."""

    def apply(self, tape: Tape, places: Sequence[Place]) -> list[Lazy]:
        """It gives the arrays that it has parked."""
        arrays: list[Any] = tape.arrays
        for at, (memory, layout) in zip(self._changed, places):
            array = arrays[at]
            array.layout, array.memory, array.recipe = layout, memory, None
            if array.readers is not None:
                hand_over_readers(array)
        parked = self._park(tape, places[len(self._changed) :]) if self._parked else []
        for array in arrays:
            array.slot = None
        return parked

    def _park(self, tape: Tape, places: Sequence[Place]) -> list[Lazy]:
        # Recipes get arrays of their own for what is stored, since a write changes the program's.
        made = {
            entry: lazy.stored(*place, tape.arrays[entry.array].dtype)  # type: ignore[index]
            for entry, place in zip(self._read, places)
        }

        def resolved(arg: Any) -> Any:
            if type(arg) is not Cell:
                is_list = type(arg) is list
                return (
                    list(map(resolved, arg))
                    if is_list
                    else made[arg]
                    if type(arg) is Entry
                    else arg
                )
            value = getattr(tape, arg.column)[arg.row]
            if type(value) is Verdict:
                value.holds += not self._is_complete
            return None if arg.column is Column.VERDICTS and self._is_complete else value

        parked = []
        for entry in self._parked:
            name, args = origin(entry).name, list(map(resolved, origin(entry).args))
            if name == "scalar":
                made[entry] = lazy.number(*args)
            elif name in VIEWS:
                made[entry] = lazy.view(args[0], name, *args[1:])
            else:
                array = tape.arrays[entry.array]  # type: ignore[index]
                if entry not in self._live:
                    array = lazy.new(array.shape, array.dtype)
                if entry.name == "item":
                    args[0] = resolved(entry.args[1])
                elif name in WRITES:
                    name, args = "on_copy", [name, *args]
                array.recipe = "fold" if entry in self._folds else name, tuple(args)
                note_reader(made.setdefault(entry, array))
                parked.append(array)
        made.clear()  # `resolved` is in a cycle, which would keep these alive as if they were named
        return parked
