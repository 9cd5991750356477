"""Writes operations on the tape, and decides when that is flushed."""

from __future__ import annotations

import contextlib
import math
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from trivet.backend.verdicts import NO_DOUBTS, Doubts, Verdict, join
from trivet.fusion.generator import Memory, Place, Queues
from trivet.fusion.plan.graph import postorder
from trivet.fusion.plan.keeping import SMALL
from trivet.fusion.record import lazy
from trivet.fusion.record.bounds import derive_bounds
from trivet.fusion.record.lazy import Lazy, new
from trivet.fusion.record.readers import parked_readers
from trivet.fusion.record.tape import UPDATE, Column, Key, Position, Tape
from trivet.fusion.run.runner import Runner
from trivet.types.dtypes import DType
from trivet.types.errors import BackendError
from trivet.types.forking import fork_safe_lock
from trivet.types.layout import Shape, common_shape

_BYTE_BUDGET = 256 << 20  # of new inputs, which a tape may be alone in keeping alive
_MOST_POSITIONS = 1 << 16
_MOST_PLANS = 4096
_LONGEST_CALL = 8192  # operations of a compiled function, beyond which it is cut like a loop
_ARGUMENT, _NUMBER = Column.ARGUMENTS, Column.NUMBERS


class RehearsalEnded(BaseException):
    """It is no `Exception`, since nothing on the way may take it for a call that has failed."""


class Recorder:
    """An entry is committed by statements that call nothing, so Ctrl-C never leaves half of one."""

    def __init__(self, runner: Runner, queues: Queues | None, keeps_bounds: bool) -> None:
        """Bounds serve a backend that checks indices at the call, and doubts any other."""
        self._keeps_bounds = keeps_bounds
        self.lock = fork_safe_lock()
        self._runner, self._queues = runner, queues
        self._is_capturing = queues.is_capturing if queues else None
        self._captured: weakref.WeakSet[Lazy] | None = None
        """During a user's capture of a graph, the arrays that have been parked in it."""
        self._fuses = os.environ.get("TRIVET_FUSION") != "0"
        self._is_urgent = not self._fuses
        """Whether the operation being recorded must run at once."""
        self._start, self._positions, self._new_bytes = Position(), 0, 0
        self.tape = Tape(self._start)
        self.is_rehearsing = False

    # Recording

    def record(self, name: str, shape: Shape, dtype: DType, *args: Any) -> Lazy:
        result = new(shape, dtype)
        with self.lock:
            if self.tape.position.is_cut or self._is_capturing:
                self._prepare()
            result.doubts = self._append(name, args, result)
            if self._is_urgent:
                self.flush([result])
        return result

    def binary(self, name: str, a: Lazy, b: Lazy, dtype: DType) -> Lazy:
        """`record` for the operators, which are most of what programs do."""
        shape = a.shape
        if b.shape and b.shape != shape:
            shape = common_shape(shape, b.shape) if shape else b.shape  # type: ignore[assignment]
        result = new(shape, dtype)
        with self.lock:
            if self.tape.position.is_cut or self._is_capturing:
                self._prepare()
            if (first := a.slot) is None:
                first = self._enter(a)
            if (second := b.slot) is None:
                second = self._enter(b)
            tape, key = self.tape, (name, first, second)
            tape.position = position = tape.position.next.get(key) or self._grow(key)
            tape.arrays += (result,)
            result.slot = position.slot
            if self._keeps_bounds:
                if dtype.is_integer:
                    derive_bounds(result, name, a, b)
            else:
                result.doubts = join(a.doubts, b.doubts) if b.doubts else a.doubts
            if self._is_urgent:
                self.flush([result])
        return result

    def constant(self, name: str, shape: Shape, dtype: DType, *args: Any) -> Lazy:
        """What reads no memory is parked from the start."""
        if self._is_capturing or not self._fuses:
            return self.record(name, shape, dtype, *args)
        result = new(shape, dtype)
        result.recipe = name, args
        return result

    def several(self, types: Sequence[tuple[Shape, DType]], name: str, *args: Any) -> list[Lazy]:
        """The results of a library call."""
        first, *others = results = [new(*each) for each in types]
        with self.lock:
            self._prepare()
            first.doubts = self._append("call", (0, name, types, *args), first)
            for number, result in enumerate(others, 1):
                result.doubts = self._append("item", (first, number), result)
            if self._is_urgent:
                self.flush(results)
        return results

    def change(self, name: str, x: Lazy, args: tuple[Any, ...], doubts: Doubts) -> None:
        """Under the lock, record a write or an update of an array that is no view.

        It then has these doubts.
        """
        if self.tape.position.is_cut or self._is_capturing:
            self._prepare()
        if x.readers is not None or (x.memory is not None and not name.startswith(UPDATE)):
            self._recall_readers(x)
        if x.doubts is not doubts:
            x.doubts = join(x.doubts, doubts)  # until the entry is committed
        x.bounds = None
        self._append(name, (x, *args), x)
        x.doubts = doubts
        if self._is_urgent:
            self.flush([x])

    def make_own(self, x: Lazy) -> None:
        """Turn a view into an array of its own, on the memory of its base where that can be."""
        with self.lock:
            self._prepare()
            if x.base is None:
                return
            x.root.bounds = None
            # Only the tape can derive it from the other inputs that a rehearsal stands for.
            if not self.is_rehearsing and (place := lazy.place_of(x)):
                (x.memory, x.layout), x.base, x.recipe = place, None, None
            else:
                self._recall_readers(x.root)
                x.doubts = self._append("alias", (x,), x)
                if self._is_urgent:
                    self.flush([x])

    def expect(self, x: Lazy) -> None:
        """Put a stored array on the tape before any work reads it."""
        with self.lock:
            if x.slot is None and x.memory is not None and not x.memory.is_shared:
                self._enter(x)

    def _prepare(self) -> None:
        if self._is_capturing:
            self._follow_capture()
        position = self.tape.position
        if position.is_cut and not (self.is_rehearsing and position.operations < _LONGEST_CALL):
            self.flush(is_cut=True)

    def _append(self, name: str, args: Sequence[Any], result: Lazy | None) -> Doubts:
        """Add an entry whose value `result` gets, and give the doubts of its operands."""
        tags: list[Any] = [name]
        arguments, verdicts, doubts = [], [], NO_DOUBTS
        for arg in args:
            own = type(arg)
            if own is Lazy:
                tags.append(self._enter(arg) if arg.slot is None else arg.slot)
                if arg.doubts:
                    doubts = join(doubts, arg.doubts)
            elif arg is None or own is str or own is DType:
                tags.append(arg)
            elif own is list:
                slots = []
                for x in arg:
                    slots.append(self._enter(x) if x.slot is None else x.slot)
                    if x.doubts:
                        doubts = join(doubts, x.doubts)
                tags.append(tuple(slots))
            elif own is Verdict:
                tags.append(Column.VERDICTS)
                verdicts.append(arg)
            else:
                tags.append(_ARGUMENT)
                arguments.append(arg)
        tape, key, is_new = self.tape, tuple(tags), result is not None and result.slot is None
        tape.position = position = tape.position.next.get(key) or self._grow(key)
        tape.arguments += arguments
        tape.verdicts += verdicts
        if result is not None:
            result.memory = result.base = result.recipe = result.lent = None
            if is_new:
                tape.arrays += (result,)
                result.slot = position.slot
        return doubts

    def _enter(self, x: Lazy) -> int:
        """Put an operand that has no slot on the tape. A number gets one for each use.

        A view keeps its slot until any write, so that a plan knows its uses for one place.
        """
        key: Key
        if (base := x.base) is not None:
            if x.entry is not None:
                tape, position = x.entry
                if tape is self.tape and position.writes == tape.position.writes:
                    return position.slot
            if (slot := base.slot) is None:
                slot = self._enter(base)
            x.doubts = base.doubts
            name, argument = x.recipe
            tape, key = self.tape, (name, slot, _ARGUMENT, _ARGUMENT)
            tape.position = position = tape.position.next.get(key) or self._grow(key)
            tape.arguments += (argument, x.shape)
            x.entry = tape, position
        elif (memory := x.memory) is not None:
            tape = self.tape
            is_new, number = memory.tape is not tape, len(tape.memories)
            key = "input", x.dtype, ~(memory.address & 15) if is_new else memory.number, _ARGUMENT
            tape.position = position = tape.position.next.get(key) or self._grow(key)
            tape.arguments += (x.layout,)
            tape.arrays += (x,)
            x.slot = position.slot
            if is_new:
                tape.memories += (memory,)
                memory.tape, memory.number = tape, number
                self._is_urgent |= memory.is_shared
        elif x.recipe[0] == "scalar":
            tape, key = self.tape, ("scalar", _NUMBER, x.dtype)
            tape.position = position = tape.position.next.get(key) or self._grow(key)
            tape.numbers += (x.recipe[1],)
        else:
            return self._recall(x)
        return position.slot

    def _grow(self, key: Key) -> Position:
        self._positions += 1
        position = self.tape.position
        return position.next.setdefault(key, Position(position, key))

    def _recall(self, x: Lazy) -> int:
        """Record a parked array again."""
        is_constant = not any(source.recipe is None or source.is_parked for source in x.sources())
        if self._captured is not None and x not in self._captured:
            if not is_constant:
                raise _pending_before_capture(x)
            twin = new(x.shape, x.dtype)  # since `x` must not get a value that only the graph gives
            self._append(x.recipe[0], x.recipe[1], twin)
            return twin.slot  # type: ignore[return-value]
        for array in postorder([x], lambda each: [s for s in each.sources() if s.is_parked]):
            self._append(array.recipe[0], array.recipe[1], array)
        if not is_constant:
            self._append("again", (x,), None)
        return x.slot  # type: ignore[return-value]

    def _recall_readers(self, x: Lazy) -> None:
        """Parked work must come before a write to what it reads."""
        if (read := x.memory or x).readers is not None:
            for reader in parked_readers(read):
                if reader.slot is None:  # or it has come along with another
                    self._recall(reader)
            read.readers = None

    def count_input(self, memory: Memory) -> None:
        """Note memory that was filled outside a plan."""
        self._new_bytes += memory.nbytes
        if self._new_bytes > _BYTE_BUDGET:
            with self.lock:
                self._new_bytes = 0
                self.flush(is_cut=True)

    # Compiled functions

    def empty_tape(self) -> None:
        """Run what is pending. All of these are called under the lock."""
        if self._is_capturing:
            self._prepare()
        if self.tape.position.key or self.is_rehearsing:
            self.flush()

    def enter_all(self, arrays: Sequence[Lazy]) -> bool:
        """Put stored arrays on the tape, and say if they are distinct and work on them may wait."""
        for x in arrays:
            if x.slot is not None:
                return False
            self._enter(x)
        return not self._is_urgent

    def owners(self, arrays: Sequence[Lazy]) -> list[Lazy]:
        """Arrays on the tape that are no views, with the values of these."""
        owners = list(map(self._owner, arrays))
        for x in owners:
            if x.slot is None and self._enter(x) != x.slot:
                raise _pending_before_capture(x)
        return owners

    @contextlib.contextmanager
    def rehearsal(self) -> Iterator[None]:
        """What the block records is never run. It ends if it needs a value."""
        self._runner.park(self.tape, self._renew)
        try:
            self.is_rehearsing = True
            yield
        finally:
            self.is_rehearsing = False
            self._runner.park(self.tape, self._renew)

    def refuse_rehearsal(self) -> None:
        if self.is_rehearsing:
            raise RehearsalEnded

    # Flushing

    def flush(self, targets: Sequence[Lazy] = (), *, is_cut: bool = False) -> None:
        """Run the tape, under the lock. The targets, which are on it, get stored.

        A failure of other work is not theirs: that work is parked, and fails when it is asked for.
        """
        self.refuse_rehearsal()
        for is_last_try in (is_cut, True):
            if self._is_capturing:
                self._follow_capture()
            targets = self._entered(targets)
            if (tape := self.tape).position.key:
                slots: list[Any] = [x.slot for x in targets]
                self.take_turn(tape.memories)
                try:
                    self._runner.run(tape, slots, is_cut, self._renew)
                except Exception:
                    if is_last_try:
                        raise
                    continue
            break

    def _entered(self, arrays: Sequence[Lazy]) -> list[Lazy]:
        """Those that are not stored, now on the tape. None is a view."""
        due = [x for x in arrays if x.memory is None]
        for x in due:
            if x.slot is None and self._enter(x) != x.slot:
                raise _pending_before_capture(x)
        return due

    def _renew(self) -> None:
        if self._positions > _MOST_POSITIONS or self._runner.plans_made > _MOST_PLANS:
            self._start, self._positions, self._runner.plans_made = Position(), 0, 0
        self.tape, self._is_urgent, self._new_bytes = Tape(self._start), not self._fuses, 0

    def _follow_capture(self) -> None:
        """Work from before a user's capture would have no value until the graph runs."""
        if not self._is_capturing():  # type: ignore[misc]
            self._captured = self._runner.on_parked = None
        elif self._captured is None:
            self._runner.park(self.tape, self._renew)
            self._captured = weakref.WeakSet()
            self._runner.on_parked = self._captured.update

    def take_turn(self, memories: Sequence[Memory]) -> None:
        """Call it under the lock, before starting work that uses these."""
        if backlog := self._runner.backlog:
            backlog.wait()
        if self._queues and self._queues.take_turn():
            for memory in memories:
                self._queues.note_use(memory)

    def places(self, arrays: Sequence[Lazy]) -> list[Place]:
        """Where the values lie, once their work has been started."""
        with self.lock:
            self.refuse_rehearsal()
            places = list(map(lazy.place_of, arrays))
            if None in places:
                self._prepare()
                owners = [x if place else self._owner(x) for x, place in zip(arrays, places)]
                self.flush(self._entered([x for x, place in zip(owners, places) if not place]))
                places = list(map(lazy.place_of, owners))
            self.take_turn([memory for memory, _ in places] if self._queues else ())  # type: ignore[misc]
            return places  # type: ignore[return-value]

    def _owner(self, x: Lazy) -> Lazy:
        """An array that is no view, with the value of `x`."""
        if x.base is None and x.recipe and x.recipe[0] == "scalar":
            return self.record("copy", (), x.dtype, x)
        if x.base is None:
            return x
        # A subscript must go on showing the writes to its base. Any other view may stop.
        owner = x if x.recipe[0] != "getitem" else lazy.view_like(x)
        owner.doubts = x.doubts = self._append("alias", (owner,), owner)
        return owner

    def clear_readers(self, memory: Memory) -> None:
        """Leave no work that will read this memory, which is about to be written outside a plan.

        The memory itself stays where it is, since a library's views may lie on it.
        """
        if memory.readers is None and not (memory.tape and memory.tape.is_open):
            return
        with self.lock:
            if memory.tape is self.tape:
                self.flush()
            if memory.readers is None:
                return
            due, copies = [], dict[Lazy, Lazy]()
            for reader in parked_readers(memory):
                read = [source for source in reader.sources() if source.memory is memory]
                size = sum(math.prod(source.shape) for source in read)
                if math.prod(reader.shape) <= 2 * size + SMALL:
                    due.append(reader)
                else:  # a copy reads and writes each element, which is less work
                    copies |= {
                        source: lazy.stored(memory, source.layout, source.dtype) for source in read
                    }
            moved = [self.record("copy", x.shape, x.dtype, x) for x in copies.values()]
            for source, place in zip(copies, self.places(moved)):
                source.memory, source.layout = place
            self.places(due)
            memory.readers = None


def _pending_before_capture(x: Lazy) -> BackendError:
    return BackendError(
        f"a {x.dtype} tensor of shape {x.shape} was still pending when this graph capture began; "
        "call evaluate on it before the capture"
    )
