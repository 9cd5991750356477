"""Nested lists, tuples and dictionaries, as they stand among a call's arguments."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

from trivet.transforms.branches import open_branch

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
        opened = open_branch(item)
        assert opened is not None
        branch, parts = opened
        return branch.build(branch, [visit(x, (*address, at)) for at, x in enumerate(parts)])

    return visit(tree, ())
