"""Nested lists, tuples and dictionaries, as they stand among a call's arguments."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping
from typing import Any

Address = tuple[int, ...]
"""An item's position in each container on the way to it."""


def is_named_tuple(item: object) -> bool:
    cls = type(item)
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and not cls.__dictoffset__


def is_plain_container(item: object) -> bool:
    """Whether it holds nothing but its items, so that `like` can make another."""
    return type(item) in (list, tuple, dict, collections.OrderedDict) or is_named_tuple(item)


def _items(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return list(container.values())
    return list(tuple.__iter__(container) if isinstance(container, tuple) else container)


def like(container: Any) -> Callable[[list[Any]], Any]:
    """A function that makes such a container of other items."""
    cls = type(container)
    if isinstance(container, dict):
        keys = list(container)
        return lambda items: cls(zip(keys, items))
    return list if cls is list else lambda items: tuple.__new__(cls, items)


def substituted(tree: Any, substitutes: Mapping[Address, Any]) -> Any:
    """The tree with other items at these addresses. Only the containers around them are copied."""
    ways = {address[:length] for address in substitutes for length in range(len(address))}

    def visit(item: Any, address: Address) -> Any:
        if address not in ways:
            return substitutes.get(address, item)
        return like(item)([visit(part, (*address, at)) for at, part in enumerate(_items(item))])

    return visit(tree, ())
