"""One trace of a function: when it serves a call, and how it is replayed."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend.protocol import Replay
from trivet.core import aliasing, primitives, writes
from trivet.core.device import Device
from trivet.core.dispatch import reraise
from trivet.core.dtypes import DType
from trivet.core.errors import TrivetError, TrivetTypeError, TrivetValueError
from trivet.core.profiling import active_profiles, profile
from trivet.core.scopes import call_with
from trivet.core.tensor import Tensor, unwrap, wrap
from trivet.core.tracing import Symbolic, active_tracer
from trivet.tracing import numbers, program
from trivet.tracing.bindings import Binding, Survey, still_hold
from trivet.tracing.signature import builder, leaves
from trivet.tracing.tracer import Argument, Tracer

_VALUES = (type(None), int, float, complex, str, bytes, np.generic, enum.Enum, DType, Device)

# The tensors that a call made, its tensor arguments, and its varying floats.
Sources = tuple[list[Tensor], list[Tensor], list[Any]]


def run_and_trace(
    function: Callable[..., Any], arguments: Any, tensors: list[Tensor], floats: list[float]
) -> tuple[Any, Trace]:
    """Call `function` with `arguments`, a pair of `args` and `kwargs` that has these leaves."""
    tracer = Tracer(floats)
    try:
        result, trace = _watch(tracer, function, arguments, tensors, floats)
    finally:
        stand_ins = tracer.close()
    for reference in stand_ins:
        # One that the function has kept must not see, or make, writes to the argument's memory.
        if (kept := reference()) is not None and not aliasing.is_shared(kept):
            writes.replace(kept, primitives.copy(kept))
    return result, trace


def _watch(
    tracer: Tracer,
    function: Callable[..., Any],
    arguments: Any,
    tensors: list[Tensor],
    floats: list[float],
) -> tuple[Any, Trace]:
    stand_ins = {id(x): tracer.stand_in(x, at) for at, x in enumerate(tensors)}
    symbols = iter(tracer.numbers.arguments)

    def of_leaf(leaf: Any) -> Callable[[Any], Any]:
        is_float = type(leaf) is float or type(leaf) is Symbolic
        return _constantly(next(symbols) if is_float else stand_ins.get(id(leaf), leaf))

    args, kwargs = given = builder(arguments, of_leaf)(None)
    before = leaves(given)
    roots = [function, *leaves(arguments)]
    survey = Survey(roots)

    def watched() -> Any:
        with profile():  # which makes operations leave their fast paths
            return function(*args, **kwargs)

    result = call_with(active_tracer, tracer, watched)
    if list(map(id, leaves(given))) != list(map(id, before)):
        raise TrivetValueError(
            "compile: the function changed a list or dictionary among its arguments, which later "
            "calls would not; write to the tensors in place, or return the new ones"
        )
    results = _Results(tracer, {id(stand_ins[id(x)]): at for at, x in enumerate(tensors)})
    trace = Trace(tracer, builder(result, results.of_leaf), results.made, tensors)
    trace.bindings = survey.bindings_of({id(x) for x in (*tracer.inputs, *results.outside)})
    # A replay would not store tensors, and the next run may well find and use them.
    stored = map(aliasing.base_of, Survey(roots).tensors)
    trace.has_stored = any(tracer.is_made_here(x) or tracer.argument_of(x) for x in stored)
    computed = numbers.compute(tracer.numbers.operations, floats)
    assert computed is not None
    return trace.build((results.made, tensors, computed)), trace


def _constantly(value: Any) -> Callable[[Any], Any]:
    return lambda _: value


class _Results:
    """Finds where each leaf of a function's result comes from."""

    def __init__(self, tracer: Tracer, positions: dict[int, int]) -> None:
        self.made: list[Tensor] = []
        self.outside: list[Tensor] = []
        self._places: dict[int, int] = {}
        self._tracer = tracer
        self._positions = positions

    def of_leaf(self, leaf: Any) -> Callable[[Sources], Any]:
        if self._tracer.numbers.owns(leaf):
            slot = leaf.slot
            return lambda sources: sources[2][slot]
        if type(leaf) is Tensor:
            return self._of_tensor(leaf)
        if not isinstance(leaf, _VALUES):
            raise TrivetTypeError(
                f"compile: the function returned a {type(leaf).__name__}; it can return tensors "
                "and plain values, in tuples, lists and dictionaries"
            )
        return _constantly(numbers.plain(leaf))

    def _of_tensor(self, x: Tensor) -> Callable[[Sources], Tensor]:
        if id(x) in self._positions:
            position = self._positions[id(x)]
            return lambda sources: sources[1][position]
        base = aliasing.base_of(x)
        if argument := self._tracer.argument_of(base):
            self._tracer.operand(base)  # so that the argument's place in its base is checked
            source, at = 1, argument.position
        elif self._tracer.is_made_here(base):
            source, at = 0, self._places.setdefault(id(base), len(self.made))
            self.made[at : at + 1] = [base]
        else:
            self.outside.append(base)
            return _constantly(x)
        if x._view is None:
            return lambda sources: sources[source][at]
        how = x._view.layout, x._kind, x._view.writable
        return lambda sources: aliasing.view_of(aliasing.base_of(sources[source][at]), *how)


class Trace:
    def __init__(
        self,
        tracer: Tracer,
        build: Callable[[Sources], Any],
        made: list[Tensor],
        tensors: list[Tensor],
    ) -> None:
        self.build = build
        self.bindings: list[Binding] = []
        self.has_stored = False
        self._arithmetic = tracer.numbers.operations
        self._types = [(x._shape, x._kind) for x in made]
        self._inputs = tracer.inputs
        self._written = sorted(tracer.written)
        self._devices = tracer.devices
        self._outside = [x for x in tracer.inputs if isinstance(x, Tensor)]
        self._shared = list(map(aliasing.is_shared, self._outside))
        self._outside_places = {id(x): at for at, x in enumerate(self._outside)}
        self._overlap = self._overlap_with(tensors)
        arguments = [x for x in tracer.inputs if isinstance(x, Argument)]
        placed = {id(aliasing.base_of(tensors[x.position])) for x in arguments if x.is_base}
        self._placed = [
            (at, x._view.layout.offset, x._view.base._shape)
            for at, x in enumerate(tensors)
            if x._view is not None and id(x._view.base) in placed
        ]
        outputs = [tracer.operand(x).slot for x in made]
        generate = functools.partial(program.generate, tracer.input_slots, tracer.steps, outputs)
        self._replay = generate(reporting=False)
        self._reporting: Callable[[], Replay]
        self._reporting = functools.cache(functools.partial(generate, reporting=True))
        if tracer.is_regular and len(tracer.devices) == 1:
            (device,) = tracer.devices
            if faster := device.backend.capture(self._replay, self._written):
                self._replay = faster
                self._reporting = lambda: faster

    def _overlap_with(self, tensors: list[Tensor]) -> list[int | None]:
        """Which outside tensor each argument shares its base with."""
        return [self._outside_places.get(id(aliasing.base_of(x))) for x in tensors]

    def is_stale(self) -> bool:
        return self.has_stored or not still_hold(self.bindings)

    def numbers_for(self, tensors: list[Tensor], floats: list[float]) -> list[Any] | None:
        """The varying floats of a call that has the trace's signature, if the trace serves it."""
        if self.bindings and not still_hold(self.bindings):
            return None
        if self._outside:
            shared = [x._views is not None and x._views.is_shared for x in self._outside]
            if shared != self._shared:
                return None
            if self._written and self._overlap_with(tensors) != self._overlap:
                return None
        for at, offset, shape in self._placed:
            view = tensors[at]._view
            if view is None or view.layout.offset != offset or view.base._shape != shape:
                return None
        return numbers.compute(self._arithmetic, floats) if self._arithmetic else floats

    def run(self, tensors: list[Tensor], varying: list[Any]) -> Any:
        inputs = [
            x
            if type(x) is Tensor
            else tensors[x[0]]
            if not x[1] or (view := tensors[x[0]]._view) is None
            else view.base
            for x in self._inputs
        ]
        for at in self._written:
            writes.prepare_write(inputs[at])
        state = [x._data if x._view is None else unwrap(x) for x in inputs]
        try:
            arrays = (self._reporting() if active_profiles.get() else self._replay)(state, varying)
        except TrivetError:
            raise
        except Exception as error:
            suspects = [d for d in self._devices if d.backend.is_out_of_memory(error)]
            if suspects:
                reraise(error, suspects[0])
            raise
        finally:
            for at in self._written:
                writes.rebind(inputs[at], state[at], None)
        made = [wrap(array, shape, kind) for array, (shape, kind) in zip(arrays, self._types)]
        return self.build((made, tensors, varying))
