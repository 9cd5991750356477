"""`compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from trivet.core.bind import active_modes, active_tracer
from trivet.types.errors import TrivetTypeError

P = ParamSpec("P")
R = TypeVar("R")


def compile(function: Callable[P, R], /) -> Callable[P, R]:
    """A function that does just what this one does, by replaying its tensor work where it can.

    A replay serves the calls that find the same Python state: arguments, variables, attributes and
    containers, whatever values their tensors hold. A call that changes Python state, catches an
    exception or reads a tensor's values cannot be replayed; then `function` runs, with one warning.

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
    # Imported here, so that `import trivet` does not pay for it.
    from trivet.transforms.compile.cache import TraceCache

    cache = TraceCache()

    @functools.wraps(function, updated=())
    def compiled(*args: P.args, **kwargs: P.kwargs) -> Any:
        if (modes := active_modes()) and (modes[0].level > 0 or active_tracer()):
            return function(*args, **kwargs)
        if not (hit := cache.find(args, kwargs) or cache.generalise(function, (args, kwargs))):
            return cache.call_and_trace(function, (args, kwargs))
        trace, found, numbers = hit
        # A gradient's function may hand its tensors to another thread.
        if not trace.is_tracked(found):
            try:
                return trace.run(found, numbers)
            except Exception:
                if not trace.handles_errors:
                    raise
        return function(*args, **kwargs)

    return compiled
