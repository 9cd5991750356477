"""A snapshot, turned into straight-line code that tells whether a call finds the same state.

Most objects need only be like the traced ones: a tensor of the same shape, an instance of the same
class with the same attributes. Two ways that led to one object must still do so, and no others.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from trivet.core import views
from trivet.core.codegen import Source
from trivet.core.tensor import Tensor
from trivet.transforms.compile.containers import Address
from trivet.transforms.compile.state import values
from trivet.transforms.compile.state.libraries import Sight
from trivet.transforms.compile.state.snapshot import Node, Read, Snapshot

Found = tuple[tuple[Any, ...], list[float]]
"""The objects that stand where the traced ones stood, and the floats among the arguments."""

_FIRST_LINE = 3  # of the checks, in the generated function
_SHAPE = "changed its shape, dtype, structure or Python value"
_PLACE = "is a view that lies elsewhere in its base; pass the base, and an index as a tensor"
_SHARING = "is another object than before, or shares memory otherwise"


class Guard(NamedTuple):
    check: Callable[[tuple[Any, ...], dict[str, Any]], Found | int]
    """Takes `args` and `kwargs`. An integer is a miss, which `explain` puts in words."""
    reasons: Sequence[str]
    floats: dict[Address, str]
    """The path of each float among the arguments."""
    variable: set[Address]
    """Those for which the function may be given stand-ins."""
    placed: list[int]
    """The positions, among the objects, of the bases whose views must lie where they did."""

    def explain(self, miss: int) -> str:
        return self.reasons[miss - _FIRST_LINE]


def objects_of(snapshot: Snapshot) -> list[Node]:
    """Those that a guard finds, in its order."""
    nodes = [node for read in snapshot.reads for node in read.nodes if node] + snapshot.constants
    return [node for node in dict.fromkeys(nodes) if type(node.value) is not float]


def generate(
    snapshot: Snapshot, roots: Sequence[Node], objects: Sequence[Node], placed: Collection[int]
) -> Guard:
    """`placed` has the ids of the bases for which it matters where their views lie."""
    writer = _Writer(snapshot, roots, placed)
    for read in snapshot.reads:
        writer.write(read)
    return writer.finish(objects)


class _Writer:
    def __init__(self, snapshot: Snapshot, roots: Sequence[Node], placed: Collection[int]) -> None:
        self._source = Source("guard", "args, kwargs", values.NAMESPACE)
        self._snapshot = snapshot
        self._placed = placed
        self._variables = dict(zip(roots, ("args", "kwargs")))
        self._floats: list[Node] = []
        self._ways: collections.Counter[Node] = collections.Counter()
        self._lines: list[str] = []
        self._reasons: list[str] = []

    def _spell(self, node: Node) -> str:
        return self._variables.get(node) or self._source.name(node.value)

    def _add(self, line: str, reason: str) -> None:
        self._lines.append(line)
        self._reasons.append(reason)

    def _miss_if(self, condition: str, reason: str) -> None:
        self._add(f"if {condition}: return {len(self._lines) + _FIRST_LINE}", reason)

    def write(self, read: Read) -> None:
        if read.expression == values.DICT_VALUES and not read.parts:
            return  # its keys have been checked
        name = self._source.name
        expression = read.expression.format(self._spell(read.owner), name(read.key))
        if not any(read.nodes) and len(read.parts) != 1 and read.owner.address != (0,):
            saved = name(read.parts)
            differs = (
                f"not are_same(({expression}), {saved})" if read.parts else f"[*({expression})]"
            )
            self._miss_if(differs, f"`{read.path}` changed")
            return
        variables = [f"v{len(self._lines)}_{at}" for at in range(len(read.parts))]
        self._add(f"[{', '.join(variables)}] = {expression}", f"`{read.path}` changed")
        for at, (variable, node) in enumerate(zip(variables, read.nodes)):
            is_argument = read.address_of(at) is not None
            subject = "argument " * is_argument + f"`{read.path_of(at)}`"
            if node is not None:
                self._check_object(variable, node, subject)
                continue
            saved = name(read.parts[at])
            advice = "; pass it as an argument, an integer as a 0-d tensor"
            advice = "; an integer can vary as a 0-d tensor" if is_argument else advice
            self._miss_if(
                f"{variable} is not {saved} and not is_same({variable}, {saved})",
                f"{subject} changed{advice * (type(read.parts[at]) in (int, float))}",
            )

    def _check_object(self, variable: str, node: Node, subject: str) -> None:
        name, cls = self._source.name, type(node.value)
        self._ways[node] += 1
        if node in self._variables:
            self._miss_if(f"{variable} is not {self._variables[node]}", f"{subject} {_SHARING}")
            return
        self._variables[node] = variable
        if cls is float:
            self._floats.append(node)
            self._miss_if(f"{variable}.__class__ is not float", f"{subject} {_SHAPE}")
            return
        if node.is_constant:
            self._miss_if(f"{variable} is not {name(node.value)}", f"{subject} is another object")
        else:
            self._miss_if(f"type({variable}) is not {name(cls)}", f"{subject} {_SHAPE}")
        if cls is Tensor:
            self._check_tensor(variable, node, subject)

    def _check_tensor(self, v: str, node: Node, subject: str) -> None:
        name, x = self._source.name, node.value
        view = x._view
        if node.is_named or id(x) in self._placed:
            differs = f"{v}._shape != {name(x._shape)} or {v}._kind is not {name(x._kind)}"
            differs += "" if x._shape else f" or {v}._is_scalar is not {x._is_scalar}"
            is_view = f"{v}._view is {'not None' if view is None else 'None'}"
            self._miss_if(f"{differs} or {is_view}", f"{subject} {_SHAPE}")
        if view is None:
            is_shared = f"{v}._views is not None and {v}._views.is_shared"
            differs = f"not ({is_shared})" if views.is_shared(x) else is_shared
            self._miss_if(differs, f"{subject} {_SHARING}")
            return
        strides = f"{v}._view.unplaced_layout.strides != {name(view.unplaced_layout.strides)}"
        self._miss_if(f"{strides} or {v}._view.writable != {view.writable}", f"{subject} {_SHAPE}")
        if id(view.base) in self._placed:
            self._miss_if(f"{v}._view.layout.offset != {view.layout.offset}", f"{subject} {_PLACE}")

    def finish(self, objects: Sequence[Node]) -> Guard:
        # A constant can be confused only with an object that is checked by its class.
        classes = {type(node.value) for node in objects if not node.is_constant}
        classes.difference_update(values.IMMUTABLE)
        seen = [node for node in objects if node.is_named or not node.is_constant]
        apart = [f"id({self._spell(node)})" for node in seen if type(node.value) in classes]
        if len(apart) > 1:
            reason = "two of the objects that it uses have become one, or share memory"
            self._miss_if(f"len({{{', '.join(apart)}}}) != {len(apart)}", reason)
        found = "".join(f"{self._spell(node)}, " for node in objects)
        floats = ", ".join(self._variables[node] for node in self._floats)
        self._source.lines += [
            "try:",
            *[f" {line}" for line in self._lines],
            f" return ({found}), [{floats}]",
            # A container has another length, or a name is not set.
            "except (LookupError, ValueError, AttributeError, RuntimeError) as error:",
            " return error.__traceback__.tb_lineno",
        ]
        paths = {node.address: node.path for node in self._floats if node.address}
        placed = [at for at, node in enumerate(objects) if id(node.value) in self._placed]
        return Guard(self._source.function(), self._reasons, paths, self._variable(), placed)

    def _variable(self) -> set[Address]:
        """The floats whose stand-ins the function could neither notice nor leave behind."""
        held: set[int] = set()
        for read in self._snapshot.reads if self._floats else ():
            for old, new in zip(read.parts, read.now()):
                if new is not old and _floats_in(new):
                    return set()  # it stored a float over an equal one
                if read.owner.address is None:
                    held.update(map(id, _floats_in(new)))  # it may have stored one over itself
        if Sight.EXACT_TYPE in self._snapshot.sight:
            return set()
        # A stand-in goes into a copy of its container, which another way to that would not see.
        shared = [node.address for node, ways in self._ways.items() if ways > 1 and node.address]
        addresses = [n.address for n in self._floats if n.address and id(n.value) not in held]
        return {own for own in addresses if not any(own[: len(way)] == way for way in shared)}


def _floats_in(part: object) -> list[object]:
    if type(part) is tuple:
        return [number for item in part for number in _floats_in(item)]
    return [part] if type(part) in (float, complex) else []
