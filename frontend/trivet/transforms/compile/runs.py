"""The two ways to get a trace: watching a real call, and repeating one with varying floats."""

from __future__ import annotations

import contextlib
import inspect
import operator
from collections.abc import Callable
from typing import Any

from trivet.backend.registry import current_device_numbers
from trivet.backend.selection import get_backend
from trivet.core import views
from trivet.core.tensor import Tensor
from trivet.transforms.compile.containers import Address, substituted
from trivet.transforms.compile.results import Results
from trivet.transforms.compile.state import guard
from trivet.transforms.compile.state.snapshot import Node, Unguardable
from trivet.transforms.compile.state.watcher import Refusal, Watcher
from trivet.transforms.compile.trace import Trace
from trivet.transforms.compile.tracer import Tracer
from trivet.types.defaults import chosen_float

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_SETTINGS = {
    "get_backend()": get_backend,
    "default_dtype": chosen_float,
    "the current GPU": lambda: current_device_numbers() or None,
}


def watch(function: Callable[..., Any], arguments: Arguments) -> tuple[Any, Trace | Refusal]:
    """The result of an ordinary call on the caller's own objects, and its trace if it has one."""
    with contextlib.closing(Tracer()) as tracer, contextlib.closing(Watcher(tracer)) as watcher:
        return _watch(tracer, watcher, function, arguments)


def _watch(
    tracer: Tracer, watcher: Watcher, function: Callable[..., Any], arguments: Arguments
) -> tuple[Any, Trace | Refusal]:
    (args, kwargs), snapshot = arguments, watcher.snapshot
    names = _parameter_names(function, len(args))
    roots: list[Node] = []

    def watched() -> Any:
        begun = watcher.attempt(watcher.walk.begin, function, arguments, names, _SETTINGS)
        roots.extend(begun or ())
        return watcher.run(lambda: function(*args, **kwargs))

    def finish() -> Trace | Refusal:
        if refusal := watcher.change():
            return refusal
        if snapshot.buffer_bytes and any(views.is_shared(tracer.inputs[i]) for i in tracer.written):
            raise Unguardable("writes to shared memory, and uses a buffer that may lie in it")
        objects = guard.objects_of(snapshot)
        results = Results(tracer, [node.value for node in objects], result)
        made = guard.generate(snapshot, roots, objects, tracer.placed)
        if isinstance(found := made.check(args, kwargs), int):
            raise Unguardable(f"ran while {made.explain(found)}")
        return Trace(tracer, results, made, found, watcher.handles_errors)

    result = tracer.run(watched)
    outcome = tracer.refusal or watcher.attempt(finish) or tracer.refusal
    assert outcome is not None
    return result, outcome


def generalise(trace: Trace, function: Callable[..., Any], arguments: Arguments) -> Trace | None:
    """A trace like this one, which serves other floats too.

    The function gets stand-ins for the floats that it was watched with. So it takes a way that is
    known to change nothing, no stand-in can escape, and its writes can be undone.
    """
    tracer = Tracer(trace.traced_floats)
    symbols: dict[Address, Any] = dict(zip(trace.guard.floats, tracer.numbers.arguments))
    for address in symbols.keys() - trace.guard.variable:
        symbols[address] = tracer.numbers.fix(symbols[address])
    args, kwargs = substituted(arguments, symbols)
    if isinstance(found := trace.guard.check(args, kwargs), int):
        return None
    objects = found[0]

    def traced() -> Any:
        for item in objects:
            if type(item) is Tensor:
                tracer.meet(item)
        return function(*args, **kwargs)

    # The real call comes next, and raises whatever is due.
    with contextlib.closing(tracer), trace.locked(), contextlib.suppress(Exception):
        if trace.handles_errors:
            _probe(trace, objects)
        restore = trace.checkpoint(objects)
        try:
            result = tracer.run(traced)
        finally:
            restore()
        results = Results(tracer, objects, result)
        bases = tracer.placed & set(map(id, objects))
        is_covered = bases <= {id(objects[at]) for at in trace.guard.placed}
        # The function may have stored one stand-in over another, in the copy of a container.
        after = trace.guard.check(args, kwargs)
        is_unchanged = not isinstance(after, int) and all(map(operator.is_, after[1], found[1]))
        if is_covered and is_unchanged and not (tracer.refusal or tracer.numbers.may_be_summed):
            return Trace(tracer, results, trace.guard, found, trace.handles_errors)
    return None


def _probe(trace: Trace, objects: tuple[Any, ...]) -> None:
    """Raise if these tensors would send the function into a handler, which was never watched."""
    restore = trace.checkpoint(objects)
    trace.run(objects, [])
    restore()


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return names + [f"args[{position}]" for position in range(len(names), count)]
