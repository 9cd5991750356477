"""A compiled function's traces: which serves a call, and when to make another."""

from __future__ import annotations

import linecache
import warnings
from collections.abc import Callable
from typing import Any

from trivet.transforms.compile.runs import Arguments, generalise, watch
from trivet.transforms.compile.state.values import Constant, is_same
from trivet.transforms.compile.state.watcher import Refusal
from trivet.transforms.compile.trace import Trace
from trivet.transforms.compile.tracer import UNDER_GRADIENT
from trivet.types.forking import fork_safe_lock

_TRACES_KEPT = 64
_TRACES_BEFORE_WARNING = 8
_LONGEST_PAUSE = 254  # calls; one more is odd, so that calls of two kinds both get their turn
_adding = fork_safe_lock()

_Hit = tuple[Trace, tuple[Any, ...], list[Any]]


class TraceCache(Constant):
    def __init__(self) -> None:
        self._traces: list[Trace] = []  # the latest used first; replaced, since calls take no lock
        self._traced = 0
        self._pause = self._calls_to_skip = 0
        self._has_warned = False

    def find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Hit | None:
        traces = self._traces
        for trace in traces:
            found = trace.guard.check(args, kwargs)
            if isinstance(found, int):
                continue
            if (numbers := trace.numbers_for(found[1]) if found[1] else found[1]) is not None:
                if trace is not traces[0]:
                    self._put_first(trace)
                return trace, found[0], numbers
        return None

    def generalise(self, function: Callable[..., Any], arguments: Arguments) -> _Hit | None:
        """If only the floats keep a trace from serving the call, let them vary."""
        for trace in () if self._calls_to_skip else self._traces:
            if trace.may_generalise and not isinstance(found := trace.guard.check(*arguments), int):
                if trace.is_tracked(found[0]):
                    return None
                trace.may_generalise = False
                if general := generalise(trace, function, arguments):
                    self._put_first(general, instead_of=trace)
                    return self.find(*arguments)
        return None

    def call_and_trace(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        if self._calls_to_skip > 0:
            self._calls_to_skip -= 1
            return function(*arguments[0], **arguments[1])
        is_one_too_many = self._traced == _TRACES_BEFORE_WARNING
        change = self._explain_miss(arguments) if is_one_too_many else ""
        result, outcome = watch(function, arguments)
        if outcome is UNDER_GRADIENT:
            return result
        title = getattr(function, "__qualname__", type(function).__name__)
        if isinstance(outcome, Refusal):
            if not (self._has_warned or (outcome.is_first_use and not self._pause)):
                self._has_warned = True
                _warn(f"{title} runs uncompiled, since it {outcome.cause}{_where(outcome)}")
            self._back_off(at_once=not outcome.is_first_use)
            return result
        self._traced += 1
        if len(self._traces) == _TRACES_KEPT and not self._traces[-1].was_replayed:
            self._back_off(at_once=True)
        else:
            self._pause = 0
        self._put_first(outcome)
        if is_one_too_many:
            _warn(f"{title} has been traced {self._traced} times; {change}")
        return result

    def _back_off(self, *, at_once: bool) -> None:
        """Watching a call is slow, so while it does not pay it is tried ever more rarely."""
        self._calls_to_skip = max(self._pause, 2 * at_once)
        self._pause = min(2 * self._pause + 2, _LONGEST_PAUSE)

    def _put_first(self, trace: Trace, instead_of: Trace | None = None) -> None:
        with _adding:
            others = [old for old in self._traces if old is not trace and old is not instead_of]
            self._traces = [trace, *others[: _TRACES_KEPT - 1]]

    def _explain_miss(self, arguments: Arguments) -> str:
        trace = self._traces[0]
        found = trace.guard.check(*arguments)
        if isinstance(found, int):
            return trace.guard.explain(found)
        floats = zip(trace.guard.floats, found[1], trace.traced_floats)
        changed = [address for address, now, then in floats if not is_same(now, then)]
        paths = ", ".join(f"`{trace.guard.floats[address]}`" for address in changed)
        is_variable = trace.guard.variable.issuperset(changed)
        use = (
            "branches on or converts" if is_variable else "stores, inspects or also finds elsewhere"
        )
        return f"argument {paths} is a float that the function {use}; it can vary as a 0-d tensor"


def _where(refusal: Refusal) -> str:
    if refusal.place is None:
        return ""
    text = linecache.getline(*refusal.place).strip()
    return f" at {refusal.place.file}, line {refusal.place.line}" + (f" (`{text}`)" * bool(text))


def _warn(message: str) -> None:
    warnings.warn(f"compile: {message}", RuntimeWarning, stacklevel=4)
