"""Nested dictionaries, lists and tuples. None is an empty place, and anything else is a leaf."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from trivet.core.errors import TrivetValueError
from trivet.ops.arguments import check_callable


def tree_map(function: Callable[..., Any], tree: Any, /, *others: Any) -> Any:
    """A tree of the same form, with `function` of the trees' leaves at each place.

    >>> tv.tree_map(lambda p, g: p - g, {"w": [3, 4], "b": 5}, {"w": [1, 1], "b": 2})
    {'w': [2, 3], 'b': 3}
    """
    check_callable("tree_map", function)
    return map_leaves("tree_map", function, tree, others)


def map_leaves(
    operation: str, function: Callable[..., Any], tree: Any, others: Iterable[Any], at: str = ""
) -> Any:
    if tree is None:
        return None
    if not isinstance(tree, dict | list | tuple):
        return function(tree, *others)
    for other in others:
        if _places(other) != _places(tree):
            raise TrivetValueError(
                f"{operation}: the trees differ at {at or 'the top'}: "
                f"{_describe(tree)} and {_describe(other)}"
            )
    mapped = {
        key: map_leaves(operation, function, tree[key], [o[key] for o in others], f"{at}[{key!r}]")
        for key in (tree if isinstance(tree, dict) else range(len(tree)))
    }
    if isinstance(tree, dict):
        result = copy.copy(tree)  # keeps a subclass, with whatever else it holds
        result.update(mapped)
        return result
    return getattr(tree, "_make", type(tree))(mapped.values())


def _places(tree: Any) -> object:
    if isinstance(tree, dict):
        return set(tree)
    return len(tree) if isinstance(tree, list | tuple) else None


def _describe(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"keys {list(tree)}"
    return f"{len(tree)} items" if isinstance(tree, list | tuple) else "a leaf"


def tree_leaves(tree: Any, /) -> list[Any]:
    """The leaves, in the order that `tree_map` visits them.

    >>> tv.tree_leaves({"w": [3, 4], "unused": None, "b": 5})
    [3, 4, 5]
    """
    leaves: list[Any] = []
    map_leaves("tree_leaves", leaves.append, tree, ())
    return leaves


def with_leaves(tree: Any, leaves: Iterable[Any]) -> Any:
    """A tree of the same form with other leaves."""
    supply = iter(leaves)
    return tree_map(lambda _: next(supply), tree)
