"""What of a call's arguments a trace depends on."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from trivet.core.aliasing import View, base_of
from trivet.core.errors import TrivetTypeError
from trivet.core.tensor import Tensor
from trivet.core.tracing import Symbolic

_PLAIN = frozenset({int, bool, str, type(None)})


class _Identity:
    """Stands in a key for an object that has no hash."""

    def __init__(self, item: object) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.item is self.item


def describe(
    items: Iterable[Any], key: list[object], tensors: list[Tensor], floats: list[float]
) -> None:
    """Append what must stay the same to `key`, and what may vary to the other two lists."""
    for item in items:
        cls = type(item)
        if cls is Tensor:
            tensors.append(item)
            key += item._shape, item._kind
            if (view := item._view) is not None:
                key.append((View, view.layout.strides, view.writable))
                item = view.base
            if item._views is not None and item._views.is_shared:
                key.append("shared")
        elif cls is float or cls is Symbolic:
            floats.append(float(item))
            key.append(float)
        elif cls in _PLAIN:
            key += cls, item
        elif isinstance(item, list | tuple):
            key += cls, len(item)
            describe(item, key, tensors, floats)
        elif isinstance(item, dict):
            key += cls, tuple(item)
            describe(item.values(), key, tensors, floats)
        else:
            key += cls, _constant(item)


def _constant(item: object) -> object:
    if isinstance(item, np.ndarray):
        raise TrivetTypeError("compile: an argument is a NumPy array; convert it with asarray")
    if isinstance(item, float | complex | np.generic):
        return np.asarray(item).tobytes()  # -0.0 equals 0.0, and NaN equals nothing
    if isinstance(item, slice):
        return _constant((item.start, item.stop, item.step))
    try:
        hash(item)
    except TypeError:
        return _Identity(item)
    return item


def aliasing_of(tensors: list[Tensor]) -> tuple[int, ...]:
    """For each tensor the first that is the same, and the first that has the same base."""
    if len({id(x if x._view is None else x._view.base) for x in tensors}) == len(tensors):
        return ()
    first: dict[int, int] = {}
    same = [first.setdefault(id(x), at) for at, x in enumerate(tensors)]
    first.clear()
    return (*same, *[first.setdefault(id(base_of(x)), at) for at, x in enumerate(tensors)])


def builder(tree: Any, of_leaf: Callable[[Any], Callable[[Any], Any]]) -> Callable[[Any], Any]:
    """A function that makes a tree of this form, passing its argument on to make each leaf."""
    if isinstance(tree, dict):
        entries = [(name, builder(item, of_leaf)) for name, item in tree.items()]
        empty = copy.copy(tree)  # keeps a subclass, with whatever else it holds
        empty.clear()

        def build(source: Any) -> Any:
            result = copy.copy(empty)
            result.update([(name, part(source)) for name, part in entries])
            return result

        return build
    if isinstance(tree, list | tuple):
        parts = [builder(item, of_leaf) for item in tree]
        make = getattr(type(tree), "_make", type(tree))
        return lambda source: make([part(source) for part in parts])
    return of_leaf(tree)


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, dict | list | tuple):
        items = tree.values() if isinstance(tree, dict) else tree
        return [leaf for item in items for leaf in leaves(item)]
    return [tree]
