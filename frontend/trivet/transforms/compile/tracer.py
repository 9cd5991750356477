"""Logs the backend calls and the writes of one ordinary run of a function.

A tensor's present value has a slot. One that turns up without a slot was made outside the run, and
becomes an input.
"""

from __future__ import annotations

import functools
import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from trivet.core import dispatch
from trivet.core.profiling import Profile, active_profiles
from trivet.core.scopes import call_with
from trivet.core.tape import is_tracked, value_of
from trivet.core.tensor import Tensor, unwrap, wrap
from trivet.core.tracing import Symbolic, active_tracer, plain
from trivet.core.views import View, base_of
from trivet.transforms.compile.containers import builder, leaves
from trivet.transforms.compile.numbers import Numbers
from trivet.transforms.compile.program import Array, Assign, Call, Number, Operand, Step
from trivet.transforms.compile.state.watcher import Refusal, place_of
from trivet.types.device import Device, Kind, chosen_float
from trivet.types.errors import IndexCheck
from trivet.types.layout import Shape
from trivet.types.scalars import Scalar, exact_scalar

R = TypeVar("R")

UNDER_GRADIENT = Refusal("uses a tensor that a gradient is following")

_NO_RESIDUAL: Any = object()  # since a backend's array may be None


class Tracer:
    def __init__(self, floats: Sequence[float] = ()) -> None:
        self.numbers = Numbers(self, floats)
        self.steps: list[Step] = []
        self.inputs: list[Tensor] = []
        self.input_slots: list[int] = []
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
        self._new_slot = itertools.count().__next__
        self._known: dict[int, tuple[weakref.ref[Tensor], Any]] = {}
        self._met: set[int] = set()
        self._positions: dict[int, int] = {}
        self._views_by_value: dict[int, tuple[Tensor, Tensor]] = {}
        # Operations leave their fast paths under any profile, and only then ask for a tracer.
        self._profile = Profile()

    def run(self, function: Callable[[], R]) -> R:
        try:
            try:
                active_tracer.set(self)
                active_profiles.set((*active_profiles.get(), self._profile))
                return function()
            finally:
                self._detach()
        finally:
            self._detach()  # again, in case of Ctrl-C

    def _detach(self) -> None:
        if active_tracer.get() is self:
            active_profiles.set(tuple(p for p in active_profiles.get() if p is not self._profile))
            active_tracer.set(None)

    def refuse(self, refusal: Refusal) -> None:
        """Give up, and let the rest of the run go on as if there were no tracer."""
        self.refusal = self.refusal or refusal
        self._detach()

    def close(self) -> None:
        """Let go of the caller's tensors, which cycles would keep until the next collection."""
        self.refusal = self.refusal or Refusal("has returned")
        self.inputs, self._views_by_value = [], {}

    def meet(self, x: Tensor) -> None:
        """The function can get at this tensor from now on."""
        view = x._view
        self._met.update([id(x), id(base_of(x))])
        if _unwatched(is_tracked, x):
            self.refuse(UNDER_GRADIENT)
        elif view is not None and self._positions.get(id(view.base)) not in self.written:
            value = wrap(_unwatched(unwrap, x), x._shape, x._kind)
            if view.follow_writes():
                # As long as this value serves, it does not matter where in its base the view lies.
                view.value, view.step = value, None
                self._views_by_value[id(value)] = x, value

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
            self.inputs.append(self._views_by_value.get(id(x), (x,))[0])
            if id(self.inputs[-1]) not in self._met:
                self._refuse_here("uses a tensor that it neither made nor found under a name")
            self.input_slots.append(self._new_slot())
            self.devices.add(x._kind.device)
            self._remember(x, Array(self.input_slots[-1]))
        return self._lookup(x)

    def _result(self, x: Tensor) -> int:
        slot = self._new_slot()
        self.devices.add(x._kind.device)
        self._remember(x, Array(slot))
        return slot

    def _log(self, call: Call) -> None:
        self.steps.append(call)
        if call.may_raise and self.on_fallible_step:
            self.on_fallible_step()

    def _in_step(self, arg: Any) -> Any:
        if type(arg) is Tensor:
            return self.operand(arg)
        if type(arg) is list:
            return list(map(self._in_step, arg))
        return Number(arg._symbol.slot) if self.numbers.owns(arg) else plain(arg)

    # What the core reports

    def review(self, view: View) -> None:
        """Make a view forget what it worked out before the run, so that the log shows it."""
        source = view.step[0] if view.step else view.value
        is_logged = source is view.base or id(source) in self._views_by_value
        if source is None or not (is_logged or self._lookup(source)):
            view.value = view.step = None
            self.fix_views_of(view.base)

    def fix_views_of(self, base: Tensor) -> None:
        self.placed.add(id(base))

    def alias(self, result: Tensor, x: Tensor) -> None:
        self._remember(result, self.operand(x))

    def scalar(self, operation: str, value: Scalar, kind: Kind) -> Tensor:
        if self.numbers.owns(value):
            args = exact_scalar(operation, value, kind.dtype), kind.dtype
            return self.call("scalar", kind.backend.scalar, (), kind, args)
        array = kind.scalar(operation, plain(value))
        return self._remember(wrap(array, (), kind), Operand(array))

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
            self.uploads.append(result)
            self._met.add(id(result))
            # The upload is kept, and each call works on a copy, which it may write to or return.
            return dispatch.call("copy", kind.backend.copy, shape, kind, (result,))
        types = [_type_of(arg) for arg in values]
        reporting = functools.partial(_reported_call, name, function, shape, kind, types)
        self._log(Call(function, operands, self._result(result), _has_check(args), reporting))
        self.writes_parts |= name in dispatch.WRITE_PRIMITIVES
        return result

    def opaque(self, function: Callable[..., Any], args: Sequence[Any], may_raise: bool) -> Any:
        given = leaves(args)
        varying = [leaf for leaf in given if type(leaf) is Tensor or self.numbers.owns(leaf)]
        operands = list(map(self._in_step, varying))
        run = _Opaque(function, args, varying)
        arrays = [unwrap(leaf) if type(leaf) is Tensor else plain(leaf) for leaf in varying]
        results = _unwatched(run.on_tensors, arrays)
        run.kept = [at for at, leaf in enumerate(leaves(results)) if type(leaf) is Tensor]
        tensors = [leaf for leaf in leaves(results) if type(leaf) is Tensor]
        slots = tuple([self._result(_unwatched(value_of, x)) for x in tensors])
        self._log(Call(run, operands, slots, may_raise or _has_check(args)))
        self.is_regular &= not (may_raise or Symbolic in map(type, varying))
        return _rebuilt(results, value_of)

    def assign(self, base: Tensor, value: Tensor) -> None:
        """`base` is about to take this value."""
        new = self.operand(value)
        self.operand(base)
        self._remember(base, new)
        if (position := self._positions.get(id(base))) is not None:
            self.written.add(position)
            self.fix_views_of(base)
            self.steps.append(Assign(position, new))

    def refuse_read(self) -> None:
        self._refuse_here("reads a tensor's values")

    def _refuse_here(self, cause: str) -> None:
        self.refuse(Refusal(cause, place_of(sys._getframe())))


def _has_check(arg: Any) -> bool:
    """A lookup raises for a bad index even if nothing uses its result."""
    return type(arg) is IndexCheck or (type(arg) in (tuple, list) and any(map(_has_check, arg)))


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
    if array is _NO_RESIDUAL:  # an override that declines leaves none
        return None
    return array if own_type is None else wrap(array, *own_type)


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
        return [_NO_RESIDUAL if results[at] is None else unwrap(results[at]) for at in self.kept]
