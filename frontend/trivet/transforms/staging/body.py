"""The step of a loop, and how it is repeated where no transform is left to see it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from trivet.core import primitives, writes
from trivet.core.bind import mode_stack, reraise, unwrap
from trivet.core.op import overrides
from trivet.core.profiling import active_profiles
from trivet.core.scopes import call_with
from trivet.core.tensor import Tensor, wrap
from trivet.core.tracking import alias
from trivet.ops.execution import evaluate
from trivet.transforms.staging.staged import Staged
from trivet.types.layout import WHOLE

T = TypeVar("T")
ArrayStep = Callable[[list[Any]], list[Any]]
"""From the backend's arrays for the inputs to those for the outputs."""


class Body:
    """It takes the carry, a row of each `x` and the constants, and gives the carry and the `y`s."""

    def __init__(self, staged: Staged, carried: int, scanned: int, consumed: set[int]) -> None:
        self.staged = staged
        self._carried, self._scanned = carried, scanned
        self._consumed = consumed
        """The places of the inputs whose memory it writes to."""
        self._compiled: dict[bool, ArrayStep] = {}
        """By whether it reports to a profile."""

    def split_operands(self, operands: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        return _split(operands, self._carried, self._carried + self._scanned)

    def split_results(self, results: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        return _split(results, self._carried, len(self.staged.outputs))

    def active_inputs(self, wanted: set[int], seeded: set[int]) -> set[int]:
        """The inputs that lie, in some step, between the wanted ones and the seeded outputs.

        Any other would get zeros, which an infinite slope could turn into NaN.
        """
        carry = range(self._carried)
        sources = [self.staged.sources_of([at]) for at in carry]
        ahead, behind = set(wanted), self.staged.sources_of(seeded) | seeded.intersection(carry)
        for _ in carry:
            ahead.update([at for at in carry if sources[at] & ahead])
            behind.update(*[sources[at] for at in carry if at in behind])
        return {at for at in ahead & behind if self.staged.inputs[at].kind.dtype.is_inexact}

    def repeat(
        self, length: int, reverse: bool, with_history: bool, *operands: Tensor
    ) -> tuple[Tensor, ...]:
        # Imported here, so that `import trivet` does not pay for it.
        from trivet.transforms.compile.state.watcher import unwatched

        loop = functools.partial(self._repeat, length, reverse, with_history, operands)
        try:
            with unwatched():
                results = call_with(mode_stack, tuple(active_profiles()), loop)
        except Exception as error:
            reraise(error, operands[0].device)
        return tuple(map(alias, results))  # which tells a `vmap` that they were made inside it

    def _repeat(
        self, length: int, reverse: bool, with_history: bool, operands: Sequence[Tensor]
    ) -> list[Tensor]:
        carry, xs, constants = self.split_operands(operands)
        evaluate(*xs, *constants)  # once, and not as a part of each step
        slots = [*self.staged.outputs[self._carried :], *self.staged.inputs[: self._carried]]
        slots = slots if with_history else slots[: len(slots) - self._carried]
        stacks = [primitives.zeros((length, *slot.shape), slot.kind) for slot in slots]
        ys, history = _split(stacks, len(self.staged.outputs) - self._carried, len(stacks))[:2]
        rows = [_Rows(x, at in self._consumed) for at, x in enumerate(xs, self._carried)]
        results, past = list(map(_Rows, ys)), list(map(_Rows, history))
        state, fixed = [unwrap(primitives.copy(x)) for x in carry], list(map(unwrap, constants))
        is_reporting = bool(active_profiles())
        step = self._compiled.get(is_reporting)
        for index in reversed(range(length)) if reverse else range(length):
            for stack, array in zip(past, state):
                stack.write(index, array)
            inputs = [*state, *[x.read(index) for x in rows], *fixed]
            if step is None:
                outputs, step = self._compile(inputs, is_reporting)
                self._compiled[is_reporting] = step
            else:
                outputs = step(inputs)
            state = outputs[: self._carried]
            for stack, array in zip(results, outputs[self._carried :]):
                stack.write(index, array)
        final = [wrap(array, x._shape, x._kind) for array, x in zip(state, carry)]
        return [*final, *[stack.tensor() for stack in (*results, *past)]]

    def _tensors(self, arrays: list[Any]) -> list[Tensor]:
        return [wrap(x, slot.shape, slot.kind) for x, slot in zip(arrays, self.staged.inputs)]

    def _interpret(self, arrays: list[Any]) -> list[Any]:
        return list(map(unwrap, self.staged(self._tensors(arrays))))

    def _compile(self, arrays: list[Any], is_reporting: bool) -> tuple[list[Any], ArrayStep]:
        """Take one step under `compile`'s tracer, for a replay of just the backend's calls."""
        from trivet.transforms.compile.tracer import Tracer

        inputs = self._tensors(arrays)
        written = sorted(self._consumed.intersection(range(self._carried)))

        def traced() -> list[Tensor]:
            for x in inputs:
                tracer.meet(x)
                tracer.slot_of(x)
            outputs = self.staged(inputs)
            for at in written:
                writes.replace(inputs[at], outputs[at])
            return outputs

        with contextlib.closing(Tracer()) as tracer:
            outputs = tracer.run(traced)
            if tracer.refusal or len(tracer.inputs) > len(inputs):
                return list(map(unwrap, outputs)), self._interpret
            slots = list(map(tracer.slot_of, outputs))
        # A backend repeats a replay fastest if each of its results is new.
        kept = {slot: at for at, slot in enumerate(tracer.program.inputs) if at not in written}
        kept |= {slots[at]: at for at in written}
        made = [slot for slot in dict.fromkeys(slots) if slot not in kept]
        places = [kept[slot] if slot in kept else len(inputs) + made.index(slot) for slot in slots]
        replay = tracer.captured(tracer.program.function(made))
        replay = replay or tracer.program.function(made, bound=is_reporting)

        def step(arrays: list[Any]) -> list[Any]:
            arrays += replay(arrays, [])
            return [arrays[at] for at in places]

        return list(map(unwrap, outputs)), step


class _Rows:
    """A tensor's rows, by the backend's own calls."""

    def __init__(self, x: Tensor, are_consumed: bool = False) -> None:
        self._array, self._shape, self._kind = unwrap(x), x._shape, x._kind
        self._backend, self._rest = x._kind.backend, (WHOLE,) * (len(x._shape) - 1)
        self._are_consumed = are_consumed
        # The library's own view spares a fusing backend a plan for each small row.
        self._getitem = self._backend.overrides.get("getitem") if overrides.are_on else None

    def read(self, index: int) -> Any:
        row = self._getitem(self._array, (index, ...)) if self._getitem else NotImplemented
        if row is NotImplemented:
            row = self._backend.slice(self._array, (index, *self._rest))
        return self._backend.copy(row) if self._are_consumed else row

    def write(self, index: int, row: Any) -> None:
        if 0 not in self._shape:
            self._array = self._backend.write_slice(self._array, (index, *self._rest), row)

    def tensor(self) -> Tensor:
        return wrap(self._array, self._shape, self._kind)


def _split(items: Sequence[T], first: int, second: int) -> tuple[list[T], list[T], list[T]]:
    return list(items[:first]), list(items[first:second]), list(items[second:])
