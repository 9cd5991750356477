"""Grows a snapshot just ahead of a call.

Before a line runs, the names on it are followed on every object reached so far. So nothing can
change before it has been read.
"""

from __future__ import annotations

import importlib.util
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from trivet.core.tensor import Tensor
from trivet.transforms.compile.state import bytecode, libraries, values
from trivet.transforms.compile.state.libraries import Sight
from trivet.transforms.compile.state.objects import open_object
from trivet.transforms.compile.state.snapshot import Node, Read, Snapshot, Unguardable


class NotYetImported(Unguardable):
    """The module's own code is about to run, once."""


class Walk:
    def __init__(self, snapshot: Snapshot, on_tensor: Callable[[Tensor], None]) -> None:
        self._snapshot = snapshot
        self._on_tensor = on_tensor
        self._lookups: dict[tuple[int, str], Read] = {}
        self._in_use: tuple[object, ...] = ()
        self._scopes_caught_up = 0
        self._computes_with_numpy = False

    def begin(
        self,
        function: Callable[..., Any],
        arguments: tuple[Sequence[Any], Mapping[str, Any]],
        names: Sequence[str],
        settings: Mapping[str, Callable[[], object]],
    ) -> list[Node]:
        """Read all that needs no name, and give the nodes of `args` and `kwargs`."""
        snapshot = self._snapshot
        args, kwargs = roots = [Node(x, "", address=(at,)) for at, x in enumerate(arguments)]
        snapshot.read(args, "{0}", None, "args", names)
        snapshot.read(kwargs, values.DICT_KEYS, None, "kwargs")
        snapshot.read(kwargs, values.DICT_VALUES, None, "kwargs", list(kwargs.value))
        for path, setting in settings.items():
            snapshot.read(Node(setting, path, is_constant=True), "{0}(),", None, path)
        snapshot.constant(function, getattr(function, "__name__", "self"))
        self._settle()
        return roots

    def start(self, code: types.CodeType) -> None:
        self._snapshot.started.add(id(code))
        self._settle()

    def open_whole(self, item: object, functions: Sequence[object]) -> None:
        """Trivet is about to read every attribute of the item, or to call the functions on it."""
        snapshot = self._snapshot
        for function in functions:
            snapshot.constant(function, getattr(function, "__name__", "register_tree"))
        if not functions and (node := snapshot.nodes.get(id(item))):
            while node.scopes:
                node.scopes.pop().catch_up(is_whole=True)
        self._settle()

    def follow(self, line: bytecode.Line, frame: types.FrameType) -> None:
        if line.defines_class:
            raise Unguardable("defines a class")
        for name in line.imports:
            package = frame.f_globals.get("__package__")
            self._follow_import(importlib.util.resolve_name(name, package))
        for chain in line.globals:
            self._follow_global(chain, frame)
        self._snapshot.attributes |= line.attributes
        self._snapshot.values_taken |= line.values_taken
        if line.compares_or_prints:
            self._snapshot.sight |= Sight.PRINTED_VALUE
        self._snapshot.variables |= line.variables
        self._settle()

    def _lookup(self, namespace: dict[str, Any], name: str, path: str) -> Read:
        if (key := (id(namespace), name)) not in self._lookups:
            owner = Node(namespace, path, is_constant=True)
            self._lookups[key] = self._snapshot.look(owner, "{0}.get({1}, MISSING),", name, path)
        return self._lookups[key]

    def _follow_global(self, chain: bytecode.Global, frame: types.FrameType) -> None:
        """Only the named way through modules is taken: `np.sqrt` does not reach `np.random`."""
        snapshot, path, attributes = self._snapshot, chain.name, list(chain.attributes)
        read = self._lookup(frame.f_globals, path, path)
        if read.parts[0] is values.MISSING:
            read = self._lookup(frame.f_builtins, path, path)
            if chain.is_plain_call and type(read.parts[0]) is not types.FunctionType:
                snapshot.pass_through(read)
                return
        while attributes and type(module := read.parts[0]) is types.ModuleType:
            if libraries.is_trusted(module.__name__) and attributes[0] in dir(module):
                getattr(module, attributes[0])  # NumPy imports some of its modules on first use
            if attributes[0] not in vars(module):
                break
            snapshot.pass_through(read)
            path = f"{path}.{attributes[0]}"
            read = self._lookup(vars(module), attributes.pop(0), path)
        snapshot.attributes.update(attributes)
        if not values.is_atom(read.parts[0]):
            read.nodes[0] = snapshot.node(read.parts[0], path)

    def _follow_import(self, name: str) -> None:
        if name not in sys.modules:
            raise NotYetImported(f"imports `{name}`")
        for found in (name.partition(".")[0], name):
            read = self._lookup(sys.modules, found, found)
            read.nodes[0] = self._snapshot.node(read.parts[0], found)

    def _settle(self) -> None:
        """Go on until nothing more can be reached by the names so far."""
        snapshot = self._snapshot
        while True:
            while snapshot.unopened:
                open_object(snapshot, node := snapshot.unopened.popleft())
                if type(node.value) is Tensor:
                    self._on_tensor(node.value)
                elif type(node.value) in (np.ndarray, np.ufunc) and not self._computes_with_numpy:
                    self._computes_with_numpy = True
                    errors = Node(np.geterr, "np.errstate", is_constant=True)
                    snapshot.look(errors, "{0}().values()", None, errors.path)
            if impure := snapshot.attributes & libraries.IMPURE_ATTRIBUTES:
                raise Unguardable(f"uses `{min(impure)}`")
            for name in snapshot.attributes.intersection(libraries.SIGHT_OF_ATTRIBUTE):
                snapshot.sight |= libraries.SIGHT_OF_ATTRIBUTE[name]
            names = (snapshot.attributes, snapshot.values_taken, snapshot.variables)
            in_use = snapshot.sight, len(snapshot.started), *map(len, names)
            if in_use != self._in_use:
                self._in_use, self._scopes_caught_up = in_use, 0
            if not (due := snapshot.scopes[self._scopes_caught_up :]):
                return
            self._scopes_caught_up += len(due)
            for scope in due:
                scope.catch_up(is_whole=bool(snapshot.sight & scope.whole_under))
