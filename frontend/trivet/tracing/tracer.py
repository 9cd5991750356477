"""Watches one ordinary run of a function, and logs its backend calls and its writes.

A tensor's present value has a slot. A base that turns up without one was made outside the run,
and becomes an input. The function gets stand-ins for its arguments, since it may also know one
of them by another name, and that tensor is not the argument at the next call.
"""

from __future__ import annotations

import functools
import itertools
import operator
import os
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

from trivet.core import aliasing, dispatch, writes
from trivet.core.aliasing import View, Views
from trivet.core.device import Device, Kind, chosen_float
from trivet.core.errors import TrivetError
from trivet.core.layout import Shape
from trivet.core.scalars import Scalar, exact_scalar
from trivet.core.scopes import call_with
from trivet.core.tape import Trace, storage_of, value_of
from trivet.core.tensor import Tensor, unwrap, wrap
from trivet.core.tracing import Symbolic, active_tracer
from trivet.tracing.numbers import Numbers, plain
from trivet.tracing.program import Array, Assign, Call, Number, Step
from trivet.tracing.signature import builder, leaves

R = TypeVar("R")

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Argument(NamedTuple):
    """An input that comes from the call's tensor at this position: its value, or its base's."""

    position: int
    is_base: bool


class Tracer:
    def __init__(self, floats: Sequence[float]) -> None:
        self.numbers = Numbers(self, floats)
        self.steps: list[Step] = []
        self.inputs: list[Argument | Tensor] = []
        self.input_slots: list[int] = []
        self.written: set[int] = set()
        self.devices: set[Device] = set()
        self.is_regular = True
        """Whether the backend does the same work at every call, whatever the values are."""
        self._new_slot = itertools.count().__next__
        self._known: dict[int, tuple[weakref.ref[Tensor], Any]] = {}
        self._positions: dict[int, int] = {}
        self._stand_ins: dict[int, tuple[Tensor, Argument]] = {}
        self._twins: dict[int, Tensor] = {}

    # Arguments

    def stand_in(self, x: Tensor, position: int) -> Tensor:
        """A tensor on the memory of `x`, with writes to either showing in both."""
        real = aliasing.base_of(x)
        base = self._twins.get(id(real))
        if base is None:
            base = self._standing_for(real, Argument(position, True))
            base._trace = Trace({}, storage_of(real))
            base._views = Views()
            base._views.is_shared = aliasing.is_shared(real)
            self._twins |= {id(real): base, id(base): real}
        if x._view is None:
            return base
        result = aliasing.view_of(base, x._view.layout, x._kind, x._view.writable)
        assert result._view is not None
        if result._view.follow_writes():
            # As long as this value serves, it does not matter where in its base the view lies.
            result._view.value = self._standing_for(x, Argument(position, False))
        return result

    def _standing_for(self, x: Tensor, argument: Argument) -> Tensor:
        result = wrap(unwrap(x), x._shape, x._kind)
        self._stand_ins[id(result)] = result, argument
        return result

    def are_twins(self, a: Tensor, b: Tensor) -> bool:
        return self._twins.get(id(a)) is b

    def argument_of(self, base: Tensor) -> Argument | None:
        return self._stand_ins[id(base)][1] if id(base) in self._stand_ins else None

    def close(self) -> list[weakref.ref[Tensor]]:
        """Let go of everything, since a varying float may outlive the run; give the stand-ins."""
        bases = [weakref.ref(x) for x, argument in self._stand_ins.values() if argument.is_base]
        vars(self).clear()
        return bases

    # Values

    def _lookup(self, x: Tensor) -> Any:
        entry = self._known.get(id(x))
        return entry[1] if entry and entry[0]() is x else None

    def _remember(self, x: Tensor, operand: Any) -> Tensor:
        self._known[id(x)] = weakref.ref(x), operand
        return x

    def is_made_here(self, base: Tensor) -> bool:
        return self._lookup(base) is not None and id(base) not in self._positions

    def operand(self, x: Tensor) -> Any:
        """What stands for the present value of `x` in a step."""
        x = value_of(x)
        if self._lookup(x) is None:
            self._positions[id(x)] = len(self.inputs)
            self.inputs.append(self.argument_of(x) or x)
            self.input_slots.append(self._new_slot())
            self.devices.add(x._kind.device)
            twin = self._twins.get(id(x))
            if twin is not None and self._positions.get(id(twin)) in self.written:
                self._remember(x, self._lookup(twin))
            else:
                self._remember(x, Array(self.input_slots[-1]))
        return self._lookup(x)

    def _result(self, x: Tensor) -> int:
        slot = self._new_slot()
        self.devices.add(x._kind.device)
        self._remember(x, Array(slot))
        return slot

    def _in_step(self, arg: Any) -> Any:
        if type(arg) is Tensor:
            return self.operand(arg)
        if type(arg) is list:
            return list(map(self._in_step, arg))
        return Number(arg.slot) if self.numbers.owns(arg) else plain(arg)

    # What the core reports

    def review(self, view: View) -> None:
        """Make a view forget what it worked out before the run, so that the log shows it."""
        source = view.step[0] if view.step else view.value
        if source is None or source is view.base or id(source) in self._stand_ins:
            return
        if self._lookup(source) is None:
            view.value = view.step = None

    def alias(self, result: Tensor, x: Tensor) -> None:
        self._remember(result, self.operand(x))

    def scalar(self, operation: str, value: Scalar, kind: Kind) -> Tensor:
        if self.numbers.owns(value):
            args = exact_scalar(operation, value, kind.dtype), kind.dtype
            return self.call("scalar", kind.backend.scalar, (), kind, args)
        array = kind.scalar(operation, plain(value))
        return self._remember(wrap(array, (), kind), array)

    def call(
        self, name: str, function: Callable[..., Any], shape: Shape, kind: Kind, args: Sequence[Any]
    ) -> Tensor:
        operands = list(map(self._in_step, args))
        values = tuple([value_of(arg) if type(arg) is Tensor else plain(arg) for arg in args])
        if name == "scalar":
            result = wrap(function(*values), shape, kind)
            self.steps.append(Call(function, operands, self._result(result)))
            return result
        result = _unwatched(dispatch.call, name, function, shape, kind, values)
        if name == "from_host":
            # The upload is kept, and each call works on a copy, which it may write to or return.
            return dispatch.call("copy", kind.backend.copy, shape, kind, (result,))
        types = [_type_of(arg) for arg in values]
        reporting = functools.partial(_reported_call, name, function, shape, kind, types)
        self.steps.append(Call(function, operands, self._result(result), False, reporting))
        return result

    def opaque(self, function: Callable[..., Any], args: Sequence[Any], may_raise: bool) -> Any:
        given = leaves(args)
        varying = [leaf for leaf in given if type(leaf) is Tensor or self.numbers.owns(leaf)]
        operands = list(map(self._in_step, varying))
        run = _Opaque(function, args, varying)
        arrays = [unwrap(leaf) if type(leaf) is Tensor else leaf.value for leaf in varying]
        results = _unwatched(run.on_tensors, arrays)
        run.kept = [at for at, leaf in enumerate(leaves(results)) if type(leaf) is Tensor]
        tensors = [leaf for leaf in leaves(results) if type(leaf) is Tensor]
        slots = tuple([self._result(_unwatched(value_of, x)) for x in tensors])
        self.steps.append(Call(run, operands, slots, may_raise))
        self.is_regular &= not (may_raise or Symbolic in map(type, varying))
        return _rebuilt(results, value_of)

    def assign(self, base: Tensor, value: Tensor) -> None:
        """`base` is about to take this value."""
        new = self.operand(value)
        self.operand(base)
        if (twin := self._twins.get(id(base))) is not None:
            storage_of(value)
            writes.rebind(twin, value._data, value._trace)
            real, base = (twin, base) if id(base) in self._stand_ins else (base, twin)
            self.operand(base)
            if self._lookup(real) is not None:
                self._remember(real, new)
        self._remember(base, new)
        if (position := self._positions.get(id(base))) is not None:
            self.written.add(position)
            self.steps.append(Assign(position, new))

    def refuse_read(self) -> NoReturn:
        frames = [f for f in traceback.extract_stack() if not f.filename.startswith(_PACKAGE)]
        where = f"{frames[-1].filename}, line {frames[-1].lineno}"
        raise TrivetError(
            f"compile: the function needs a tensor's values in Python at {where}"
            + (f" (`{frames[-1].line}`)" if frames[-1].line else "")
            + ", but later calls will not run that line; use `where`, or return the tensor"
        )


def _unwatched(function: Callable[..., R], *args: Any) -> R:
    return call_with(active_tracer, None, lambda: function(*args))


def _rebuilt(tree: Any, change: Callable[[Tensor], Tensor]) -> Any:
    return builder(tree, lambda x: lambda _: _unwatched(change, x) if type(x) is Tensor else x)(0)


def _type_of(arg: Any) -> Any:
    if type(arg) is list:
        return list(map(_type_of, arg))
    return (arg._shape, arg._kind) if type(arg) is Tensor else None


def _wrapped(array: Any, own_type: Any) -> Any:
    if type(own_type) is list:
        return list(map(_wrapped, array, own_type))
    # An override that declines leaves no residuals.
    return array if own_type is None or array is None else wrap(array, *own_type)


def _reported_call(
    name: str, function: Callable[..., Any], shape: Shape, kind: Kind, types: list[Any], *args: Any
) -> Any:
    return dispatch.call(name, function, shape, kind, tuple(_wrapped(args, types)))._data


class _Opaque:
    """A function of tensors as one of arrays, and of any varying floats among its arguments."""

    def __init__(self, function: Callable[..., Any], args: Any, varying: list[Any]) -> None:
        places = {id(leaf): at for at, leaf in enumerate(varying)}

        def of_leaf(leaf: Any) -> Callable[[list[Any]], Any]:
            if id(leaf) in places:
                return operator.itemgetter(places[id(leaf)])
            constant = plain(leaf)
            return lambda _: constant

        self.kept: list[int] = []
        self._function = function
        self._types = _type_of(varying)
        self._arguments = builder(args, of_leaf)
        self._chosen_float = chosen_float.get()

    def on_tensors(self, arrays: Sequence[Any]) -> Any:
        args = self._arguments(_wrapped(arrays, self._types))
        if chosen_float.get() is self._chosen_float:
            return self._function(*args)
        return call_with(chosen_float, self._chosen_float, lambda: self._function(*args))

    def __call__(self, *arrays: Any) -> list[Any]:
        results = self.on_tensors(arrays)
        if type(results) is Tensor:
            return [unwrap(results)]
        return [None if results[at] is None else unwrap(results[at]) for at in self.kept]
