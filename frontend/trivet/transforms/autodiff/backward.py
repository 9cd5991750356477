"""The walk from results back to arguments, latest node first and without recursion."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from trivet.core import primitives, views
from trivet.core.tensor import Tensor
from trivet.transforms.autodiff.cotangents import Cotangent, Reaching
from trivet.transforms.autodiff.tape import Node, Result, Results, Tape
from trivet.types.errors import UnsupportedError

_VIEWS: dict[str, Callable[..., Tensor]] = {"slice": views.sliced, "permute": views.permuted}
# These rules only move a cotangent, whose sum goes on afterwards. So they get it unrounded.
_MOVES = frozenset({"reshape", "permute", "write_slice", "scatter"})
# These get it as a `Reaching`.
_NEED_REACH = frozenset({"eigh", "svd"})


class _Totals(dict[Node, Any]):
    """The cotangent of each node that has not passed it on. For `Results`, one by each number."""

    def __missing__(self, node: Node) -> Any:
        total = self[node] = {} if type(node) is Results else Cotangent(node.shape, node.kind)
        return total


def pull_back(
    tape: Tape, seeds: Iterable[tuple[Node, Tensor]], leaves: Sequence[Node], *, once: bool
) -> list[Tensor]:
    """The cotangent of each leaf. With `once`, each node lets go of what it saved as it is done."""
    totals = _Totals()
    for seeded, cotangent in seeds:
        totals[seeded].add(cotangent, False)
    for reference in reversed(tape.nodes):
        node: Any = reference()
        if node not in totals:
            continue
        if type(node) is Node:
            _pass_on(node, totals)
        elif type(node) is Result:
            totals[node.of][node.number] = totals.pop(node)
        else:
            _pass_on_several(node, totals)
        if once:
            node.pulls = ()
    return [
        totals.pop(leaf).total(True) if leaf in totals else primitives.zeros(leaf.shape, leaf.kind)
        for leaf in leaves
    ]


def _pass_on(node: Node, totals: _Totals) -> None:
    op, total = node.op, totals.pop(node)
    rule = op.derivative
    if rule is None or node.kind.dtype.is_complex:
        raise _refusal(node)
    if op.is_view and (view := _as_view(node)) and (sparse := total.through(view)):
        for viewed in sparse:
            totals[node.pulls[0][2]].add(viewed, False)
        return
    g = total.total(rule.consumes, op.name not in _MOVES)
    _pull(node, g, [] if total.is_owned else [g], totals)


def _pass_on_several(node: Results, totals: _Totals) -> None:
    own, numbers = totals.pop(node), range(len(node.types))
    if node.op.derivative is None or any(kind.dtype.is_complex for _, kind in node.types):
        raise _refusal(node)
    reaches = {n: total.reach() for n, total in own.items()} if node.op.name in _NEED_REACH else {}
    given = {n: total.total(False) for n, total in own.items()}
    g: Any = given[0] if len(numbers) == 1 else tuple(map(given.get, numbers))
    if reaches:
        g = Reaching(g, tuple(map(reaches.get, numbers)))
    _pull(node, g, list(given.values()), totals)


def _pull(node: Node, g: Any, shared: list[Tensor], totals: _Totals) -> None:
    """Add the parts of `g` to the parents' totals. Others can see the memory of `shared`."""
    parts = []
    for function, saved, parents in node.pulls:
        result = function(g, *saved)
        if type(parents) is not list:
            parts.append((parents, result))
            continue
        for position, item, parent in parents:
            part = result[position]
            parts.append((parent, part if item is None or part is None else part[item]))
    for parent, part in parts:
        if parent.kind.dtype.is_complex:
            raise _refusal(node)
        if part is not None:
            totals[parent].add(part, type(part) is Tensor and _is_private(part, parts, shared))


def _is_private(part: Tensor, parts: list[tuple[Node, Any]], shared: list[Tensor]) -> bool:
    """Whether nothing else can see its memory, so that a later part may be added in place."""
    base = views.base_of(part)
    if part._view is not None and not (part._view.writable and part.size == base.size):
        return False
    users = 0
    for other in shared:
        users += views.base_of(other) is base
    for _, other in parts:
        if other is not None:
            users += views.base_of(other if type(other) is Tensor else other.values) is base
    return users == 1


def _refusal(node: Node) -> UnsupportedError:
    if node.op.derivative is not None:
        return UnsupportedError(f"grad: {node.op.name} has no derivative rule for complex numbers")
    return UnsupportedError(
        f"grad: {node.op.name} has no derivative rule; give it one with custom_vjp, "
        "or pass its argument through stop_gradient"
    )


def _as_view(node: Node) -> Callable[[Tensor], Tensor | None] | None:
    """How to take the view that the node took, so that `table.T[:, i]` costs no table either."""
    if node.op.name == "reshape":
        return functools.partial(views.reshaped, shape=node.shape)
    view, saved = _VIEWS.get(node.op.name), node.pulls[0][1]
    return view and (lambda x: view(x, *saved))
