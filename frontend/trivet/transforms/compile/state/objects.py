"""What a call could read of each kind of object."""

from __future__ import annotations

import abc
import enum
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterable

import numpy as np

from trivet.core.tensor import Tensor
from trivet.transforms.compile.containers import is_named_tuple
from trivet.transforms.compile.state import bytecode, libraries, values
from trivet.transforms.compile.state.libraries import Sight
from trivet.transforms.compile.state.snapshot import LACKS, Node, Scope, Snapshot, Unguardable

_MOST_BUFFER_BYTES = 4 << 20  # each trace keeps a copy, and each call compares with it
_ATTRIBUTE = "getattr({0}, {1}, None),"
# These attributes stand in no dictionary.
_TITLES = ("__name__", "__qualname__")
_DEFAULTS = ("__defaults__", "__kwdefaults__")
_OF_FUNCTIONS = (*_TITLES, *_DEFAULTS, "__annotations__", "__doc__", "__module__")
_MODULE_METADATA = {"__builtins__", "__loader__", "__spec__"}


def open_object(snapshot: Snapshot, node: Node) -> None:
    """Read the parts that need no name, and leave scopes for the others."""
    value, cls = node.value, type(node.value)
    if cls is Tensor:
        if value._view is not None:
            base = snapshot.look(node, "{0}._view.base,", None, node.path)
            base.nodes[0] = snapshot.unnamed(value._view.base, node.path)
    elif issubclass(cls, type):
        _open_class(snapshot, node)
    elif issubclass(cls, types.ModuleType):
        _open_module(snapshot, node)
    elif cls is types.FunctionType:
        _open_function(snapshot, node)
    elif _is_compiled_function(value):
        _use(snapshot, node, value.__module__, value.__name__)
    elif values.is_constant(cls) or (cls is np.ufunc and "(vectorized)" not in value.__name__):
        node.is_constant = True
    elif cls is not float:
        _open_instance(snapshot, node)


def _is_compiled_function(value: object) -> bool:
    if type(value) is types.BuiltinFunctionType:
        return value.__self__ is None or isinstance(value.__self__, types.ModuleType)
    return type(value) is type(np.sum)


def _use(snapshot: Snapshot, node: Node, module: object, name: str) -> None:
    """Take a library's function or class as it is, if it is known to be pure."""
    if not libraries.is_pure(module, name):
        raise Unguardable(f"uses `{node.path}`")
    node.is_constant = True
    snapshot.sight |= libraries.sight_of(module, name)


def _add_scope(
    snapshot: Snapshot,
    node: Node,
    expression: str,
    keys: dict[str, object],
    whole_under: Sight = Sight.EVERY_ATTRIBUTE,
) -> Scope:
    """Attributes that the expression gives, each by its key."""

    def read(name: str) -> None:
        snapshot.read(node, expression, keys[name], f"{node.path}.{name}")

    snapshot.scopes.append(Scope(read, set(keys), snapshot.attributes, whole_under))
    return snapshot.scopes[-1]


def _by_name(names: Iterable[object]) -> dict[str, object]:
    return {name: name for name in names if type(name) is str}


def _open_dictionary(snapshot: Snapshot, node: Node, dictionary: str) -> list[Scope]:
    present = dict(values.evaluator(dictionary)(node.value, None))
    # A count named `step` has nothing to do with a call of some other object's `step`.
    data = _by_name(name for name, value in present.items() if not callable(value))
    taken = _add_scope(snapshot, node, dictionary + "[{1}],", data)
    taken.in_use = snapshot.values_taken
    scope = _add_scope(
        snapshot, node, dictionary + "[{1}],", _by_name(present.keys() - data.keys())
    )
    scope.present, scope.absent = frozenset(present), set()
    path = f"vars({node.path})"
    snapshot.look(node, dictionary + LACKS, scope.absent, path)
    # Which other names there are matters only to code that lists them.
    listing = Scope(lambda _: snapshot.look(node, dictionary, None, path), {path}, set())
    snapshot.scopes.append(listing)
    return [taken, scope, listing]


def _when_started(snapshot: Snapshot, code: types.CodeType, action: Callable[[], object]) -> None:
    """Watch the code, and act before it first runs."""
    if id(code) not in snapshot.watched:
        snapshot.watched.update((id(inner), inner) for inner in bytecode.nested_in(code))
    snapshot.scopes.append(
        Scope(lambda _: action(), {id(code)}, snapshot.started, Sight.NAMES_ONLY)
    )


def _open_class(snapshot: Snapshot, node: Node) -> None:
    cls, path = node.value, node.value.__name__
    node.is_constant = True
    snapshot.has_context_manager |= any("__exit__" in vars(base) for base in cls.__mro__)
    if libraries.is_native(cls) or libraries.is_trusted(cls.__module__):
        _use(snapshot, node, libraries.module_of(cls), path)
        return
    _class_of_instance(snapshot, type(cls))
    _add_scope(snapshot, node, _ATTRIBUTE, _by_name(_TITLES), Sight.NAMES_ONLY)
    if isinstance(cls, abc.ABCMeta):
        registry = Node(abc.get_cache_token, path, is_constant=True)
        snapshot.look(registry, "{0}(),", None, f"{path}.register")
    bases = snapshot.look(node, "{0}.__bases__", None, f"{path}.__bases__")
    bases.nodes = [_class_of_instance(snapshot, base) for base in bases.parts]
    members = Node(vars(cls), path, is_constant=True)
    names = _by_name(snapshot.look(members, "{0}", None, f"vars({path})").parts)
    special = _by_name(name for name in names if name.startswith("__") and name.endswith("__"))
    # The standard library's own class attributes are constants, and lead to much that is opaque.
    is_standard = str(cls.__module__).partition(".")[0] in sys.stdlib_module_names
    whole_under = Sight.NAMES_ONLY if is_standard else Sight.EVERY_ATTRIBUTE
    _add_scope(snapshot, members, "{0}[{1}],", _by_name(names.keys() - special.keys()), whole_under)
    scope = _add_scope(snapshot, members, "{0}[{1}],", special, Sight.NAMES_ONLY)
    # Python and libraries call methods by names that stand on no watched line.
    for name in names:
        member = members.value[name]
        if type(member) is types.FunctionType and not libraries.is_trusted_function(member):
            _when_started(
                snapshot, member.__code__, functools.partial(snapshot.attributes.add, name)
            )
        elif name in special and (callable(member) or hasattr(type(member), "__get__")):
            scope.read_now([name])


def _class_of_instance(snapshot: Snapshot, cls: type) -> Node:
    """Unlike a class that the call names, it cannot be used to look at other objects."""
    if cls not in values.PARTS and cls not in (type, types.ModuleType):
        return snapshot.constant(cls, cls.__name__)
    node = snapshot.unnamed(cls, cls.__name__)
    node.is_constant = True
    return node


def _open_module(snapshot: Snapshot, node: Node) -> None:
    module = node.value
    node.is_constant = True
    _class_of_instance(snapshot, type(module))
    if libraries.is_trusted(module.__name__):
        # NumPy imports some of its modules on first use.
        _add_scope(snapshot, node, _ATTRIBUTE, _by_name(dir(module)), Sight.NAMES_ONLY)
        return
    snapshot.attributes.update(vars(module).keys() & {"__getattr__"})
    for scope in _open_dictionary(snapshot, node, "{0}.__dict__"):
        scope.unread -= _MODULE_METADATA


def _open_function(snapshot: Snapshot, node: Node) -> None:
    function, code = node.value, node.value.__code__
    is_trusted = libraries.is_trusted_function(function)
    if is_trusted and libraries.is_exported(function):
        _use(snapshot, node, function.__module__, function.__name__)
        return
    # A function that is made at run time may be made again, and then serves as well.
    node.is_constant |= "<" not in code.co_qualname
    snapshot.pass_through(snapshot.look(node, "{0}.__code__, {0}.__globals__", None, node.path))
    _open_dictionary(snapshot, node, "{0}.__dict__")

    def read_variable(name: str) -> None:
        snapshot.read(node, "{0}.__closure__[{1}].cell_contents,", variables.index(name), name)

    own = _add_scope(snapshot, node, _ATTRIBUTE, _by_name(_OF_FUNCTIONS), Sight.NAMES_ONLY)
    variables = code.co_freevars
    in_use = set(variables) if is_trusted else snapshot.variables
    snapshot.scopes.append(Scope(read_variable, set(variables), in_use))
    if not is_trusted:
        _when_started(snapshot, code, lambda: own.read_now(_DEFAULTS))


def _open_instance(snapshot: Snapshot, node: Node) -> None:
    value, cls = node.value, type(node.value)
    base = values.native_base(cls)
    if base not in values.PARTS or _points_elsewhere(value):
        raise Unguardable(f"uses `{node.path}`, a {cls.__name__} that may change unseen")
    if base in values.BUFFERS:
        _open_buffer(snapshot, node)
    if base.__module__ == "operator":
        snapshot.sight |= libraries.sight_of(base.__module__, base.__name__)
    node.is_constant |= cls is object or isinstance(cls, enum.EnumType)
    if "n_fields" not in vars(cls):
        _class_of_instance(snapshot, cls)
        _add_scope(snapshot, node, "type({0}),", {"__class__": None}, Sight.NAMES_ONLY)
    names = [f"{node.path}.{name}" for name in value._fields] if is_named_tuple(value) else []
    for expression in values.PARTS[base]:
        read = snapshot.read(node, expression, None, node.path, names)
        keys = read.parts if expression in values.KEYS else ()
        names = [f"{node.path}[{repr(key) if values.is_atom(key) else '...'}]" for key in keys]
    slots = values.slots_of(cls)
    scopes = [_add_scope(snapshot, node, "slot_value({1}, {0}),", slots)] if slots else []
    if dictionary := values.attributes_of(cls):
        scopes += _open_dictionary(snapshot, node, dictionary)
    node.scopes = scopes
    # No line of a trusted class's methods is seen, so they could read any attribute.
    modules = {ancestor.__module__ for ancestor in cls.__mro__} - {"abc", "typing"}
    for scope in scopes:
        if any(map(libraries.is_trusted, modules)):
            scope.catch_up(is_whole=True)
        elif base is types.SimpleNamespace:
            scope.whole_under |= Sight.PRINTED_VALUE


def _points_elsewhere(value: object) -> bool:
    """Whether it holds addresses, of objects or of raw memory."""
    if issubclass(type(value), np.ndarray):
        return bool(value.dtype.hasobject)  # type: ignore[attr-defined]
    return inspect.getattr_static(value, "__array_interface__", None) is not None


def _open_buffer(snapshot: Snapshot, node: Node) -> None:
    value = node.value
    snapshot.buffer_bytes += (value if isinstance(value, np.ndarray) else memoryview(value)).nbytes
    if snapshot.buffer_bytes > _MOST_BUFFER_BYTES:
        raise Unguardable(
            f"uses `{node.path}`, which is too large to compare at each call (make it a tensor)"
        )
    # These lead to the memory around it.
    _add_scope(snapshot, node, _ATTRIBUTE, _by_name(["base", "obj"]))
