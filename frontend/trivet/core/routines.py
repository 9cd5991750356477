"""Lets a warm call skip its checks.

What most functions do depends only on their tensors' kinds and shapes, and on their other
arguments. Once these have come often enough, one call is rehearsed, and later ones run its backend
calls as straight-line code. Under a tape, a profile or `compile`, the function itself runs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar

from trivet.core import writes
from trivet.core.overrides import function_caches
from trivet.core.profiling import active_profiles, profile
from trivet.core.rehearsal import Held, Rehearsal, active_rehearsal
from trivet.core.scopes import call_with
from trivet.core.tape import open_tapes, value_of
from trivet.core.tensor import Tensor, unwrap, wrap
from trivet.types.device import Device, chosen_float
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetError

P = ParamSpec("P")
R = TypeVar("R")

_REHEARSED_CALL = 8  # a rehearsal costs about as much as this many calls save
_KEPT = 512  # for each function
_LONGEST_SEQUENCE = 32
# No value of one of these types equals one of another.
_PLAIN = frozenset({int, str, type(None), type(...), DType, Device})
_WRITTEN = object()  # what code gives for a function's None, since its own None means giving way


def routine(
    function: Callable[P, R], setting: Callable[[dict[str, Any]], object] | None = None
) -> Callable[P, R]:
    """For a function that gives new tensors or one of its operands, but no view of one.

    One that returns None may write to an operand, if the caller has seen to it that this is a base
    that no tape, other library or other operand shares. `setting` takes the keyword arguments, and
    gives whatever else the function's work depends on.
    """
    # How many calls there have been, or the code, or None if there can be none.
    known: dict[tuple[Any, ...], Any] = {}
    function_caches.append(known)
    profiling, default_float = active_profiles.get, chosen_float.get

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        if open_tapes or profiling():
            return function(*args, **kwargs)
        parts: list[Any] = [default_float(), setting and setting(kwargs), *kwargs, ()]
        tensors: list[Tensor] = []
        if not _describe((*args, *kwargs.values()) if kwargs else args, parts, tensors):
            return function(*args, **kwargs)
        key = tuple(parts)
        entry = known.get(key, 1)
        if type(entry) is int:
            if entry >= _REHEARSED_CALL:
                result, known[key] = _rehearse(function, args, kwargs, tensors)
                return result
            if len(known) >= _KEPT:
                known.clear()
            known[key] = entry + 1
        elif entry is not None:
            try:
                if (result := entry(*tensors)) is not None:
                    return None if result is _WRITTEN else result  # type: ignore[return-value]
            except TrivetError:
                raise
            except Exception:  # the function words a library's errors
                pass
            known.pop(key, None)
        return function(*args, **kwargs)

    return run


def _describe(values: Iterable[Any], parts: list[Any], tensors: list[Tensor]) -> bool:
    """Add to a key, and find the tensors. False means that some value cannot be part of a key."""
    for value in values:
        own = type(value)
        if own is Tensor:
            parts += value._kind, value._shape
            tensors.append(value)
        elif own in _PLAIN:
            parts.append(value)
        elif own is bool or own is float:
            parts += own, value or repr(value)  # -0.0 equals 0.0
        elif own is tuple or own is list:
            parts += own, len(value)
            if len(value) > _LONGEST_SEQUENCE or not _describe(value, parts, tensors):
                return False
        elif own is slice:
            parts.append(own)
            if not _describe((value.start, value.stop, value.step), parts, tensors):
                return False
        else:
            return False
    return True


def _with_tensors(value: Any, tensors: Iterator[Tensor]) -> Any:
    own = type(value)
    if own is tuple or own is list:
        return own([_with_tensors(part, tensors) for part in value])
    if own is slice:
        return slice(*_with_tensors((value.start, value.stop, value.step), tensors))
    return next(tensors) if own is Tensor else value


def _rehearse(
    function: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any], tensors: list[Tensor]
) -> tuple[R, Any]:
    """The result of a call, and the code for others like it if there can be any."""
    rehearsal = Rehearsal(function.__name__, len(tensors))
    stand_ins = [rehearsal.stand_in(at, x, unwrap(x)) for at, x in enumerate(tensors)]
    before = [x._data for x in stand_ins]
    args, values = _with_tensors((args, tuple(kwargs.values())), iter(stand_ins))

    def watched() -> tuple[Any, list[Tensor]]:
        with profile():  # which makes operations leave their fast paths
            result: Any = function(*args, **dict(zip(kwargs, values)))
            given = () if result is None else result if isinstance(result, tuple) else (result,)
            return result, list(map(value_of, given))

    result, results = call_with(active_rehearsal, rehearsal, watched)
    for at, (x, stand_in) in enumerate(zip(tensors, stand_ins)):
        if result is stand_in:
            return x, None  # type: ignore[return-value]
        if stand_in._data is not before[at]:
            writes.rebind(x, stand_in._data.array, None)
            rehearsal.note_write(at, writes.rebind, stand_in._data)
    build = _builder(result)
    code = rehearsal.finish(build, results) if rehearsal.is_repeatable else None
    assert all(type(x._data) is Held for x in results)
    made = [wrap(x._data.array, x._shape, x._kind) for x in results]
    return (made[0] if build is None else None if result is None else build(*made)), code  # type: ignore[return-value]


def _builder(result: Any) -> Callable[..., Any] | None:
    if result is None:
        return lambda: _WRITTEN
    if type(result) is tuple:
        return lambda *parts: parts
    return None if type(result) is Tensor else type(result)
