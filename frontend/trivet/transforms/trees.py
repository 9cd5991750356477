"""Nested dictionaries, lists, tuples, dataclasses and registered classes.

None is an empty place. Within a dataclass only tensors and NumPy arrays are leaves, and all else is
static: it belongs to the structure. Elsewhere anything that is no branch is a leaf.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import check_callable, check_tensor, describe, is_torch_tensor
from trivet.transforms.branches import Branch, attributes_of, open_branch
from trivet.types.errors import TrivetTypeError, TrivetValueError

Route = tuple[tuple[Branch, Any], ...]
"""Each branch on the way to a place, and the key that is taken there."""

_ATOMS = frozenset({bool, int, float, complex, str, bytes, types.FunctionType, types.ModuleType})


class Structure(NamedTuple):
    """A tree without its leaves."""

    size: int
    """The number of leaves."""
    branch: Branch | None = None
    children: Sequence[Structure] = ()
    static: Any = None
    """What stands here, if it is neither a leaf nor a branch."""

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """The tree with these leaves."""
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        if (branch := self.branch) is None:
            return next(leaves) if self.size else self.static
        return branch.build(branch, [child._build(leaves) for child in self.children])

    def match(
        self,
        operation: str,
        tree: Any,
        spreads: Callable[[Any], bool] | None = None,
        *,
        is_strict: bool = False,
    ) -> list[Any]:
        """What another tree has at the place of each leaf.

        An item that `spreads` stands for all the leaves below its place, as an axis of `vmap` does.
        If the match `is_strict`, static values must be equal.
        """
        return list(self._match(operation, tree, spreads, is_strict, ()))

    def _match(
        self,
        operation: str,
        item: Any,
        spreads: Callable[[Any], bool] | None,
        is_strict: bool,
        route: Route,
    ) -> Iterator[Any]:
        if self is _LEAF or (spreads and spreads(item)):
            yield from [item] * self.size
            return
        if (branch := self.branch) is None:
            is_in_record = any(outer.is_record for outer, _ in route)
            if item is self.static:
                return
            if is_in_record and not _holds_arrays(item):
                if is_strict:
                    _check_same(operation, route, self.static, item)
                return
        elif (opened := open_branch(item)) and _are_alike(branch, opened[0]):
            items = dict(zip(opened[0].keys, opened[1]))
            if is_strict and not (branch.is_builtin or branch.is_record):
                _check_same(operation, route, branch.extra, opened[0].extra)
            for key, child in zip(branch.keys, self.children):
                onward = (*route, (branch, key))
                if not (branch.is_record and key in branch.extra):
                    yield from child._match(operation, items[key], spreads, is_strict, onward)
                elif is_strict:
                    _check_same(operation, onward, child.static, items[key])
            return
        own = _describe_branch(branch) if branch else _describe_item(self.static, "a static value")
        raise TrivetValueError(
            f"{operation}: the trees differ at {spell(route) or 'the top'}: "
            f"{own} and {_describe_item(item, 'a leaf')}"
        )

    def routes(self, route: Route = ()) -> Iterator[Route]:
        """The way to each leaf."""
        if (branch := self.branch) is None:
            yield from [route] * self.size
        else:
            for key, child in zip(branch.keys, self.children):
                yield from child.routes((*route, (branch, key)))


_LEAF, _EMPTY = Structure(1), Structure(0)


def flatten(operation: str, tree: Any) -> tuple[list[Any], Structure]:
    """The leaves, and what makes a tree like this one of others."""
    leaves: list[Any] = []
    try:
        return leaves, _flatten(operation, tree, leaves, None)
    except RecursionError:
        raise TrivetValueError(f"{operation}: the tree contains itself, or is too deep") from None


def _flatten(
    operation: str, item: Any, leaves: list[Any], field: tuple[Branch, str] | None
) -> Structure:
    """`field` is the innermost field that the item is in, if it is in any."""
    if item is None:
        return _EMPTY
    if type(item) is Tensor or not (opened := open_branch(item)):
        if field and not isinstance(item, Tensor | np.ndarray):
            if type(item) not in _ATOMS:
                check_static(f"{operation}: {field[0].cls.__name__}.{field[1]}", item)
            return Structure(0, static=item)
        leaves.append(item)
        return _LEAF
    (branch, items), start = opened, len(leaves)
    if branch.is_record:
        children = [
            Structure(0, static=part)
            if key in branch.extra
            else _flatten(operation, part, leaves, (branch, key))
            for key, part in zip(branch.keys, items)
        ]
    else:
        children = [_flatten(operation, part, leaves, field) for part in items]
    if field and len(leaves) == start:
        return Structure(0, static=item)
    return Structure(len(leaves) - start, branch, children)


def check_static(place: str, item: object) -> None:
    """Refuse an object with tensors in it, which gradients and files would silently lack."""
    for value in () if isinstance(item, type) else attributes_of(item).values():
        parts = value.values() if type(value) is dict else value
        if Tensor in map(type, parts if type(value) in (dict, list, tuple) else [value]):
            raise TrivetTypeError(
                f"{place} holds a {describe(item)} with tensors in it; "
                "make that class a dataclass, or pass it to register_tree"
            )


def _check_same(operation: str, route: Route, old: Any, new: Any) -> None:
    if old is not new and (_holds_arrays([old, new]) or old != new):
        raise TrivetValueError(
            f"{operation}: the static value at {spell(route) or 'the top'} has changed; "
            "only leaves may"
        )


def _holds_arrays(item: Any) -> bool:
    return any(isinstance(leaf, Tensor | np.ndarray) for leaf in tree_leaves(item))


def _are_alike(a: Branch, b: Branch) -> bool:
    is_same_kind = a.cls is b.cls or (a.is_builtin and a.build is b.build)
    return is_same_kind and (a.keys == b.keys or set(a.keys) == set(b.keys))


def _describe_branch(branch: Branch) -> str:
    items = f"{len(branch.keys)} items" if branch.is_sequence else f"keys {list(branch.keys)}"
    return items if branch.is_builtin else f"a {branch.cls.__name__} with {items}"


def _describe_item(item: Any, otherwise: str) -> str:
    if opened := open_branch(item):
        return _describe_branch(opened[0])
    return "None" if item is None else otherwise


def spell(route: Route) -> str:
    """A place as Python would write it, such as `.layers[0]`."""
    return "".join(f".{key}" if branch.is_record else f"[{key!r}]" for branch, key in route)


def dotted(keys: Iterable[Any]) -> str:
    return ".".join(map(str, keys))


def tree_map(function: Callable[..., Any], tree: Any, /, *others: Any) -> Any:
    """A tree like the first, with `function` of the trees' leaves at each place.

    >>> tv.tree_map(lambda p, g: p - g, {"w": [3, 4], "b": 5}, {"w": [1, 1], "b": 2})
    {'w': [2, 3], 'b': 3}
    """
    check_callable("tree_map", function)
    return map_leaves("tree_map", function, tree, others)


def map_leaves(
    operation: str, function: Callable[..., Any], tree: Any, others: Iterable[Any] = ()
) -> Any:
    leaves, structure = flatten(operation, tree)
    columns = [structure.match(operation, other) for other in others]
    return structure.unflatten([function(*row) for row in zip(leaves, *columns)])


def map_tensors(operation: str, function: Callable[[Tensor], Any], tree: Any) -> Any:
    return map_leaves(operation, lambda x: function(x) if type(x) is Tensor else x, tree)


def tree_leaves(tree: Any, /) -> list[Any]:
    """The leaves, in the order that `tree_map` visits them.

    >>> tv.tree_leaves({"w": [3, 4], "unused": None, "b": 5})
    [3, 4, 5]
    """
    return flatten("tree_leaves", tree)[0]


def tree_paths(tree: Any, /) -> list[str]:
    """For each leaf, in the order of `tree_leaves`, the keys that lead to it, joined by dots.

    >>> tv.tree_paths({"layers": [{"w": 3, "b": 4}], "unused": None, "scale": 5})
    ['layers.0.w', 'layers.0.b', 'scale']
    """
    return [dotted(key for _, key in route) for route in flatten("tree_paths", tree)[1].routes()]


def flatten_transparent(operation: str, tree: Any) -> tuple[list[Any], Structure]:
    """`flatten`, but refuse a leaf that could hold tensors where they would not be found."""
    leaves, structure = flatten(operation, tree)
    for leaf in leaves:
        if is_torch_tensor(leaf):
            check_tensor(operation, leaf, "each array")
        if not isinstance(leaf, Tensor | Number | str | np.ndarray | np.generic):
            raise TrivetTypeError(
                f"{operation}: cannot look for tensors inside a {describe(leaf)}; "
                "use a dict, list, tuple or dataclass, or pass its class to register_tree"
            )
    return leaves, structure
