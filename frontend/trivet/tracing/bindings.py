"""The names through which a function reaches outside tensors.

A trace reads the tensors that it met. After `model.weight = new`, by the function or its caller,
those are the wrong ones, and the trace must go.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from trivet.core.aliasing import base_of
from trivet.core.tensor import Tensor

_MOST_ITEMS = 4096  # in one container; a larger one holds data rather than weights
_MOST_OBJECTS = 50_000
_PLAIN = (int, float, str, bytes, type(None), type, types.ModuleType)

# `get(owner, key) is value`
Binding = tuple[Callable[[Any, Any], Any], Any, Any, Any]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _bindings_in(item: Any) -> Iterator[Binding]:
    if type(item) is types.FunctionType:
        for cell in item.__closure__ or ():
            with contextlib.suppress(ValueError):  # an unset variable
                yield getattr, cell, "cell_contents", cell.cell_contents
        if item.__globals__.get("__name__", "").partition(".")[0] != "trivet":
            for name in set(_names(item.__code__)) & item.__globals__.keys():
                yield operator.getitem, item.__globals__, name, item.__globals__[name]
    elif type(item) is types.MethodType:
        yield from [(getattr, item, name, getattr(item, name)) for name in ("__self__", "__func__")]
    elif type(item) is functools.partial:
        for name in ("func", "args", "keywords"):
            yield getattr, item, name, getattr(item, name)
    elif isinstance(item, dict | list | tuple):
        if len(item) <= _MOST_ITEMS:
            entries = list(item.items() if isinstance(item, dict) else enumerate(item))
            yield from [(operator.getitem, item, key, value) for key, value in entries]
    elif type(item).__dictoffset__ and type(attributes := vars(item)) is dict:
        yield from _bindings_in(attributes)


class Survey:
    """What can be reached from some objects through variables, attributes and containers."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tensors: list[Tensor] = []
        self._leading_to: dict[int, list[tuple[int, Binding]]] = {}
        queue = collections.deque(x for x in roots if not isinstance(x, (*_PLAIN, Tensor)))
        while queue and len(self._leading_to) < _MOST_OBJECTS:
            item = queue.popleft()
            for binding in _bindings_in(item):
                if issubclass(type(value := binding[3]), _PLAIN):
                    continue
                if id(value) not in self._leading_to:
                    (self.tensors if type(value) is Tensor else queue).append(value)
                self._leading_to.setdefault(id(value), []).append((id(item), binding))

    def bindings_of(self, bases: Collection[int]) -> list[Binding]:
        """Those on the ways to the bases with these ids, and to their views."""
        due = [id(x) for x in self.tensors if id(base_of(x)) in bases]
        bindings = []
        while due:
            for owner, binding in self._leading_to.pop(due.pop(), ()):
                bindings.append(binding)
                due.append(owner)
        return bindings


def still_hold(bindings: list[Binding]) -> bool:
    try:
        for get, owner, key, value in bindings:
            if get(owner, key) is not value:
                return False
    except (LookupError, ValueError):
        return False
    return True
