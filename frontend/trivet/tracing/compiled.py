"""`compile`, and its cache of traces."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from trivet.backend.selection import get_backend
from trivet.core.device import chosen_float
from trivet.core.errors import TrivetTypeError
from trivet.core.forking import fork_safe_lock
from trivet.core.tape import open_tapes
from trivet.core.tensor import Tensor
from trivet.core.tracing import active_tracer
from trivet.tracing.signature import aliasing_of, describe
from trivet.tracing.trace import Trace, run_and_trace

P = ParamSpec("P")
R = TypeVar("R")

_TRACES_KEPT = 64
_TRACES_BEFORE_WARNING = 8
_adding = fork_safe_lock()

Key = tuple[object, ...]


def compile(function: Callable[P, R], /) -> Callable[P, R]:
    """A function with the same results and writes, whose Python runs once for each signature.

    The signature is the arguments' structure, shapes, dtypes, devices and aliasing, and their
    Python values other than floats. Tensors that `function` finds elsewhere are read and written
    at each call. It must not read a tensor's values, and its other effects are not repeated.

    >>> weights = tv.asarray([1.0, 2.0])
    >>> @tv.compile
    ... def step(gradient, rate):
    ...     weights[...] -= rate * gradient
    ...     return tv.sum(weights)
    >>> [step(tv.ones(2), rate).item() for rate in (0.5, 0.25)]
    [2.0, 1.5]
    """
    if not callable(function):
        raise TrivetTypeError(f"compile: needs a function, got {type(function).__name__}")
    cache = _Cache(function)

    @functools.wraps(function, updated=())
    def compiled(*args: P.args, **kwargs: P.kwargs) -> Any:
        if open_tapes or active_tracer.get():
            return function(*args, **kwargs)
        parts: list[object] = [get_backend(), chosen_float.get()]
        tensors: list[Tensor] = []
        floats: list[float] = []
        describe(args, parts, tensors, floats)
        if kwargs:
            parts.append("keywords")
            describe((kwargs,), parts, tensors, floats)
        if len(tensors) > 1:
            parts.append(aliasing_of(tensors))
        key = tuple(parts)
        for trace in cache.traces.get(key, ()):
            if (numbers := trace.numbers_for(tensors, floats)) is not None:
                return trace.run(tensors, numbers)
        cache.count_miss(args, kwargs)
        result, trace = run_and_trace(function, (args, kwargs), tensors, floats)
        cache.add(key, trace)
        return result

    return compiled


class _Cache:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.traces: dict[Key, list[Trace]] = {}
        self._function = function
        self._oldest_first: list[tuple[Key, Trace]] = []
        self._misses = 0
        self._dropped_last = False
        self._last_miss: dict[str, tuple[object, ...]] = {}

    def add(self, key: Key, trace: Trace) -> None:
        with _adding:
            self._dropped_last = trace.is_stale()
            entries = [*self._oldest_first, (key, trace)]
            self._oldest_first = [e for e in entries if not e[1].is_stale()][-_TRACES_KEPT:]
            traces: dict[Key, list[Trace]] = {}  # a new one, since calls take no lock
            for key, trace in reversed(self._oldest_first):
                traces.setdefault(key, []).append(trace)
            self.traces = traces

    def count_miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._misses += 1
        if self._misses not in (_TRACES_BEFORE_WARNING, _TRACES_BEFORE_WARNING + 1):
            return
        named = dict(zip(self._names(len(args)), args)) | kwargs
        last, now = self._last_miss, {name: _aspects(arg) for name, arg in named.items()}
        self._last_miss = {} if last else now
        if last:
            title = getattr(self._function, "__qualname__", "a function")
            cause = _REBOUND if self._has_lost_trace() else _change(last, now)
            message = f"compile: {title} has been traced {self._misses} times; {cause}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _has_lost_trace(self) -> bool:
        return self._dropped_last or any(trace.is_stale() for _, trace in self._oldest_first)

    def _names(self, count: int) -> list[str]:
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        return names + [str(position) for position in range(len(names), count)]


_REBOUND = "a name that it uses keeps getting a new tensor; write in place, pass or return it"
_ADVICE = (
    "changed its shape, dtype, structure or Python value; an integer can vary as a 0-d tensor",
    "is a float that the function branches on or converts; it can vary as a 0-d tensor",
    "is a view that lies elsewhere in its base; pass the base, and an index as a tensor",
)


def _aspects(argument: object) -> tuple[object, ...]:
    """What `_ADVICE` is about, in its order."""
    key: list[object] = []
    tensors: list[Tensor] = []
    floats: list[float] = []
    describe((argument,), key, tensors, floats)
    return key, floats, [x._view and x._view.layout.offset for x in tensors]


def _change(last: dict[str, tuple[object, ...]], now: dict[str, tuple[object, ...]]) -> str:
    for aspect, advice in enumerate(_ADVICE):
        for name in now:
            if name not in last or last[name][aspect] != now[name][aspect]:
                return f"argument `{name}` {advice}"
    return "the arguments' aliasing, the backend or the default dtype changed"
