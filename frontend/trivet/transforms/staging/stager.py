"""Logs a function's operations as it runs, above the transforms that are outside it.

The tapes outside see none of them, and so keep nothing. Yet each result is marked as theirs, so
that the function makes the choices, and raises the errors, that it would if they did.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, NamedTuple, TypeVar

from trivet.core import primitives, views, writes
from trivet.core.batches import Batch
from trivet.core.bind import (
    Modes,
    Native,
    Tracing,
    active_modes,
    active_tracer,
    bind,
    levels,
    mode_stack,
    value_of,
)
from trivet.core.op import Op
from trivet.core.program import Program, Slot, SlotTable, Step, leaves
from trivet.core.scopes import call_with
from trivet.core.tensor import Tensor
from trivet.core.tracking import alias, is_tracked
from trivet.transforms.autodiff.tape import Tape, tapes_of
from trivet.transforms.batching.steps import StepPull, attach_step
from trivet.transforms.staging.fence import Fence
from trivet.transforms.staging.staged import Staged, slots_in
from trivet.transforms.trees import flatten
from trivet.types.defaults import chosen_float
from trivet.types.device import Kind
from trivet.types.errors import TrivetRuntimeError
from trivet.types.layout import Layout
from trivet.types.scalars import Scalar, exact_scalar
from trivet.types.symbolic import Symbolic, fixed

R = TypeVar("R")


class Input(NamedTuple):
    """A value from outside the function."""

    slot: Slot
    value: Tensor
    """As it was when first used. Its memory is never written to."""
    tensor: Tensor
    """What the function has, which a write may have given another value since."""


class _Call(Op):
    """A step that is no operation for any mode, but a call that may make some."""

    def __init__(self, name: str, function: Callable[..., Any], **traits: bool) -> None:
        super().__init__(name, lambda *_: None, definition=function, **traits)

    def __call__(self, *args: Any) -> Any:
        return self.definition(*args)  # type: ignore[misc]


def _view_at(base: Tensor, layout: Layout) -> Tensor:
    return value_of(views.view_of(base, layout, base._kind, False))


_CONSTANT = _Call("stop_gradient", alias, is_view=True)
_OPERAND = _Call("operand", primitives.operand)
_VIEW = _Call("view", _view_at, is_view=True)


class Stager(Tracing):
    def __init__(self, name: str, *, repeats: bool = False) -> None:
        self.name, self.repeats, self.level = name, repeats, next(levels)
        self.inputs: dict[Slot, Input] = {}
        self.arguments: list[Slot] = []
        """The inputs that differ between runs."""
        self.consumed: set[Slot] = set()
        """The inputs whose memory a step consumes."""
        self._below, self._outer = active_modes(), active_tracer()
        self._program = Program()
        self._steps: list[Step] = []
        self._known = SlotTable()
        self._owners: dict[Slot, Slot] = {}
        """For a value that lies in another's memory, that other."""
        self._values: MutableMapping[views.View, Tensor] = weakref.WeakKeyDictionary()
        """What the log has for each view since its base was last written to."""
        self._arrays: dict[int, tuple[Tensor, Any]] = {}
        """By its id, each base from outside and its array, until the function writes to it."""
        self._fence = Fence(name, self)
        self._escape = Op(f"a tensor that left {name} by an error", lambda *_: None)

    def run(self, function: Callable[[], R]) -> R:
        try:
            return super().run(function)
        finally:
            self._fence.remove()
            self._values.clear()

    def _outside(self, function: Callable[..., R], *args: Any) -> R:
        return call_with(mode_stack, self._below, lambda: function(*args))

    # Values

    def _remember(self, x: Tensor, slot: Slot | None = None) -> Slot:
        slot = slot or self._program.new_slot(x)
        self._known.assign(x, slot)
        return slot

    def _capture(self, x: Tensor) -> Input:
        value = self._outside(alias, x, math.inf)
        if views.is_shared(x):  # a write to it lands in that memory
            value = self._outside(primitives.copy, value)
        elif not self.repeats:
            base = views.base_of(x)
            self._arrays[id(base)] = base, base._array
            self._fence.keep(base)
        slot = self._remember(x if x._view is None else value)
        self.inputs[slot] = Input(slot, value, x)
        return self.inputs[slot]

    def _refresh(self, x: Tensor) -> None:
        """Make `x` a new input if another thread or library may have written to it."""
        base = views.base_of(x)
        has_moved = self._arrays.get(id(base), (base, base._array))[1] is not base._array
        if has_moved or (views.is_shared(base) and not (self.repeats or is_tracked(base))):
            self._known.pop(id(base), None)
            self._forget_values(base)

    def _forget_values(self, base: Tensor) -> None:
        self._arrays.pop(id(base), None)
        for view in [view for view in self._values if view.base is base]:
            del self._values[view]

    def add_argument(self, x: Tensor) -> Slot:
        self.arguments.append(self.slot_of(x))
        self._fence.enclose(x)
        return self.arguments[-1]

    def slot_of(self, x: Tensor) -> Slot:
        """What stands for the present value of `x`. One that has none yet becomes an input."""
        x = x if x._view is None else self.value_of(x)
        return self._known.find(x) or self._capture(x).slot

    def owner_of(self, slot: Slot) -> Slot:
        return self._owners.get(slot, slot)

    def written(self) -> list[Input]:
        """The tensors from outside that have another value now, but for arguments."""
        return [
            given
            for given in self.inputs.values()
            if given.tensor._view is None
            and given.slot not in self.arguments
            and self._known.find(given.tensor) != given.slot
        ]

    def survivors(self) -> list[tuple[Tensor, Slot]]:
        """Each tensor that still exists and has a slot."""
        found = [(reference(), slot) for reference, slot in self._known.values()]
        return [(x, slot) for x, slot in found if x is not None]

    def varying(self, inputs: Sequence[Slot]) -> set[Slot]:
        """These inputs, and all that derives from them."""
        found = set(inputs)
        for step in self._steps:
            if not found.isdisjoint(slots_in(step.args)):
                found.update(slots_in(step.results))
        return found

    def staged(self, first: Sequence[Slot], outputs: Sequence[Slot]) -> Staged:
        """The log as a function of the `first` inputs, and then of the others that it uses."""
        staged = Staged(self._steps, first, outputs, checks=self.repeats)
        others = staged.used.difference(first)
        staged.inputs = [*first, *[slot for slot in self.inputs if slot in others]]
        return staged

    def _is_inner(self, x: Tensor) -> bool:
        """Whether it is an example of a `vmap` within the function, whose whole batch is logged."""
        return type(x._array) is Batch and x._array.tape.level > self.level

    def outer_tapes(self, *tensors: Any) -> list[Tape]:
        return [tape for tape in tapes_of(*tensors) if tape.level < self.level]

    def mark(self, x: Tensor, tapes: Sequence[Tape]) -> None:
        """Make an untracked tensor one that the tapes track, though no gradient may reach it."""
        if not (tapes and x._kind.dtype.is_inexact):
            return
        if type(batch := x._array) is Batch:
            outer = [tape for tape in tapes if tape.level < batch.tape.level]
            stacked = self._outside(alias, batch.stacked, math.inf)
            self.mark(stacked, outer)
            x._array = x._node = Batch(batch.tape, stacked)  # type: ignore[assignment]
            tapes = tapes[len(outer) :]
        for tape in tapes:
            tape.attach_several(self._escape, (), [x])

    def _log(self, op: Op, args: Sequence[Any], result: Any) -> None:
        operands = _replaced(list(args), self.slot_of)
        slots = _replaced(result, self._remember)
        _replaced(result, self._fence.enclose)
        self._steps.append(Step(op, None, operands, slots, chosen_float()))
        if op.is_view:
            self._owners[slots] = self.owner_of(operands[0])

    # What the core reports

    def apply(
        self, op: Op, args: Sequence[Any], native: Native | None, arrays: list[Any], below: Modes
    ) -> Any:
        if op.is_counted and self.repeats:
            raise TrivetRuntimeError(
                f"{self.name}: the shape of this result depends on values, as that of x[mask], "
                "nonzero or unique does, so it could differ between steps; keep the shape fixed, "
                "as where(mask, x, 0) does"
            )
        if op is primitives.upload or (op is primitives.full and type(args[1]) is Symbolic):
            # It is made once, and each run works on a copy, which it may write to.
            return primitives.copy(self._outside(bind, op, *args))
        _replaced(list(args), self._refresh)
        args = _replaced(list(args), value_of)
        tensors = [x for x in leaves(args) if type(x) is Tensor]
        owners = [self.owner_of(self.slot_of(x)) for x in tensors]
        is_borrowed = op.consumes and owners[0] in self.inputs
        if is_borrowed:
            self.consumed.add(owners[0])
            is_borrowed = not views.is_shared(self.inputs[owners[0]].tensor)
        result = self._outside(_compute, op, args, is_borrowed)
        self._log(op, args, result)
        tapes = self.outer_tapes(*tensors)
        for x in leaves(result):
            if type(x) is Tensor:
                self.mark(x, tapes)
        return result

    def value_of(self, x: Tensor) -> Tensor:
        """A view's value. It is an input of its own if the function has not changed its base."""
        view = x._view
        assert view is not None
        if view not in self._values:
            if self._is_closed_over(view.base) and not view.is_picked:
                self._values[view] = self._capture(x).value
            elif view.parent is None:
                self.fix_views_of(view.base)
                self._values[view] = view.from_layout()
            else:
                self._values[view] = view.from_parent()
        return self._values[view]

    def _is_closed_over(self, base: Tensor) -> bool:
        """Whether it is from outside, has not been written to, and is no argument."""
        if (slot := self._known.find(base)) is None:
            return not self._is_inner(base)
        given = self.inputs.get(slot)
        return given is not None and given.tensor is base and slot not in self.arguments

    def fix_views_of(self, base: Tensor) -> None:
        if self._outer:
            self._outer.fix_views_of(base)

    def alias(self, result: Tensor, x: Tensor, below: float) -> None:
        self._refresh(x)
        if self._is_inner(x):
            pass
        elif below:
            self._remember(result, self.slot_of(x))
            self._fence.enclose(result)
        else:
            self._log(_CONSTANT, [x], result)
        if self._outer:
            self._outside(self._outer.alias, result, x, below)

    def scalar(self, operation: str, value: Scalar, kind: Kind) -> Tensor:
        if type(value) is Symbolic:  # type: ignore[comparison-overlap]
            number = exact_scalar(operation, value, kind.dtype)
            return self._outside(primitives.full, (), number, kind)
        x = self._outside(primitives.operand, operation, value, kind)
        self._log(_OPERAND, [operation, value, kind], x)
        return x

    def assign(self, base: Tensor, value: Tensor) -> None:
        if not self._is_inner(value):
            new = self.slot_of(value)
            if self._is_closed_over(base):
                self._derive_views_from(base, self.slot_of(base))
            self._remember(base, new)
        self._forget_values(base)
        if self._outer:
            self._outside(self._outer.assign, base, value)

    def _derive_views_from(self, base: Tensor, slot: Slot) -> None:
        """The next run of a loop starts from the written base, and so must its views."""
        for given in list(self.inputs.values()) if self.repeats else ():
            if (view := given.tensor._view) is not None and view.base is base:
                del self.inputs[given.slot]
                if given.slot in self.consumed:
                    self.consumed.add(slot)
                self._steps.insert(0, Step(_VIEW, None, [slot, view.layout], given.slot, None))
                for each in [given.slot, *self._owners]:
                    if self.owner_of(each) == given.slot:
                        self._owners[each] = slot

    def refuse_read(self) -> None:
        if self.repeats:
            raise TrivetRuntimeError(
                f"{self.name}: cannot read a tensor's values, since the function runs once for all "
                "steps. That rules out `if`, item(), print and other libraries; choose with where, "
                "return the tensor, or use custom_op"
            )
        if self._outer:
            self._outer.refuse_read()

    def attach_step(
        self,
        op: Op,
        tapes: Sequence[Tape],
        pull: StepPull,
        residuals: Any,
        args: Sequence[Any],
        results: list[Tensor],
    ) -> None:
        """Log a step with a derivative of its own, for whichever tapes watch a later run."""
        kept, structure = flatten(op.name, residuals)

        def attach(kept: list[Any], args: list[Any], results: list[Tensor]) -> list[Tensor]:
            fresh = [alias(x, math.inf) for x in results]
            return attach_step(op, tapes_of(*args), pull, structure.unflatten(kept), args, fresh)

        owners = [self.owner_of(self.slot_of(x)) for x in results]
        self._log(_Call(op.name, attach), [kept, list(args), results], results)
        for x, owner in zip(results, owners):
            self._owners[self.slot_of(x)] = owner
            self.mark(x, tapes)


def overwrite_mark(base: Tensor, value: Tensor) -> None:
    """Give a tensor that a stager has marked a value that the tapes really follow."""
    if views.is_shared(base):  # a write in place would pass a gradient to the mark
        base._node = None
    writes.replace(base, value)


def _replaced(item: Any, function: Callable[[Tensor], Any]) -> Any:
    """Arguments or results, with `function` of each tensor, and with no varying float."""
    if type(item) is Tensor:
        return function(item)
    if type(item) in (list, tuple):
        return type(item)(map(functools.partial(_replaced, function=function), item))
    return fixed(item) if type(item) is Symbolic else item


def _compute(op: Op, args: list[Any], is_borrowed: bool) -> Any:
    """The results, as bases that no tape tracks."""
    args = _replaced(args, alias)
    if is_borrowed:
        args[0] = primitives.copy(args[0])
    return _replaced(op(*args), lambda x: x if x._view is None else alias(x))
