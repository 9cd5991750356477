"""Which objects are the branches of a tree, and how each is taken apart and built again."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import types
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from trivet.core.bind import active_modes
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import check_callable, describe
from trivet.types.errors import TrivetTypeError

T = TypeVar("T")

_by_functions: dict[type, tuple[Callable[..., Any], Callable[..., Any]]] = {}
_by_attributes: set[type] = set()


class Branch(NamedTuple):
    """A container without its items."""

    cls: type
    keys: Sequence[Any]
    """A range for a sequence."""
    build: Callable[[Branch, Sequence[Any]], Any]
    extra: Any = None
    """What else `build` needs. For a record, the names of the fields that are marked static."""

    @property
    def is_record(self) -> bool:
        """Whether its items are attributes, as those of a dataclass are."""
        return self.build is _build_record

    @property
    def is_sequence(self) -> bool:
        return type(self.keys) is range

    @property
    def is_builtin(self) -> bool:
        return self.build is _build_sequence or self.build is _build_dict


def register_tree(
    cls: type[T],
    flatten: Callable[..., Any] | None = None,
    unflatten: Callable[..., Any] | None = None,
) -> type[T]:
    """Make the instances of a class trees, and return the class.

    Without functions, it and its subclasses count as dataclasses whose fields are their attributes.
    Otherwise `flatten(instance)` gives `(children, static)`, with the children in a list, a tuple
    or a dict, and `unflatten(static, children)` gives an instance.

    A dataclass is rebuilt without running `__init__` or `__post_init__`. Attributes that those set
    count as fields, and cached properties are dropped.

    >>> @tv.register_tree
    ... class Scale:
    ...     def __init__(self, size):
    ...         self.size, self.weight = size, tv.ones(size)
    >>> tv.grad(lambda layer: tv.sum(layer.weight) * layer.size)(Scale(2)).weight.tolist()
    [2.0, 2.0]
    """
    if not isinstance(cls, type):
        raise TrivetTypeError(f"register_tree: needs a class, got {describe(cls)}")
    if cls is Tensor or cls.__module__ in ("builtins", "numpy"):
        raise TrivetTypeError(f"register_tree: cannot change what a {cls.__name__} is in a tree")
    if flatten is None and unflatten is None:
        if cls.__new__ is not object.__new__ and not _is_plain_python(cls):
            raise TrivetTypeError(
                f"register_tree: a {cls.__name__} holds more than its attributes; "
                "pass flatten and unflatten"
            )
        _by_attributes.add(cls)
    else:
        check_callable("register_tree", flatten)
        check_callable("register_tree", unflatten)
        _by_functions[cls] = flatten, unflatten  # type: ignore[assignment]
    return cls


def _is_plain_python(cls: type) -> bool:
    try:
        object.__new__(cls)
    except TypeError:
        return False
    return True


def open_branch(item: Any) -> tuple[Branch, Collection[Any]] | None:
    """The branch and its items, or None if this is no branch."""
    cls = type(item)
    if cls in _by_functions:
        return _open_registered(item)
    if isinstance(item, list | tuple):
        return Branch(cls, range(len(item)), _build_sequence), item
    if isinstance(item, dict):
        blank = None if cls is dict else _blank_copy(item)
        return Branch(cls, tuple(item), _build_dict, blank), [item[key] for key in item]
    if hasattr(cls, "__dataclass_fields__") or not _by_attributes.isdisjoint(cls.__mro__):
        _report(item)
        attributes = attributes_of(item)
        fields = dataclasses.fields(item) if hasattr(cls, "__dataclass_fields__") else ()
        marked = [field.name for field in fields if field.metadata.get("static")]
        # The fields come in their own order, whatever the order in which they were set.
        keys = (*[field.name for field in fields if field.name in attributes], *attributes)
        keys = tuple(dict.fromkeys(keys))
        return Branch(cls, keys, _build_record, marked), [attributes[key] for key in keys]
    return None


def attributes_of(item: object) -> dict[str, Any]:
    """All that is stored on an instance, but for cached properties, which could go stale."""
    cls, found = type(item), {}
    for base in reversed(cls.__mro__):
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is types.MemberDescriptorType:
                with contextlib.suppress(AttributeError):  # it is not set
                    found[name] = slot.__get__(item)
    for name, value in vars(item).items() if cls.__dictoffset__ else ():
        if not isinstance(getattr(cls, name, None), functools.cached_property):
            found[name] = value
    return found


def _open_registered(item: Any) -> tuple[Branch, Collection[Any]]:
    cls = type(item)
    flatten, unflatten = _by_functions[cls]
    _report(item, flatten, unflatten)
    match flatten(item):
        case (dict(children), static):
            return Branch(cls, tuple(children), _build_registered, static), children.values()
        case (list(children) | tuple(children), static):
            return Branch(cls, range(len(children)), _build_registered, static), children
    raise TrivetTypeError(
        f"register_tree: the flatten function of {cls.__name__} must return (children, static), "
        "with the children in a list, a tuple or a dict"
    )


def _report(item: object, *functions: Callable[..., Any]) -> None:
    """`compile` guards what the user's lines name, and no line names what is used here."""
    for mode in active_modes():
        if on_opening := getattr(mode, "on_opening", None):
            on_opening(item, functions)


def _blank_copy(item: dict[Any, Any]) -> dict[Any, Any]:
    """A copy keeps a subclass, with whatever else it holds."""
    blank = copy.copy(item)
    for key in item:
        blank[key] = None
    return blank


def _build_sequence(branch: Branch, items: Sequence[Any]) -> Any:
    return getattr(branch.cls, "_make", branch.cls)(items)


def _build_dict(branch: Branch, items: Sequence[Any]) -> Any:
    result = {} if branch.extra is None else copy.copy(branch.extra)
    for key, item in zip(branch.keys, items):
        result[key] = item
    return result


def _build_record(branch: Branch, items: Sequence[Any]) -> Any:
    """No constructor runs, since it may check or draw values, and the items may be anything."""
    result: Any = object.__new__(branch.cls)
    for name, item in zip(branch.keys, items):
        object.__setattr__(result, name, item)
    return result


def _build_registered(branch: Branch, items: Sequence[Any]) -> Any:
    children = tuple(items) if branch.is_sequence else dict(zip(branch.keys, items))
    return _by_functions[branch.cls][1](branch.extra, children)
