"""A loop as one operation. Its derivative and its batched form are loops too."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trivet.core import primitives, views, writes
from trivet.core.batches import Batch, BatchError
from trivet.core.op import Op, Pull, Rule
from trivet.core.program import Slot
from trivet.core.tensor import Tensor, wrap
from trivet.core.tracking import alias, is_tracked
from trivet.transforms.autodiff.tape import open_tapes, tapes_of
from trivet.transforms.batching.batcher import map_examples
from trivet.transforms.batching.call import BatchedCall, moved
from trivet.transforms.staging.body import Body
from trivet.transforms.staging.stager import Stager, overwrite_mark
from trivet.types import dtypes
from trivet.types.errors import TrivetRuntimeError
from trivet.types.layout import WHOLE

Tensors = list[Tensor]
StepFunction = Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]


class LoopResult(NamedTuple):
    carry: Tensors
    ys: Tensors
    history: Tensors
    """The carry before each step, stacked. It is there if asked for, or if a gradient needs it."""


def run_loop(
    step: StepFunction,
    carry: Tensors,
    xs: Tensors,
    length: int,
    *,
    reverse: bool,
    with_history: bool = False,
) -> LoopResult:
    """`scan` on lists. Tensors that the step writes to and closes over are carried as well."""
    rows = [_first_row(x, reverse) for x in xs]
    staging = _Staging(step, carry, rows, ())
    if staging.is_late:
        staging = _Staging(step, carry, rows, staging.state)
    state, written = staging.state, staging.written_rows
    _check_apart([*state, *[xs[at] for at in written]], [*state, *xs], staging.closure)
    operands = [*carry, *state, *xs, *staging.constants]
    with_history = with_history or is_tracked(*operands)
    result = _Loop(staging.body, length, reverse, with_history).run(operands)
    for base, final in zip(state, result.carry[len(carry) :]):
        writes.replace(base, final)
    count = len(result.ys) - len(written)
    for at, values in zip(written, result.ys[count:]):
        xs[at][...] = values
    return LoopResult(result.carry[: len(carry)], result.ys[:count], result.history[: len(carry)])


def _first_row(x: Tensor, reverse: bool) -> Tensor:
    if not len(x):
        return primitives.zeros(x._shape[1:], x._kind)
    return primitives.slice(x, (len(x) - 1 if reverse else 0, *[WHOLE] * (x.ndim - 1)))


def _check_apart(written: Tensors, operands: Tensors, closure: Tensors) -> None:
    bases = [id(views.base_of(x)) for x in (*operands, *closure)]
    if any(bases.count(id(views.base_of(x))) > 1 for x in written):
        raise TrivetRuntimeError(
            "scan: the function writes to a tensor that it also gets another way, as one of xs, "
            "where the write would not show; scan over a copy()"
        )


class _Spent:
    """Stands where a `vmap` would in a tensor of one step, so that any use of that raises."""

    is_open, is_spent, repeats, level = False, True, False, 0

    def absence(self) -> BatchError:
        return BatchError(
            "scan: a tensor of one step was used after the function returned; "
            "return it, or write it into an existing tensor, instead of storing it"
        )


class _Staging:
    """One call of the step, on the first row, which leaves all tensors as they were."""

    def __init__(
        self, step: StepFunction, carry: Tensors, rows: Tensors, state: Sequence[Tensor]
    ) -> None:
        stager = self._stager = Stager("scan", repeats=True)
        # A gradient may reach any part of the carry after some steps.
        tapes = sorted({*open_tapes(), *tapes_of(*carry, *rows)}, key=lambda tape: tape.level)
        carried, row = [_stand_in(x, 0) for x in carry], [_stand_in(x, math.inf) for x in rows]
        for x, like in zip(carried, carry):
            x._is_scalar = like._is_scalar
        for x in row:
            x._is_scalar = not x._shape
        self._carry, self._rows = [list(map(stager.add_argument, part)) for part in (carried, row)]
        for x in carried:
            stager.mark(x, tapes)
        try:
            for base in state:
                stager.slot_of(base)
                if not is_tracked(base):
                    stager.mark(base, tapes)
            stager.run(lambda: self._finish(*step(carried.copy(), row.copy()), row))
        finally:
            self._undo()

    def _finish(self, carry: Tensors, ys: Tensors, row: Tensors) -> None:
        stager = self._stager
        state = stager.written()
        self.state = [given.tensor for given in state]
        self.is_late = any(is_tracked(x.tensor) and not is_tracked(x.value) for x in state)
        """Whether a gradient follows some state only from the second step on."""
        self.written_rows = [at for at, x in enumerate(row) if stager.slot_of(x) != self._rows[at]]
        self._carry += [given.slot for given in state]
        ys = [*ys, *[row[at] for at in self.written_rows]]
        outputs = [*self._private([*carry, *self.state]), *map(stager.slot_of, ys)]
        staged = stager.staged([*self._carry, *self._rows], outputs)
        constants = [stager.inputs[slot] for slot in staged.inputs]
        constants = constants[len(self._carry) + len(self._rows) :]
        self.closure = [given.tensor for given in constants]
        self.constants = [given.value for given in constants]
        consumed = {at for at, slot in enumerate(staged.inputs) if slot in stager.consumed}
        self.body = Body(staged, len(self._carry), len(self._rows), consumed)

    def _private(self, carry: Tensors) -> list[Slot]:
        """The next carry, in memory that the next step may write to."""
        stager, slots = self._stager, []
        taken = set()
        for x in carry:
            owner = stager.owner_of(stager.slot_of(x))
            is_foreign = owner in stager.inputs and owner not in self._carry
            if x._view is not None or is_foreign or owner in taken:
                x = primitives.copy(x)
            slots.append(stager.slot_of(x))
            taken.add(stager.owner_of(slots[-1]))
        return slots

    def _undo(self) -> None:
        """Restore the state, and spoil what the step has stored of its own values."""
        stager = self._stager
        state = stager.written()
        varying = stager.varying([*stager.arguments, *[given.slot for given in state]])
        restored = {id(given.tensor) for given in state}
        for given in state:
            overwrite_mark(given.tensor, given.value)
        for x, slot in stager.survivors():
            if slot in varying and id(x) not in restored:
                x._array = x._node = Batch(_Spent(), wrap(None, x._shape, x._kind))  # type: ignore[arg-type,assignment]


def _stand_in(x: Tensor, below: float) -> Tensor:
    """The stager never writes to an input's memory, so no tape needs to guard it."""
    result = alias(x, below)
    result._keepers = None
    return result


class _Loop(Op):
    """It takes the carry, the stacked rows and the constants, and gives a flat `LoopResult`."""

    reads_values = True  # so that a trace repeats it whole

    def __init__(self, body: Body, length: int, reverse: bool, with_history: bool) -> None:
        super().__init__("scan", lambda *_: None)
        self._body = body
        self.definition = functools.partial(body.repeat, length, reverse, with_history)
        places = [None, -1, *range(len(body.staged.inputs))]
        pull = functools.partial(_pull, body, length, reverse)
        self.derivative = Rule({}, Pull(pull, tuple([(place, False) for place in places])))
        self.batching = functools.partial(_batched, body, length, reverse, with_history)

    def run(self, operands: Tensors) -> LoopResult:
        results = self(*operands)
        return LoopResult(*self._body.split_results(results))


def _batched(
    body: Body, length: int, reverse: bool, with_history: bool, call: BatchedCall, *operands: Tensor
) -> tuple[Tensor, ...]:
    """Any part of the carry may come to differ between examples, so all get the batch axis."""
    carry, xs, constants = body.split_operands(operands)
    flags = [True] * len(carry) + list(map(call.is_batched, [*xs, *constants]))

    def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
        results = map_examples(call.size, body.staged, [[*carry, *row, *constants]], flags)
        return results[: len(carry)], results[len(carry) :]

    carry = list(map(call.stacked, carry))
    xs = [moved(x, 0, 1) if call.is_batched(x) else x for x in xs]
    result = run_loop(step, carry, xs, length, reverse=reverse, with_history=with_history)
    stacked = [*result.ys, *(result.history if with_history else ())]
    return *result.carry, *[moved(y, 0, 1) for y in stacked]


def _pull(
    body: Body,
    length: int,
    reverse: bool,
    g: Any,
    wanted: tuple[bool, ...],
    out: Sequence[Tensor],
    *operands: Tensor,
) -> list[Tensor | None]:
    """A loop the other way, each step of which computes a forward step again and pulls it back."""
    _, xs, constants = body.split_operands(operands)
    of_carry, of_ys, of_history = body.split_results(g if type(g) is tuple else (g,))
    history = body.split_results(out)[2]
    carried, first_constant = len(of_carry), len(of_carry) + len(xs)
    given = {carried + at: part for at, part in enumerate(of_ys) if part is not None}
    extra = {at: part for at, part in enumerate(of_history) if part is not None}
    seeded = {at for at, part in enumerate(of_carry) if part is not None} | set(extra)
    active = body.active_inputs({at for at, flag in enumerate(wanted) if flag}, seeded | set(given))
    active |= set(extra)
    flowing = sorted(at for at in active if at < carried)
    stacked = sorted(at for at in active if carried <= at < first_constant)
    summed = sorted(at for at in active if at >= first_constant)

    def step(totals: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
        rest = iter(row[first_constant:])
        cotangents = dict(zip(flowing, totals)) | {at: next(rest) for at in given}
        inputs = [*row[:first_constant], *constants]
        parts = body.staged.pull_back(inputs, sorted(active), cotangents)
        for at in extra:
            parts[at] = parts[at] + next(rest)
        sums = [total + parts[at] for at, total in zip(summed, totals[len(flowing) :])]
        return [*[parts[at] for at in flowing], *sums], [parts[at] for at in stacked]

    def zeros(at: int, dtype: dtypes.DType) -> Tensor:
        return primitives.zeros(operands[at]._shape, primitives.kind_of(operands[at], dtype))

    totals = [
        zeros(at, operands[at].dtype) if of_carry[at] is None else of_carry[at] for at in flowing
    ]
    totals += [zeros(at, dtypes.widened(operands[at].dtype)) for at in summed]
    rows = [*history, *xs, *given.values(), *extra.values()]
    result = run_loop(step, totals, rows, length, reverse=not reverse)
    found = dict(zip([*flowing, *summed, *stacked], [*result.carry, *result.ys]))
    return list(map(found.get, range(len(operands))))
