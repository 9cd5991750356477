"""All the Python state that a call could read, as it was before the call could change it.

The snapshot grows just ahead of the call. Before a line runs, the names on it are followed on every
object reached so far. Containers are taken whole.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import importlib.util
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trivet.core.tensor import Tensor
from trivet.tracing.containers import Address, is_named_tuple, is_plain_container
from trivet.tracing.state import bytecode, libraries, values
from trivet.tracing.state.libraries import Sight
from trivet.tracing.state.values import MISSING

_MOST_OBJECTS = 20_000
_MOST_ATOMS = 200_000
_LARGEST_BUFFER = 16 << 20  # bytes
_LOOKUP = "{0}.get({1}, MISSING),"
_ABSENT = ".keys().isdisjoint({1}),"


class Unguardable(Exception):
    """No guard could tell whether a replay would be right. The text completes "the function"."""

    is_first_use = False
    """Whether the next call may well be free of the cause."""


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
    """Its positions in `(args, kwargs)`, if it is a plain container that lies in no other kind."""
    is_named: bool = True
    """False for a tensor that is known only as the base of a view."""


@dataclasses.dataclass(eq=False)
class Read:
    """An expression on an object, and the parts that it gave."""

    owner: Node
    expression: str
    key: Any
    path: str
    place: Place | None
    parts: tuple[Any, ...]
    nodes: list[Node | None] = dataclasses.field(default_factory=list)
    """For each part, unless it is an atom."""
    names: Sequence[str] = ()

    def path_of(self, at: int) -> str:
        if self.names:
            return self.names[at]
        return self.path if self.expression.endswith(",") else f"{self.path}[{at}]"

    def address_of(self, at: int) -> Address | None:
        is_item = self.owner.address is not None and self.expression not in values.KEYS
        return (*self.owner.address, at) if is_item else None  # type: ignore[misc]

    def now(self) -> tuple[Any, ...]:
        try:
            return tuple(values.evaluator(self.expression)(self.owner.value, self.key))
        except (KeyError, ValueError):  # an attribute or a variable is not set
            return (MISSING,)

    def is_first_use(self) -> bool:
        """Whether it has changed only by getting what it lacked, as a cache does."""
        if len(self.now()) > len(self.parts):
            return not isinstance(self.owner.value, list | collections.deque)
        is_unset = len(self.parts) == 1 and (self.parts[0] is None or self.parts[0] is MISSING)
        return is_unset or self.expression.endswith(_ABSENT)


@dataclasses.dataclass(eq=False)
class _Scope:
    """The attributes of one object, which are read as their names come up."""

    read: Callable[[str], object]
    unread: set[str]
    absent: set[str] | None = None
    """The names in use that it lacks."""
    present: frozenset[str] = frozenset()
    hidden_unless: Sight = Sight.EVERY_ATTRIBUTE
    """The sights for which it is read whole."""
    is_closure: bool = False


class Snapshot:
    def __init__(self, on_tensor: Callable[[Tensor], None]) -> None:
        self.reads: list[Read] = []
        self.nodes: dict[int, Node] = {}
        self.constants: list[Node] = []
        """The objects that no expression leads to, such as the function itself."""
        self.place: Place | None = None
        """The line that is about to run."""
        self.sight = Sight.NAMES_ONLY
        self.watched: dict[int, types.CodeType] = {}
        """The code that the call could start and that is not trusted, by its id."""
        self.has_context_manager = False
        self.has_buffer = False
        self._on_tensor = on_tensor
        self._unopened: collections.deque[Node] = collections.deque()
        self._atoms = self._objects = 0
        self._attributes = set(libraries.NUMPY_ATTRIBUTES)
        self._variables: set[str] = set()
        self._scopes: list[_Scope] = []
        self._settled: tuple[object, int] = None, 0
        self._methods: dict[int, set[str]] = collections.defaultdict(set)
        self._unstarted: dict[int, list[Node]] = collections.defaultdict(list)
        self._started: set[int] = set()
        self._lookups: dict[tuple[int, str], Read] = {}

    # What the watcher reports

    def begin(
        self,
        function: Callable[..., Any],
        arguments: tuple[Sequence[Any], Mapping[str, Any]],
        names: Sequence[str],
        settings: Mapping[str, Callable[[], object]],
    ) -> list[Node]:
        """Read all that needs no name, and give the nodes of `args` and `kwargs`."""
        args, kwargs = roots = [Node(x, "", address=(at,)) for at, x in enumerate(arguments)]
        self._read(args, "{0}", None, "the arguments", names)
        self._read(kwargs, values.DICT_KEYS, None, "the keywords")
        self._read(kwargs, values.DICT_VALUES, None, "the keywords", list(kwargs.value))
        for title, setting in settings.items():
            self._read(Node(setting, title, is_constant=True), "{0}(),", None, title)
        self._constant(function, getattr(function, "__name__", "self"))
        self._settle()
        return roots

    def start(self, code: types.CodeType) -> None:
        """Some code is about to run. Compiled code may have called it, by a name of its own."""
        if id(code) not in self._started:
            self._started.add(id(code))
            for function in self._unstarted.pop(id(code), ()):
                self._read_defaults(function)
            self._attributes |= self._methods.pop(id(code), set())
            self._settle()

    def follow(self, line: bytecode.Line, frame: types.FrameType) -> None:
        """A line is about to run."""
        if line.defines_class:
            raise Unguardable("defines a class")
        for name in line.imports:
            self._import(name, frame.f_globals.get("__package__"))
        for chain in line.globals:
            self._follow_global(chain, frame)
        self._attributes |= line.attributes
        self._variables |= line.variables
        self._settle()

    def pin(self, value: object) -> None:
        """The call is about to take this object's `id`."""
        if node := self.nodes.get(id(value)):
            node.is_constant = True

    def changed(self) -> list[Read]:
        return [read for read in self.reads if not values.are_same(read.now(), read.parts)]

    def close(self) -> None:
        vars(self).clear()
        self.watched = {}

    # Reading

    def _read(
        self, owner: Node, expression: str, key: Any, path: str, names: Sequence[str] = ()
    ) -> Read:
        """Note what an expression gives, and go on to its parts."""
        read = self._look(owner, expression, key, path)
        read.names = names
        for at, part in enumerate(read.parts):
            address = read.address_of(at)
            if values.is_atom(part) and not (address and type(part) in (float, tuple)):
                continue
            is_new = id(part) not in self.nodes or type(part) in values.IMMUTABLE
            read.nodes[at] = node = self._node(part, read.path_of(at))
            node.is_constant |= expression in values.KEYS and type(part) not in values.IMMUTABLE
            if is_new and (type(part) is float or is_plain_container(part)):
                node.address = address
        self._objects += len(read.parts) if any(read.nodes) else 0
        return read

    def _look(self, owner: Node, expression: str, key: Any, path: str) -> Read:
        read = Read(owner, expression, key, path, self.place, ())
        read.parts = read.now()
        read.nodes = [None] * len(read.parts)
        self._atoms += len(read.parts)
        if self._atoms > _MOST_ATOMS or self._objects > _MOST_OBJECTS:
            raise Unguardable(f"reaches too many objects to check at each call, through `{path}`")
        self.reads.append(read)
        return read

    def _node(self, value: Any, path: str) -> Node:
        node = self.nodes.get(id(value))
        if node is None or type(value) in values.IMMUTABLE:
            node = Node(value, path)
            self.nodes.setdefault(id(value), node)
            self._unopened.append(node)
        elif not node.is_named:
            node.is_named, node.path = True, path
            self._unopened.append(node)
        return node

    def _unnamed(self, value: Any, path: str) -> Node:
        """The node of an object whose insides the call cannot get at this way."""
        return self.nodes.setdefault(id(value), Node(value, path, is_named=False))

    def _constant(self, value: Any, path: str) -> Node:
        node = self._node(value, path)
        if not node.is_constant:
            node.is_constant = True
            self.constants.append(node)
        return node

    def _lookup(self, namespace: dict[str, Any], name: str, path: str) -> Read:
        if (read := self._lookups.get((id(namespace), name))) is None:
            owner = Node(namespace, path, is_constant=True)
            read = self._lookups[id(namespace), name] = self._look(owner, _LOOKUP, name, path)
        return read

    def _follow_global(self, chain: bytecode.Global, frame: types.FrameType) -> None:
        """Only the named way through modules is taken: `np.sqrt` does not reach `np.random`."""
        path, attributes = chain.name, list(chain.attributes)
        read = self._lookup(frame.f_globals, path, path)
        if read.parts[0] is MISSING:
            read = self._lookup(frame.f_builtins, path, path)
            if chain.is_plain_call and type(read.parts[0]) is not types.FunctionType:
                self._pass_through(read)
                return
        while attributes and type(module := read.parts[0]) is types.ModuleType:
            if libraries.is_trusted(module.__name__) and attributes[0] in dir(module):
                getattr(module, attributes[0])  # NumPy imports some of its modules on first use
            if attributes[0] not in vars(module):
                break
            self._pass_through(read)
            path = f"{path}.{attributes[0]}"
            read = self._lookup(vars(module), attributes.pop(0), path)
        self._attributes.update(attributes)
        if not values.is_atom(read.parts[0]):
            read.nodes[0] = self._node(read.parts[0], path)

    def _pass_through(self, read: Read) -> None:
        """Ask for these very objects, without looking into them."""
        for at, part in enumerate(read.parts):
            read.nodes[at] = node = self._unnamed(part, read.path)
            node.is_constant = True

    def _import(self, name: str, package: str | None) -> None:
        name = importlib.util.resolve_name(name, package)
        if name not in sys.modules:
            refusal = Unguardable(f"imports `{name}`")
            refusal.is_first_use = True
            raise refusal
        parts = name.split(".")
        self._attributes.update(parts[1:])
        for found in (parts[0], name):
            self._lookup(sys.modules, found, found).nodes[0] = self._node(sys.modules[found], found)

    def _settle(self) -> None:
        """Go on until nothing more can be reached by the names so far."""
        while True:
            while self._unopened:
                self._open(self._unopened.popleft())
            if impure := self._attributes & libraries.IMPURE_ATTRIBUTES:
                raise Unguardable(f"uses `{min(impure)}`")
            if self._attributes & libraries.REFLECTING_ATTRIBUTES:
                self.sight |= Sight.EVERY_ATTRIBUTE
            if bytecode.VALUE_OF_OBJECT in self._attributes:
                self.sight |= Sight.PRINTED_VALUE
            known = len(self._attributes), len(self._variables), self.sight
            for scope in self._scopes[self._settled[1] if self._settled[0] == known else 0 :]:
                self._read_scope(scope, self._variables if scope.is_closure else self._attributes)
            self._settled = known, len(self._scopes)
            if not self._unopened:
                return

    def _read_scope(self, scope: _Scope, names: set[str]) -> None:
        is_whole = bool(self.sight & scope.hidden_unless)
        if scope.absent is not None:
            scope.absent |= names - scope.present
        for name in sorted(scope.unread if is_whole else scope.unread & names):
            scope.unread.remove(name)
            scope.read(name)

    # Each kind of object

    def _open(self, node: Node) -> None:
        value, cls = node.value, type(node.value)
        if cls is Tensor:
            self._open_tensor(node)
        elif issubclass(cls, type):
            self._open_class(node)
        elif issubclass(cls, types.ModuleType):
            self._open_module(node)
        elif cls is types.FunctionType:
            self._open_function(node)
        elif cls is types.BuiltinFunctionType and _is_unbound(value):
            self._use(node, value.__module__, value.__name__)
        elif cls is np.ufunc and not value.__name__.endswith("(vectorized)"):
            node.is_constant = True
        elif cls.__name__ == "_ArrayFunctionDispatcher":
            self._use(node, value.__module__, value.__name__)
        elif values.is_constant(cls):
            node.is_constant = True
        elif cls is not float:
            self._open_instance(node)

    def _use(self, node: Node, module: object, name: str) -> None:
        """Take a library's function or class as it is, if it is known to be pure."""
        if not libraries.is_pure(module, name):
            raise Unguardable(f"uses `{node.path}`")
        node.is_constant = True
        self.sight |= libraries.sight_of(module, name)

    def _open_tensor(self, node: Node) -> None:
        x = node.value
        if x._view is not None:
            base = self._look(node, "{0}._view.base,", None, node.path)
            base.nodes[0] = self._unnamed(x._view.base, node.path)
        self._on_tensor(x)

    def _open_class(self, node: Node) -> None:
        cls, path = node.value, node.value.__name__
        node.is_constant = True
        self.has_context_manager |= any("__exit__" in vars(base) for base in cls.__mro__)
        if libraries.is_native(cls) or libraries.is_trusted(cls.__module__):
            self._use(node, libraries.module_of(cls), path)
            return
        if type(cls) is not type:
            self._constant(type(cls), path)
        bases = self._look(node, "{0}.__bases__", None, f"the bases of {path}")
        bases.nodes = [self._class_of_instance(base) for base in bases.parts]
        members = Node(vars(cls), path, is_constant=True)
        self._look(members, "{0}", None, f"the attributes of {path}")

        def read(name: str) -> None:
            self._read(members, "{0}[{1}],", name, f"{path}.{name}")

        special = set()
        for name, member in members.value.items():
            if type(member) is types.FunctionType and not libraries.is_trusted_function(member):
                self._watch(member.__code__)
                self._methods[id(member.__code__)].add(name)
                if id(member.__code__) in self._started:
                    self._attributes.add(name)
            elif _is_special(name) and (callable(member) or hasattr(type(member), "__get__")):
                read(name)
                continue
            if _is_special(name):
                special.add(name)
        self._scopes.append(_Scope(read, set(members.value) - special))
        self._scopes.append(_Scope(read, special, hidden_unless=Sight.NAMES_ONLY))

    def _class_of_instance(self, cls: type) -> Node:
        """Unlike a class that the call names, it cannot be used to look at other objects."""
        if cls in values.PARTS or cls in (type, types.ModuleType):
            node = self._unnamed(cls, cls.__name__)
            node.is_constant = True
            return node
        return self._constant(cls, cls.__name__)

    def _open_module(self, node: Node) -> None:
        module = node.value
        node.is_constant = True
        self._class_of_instance(type(module))
        if libraries.is_pure(module.__name__):

            def read(name: str) -> None:
                self._read(node, "getattr({0}, {1}),", name, f"{node.path}.{name}")

            self._scopes.append(_Scope(read, set(dir(module)), hidden_unless=Sight.NAMES_ONLY))
        else:
            self._attributes.update(vars(module).keys() & {"__getattr__"})
            self._open_attributes(node, "{0}.__dict__").unread -= _MODULE_METADATA

    def _open_function(self, node: Node) -> None:
        function, code = node.value, node.value.__code__
        is_trusted = libraries.is_trusted_function(function)
        if is_trusted and libraries.is_exported(function):
            self._use(node, function.__module__, function.__name__)
            return
        # A function that is made at run time may be made again, and then serves as well.
        node.is_constant |= "<" not in code.co_qualname
        identity = self._look(node, "{0}.__code__, {0}.__globals__", None, node.path)
        self._pass_through(identity)

        def read(name: str) -> None:
            self._read(node, "{0}.__closure__[{1}].cell_contents,", cells[name], name)

        cells = {name: at for at, name in enumerate(code.co_freevars)}
        self._open_attributes(node, "{0}.__dict__")
        if is_trusted:
            for name in cells:
                read(name)
            return
        self._scopes.append(_Scope(read, set(cells), is_closure=True))
        self._watch(code)
        if id(code) in self._started:
            self._read_defaults(node)
        else:
            self._unstarted[id(code)].append(node)

    def _watch(self, code: types.CodeType) -> None:
        if id(code) not in self.watched:
            self.watched.update((id(inner), inner) for inner in bytecode.nested_in(code))

    def _read_defaults(self, function: Node) -> None:
        path = f"the defaults of {function.path}"
        self._read(function, "{0}.__defaults__, {0}.__kwdefaults__", None, path)

    def _open_instance(self, node: Node) -> None:
        value, cls = node.value, type(node.value)
        base = values.native_base(cls)
        if base not in values.PARTS or (base is np.ndarray and value.dtype.hasobject):
            raise Unguardable(f"uses `{node.path}`, a {cls.__name__} that may change unseen")
        if base in (np.ndarray, bytearray, memoryview):
            self._open_buffer(node)
        if base.__module__ == "operator":
            self.sight |= libraries.sight_of(base.__module__, base.__name__)
        node.is_constant |= cls is object or isinstance(cls, enum.EnumType)
        self._class_of_instance(cls)
        names: list[str] = []
        for expression in values.PARTS[base]:
            read = self._read(node, expression, None, node.path, names or _fields(node))
            is_keys = issubclass(base, dict) and expression in values.KEYS
            names = [_item_path(node.path, key) for key in read.parts] if is_keys else []
        # No line of a trusted class's methods is seen, so they could read any attribute.
        modules = {ancestor.__module__ for ancestor in cls.__mro__} - {"abc", "typing"}
        is_trusted = any(map(libraries.is_trusted, modules))
        scopes = [self._open_slots(node)]
        if dictionary := values.attributes_of(cls):
            scopes.append(self._open_attributes(node, dictionary))
        for scope in scopes:
            if base is types.SimpleNamespace:
                scope.hidden_unless |= Sight.PRINTED_VALUE
            if is_trusted:
                self._read_scope(scope, scope.unread)

    def _open_buffer(self, node: Node) -> None:
        self.has_buffer = True
        value = node.value

        def read(name: str) -> None:
            self._read(node, "getattr({0}, {1}, None),", name, f"{node.path}.{name}")

        # These lead to the memory around it.
        self._scopes.append(_Scope(read, {"base", "obj"}))
        if (len(value) if isinstance(value, bytearray) else value.nbytes) > _LARGEST_BUFFER:
            raise Unguardable(
                f"uses `{node.path}`, which is too large to compare at each call (make it a tensor)"
            )

    def _open_slots(self, node: Node) -> _Scope:
        slots = values.slots_of(type(node.value))

        def read(name: str) -> None:
            self._read(node, "slot_value({1}, {0}),", slots[name], f"{node.path}.{name}")

        scope = _Scope(read, set(slots))
        if slots:
            self._scopes.append(scope)
        return scope

    def _open_attributes(self, node: Node, dictionary: str) -> _Scope:
        def read(name: str) -> None:
            self._read(node, dictionary + "[{1}],", name, f"{node.path}.{name}")

        present: Iterable[str] = values.evaluator(dictionary)(node.value, None)
        scope = _Scope(read, {name for name in present if type(name) is str}, set())
        scope.present = frozenset(scope.unread)
        title = f"the attributes of {node.path}"
        self._look(node, dictionary + _ABSENT, scope.absent, title)
        self._scopes.append(scope)
        # Which names there are matters only to code that lists them.
        listing = _Scope(lambda _: self._look(node, dictionary, None, title), {""})
        self._scopes.append(listing)
        return scope


_MODULE_METADATA = {"__builtins__", "__loader__", "__spec__"}


def _is_unbound(function: types.BuiltinFunctionType) -> bool:
    return function.__self__ is None or isinstance(function.__self__, types.ModuleType)


def _is_special(name: object) -> bool:
    return type(name) is str and name.startswith("__") and name.endswith("__")


def _fields(node: Node) -> list[str]:
    """The paths of a named tuple's items."""
    fields = node.value._fields if is_named_tuple(node.value) else ()
    return [f"{node.path}.{name}" for name in fields]


def _item_path(path: str, key: object) -> str:
    return f"{path}[{key!r}]" if type(key) in (str, int) else f"{path}[...]"
