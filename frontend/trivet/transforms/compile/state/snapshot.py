"""All the Python state that a call could read, as it was before the call could change it."""

from __future__ import annotations

import abc
import collections
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from trivet.transforms.compile.containers import Address, is_plain_container
from trivet.transforms.compile.state import libraries, values
from trivet.transforms.compile.state.libraries import Sight
from trivet.transforms.compile.state.values import MISSING

_MOST_OBJECTS = 20_000  # each is a few lines of the guard
_MOST_VALUES = 200_000  # those that lie together are compared in one call

LACKS = ".keys().isdisjoint({1}),"
"""Ends the expression for whether a dictionary of attributes lacks all of some names."""


class Unguardable(Exception):
    """No guard could tell whether a replay would be right. The text completes "since it"."""


class Place(NamedTuple):
    """A line of a program."""

    file: str
    line: int


@dataclasses.dataclass(eq=False)
class Node:
    """An object that the call could reach."""

    value: Any
    path: str
    is_constant: bool = False
    """Whether only this very object will do, and not one that is like it."""
    address: Address | None = None
    """Its positions in `(args, kwargs)`, for a float or a plain container in no other kind."""
    is_named: bool = True
    """False while the call cannot look into it, as for the base of a view."""
    scopes: list[Scope] = dataclasses.field(default_factory=list)
    """Those of an instance's attributes."""


@dataclasses.dataclass(eq=False)
class Read:
    """An expression on an object, and the parts that it gave."""

    owner: Node
    expression: str
    key: Any
    path: str
    place: Place | None
    parts: tuple[Any, ...] = ()
    nodes: list[Node | None] = dataclasses.field(default_factory=list)
    """For each part, unless it is an atom."""
    names: Sequence[str] = ()

    def path_of(self, at: int) -> str:
        if self.names:
            return self.names[at]
        return self.path if self.expression.endswith(",") else f"{self.path}[{at}]"

    def address_of(self, at: int) -> Address | None:
        if self.owner.address is None or self.expression in values.KEYS:
            return None
        return *self.owner.address, at

    def now(self) -> tuple[Any, ...]:
        try:
            return tuple(values.evaluator(self.expression)(self.owner.value, self.key))
        except (KeyError, ValueError):  # an attribute or a variable is not set
            return (MISSING,)

    def is_first_use(self) -> bool:
        """Whether it has changed only by getting what it lacked, as a cache does."""
        if self.owner.value is abc.get_cache_token:
            return True
        if len(self.now()) > len(self.parts):
            return not isinstance(self.owner.value, list | collections.deque)
        is_unset = len(self.parts) == 1 and (self.parts[0] is None or self.parts[0] is MISSING)
        return is_unset or self.expression.endswith(LACKS)


@dataclasses.dataclass(eq=False)
class Scope:
    """Parts of one object that are read only once the call could get at them."""

    read: Callable[[Any], object]
    unread: set[Any]
    in_use: set[Any]
    """One of the snapshot's sets of names, or `started`, which decides when."""
    whole_under: Sight = Sight.EVERY_ATTRIBUTE
    present: frozenset[str] = frozenset()
    absent: set[str] | None = None
    """The names in use that are not `present`, if the object could get them."""

    def catch_up(self, *, is_whole: bool) -> None:
        if self.absent is not None:
            self.absent |= self.in_use - self.present
        self.read_now(self.unread if is_whole else self.in_use)

    def read_now(self, names: Iterable[Any]) -> None:
        for name in sorted(self.unread.intersection(names)):
            self.unread.remove(name)
            self.read(name)


class Snapshot:
    def __init__(self) -> None:
        self.reads: list[Read] = []
        self.nodes: dict[int, Node] = {}
        self.constants: list[Node] = []
        """The objects that no expression leads to, such as the function itself."""
        self.unopened: collections.deque[Node] = collections.deque()
        self.scopes: list[Scope] = []
        self.attributes = set(libraries.NUMPY_ATTRIBUTES)
        """The names on the lines so far, which may be those of any object's attributes."""
        self.values_taken = set(libraries.NUMPY_ATTRIBUTES)
        """Those of them that are not merely called."""
        self.variables: set[str] = set()
        self.watched: dict[int, CodeType] = {}
        """The code that the call could start and that is not trusted, by its id."""
        self.started: set[int] = set()
        self.sight = Sight.NAMES_ONLY
        self.place: Place | None = None
        """The line that is about to run."""
        self.has_context_manager = False
        self.buffer_bytes = 0
        self._objects = self._values = 0

    def look(self, owner: Node, expression: str, key: Any, path: str) -> Read:
        """Note what an expression gives."""
        read = Read(owner, expression, key, path, self.place)
        read.parts = read.now()
        read.nodes = [None] * len(read.parts)
        self._values += len(read.parts)
        self._check_size(path)
        self.reads.append(read)
        return read

    def read(
        self, owner: Node, expression: str, key: Any, path: str, names: Sequence[str] = ()
    ) -> Read:
        """Note what an expression gives, and go on to its parts."""
        read = self.look(owner, expression, key, path)
        read.names = names
        for at, part in enumerate(read.parts):
            address = read.address_of(at)
            if values.is_atom(part) and not (address and type(part) in (float, tuple)):
                continue
            is_new = id(part) not in self.nodes or type(part) in values.IMMUTABLE
            read.nodes[at] = node = self.node(part, read.path_of(at))
            if is_new and (type(part) is float or is_plain_container(part)):
                node.address = address
        self._objects += len(read.parts) if any(read.nodes) else 0
        self._check_size(path)
        return read

    def _check_size(self, path: str) -> None:
        if self._values > _MOST_VALUES or self._objects > _MOST_OBJECTS:
            raise Unguardable(f"reaches too many objects to check at each call, through `{path}`")

    def node(self, value: Any, path: str) -> Node:
        node = self.nodes.get(id(value))
        if node is None or type(value) in values.IMMUTABLE:
            node = Node(value, path)
            self.nodes.setdefault(id(value), node)
            self.unopened.append(node)
        elif not node.is_named:
            node.is_named, node.path = True, path
            self.unopened.append(node)
        return node

    def unnamed(self, value: Any, path: str) -> Node:
        return self.nodes.setdefault(id(value), Node(value, path, is_named=False))

    def constant(self, value: Any, path: str) -> Node:
        node = self.node(value, path)
        if not node.is_constant:
            node.is_constant = True
            self.constants.append(node)
        return node

    def pass_through(self, read: Read) -> None:
        """Ask for these very objects, without looking into them."""
        for at, part in enumerate(read.parts):
            read.nodes[at] = node = self.unnamed(part, read.path)
            node.is_constant = True

    def changed(self) -> list[Read]:
        return [read for read in self.reads if not values.are_same(read.now(), read.parts)]
