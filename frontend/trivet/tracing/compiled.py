"""`compile`, and its cache of traces."""

from __future__ import annotations

import collections
import functools
import inspect
import threading
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from trivet.backend.selection import get_backend
from trivet.core.device import chosen_float
from trivet.core.errors import TrivetTypeError
from trivet.core.tape import open_tapes
from trivet.core.tensor import Tensor
from trivet.core.tracing import active_tracer
from trivet.tracing.signature import aliasing_of, describe
from trivet.tracing.trace import Trace, run_and_trace

P = ParamSpec("P")
R = TypeVar("R")

_TRACES_KEPT = 64
_TRACES_BEFORE_WARNING = 8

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
    traces = cache.traces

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
        for trace in traces.get(key, ()):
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
        self._ages: collections.deque[Key] = collections.deque()
        self._lock = threading.Lock()
        self._misses = 0
        self._last_miss: dict[str, tuple[object, ...]] = {}

    def add(self, key: Key, trace: Trace) -> None:
        """Lists are replaced, never changed, since other threads read them without the lock."""
        with self._lock:
            self.traces[key] = [trace, *self.traces.get(key, ())]
            self._ages.append(key)
            if len(self._ages) > _TRACES_KEPT:
                oldest = self._ages.popleft()
                self.traces[oldest] = self.traces[oldest][:-1]
                if not self.traces[oldest]:
                    del self.traces[oldest]

    def count_miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._misses += 1
        if self._misses not in (_TRACES_BEFORE_WARNING, _TRACES_BEFORE_WARNING + 1):
            return
        named = dict(zip(self._names(len(args)), args)) | kwargs
        last, now = self._last_miss, {name: _aspects(arg) for name, arg in named.items()}
        self._last_miss = {} if last else now
        if last:
            title = getattr(self._function, "__qualname__", "a function")
            message = f"compile: {title} has been traced {self._misses} times; {_change(last, now)}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _names(self, count: int) -> list[str]:
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        return names + [str(position) for position in range(len(names), count)]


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
