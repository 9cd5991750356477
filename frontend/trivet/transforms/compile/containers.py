"""Nested lists, tuples and dictionaries, as they stand among a call's arguments."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

Address = tuple[int, ...]
"""An item's position in each container on the way to it."""


def is_named_tuple(item: object) -> bool:
    cls = type(item)
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and not cls.__dictoffset__


def is_plain_container(item: object) -> bool:
    """Whether it holds nothing but its items, so that `substituted` can make another."""
    return type(item) in (list, tuple, dict, collections.OrderedDict) or is_named_tuple(item)


def substituted(tree: Any, substitutes: Mapping[Address, Any]) -> Any:
    """The tree with other items at these addresses. Only the containers around them are copied."""
    ways = {address[:length] for address in substitutes for length in range(len(address))}

    def visit(item: Any, address: Address) -> Any:
        if address not in ways:
            return substitutes.get(address, item)
        cls = type(item)
        parts = tuple.__iter__(item) if isinstance(item, tuple) else item
        parts = item.values() if isinstance(item, dict) else parts
        parts = [visit(part, (*address, at)) for at, part in enumerate(parts)]
        if isinstance(item, dict):
            return cls(zip(item, parts))
        return parts if cls is list else tuple.__new__(cls, parts)

    return visit(tree, ())
