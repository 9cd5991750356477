"""Logs the operations and the writes of one ordinary run of a function.

A tensor's present value has a slot. One that turns up without a slot was made outside the run, and
becomes an input.
"""

from __future__ import annotations

import collections
import sys
from collections.abc import Callable, Sequence
from typing import Any

from trivet.backend.protocol import Replay
from trivet.core import primitives
from trivet.core.batches import Batch
from trivet.core.bind import (
    Modes,
    Native,
    Tracing,
    active_modes,
    bind,
    mode_stack,
    proceed,
    unwrap,
    value_of,
)
from trivet.core.op import Op
from trivet.core.program import Assign, Number, Program, Slot, SlotTable, Step, leaves
from trivet.core.scopes import call_with
from trivet.core.tensor import Tensor, keepers_of, wrap
from trivet.core.tracking import is_batched, is_tracked
from trivet.core.views import View, base_of
from trivet.transforms.compile.numbers import Numbers
from trivet.transforms.compile.state.watcher import Refusal, place_of
from trivet.types.defaults import chosen_float
from trivet.types.device import Device, Kind
from trivet.types.scalars import Scalar, exact_scalar
from trivet.types.symbolic import plain

UNDER_GRADIENT = Refusal("uses a tensor that a gradient or a vmap is following")


class Tracer(Tracing):
    level = -1

    def __init__(self, floats: Sequence[float] = ()) -> None:
        self.numbers = Numbers(self, floats)
        self.program = Program()
        self.inputs: list[Tensor] = []
        self.uploads: list[Tensor] = []
        """The inputs that the run sent from the host, and that the trace keeps."""
        self.written: set[int] = set()
        self.writes_parts = False
        self.placed: set[int] = set()
        """The ids of the bases for which the log holds only while their views lie where they do."""
        self.devices: set[Device] = set()
        self.is_regular = True
        """Whether the backend does the same work at every call, whatever the values are."""
        self.refusal: Refusal | None = None
        self.on_fallible_step: Callable[[], object] | None = None
        """Called after each step that other values could make raise."""
        self.on_opening: Callable[[object, Sequence[object]], object] = lambda *_: None
        """Called before trivet takes an object apart as a tree, with the functions that do it."""
        self._known = SlotTable()
        self._met: set[int] = set()
        self._positions: dict[int, int] = {}
        self._values: dict[int, dict[View, Tensor]] = collections.defaultdict(dict)
        """By the id of each base, what the log has for its views since it was last written to."""
        self._views_by_value: dict[int, tuple[Tensor, Tensor]] = {}

    @property
    def is_active(self) -> bool:
        return self in active_modes()

    def refuse(self, refusal: Refusal) -> None:
        """Give up, and let the rest of the run go on as if there were no tracer."""
        self.refusal = self.refusal or refusal
        self.pop()

    def close(self) -> None:
        """Let go of the caller's tensors, which cycles would keep until the next collection."""
        self.refusal = self.refusal or Refusal("has returned")
        self.inputs, self._views_by_value = [], {}
        self._values.clear()

    def captured(self, replay: Replay) -> Replay | None:
        """The backend's faster equivalent of a replay of the log, if it has one."""
        if not (self.is_regular and len(self.devices) == 1):
            return None
        return next(iter(self.devices)).backend.capture(replay, sorted(self.written))

    def meet(self, x: Tensor) -> None:
        """The function can get at this tensor from now on."""
        view = x._view
        self._met.update([id(x), id(base_of(x))])
        if view is not None and view.is_picked:
            view.settle(self._read_index)  # no name leads to its scalars
        if is_tracked(x) or is_batched(base_of(x)):
            self.refuse(UNDER_GRADIENT)
        elif view is not None and self._positions.get(id(view.base)) not in self.written:
            # As long as this value serves, it does not matter where in its base the view lies.
            others = tuple([mode for mode in active_modes() if mode is not self])
            value = wrap(call_with(mode_stack, others, lambda: unwrap(x)), x._shape, x._kind)
            self._values[id(view.base)][view] = value
            value._keepers = keepers_of(x)
            self._views_by_value[id(value)] = x, value

    def _read_index(self, x: Tensor) -> int:
        """The guard checks where an older view lies. A scalar that was made here may differ."""
        return int(x) if self._known.find(x) else call_with(mode_stack, (), lambda: int(x))

    # Values

    def _remember(self, x: Tensor, slot: Slot | None = None) -> Slot:
        slot = slot or self.program.new_slot(x)
        self._known.assign(x, slot)
        self.devices.add(x._kind.device)
        return slot

    def is_made_here(self, base: Tensor) -> bool:
        return self._known.find(base) is not None and id(base) not in self._positions

    def slot_of(self, x: Tensor) -> Slot:
        """What stands for the present value of `x` in a step."""
        x = value_of(x)
        if slot := self._known.find(x):
            return slot
        self._positions[id(x)] = len(self.inputs)
        self.inputs.append(self._views_by_value.get(id(x), (x,))[0])
        if id(self.inputs[-1]) not in self._met:
            self._refuse_here("uses a tensor that it neither made nor found under a name")
        self.program.inputs.append(slot := self._remember(x))
        return slot

    def _in_step(self, arg: Any) -> Any:
        if type(arg) is Tensor:
            return self.slot_of(arg)
        if type(arg) in (list, tuple):
            return type(arg)(map(self._in_step, arg))
        return Number(arg._symbol.slot) if self.numbers.owns(arg) else plain(arg)

    # What the core reports

    def value_of(self, x: Tensor) -> Tensor:
        view = x._view
        assert view is not None
        values = self._values[id(view.base)]
        if view not in values:
            if view.parent is None:
                self.fix_views_of(view.base)
            values[view] = view.from_layout() if view.parent is None else view.from_parent()
        return values[view]

    def fix_views_of(self, base: Tensor) -> None:
        self.placed.add(id(base))

    def alias(self, result: Tensor, x: Tensor, below: float) -> None:
        if type(x._array) is not Batch:  # the log has only whole batches
            self._remember(result, self.slot_of(x))

    def scalar(self, operation: str, value: Scalar, kind: Kind) -> Tensor:
        if self.numbers.owns(value):
            return primitives.scalar(exact_scalar(operation, value, kind.dtype), kind)  # type: ignore[no-any-return]
        x = wrap(kind.scalar(operation, plain(value)), (), kind)
        self.program.constants[self._remember(x)] = x._array
        return x

    def apply(
        self, op: Op, args: Sequence[Any], native: Native | None, arrays: list[Any], below: Modes
    ) -> Any:
        if op.is_counted or not (native or op.reads_values or op.definition is None):
            return NotImplemented
        operands = list(map(self._in_step, args))
        given = list(map(_untraced, arrays, args))
        if (
            native
            and not op.reads_values
            and {Slot, Number}.isdisjoint(map(type, leaves(operands)))
        ):
            # With nothing that varies, a call that declines always will. Its definition is logged.
            result = call_with(mode_stack, below, lambda: proceed(op, given, native, arrays, below))
            if result is NotImplemented:
                return result
        else:
            result = call_with(mode_stack, below, lambda: bind(op, *given))
        if op is primitives.upload:
            self.uploads.append(result)
            self._met.add(id(result))
            # The upload is kept, and each call works on a copy, which it may write to or return.
            return primitives.copy(result)
        if type(result) is Tensor:
            slots: Any = self._remember(result := _as_base(result))
        else:
            result = result and tuple([x if x is None else _as_base(x) for x in result])
            slots = tuple([x if x is None else self._remember(x) for x in result or ()])
        # Other values may make an override decline, so such a step goes through `bind` each time.
        is_direct = not op.may_decline and type(slots) is Slot
        step = Step(op, native if is_direct else None, operands, slots, chosen_float())
        self.program.steps.append(step)
        self.writes_parts |= op.name in (*primitives.WRITE_PRIMITIVES, "write_broadcast")
        has_numbers = Number in map(type, leaves(operands))
        self.is_regular &= not (op.reads_values or (op.may_decline and has_numbers))
        if step.may_raise and self.on_fallible_step:
            self.on_fallible_step()
        return result

    def assign(self, base: Tensor, value: Tensor) -> None:
        if type(value._array) is Batch:  # then `base` was made here
            self._values.pop(id(base), None)
            return
        new = self.slot_of(value)
        if type(base._array) is not Batch:
            self.slot_of(base)
        self._remember(base, new)
        self._values.pop(id(base), None)
        if (position := self._positions.get(id(base))) is not None:
            self.written.add(position)
            self.fix_views_of(base)
            self.program.steps.append(Assign(position, new))

    def refuse_read(self) -> None:
        self._refuse_here("reads a tensor's values")

    def _refuse_here(self, cause: str) -> None:
        self.refuse(Refusal(cause, place_of(sys._getframe())))


def _untraced(array: Any, arg: Any) -> Any:
    """An argument as a replay will have it: with no varying float, view or node."""
    if type(arg) is Tensor:
        return wrap(array, arg._shape, arg._kind)
    return type(arg)(map(_untraced, array, arg)) if type(arg) in (list, tuple) else plain(arg)


def _as_base(x: Tensor) -> Tensor:
    if x._view is None:
        return x
    return wrap(call_with(mode_stack, (), lambda: unwrap(x)), x._shape, x._kind)
