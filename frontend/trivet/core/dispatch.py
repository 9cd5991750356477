"""The one way from a checked operation to a backend."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, ParamSpec

from trivet.core.device import Device, Kind
from trivet.core.errors import TrivetError, TrivetMemoryError
from trivet.core.layout import Shape
from trivet.core.profiling import KernelRecord, active_profiles, record_allocation, record_kernel
from trivet.core.rehearsal import active_rehearsal
from trivet.core.tape import (
    RULES,
    Trace,
    alias,
    as_one_node,
    is_tracked,
    open_tapes,
    record,
    storage_of,
)
from trivet.core.tensor import Tensor, unwrap, wrap
from trivet.core.tracing import active_tracer, opaque

P = ParamSpec("P")
Types = Sequence[tuple[Shape, Kind]]

VIEW_PRIMITIVES = frozenset({"reshape", "permute", "broadcast", "slice"})
WRITE_PRIMITIVES = frozenset({"write_slice", "scatter"})
_UNDEFINED = ("fft_", "linalg_")  # overrides that have no definition in primitives

# Caches of backend functions, which must be emptied when overrides or backends are switched.
function_caches: list[dict[Any, Any]] = []
_overrides_on = os.environ.get("TRIVET_OVERRIDES") != "0"


def apply(name: str, shape: Shape, kind: Kind, *args: Any) -> Tensor:
    """Run a primitive whose result has this shape and kind. Lists in `args` hold tensors."""
    result = call(name, getattr(kind.backend, name), shape, kind, args)
    if open_tapes:
        if name in VIEW_PRIMITIVES:
            result._trace = Trace({}, storage_of(args[0]))
        record(name, args, result)
    return result


def apply_to(name: str, shape: Shape, kind: Kind, x: Tensor, argument: object) -> Tensor:
    """`apply` to one tensor and one argument that holds none, at half the cost."""
    if open_tapes or active_profiles.get():
        return apply(name, shape, kind, x, argument)
    array = x._data if x._view is None else x._view.current()._data
    try:
        return wrap(getattr(kind.backend, name)(array, argument), shape, kind)
    except Exception as error:
        reraise(error, kind.device)


def call(
    name: str, function: Callable[..., Any], shape: Shape, kind: Kind, args: tuple[Any, ...]
) -> Tensor:
    """Run a backend's function, unseen by any tape."""
    profiles = active_profiles.get()
    if profiles:
        if tracer := active_tracer.get():
            return tracer.call(name, function, shape, kind, args)
        if rehearsal := active_rehearsal.get():
            args = rehearsal.kept_upload(*args) if name == "from_host" else args
            function, profiles = functools.partial(rehearsal.call, function), ()
    result = wrap(_run(function, args, kind), shape, kind)
    if profiles and not kind.backend.deferred and result._data is not NotImplemented:
        _record_library_call(name, args, result)
    return result


def _run(function: Callable[..., Any], args: tuple[Any, ...], kind: Kind) -> Any:
    arrays = []
    for arg in args:
        if type(arg) is Tensor:
            arg = arg._data if arg._view is None else arg._view.current()._data
        elif type(arg) is list:
            arg = list(map(unwrap, arg))
        arrays.append(arg)
    try:
        return function(*arrays)
    except Exception as error:
        reraise(error, kind.device)


def reraise(error: Exception, device: Device) -> NoReturn:
    """Raise a backend's error again, as trivet's own if it means that memory ran out."""
    if not isinstance(error, TrivetError) and device.backend.is_out_of_memory(error):
        raise TrivetMemoryError(f"out of memory on {device}") from error
    raise error


def _record_library_call(name: str, args: tuple[Any, ...], result: Tensor) -> None:
    if name in VIEW_PRIMITIVES:
        return
    flat = [item for arg in args for item in (arg if type(arg) is list else [arg])]
    sizes = [item.nbytes for item in flat if type(item) is Tensor]
    written = result.nbytes
    if name in WRITE_PRIMITIVES:
        sizes, written = sizes[1:], sizes[-1]
    elif not name.endswith("_in_place"):
        record_allocation(result._data, written)
    record_kernel(KernelRecord(name, (name,), None, sum(sizes), written))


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
    counted = _run(native, args, args[0]._kind)
    if counted is NotImplemented:
        return None
    results = []
    for position, (shape, kind) in enumerate(types(counted[0]), 1):
        results.append(wrap(counted[position], shape, kind))
    if profiles and not args[0]._kind.backend.deferred:
        _record_library_call(name, args, results[0])
    return results


def ask(name: str, x: Tensor) -> bool | None:
    """Run an override that answers yes or no. None means that there is none, or it declined."""
    if (native := find_override(name, x._kind)) is None:
        return None
    if rehearsal := active_rehearsal.get():
        native = functools.partial(rehearsal.call, native)
    answer = _run(native, (x,), x._kind)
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
