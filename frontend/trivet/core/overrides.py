"""Composites, and the backends' native calls that may stand in for their definitions."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec

from trivet.core.dispatch import call, record_library_call, run
from trivet.core.profiling import active_profiles
from trivet.core.rehearsal import Held, active_rehearsal
from trivet.core.tape import (
    RULES,
    alias,
    as_one_node,
    is_tracked,
    open_tapes,
    record,
)
from trivet.core.tensor import Tensor, wrap
from trivet.core.tracing import active_tracer, opaque
from trivet.types.device import Kind
from trivet.types.layout import Shape

P = ParamSpec("P")
Types = Sequence[tuple[Shape, Kind]]

_UNDEFINED = ("fft_", "linalg_")  # overrides that have no definition in primitives

# Caches of backend functions, which must be emptied when overrides or backends are switched.
function_caches: list[dict[Any, Any]] = []
_overrides_on = os.environ.get("TRIVET_OVERRIDES") != "0"


def find_override(name: str, kind: Kind) -> Callable[..., Any] | None:
    """The backend's native call for a composite, if it has one and overrides are on."""
    is_wanted = _overrides_on or name.startswith(_UNDEFINED)
    return kind.backend.overrides.get(name) if is_wanted else None


def composite(
    result_type: Callable[..., tuple[Shape, Kind]],
) -> Callable[[Callable[P, Tensor]], Callable[P, Tensor]]:
    """Make a definition in primitives replaceable by a backend's override of the same name.

    The definition takes checked, positional arguments, a tensor first, and so do the override
    and `result_type`. An override declines by returning `NotImplemented`. Under a gradient it is
    one node if it has a rule of that name, and otherwise its definition is differentiated.
    """

    def decorate(definition: Callable[P, Tensor]) -> Callable[P, Tensor]:
        name = definition.__name__.lstrip("_")

        def compute(*args: Any) -> Tensor:
            if native := find_override(name, args[0]._kind):
                if active_tracer.get():
                    return opaque(compute, *args)  # other values may make it decline
                result = call(name, native, *result_type(*args), args)
                if result._data is not NotImplemented:
                    return result
            return definition(*args)  # type: ignore[call-arg]

        @functools.wraps(definition)
        def dispatch(*args: P.args, **kwargs: P.kwargs) -> Tensor:
            if not (open_tapes and is_tracked(*args)):
                return compute(*args)
            if name in RULES or not result_type(*args)[1].dtype.is_inexact:
                return as_one_node(name, compute, *args)
            return definition(*args, **kwargs)

        return dispatch

    return decorate


def call_for_several(name: str, types: Types, *args: Any) -> tuple[Tensor, ...] | None:
    """Run an override that has several results. None means that there is none, or it declined."""
    native = find_override(name, args[0]._kind)
    is_recorded = bool(open_tapes) and is_tracked(*args)
    if native is None or (is_recorded and name not in RULES and not name.startswith(_UNDEFINED)):
        return None
    if active_tracer.get():
        results = opaque(functools.partial(call_for_several, name, types), *args)
    elif (arrays := call(name, native, *types[0], args)._data) is NotImplemented:
        results = None
    else:
        if type(arrays) is Held:
            arrays = arrays.rehearsal.unpack(arrays)
        results = tuple([wrap(array, *own_type) for array, own_type in zip(arrays, types)])
    if is_recorded and results is not None:
        record(name, args, results)
    return results


def call_for_counted(name: str, types: Callable[[int], Types], *args: Any) -> list[Tensor] | None:
    """`call_for_several` for results whose shapes depend on values, through one count.

    The override gives that count before the arrays. None has a derivative, or can be traced.
    """
    native = find_override(name, args[0]._kind)
    if native is None or (open_tapes and is_tracked(*args)):
        return None
    profiles = active_profiles.get()
    if profiles and (active_tracer.get() or active_rehearsal.get()):
        return None
    counted = run(native, args, args[0]._kind)
    if counted is NotImplemented:
        return None
    results = []
    for position, (shape, kind) in enumerate(types(counted[0]), 1):
        results.append(wrap(counted[position], shape, kind))
    if profiles and not args[0]._kind.backend.deferred:
        record_library_call(name, args, results[0])
    return results


def ask(name: str, x: Tensor) -> bool | None:
    """Run an override that answers yes or no. None means that there is none, or it declined."""
    if (native := find_override(name, x._kind)) is None:
        return None
    if rehearsal := active_rehearsal.get():
        native = functools.partial(rehearsal.ask, native)
    answer = run(native, (x,), x._kind)
    return None if answer is NotImplemented else answer


def create(name: str, shape: Shape, kind: Kind, *args: Any) -> Tensor | None:
    """Run an override that takes no tensor, and may decline only by its arguments."""
    native = find_override(name, kind)
    result = call(name, native, shape, kind, args) if native else None
    return None if result is None or result._data is NotImplemented else result


def composite_with_residuals(
    result_types: Callable[..., Types],
) -> Callable[[Callable[..., tuple[Tensor, ...]]], Callable[..., tuple[Any, ...]]]:
    """A `composite` with a rule, whose result is followed by residuals that have no gradient.

    The rule names the residuals as further parameters. An override gives them all; those that the
    definition leaves off are None.
    """

    def decorate(definition: Callable[..., tuple[Tensor, ...]]) -> Callable[..., tuple[Any, ...]]:
        name = definition.__name__.lstrip("_")

        @functools.wraps(definition)
        def dispatch(*args: Any) -> tuple[Any, ...]:
            if open_tapes and is_tracked(*args):
                result, *residuals = dispatch(*[alias(a) if type(a) is Tensor else a for a in args])
                record(name, (*args, *residuals), result)
                return result, *residuals
            if active_tracer.get() and find_override(name, args[0]._kind):
                return opaque(dispatch, *args)
            types = result_types(*args)
            results = call_for_several(name, types, *args) or definition(*args)
            return results + (None,) * (len(types) - len(results))

        return dispatch

    return decorate


def backward_composite(
    definition: Callable[..., Sequence[Tensor | None]],
) -> Callable[..., Sequence[Tensor | None]]:
    """The cotangents of several arguments, as a composite with no rule of its own.

    It takes a cotangent, then the shape of each argument, or None where none is wanted, then the
    rest. The definition gives None there too, and an override leaves those out of its tuple.
    """
    name = definition.__name__.lstrip("_")

    @functools.wraps(definition)
    def dispatch(
        g: Tensor, shapes: tuple[Shape | None, ...], *args: Any
    ) -> Sequence[Tensor | None]:
        if active_tracer.get() and find_override(name, g._kind) and not is_tracked(g, *args):
            return opaque(dispatch, g, shapes, *args)
        types = [(shape, g._kind) for shape in shapes if shape is not None]
        if not (results := call_for_several(name, types, g, shapes, *args)):
            return definition(g, shapes, *args)
        given = iter(results)
        return [None if shape is None else next(given) for shape in shapes]

    return dispatch


def like_first(x: Tensor, *_: object) -> tuple[Shape, Kind]:
    """The `result_type` of a composite that keeps shape and dtype."""
    return x._shape, x._kind


@contextlib.contextmanager
def use_overrides(enabled: bool) -> Iterator[None]:
    """Switch backends' overrides of composites on or off, for the whole process."""
    previous = _overrides_on
    _switch_overrides(enabled)
    try:
        yield
    finally:
        _switch_overrides(previous)


def _switch_overrides(enabled: bool) -> None:
    global _overrides_on
    if enabled != _overrides_on:
        _overrides_on = enabled
        clear_function_caches()


def clear_function_caches() -> None:
    for cache in function_caches:
        cache.clear()
