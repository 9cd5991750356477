"""Nested dictionaries, lists and tuples. None is an empty place, and anything else is a leaf."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from numbers import Number
from typing import Any

import numpy as np

from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import check_callable, describe
from trivet.types.errors import TrivetTypeError, TrivetValueError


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
    if tree is not None and not isinstance(tree, dict | list | tuple):
        return function(tree, *others)
    if tree is None and all(other is None for other in others):
        return None
    for other in others:
        if tree is None or _places(other) != _places(tree):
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
        for key, leaf in mapped.items():
            result[key] = leaf
        return result
    return getattr(tree, "_make", type(tree))(mapped.values())


def _places(tree: Any) -> object:
    if isinstance(tree, dict):
        return set(tree)
    return len(tree) if isinstance(tree, list | tuple) else None


def _describe(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"keys {list(tree)}"
    if isinstance(tree, list | tuple):
        return f"{len(tree)} items"
    return "None" if tree is None else "a leaf"


def tree_leaves(tree: Any, /) -> list[Any]:
    """The leaves, in the order that `tree_map` visits them.

    >>> tv.tree_leaves({"w": [3, 4], "unused": None, "b": 5})
    [3, 4, 5]
    """
    leaves: list[Any] = []
    map_leaves("tree_leaves", leaves.append, tree, ())
    return leaves


def check_transparent(operation: str, tree: Any) -> None:
    """Refuse an object that could hold tensors where a walk of the tree would not find them."""
    for leaf in tree_leaves(tree):
        if not isinstance(leaf, Tensor | Number | str | np.ndarray | np.generic):
            raise TrivetTypeError(
                f"{operation}: cannot look for tensors inside a {describe(leaf)}; "
                "use a dict, list, tuple or named tuple"
            )


def with_leaves(tree: Any, leaves: Iterable[Any]) -> Any:
    """A tree of the same form with other leaves."""
    supply = iter(leaves)
    return tree_map(lambda _: next(supply), tree)
