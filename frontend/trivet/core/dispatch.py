"""The one way from a checked operation to a backend."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from trivet.core.profiling import KernelRecord, active_profiles, record_allocation, record_kernel
from trivet.core.rehearsal import active_rehearsal
from trivet.core.tape import (
    Trace,
    open_tapes,
    record,
    storage_of,
)
from trivet.core.tensor import Tensor, unwrap, wrap
from trivet.core.tracing import active_tracer
from trivet.types.device import Device, Kind
from trivet.types.errors import TrivetError, TrivetMemoryError
from trivet.types.layout import Shape

VIEW_PRIMITIVES = frozenset({"reshape", "permute", "broadcast", "slice"})
WRITE_PRIMITIVES = frozenset({"write_slice", "scatter"})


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
    result = wrap(run(function, args, kind), shape, kind)
    if profiles and not kind.backend.deferred and result._data is not NotImplemented:
        record_library_call(name, args, result)
    return result


def run(function: Callable[..., Any], args: tuple[Any, ...], kind: Kind) -> Any:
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


def record_library_call(name: str, args: tuple[Any, ...], result: Tensor) -> None:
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
