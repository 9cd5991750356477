"""A compiled function's part of the tape, recorded once and then put back whole at each call.

It is recorded in a rehearsal: on stand-ins for the inputs, with nothing run. Work that would have
to read a value on the way ends the rehearsal, and such a function is recorded anew at each call.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from trivet.backend.protocol import Replay
from trivet.backend.verdicts import NO_DOUBTS, Doubts, Verdict, pruned
from trivet.fusion.record import lazy
from trivet.fusion.record.interrupts import uninterrupted
from trivet.fusion.record.lazy import Lazy, new
from trivet.fusion.record.recorder import RehearsalEnded
from trivet.fusion.record.tape import Listing, Position, Tape
from trivet.fusion.record.writing import is_exposed

if TYPE_CHECKING:
    from trivet.fusion.record.backend import FusingBackend

_MOST_REHEARSALS = 8  # for inputs that are aligned, or share memory, in different ways


class Varying:
    """A number of a rehearsal, which can be recognised on the tape."""

    position: int


_VARYING = {cls: type("Varying", (Varying, cls), {}) for cls in (int, float)}


def _marked(number: Any, position: int) -> Any:
    marked = _VARYING[float if isinstance(number, float) else int](number)
    marked.position = position
    return marked


def _number_in(x: Lazy) -> Any:
    """The number that fills a parked constant, such as `asarray(position)`, or else None."""
    if x.memory is not None or x.base is not None or x.slot is not None:
        return None
    name, argument = x.recipe
    value = argument if name == "scalar" else argument[1].recipe[1] if name == "full" else None
    return value if type(value) in _VARYING else None


class _Origin(NamedTuple):
    """Where doubts come from: a bit for each input and then each verdict, and some of their own."""

    bits: int
    own: Doubts

    def doubts(self, sources: dict[Doubts, int]) -> Doubts:
        return self.own.union(*[each for each, bits in sources.items() if bits & self.bits])


class _Passage:
    """What a rehearsal has added to the tape, after its inputs."""

    def __init__(
        self, tape: Tape, inputs: int, memories: int, tokens: list[Verdict], outputs: list[Lazy]
    ) -> None:
        self._end, self._arguments = tape.position, tape.arguments[inputs:]
        self._memories, self._numbers = tape.memories[memories:], tape.numbers.copy()
        self._varying = [
            (at, n.position) for at, n in enumerate(tape.numbers) if isinstance(n, Varying)
        ]
        self._unnamed = [new(x.shape, x.dtype) for x in tape.arrays[inputs:]]
        places = {id(x): at for at, x in enumerate(tape.arrays)}
        self.outputs = [places[id(x)] for x in outputs]
        self._alive = bytes([at < inputs or at in self.outputs for at in range(len(tape.arrays))])
        bits = {verdict: 1 << at for at, verdict in enumerate([*tokens, *tape.verdicts])}

        def origin(doubts: Doubts) -> _Origin:
            return _Origin(sum(bits.get(each, 0) for each in doubts), doubts.difference(bits))

        self._verdicts = [(origin(v.sources), v.is_assignment, bits[v]) for v in tape.verdicts]
        self._made = [
            (at, x.shape, x.dtype, x.slot, origin(x.doubts))
            for at, x in enumerate(tape.arrays)
            if self._alive[at] and x.memory is None
        ]
        self._inputs = inputs
        self._guard = (
            uninterrupted if any(at < inputs for at, *_ in self._made) else contextlib.nullcontext
        )

    def extend(self, tape: Tape, state: Sequence[Lazy], numbers: Sequence[Any]) -> list[Lazy]:
        """Add it to a tape that has just these inputs, and give the arrays that get values."""
        sources: dict[Doubts, int] = {}
        for at, x in enumerate(state):
            if x.doubts:
                sources[x.doubts] = sources.get(x.doubts, 0) | 1 << at
        sources = _pruned(sources) if sources else sources
        verdicts = []
        for origin, is_assignment, bit in self._verdicts:
            verdicts.append(verdict := Verdict(origin.doubts(sources), is_assignment))
            verdict.holds = 1
            sources[frozenset([verdict])] = bit
        own_numbers = self._numbers.copy()
        for row, position in self._varying:
            own_numbers[row] = numbers[position]
        arrays, made = tape.arrays + self._unnamed, []
        with self._guard():
            for at, shape, dtype, slot, origin in self._made:
                if at >= self._inputs:
                    arrays[at] = new(shape, dtype)
                made.append(x := arrays[at])
                x.slot, x.doubts = slot, origin.doubts(sources) if sources else origin.own
                x.memory = x.lent = x.bounds = None
            tape.position, tape.alive, tape.arrays = self._end, self._alive, arrays
            tape.numbers, tape.verdicts = own_numbers, verdicts
            tape.arguments += self._arguments
            tape.memories += self._memories
        return made


class RememberedReplay:
    def __init__(self, backend: FusingBackend, replay: Replay, written: Sequence[int]) -> None:
        self._backend, self._recorder = backend, backend.recorder
        self._replay, self._written = replay, written
        self._passages: dict[tuple[Position, tuple[int, ...]], _Passage] = {}
        """By the tape's position after the stored inputs, and which inputs are constants."""
        self._is_repeatable = True

    def __call__(self, state: list[Any], numbers: list[Any]) -> list[Any]:
        if self._is_repeatable:
            with self._recorder.lock:
                if (results := self._repeated(state, numbers)) is not None:
                    return results
        results = self._replay(state, numbers)
        self._backend.evaluate([*results, *[state[at] for at in self._written]])
        return results

    def _repeated(self, state: list[Any], numbers: list[Any]) -> list[Any] | None:
        recorder, inputs, constants = self._recorder, state, dict[int, Any]()
        for at in self._written:
            if type(state[at]) is not Lazy:  # a library's array, which may have views
                return None
        for x in state:
            if type(x) is not Lazy or x.memory is None:
                inputs, constants = self._settled(state)
                break
        recorder.empty_tape()
        for at in self._written:
            if is_exposed(x := inputs[at]):
                return None
            state[at] = x
            if x.memory.readers is not None:
                recorder.clear_readers(x.memory)
        stored = [x for at, x in enumerate(inputs) if at not in constants] if constants else inputs
        if not recorder.enter_all(stored):
            return None
        key = recorder.tape.position, tuple(constants)
        numbers = [*numbers, *constants.values()] if constants else numbers
        if (passage := self._passages.get(key)) is None:
            if (passage := self._rehearsed(inputs, constants, numbers)) is None:
                return None
            recorder.enter_all(stored)
            if len(self._passages) >= _MOST_REHEARSALS:
                self._passages.clear()
            self._passages[key] = passage
        tape = recorder.tape
        made = passage.extend(tape, inputs, numbers)
        outputs = [tape.arrays[at] for at in passage.outputs]
        for at in self._written:
            state[at] = outputs.pop()
        recorder.flush(made)
        return outputs

    def _settled(self, state: list[Any]) -> tuple[list[Lazy], dict[int, Any]]:
        """The inputs as stored arrays, but for constants, whose numbers the kernels can take."""
        inputs = list(map(self._backend.lazy, state))
        numbers = {at: _number_in(x) for at, x in enumerate(inputs) if at not in self._written}
        constants = {at: number for at, number in numbers.items() if number is not None}
        due = [at for at, x in enumerate(inputs) if x.memory is None and at not in constants]
        for at, place in zip(due, self._recorder.places([inputs[at] for at in due])):
            if (x := inputs[at]).memory is None:
                inputs[at] = lazy.stored(*place, x.dtype)
                inputs[at].doubts = x.doubts
        return inputs, constants

    def _rehearsed(
        self, inputs: list[Lazy], constants: dict[int, Any], numbers: list[Any]
    ) -> _Passage | None:
        recorder = self._recorder
        if not all(isinstance(number, int | float) for number in numbers):
            self._is_repeatable = False
            return None
        marked = [_marked(number, at) for at, number in enumerate(numbers)]
        given, filling = (
            len(numbers) - len(constants),
            iter(marked[len(numbers) - len(constants) :]),
        )
        state, tokens = [], [Verdict() for _ in inputs]
        for at, (x, token) in enumerate(zip(inputs, tokens)):
            if at in constants:
                stand_in = new(x.shape, x.dtype)
                stand_in.recipe = "full", (x.shape, lazy.number(next(filling), x.dtype), x.dtype)
            else:
                stand_in = lazy.stored(x.memory, x.layout, x.dtype)  # type: ignore[arg-type]
            # Each input's doubts go behind a verdict of their own, which shows where they end up.
            token.holds = 1
            stand_in.doubts = frozenset([token]) if self._backend.defers_index_errors else NO_DOUBTS
            state.append(stand_in)
        try:
            with recorder.rehearsal():
                return self._passage(state, marked[:given], tokens)
        except RehearsalEnded:
            self._is_repeatable = False
        except Exception:  # which the plain call will raise too, if these numbers are its cause
            pass
        return None

    def _passage(self, state: list[Any], numbers: list[Any], tokens: list[Verdict]) -> _Passage:
        recorder = self._recorder
        recorder.enter_all([x for x in state if x.memory is not None])
        tape = recorder.tape
        inputs, memories = len(tape.arrays), len(tape.memories)
        try:
            results = self._replay(state, numbers)
            ends = [*results, *[state[at] for at in reversed(self._written)]]
            outputs = recorder.owners(list(map(self._backend.lazy, ends)))
            if not _are_constants(tape, inputs, memories, outputs):
                raise RehearsalEnded
            return _Passage(tape, inputs, memories, tokens, outputs)
        finally:
            state.clear()


def _pruned(sources: dict[Doubts, int]) -> dict[Doubts, int]:
    """Once for each call, which is enough that a loop of calls does not pile doubts up."""
    left: dict[Doubts, int] = {}
    for doubts, bits in sources.items():
        if doubts := pruned(doubts):
            left[doubts] = left.get(doubts, 0) | bits
    return left


def _are_constants(tape: Tape, inputs: int, memories: int, outputs: list[Lazy]) -> bool:
    """Whether the further inputs of the tape are the function's own, unchanged, and no results."""
    listing = Listing(tape.position)
    places = listing.input_places(tape)
    return all(
        listing.final[entry.array] is entry  # type: ignore[index]
        and tape.arrays[entry.array] not in outputs  # type: ignore[index]
        and places[entry][0].number >= memories
        for entry in list(places)[inputs:]
    )
