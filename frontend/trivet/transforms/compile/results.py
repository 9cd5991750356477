"""Code that makes a function's result again, around the tensors of a replay."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trivet.core import views
from trivet.core.codegen import Source
from trivet.core.tensor import Tensor
from trivet.transforms.compile.state import values
from trivet.transforms.compile.state.libraries import is_native
from trivet.transforms.compile.state.snapshot import Unguardable
from trivet.transforms.compile.tracer import Tracer

Build = Callable[[list[Tensor], Sequence[Any], list[Any]], Any]
"""Takes the tensors that a replay made, the objects that its guard found, and its numbers."""

_FILLS: dict[type, Callable[..., object] | None] = {
    object: None,
    types.SimpleNamespace: None,
    list: list.extend,
    set: set.update,
    collections.deque: collections.deque.__init__,
    dict: dict.update,
    collections.defaultdict: dict.update,
    collections.OrderedDict: lambda empty, items: [
        collections.OrderedDict.__setitem__(empty, *item) for item in items
    ],
}


class Results:
    """No constructor runs again: a new object gets the very contents that the traced one had."""

    def __init__(self, tracer: Tracer, found: Sequence[Any], result: object) -> None:
        self.made: list[Tensor] = []
        """The bases that the call made, and returns or returns views of."""
        self._tracer = tracer
        self._source = Source("result", "made, found, numbers")
        self._names = {id(item): f"found[{at}]" for at, item in enumerate(found)}
        try:
            self._source.lines.append(f"return {self._spell(result)}")
        except RecursionError:
            raise Unguardable("returns an object that is nested too deeply") from None
        self.build: Build = self._source.function()

    def _spell(self, item: Any) -> str:
        cls, name = type(item), self._source.name
        if self._tracer.numbers.owns(item):
            return f"numbers[{item._symbol.slot}]"
        if id(item) in self._names:
            return self._names[id(item)]
        if values.is_atom(item) or values.is_constant(cls) or issubclass(cls, type):
            return name(item)
        if cls is Tensor:
            variable = self._tensor(item)
            self._source.lines += [f"{variable}._is_scalar = True"] * item._is_scalar
            return variable
        if cls is np.ndarray and item.base is None and not item.dtype.hasobject:
            return self._define(item, f"{name(item.copy('K'))}.copy('K')")
        return self._instance(item)

    def _define(self, item: object, expression: str) -> str:
        variable = self._names[id(item)] = f"v{len(self._source.lines)}"
        self._source.lines.append(f"{variable} = {expression}")
        return variable

    def _tensor(self, x: Tensor) -> str:
        name = self._source.name
        if (view := x._view) is not None and view.is_picked:
            how = f"{name(view.shape)}, {name(view.step)}, {self._spell(view.argument)}"
            variable = self._define(x, f"{name(views.picked)}({self._spell(view.parent)}, {how})")
            self._source.lines += [f"{variable}._view.writable = False"] * (not view.writable)
            return variable
        if view is not None:
            self._tracer.fix_views_of(view.base)
            how = ", ".join(map(name, (view.layout, x._kind, view.writable)))
            return self._define(x, f"{name(views.view_of)}({self._spell(view.base)}, {how})")
        if not self._tracer.is_made_here(x):
            raise Unguardable("returns a tensor that it neither made nor found under a name")
        self.made.append(x)
        return self._define(x, f"made[{len(self.made) - 1}]")

    def _instance(self, item: Any) -> str:
        cls, name, lines = type(item), self._source.name, self._source.lines
        base = values.native_base(cls)
        if base not in (*_FILLS, tuple, frozenset, slice) or (base is not cls and is_native(cls)):
            raise Unguardable(f"returns a {cls.__name__}, which a replay cannot make again")
        new = f"{name(base.__new__)}({name(cls)}"
        variable = self._define(item, f"{new})") if base in _FILLS else ""
        items, *others = [
            [self._spell(part) for part in values.evaluator(expression)(item, None)]
            for expression in values.PARTS[base]
        ] or [[]]
        contents = f"[{', '.join(items)}]"
        if issubclass(base, dict):
            contents = f"zip({contents}, [{', '.join(others.pop(0))}])"
        if base is collections.defaultdict:
            lines.append(f"{variable}.default_factory = {others.pop()[0]}")
        if base not in _FILLS:
            variable = self._define(item, f"{new}, {'*' * (base is slice)}{contents})")
        elif fill := _FILLS[base]:
            options = "".join(f", {parts[0]}" for parts in others)
            lines.append(f"{name(fill)}({variable}, {contents}{options})")
        for slot in values.slots_of(cls).values():
            if (value := values.slot_value(slot, item)) is not values.MISSING:
                lines.append(f"{name(slot.__set__)}({variable}, {self._spell(value)})")
        if dictionary := values.attributes_of(cls):
            for key, value in dict(values.evaluator(dictionary)(item, None)).items():
                lines.append(f"{dictionary.format(variable)}[{name(key)}] = {self._spell(value)}")
        return variable
