"""Records how values came about, for `backward` to walk.

A tracked value carries its node on the innermost tape, and each node the value's node on the next
tape out, so nested gradients need nothing more. A node points at its parents and nothing points
back, so work that no result depends on is freed at once.
"""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from trivet.core import primitives
from trivet.core.batches import Batch
from trivet.core.bind import Mode, Modes, Native, active_modes, levels, proceed, value_of
from trivet.core.op import Op
from trivet.core.tensor import Tensor
from trivet.core.tracking import alias
from trivet.types.device import Kind
from trivet.types.layout import Shape

# A part this small is copied, or the next write to the whole would have to copy all of that.
_SMALL_PART = 1 / 8

Parent = tuple[int, int | None, "Node"]
"""An argument's position, the place in it if it is a list, and the node of that value."""


class Node:
    """One value on one tape."""

    __slots__ = ("__weakref__", "below", "kind", "op", "pulls", "shape", "tape")

    tape: Tape
    below: Node | None
    op: Op
    """None for an argument."""
    shape: Shape
    kind: Kind
    pulls: Sequence[tuple[Callable[..., Any], Sequence[Any], Any]]
    """Each function of the cotangent, what it saved, and its one parent or a list of `Parent`s."""


class Results(Node):
    """An operation with several results, whose own nodes hand their cotangents on to it."""

    __slots__ = ("types",)

    types: list[tuple[Shape, Kind]]


class Result(Node):
    __slots__ = ("number", "of")

    of: Results
    number: int


class Tape(Mode):
    """One differentiation. A tape opened later is an inner one, and has a greater `level`."""

    def __init__(self) -> None:
        self.level = next(levels)
        self.is_open = False
        self.is_spent = False
        self.nodes: list[weakref.ref[Node]] = []
        """In the order of their making, and so each after its parents."""

    def open(self) -> None:
        self.is_open = True
        self.push()

    def close(self) -> None:
        self.is_open = False
        self.pop()

    def release(self) -> None:
        """Drop all that was saved, also under values that have outlived the function."""
        self.is_spent = True
        for reference in self.nodes:
            if node := reference():
                node.pulls = ()
        self.nodes = []

    def node_of(self, x: Tensor) -> Node | None:
        node = x._node if x._view is None else value_of(x)._node
        while node is not None and node.tape is not self:
            if isinstance(node, Batch) and node.tape.is_spent:
                raise node.absence()
            node = node.below
        return node

    def parents_of(self, args: Sequence[Any]) -> list[Parent]:
        parents: list[Parent] = []
        for position, arg in enumerate(args):
            if type(arg) is Tensor:
                node = arg._node if arg._view is None else value_of(arg)._node
                while node is not None and node.tape is not self:
                    node = node.below
                if node is not None:
                    parents.append((position, None, node))
            elif type(arg) is list:
                nodes = enumerate(map(self.node_of, arg))
                parents += [(position, item, node) for item, node in nodes if node]
        return parents

    def apply(
        self, op: Op, args: Sequence[Any], native: Native | None, arrays: list[Any], below: Modes
    ) -> Any:
        if not (self.is_open and (parents := self.parents_of(args))):
            return proceed(op, args, native, arrays, below)
        rule = op.derivative
        if rule is None and op.definition is not None:
            types = op.type_rule(*args)
            if type(types) is not tuple or types[1].dtype.is_inexact:
                return NotImplemented
        result = out = proceed(op, args, native, arrays, below)
        if result is NotImplemented:
            result = out = op.fall_back([_unseen(arg, self.level) for arg in args])
        if op.has_residuals:
            out, args = result[0], (*args, *result[1:])
        if type(out) is Tensor and not out._kind.dtype.is_inexact:
            return result
        # Without a rule there are no pulls, which is an error only if a gradient needs them.
        pulls: list[Any] = []
        if type(out) is Tensor:
            self.attach(Node(), op, pulls, out)
        else:
            self.attach_several(op, pulls, out)
        if rule is None:
            return result
        separate, joint, _ = rule
        for position, _, parent in [(-1, None, parents)] if joint else parents:
            if pull := joint or separate.get(position):
                function, needs = pull
                saved = []
                for place, is_shape in needs:
                    if place is None:
                        saved.append(_wanted(parents, len(args)))
                    else:
                        item = out if place < 0 else args[place]
                        saved.append(_shape_of(item) if is_shape else self.keep(item))
                pulls.append((function, saved, parent))
        return result

    def attach_several(self, op: Op, pulls: Any, out: Sequence[Tensor]) -> None:
        several = Results()
        several.op, several.pulls, several.types = op, pulls, [(x._shape, x._kind) for x in out]
        self.nodes.append(weakref.ref(several))
        for number, x in enumerate(out):
            if x._kind.dtype.is_inexact:
                node = Result()
                node.of, node.number = several, number
                self.attach(node, op, (), x)

    def attach(self, node: Node, op: Any, pulls: Any, x: Tensor) -> Node:
        """Make a fresh tensor the result of an operation on this tape."""
        node.tape, node.below, node.op, node.pulls = self, x._node, op, pulls
        node.shape, node.kind, x._node = x._shape, x._kind, node
        self.nodes.append(weakref.ref(node))
        return node

    def keep(self, item: Any) -> Any:
        """What the tape holds of an argument: for a tensor, a value that no later write changes."""
        if type(item) is not Tensor:
            is_sequence = type(item) is list or type(item) is tuple
            return (
                type(item)(map(self.keep, item))
                if is_sequence and Tensor in map(type, item)
                else item
            )
        kept = alias(item, self.level)
        base = item if item._view is None else item._view.base
        if (base._views is not None and base._views.is_shared) or (
            base is not item and math.prod(item._shape) < _SMALL_PART * math.prod(base._shape)
        ):
            kept = primitives.copy(kept)
            kept._keepers = []
        # From now on a write to this memory must move its target elsewhere.
        keepers: Any = kept._keepers
        if self not in keepers:
            if keepers:
                drop_spent(keepers)
            keepers.append(self)
        return kept


def tapes_of(*tensors: Any) -> list[Tape]:
    """The open tapes that track any of these, the outermost first."""
    tapes = set()
    for x in tensors:
        node = value_of(x)._node if type(x) is Tensor else None
        while node is not None:
            tapes.add(node.tape)
            node = node.below
    return sorted([tape for tape in tapes if tape.is_open], key=lambda tape: tape.level)


def open_tapes() -> list[Tape]:
    """Those of this thread or task."""
    return [mode for mode in active_modes() if type(mode) is Tape and mode.is_open]


def is_differentiating() -> bool:
    return bool(open_tapes())


def drop_spent(keepers: list[Tape]) -> None:
    for tape in [tape for tape in keepers.copy() if tape.is_spent]:
        with contextlib.suppress(ValueError):  # another thread has just dropped it
            keepers.remove(tape)


def _wanted(parents: list[Parent], count: int) -> tuple[bool, ...]:
    tracked = [position for position, _, _ in parents]
    return tuple([position in tracked for position in range(count)])


def _shape_of(arg: Any) -> Any:
    return [x._shape for x in arg] if type(arg) is list else None if arg is None else arg._shape


def _unseen(arg: Any, level: int) -> Any:
    if type(arg) is list:
        return [alias(x, level) for x in arg]
    return alias(arg, level) if type(arg) is Tensor else arg
