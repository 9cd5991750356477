"""The walk from results back to arguments, latest node first and without recursion."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from trivet.core import views
from trivet.core.tensor import Tensor
from trivet.transforms.autodiff.cotangents import Cotangent, Reaching
from trivet.transforms.autodiff.tape import Node, Result, Results, Tape
from trivet.types.errors import UnsupportedError

_VIEWS: dict[str, Callable[..., Tensor]] = {"slice": views.sliced, "permute": views.permuted}
# These rules only move a cotangent, whose sum goes on afterwards. So they get it unrounded.
_MOVES = frozenset({"reshape", "permute", "write_slice", "scatter"})
# These get it as a `Reaching`.
_NEED_REACH = frozenset({"eig", "eigh", "svd"})


# Most values get one part, of their own type. It waits with whether its memory is private.
_Single = tuple[Tensor, bool]
_Totals = dict[Node, Any]
"""For each node that has yet to pass it on: a `_Single`, a `Cotangent` or for `Results` several."""


def pull_back(
    tape: Tape, seeds: Iterable[tuple[Node, Tensor]], leaves: Sequence[Node], *, once: bool
) -> list[Tensor]:
    """The cotangent of each leaf. With `once`, each node lets go of what it saved as it is done."""
    totals: _Totals = {}
    for seeded, cotangent in seeds:
        _sum_at(seeded, totals).add(cotangent, False)
    for reference in reversed(tape.nodes):
        node: Any = reference()
        if node not in totals or node.op is None:
            continue
        if type(node) is Node:
            _pass_on(node, totals)
        elif type(node) is Result:
            totals.setdefault(node.of, {})[node.number] = _sum_at(node, totals)
            del totals[node]
        else:
            _pass_on_several(node, totals)
        if once:
            node.pulls = ()
    gradients = []
    for leaf in leaves:
        gradients.append(_sum_at(leaf, totals).total(True))
        gradients[-1]._is_scalar = False  # whichever rules it has come by
        del totals[leaf]
    return gradients


def _sum_at(node: Node, totals: _Totals) -> Cotangent:
    total = totals.get(node)
    if type(total) is not Cotangent:
        total = totals[node] = Cotangent(node.shape, node.kind, *total or ())
    return total


def _pass_on(node: Node, totals: _Totals) -> None:
    op, rule = node.op, node.op.derivative
    if rule is None:
        raise _refusal(node)
    if type(totals[node]) is tuple and not rule.consumes:
        g, is_private = totals.pop(node)
    else:
        total = _sum_at(node, totals)
        del totals[node]
        if op.is_view and (view := _as_view(node)) and (sparse := total.through(view)):
            for viewed in sparse:
                _sum_at(node.pulls[0][2], totals).add(viewed, False)
            return
        g, is_private = total.total(rule.consumes, op.name not in _MOVES), total.is_owned
    _pull(node, g, () if is_private else (g,), totals)


def _pass_on_several(node: Results, totals: _Totals) -> None:
    own, numbers = totals.pop(node), range(len(node.types))
    if node.op.derivative is None:
        raise _refusal(node)
    reaches = {n: total.reach() for n, total in own.items()} if node.op.name in _NEED_REACH else {}
    given = {n: total.total(False) for n, total in own.items()}
    g: Any = given[0] if len(numbers) == 1 else tuple(map(given.get, numbers))
    if reaches:
        g = Reaching(g, tuple(map(reaches.get, numbers)))
    _pull(node, g, list(given.values()), totals)


def _pull(node: Node, g: Any, shared: Sequence[Tensor], totals: _Totals) -> None:
    """Add the parts of `g` to the parents' totals. Others can see the memory of `shared`."""
    parts, are_new = [], True
    for function, saved, parents in node.pulls:
        result = function(g, *saved)
        if type(parents) is not list:
            parts.append((parents, result))
            continue
        are_new = False
        for position, item, parent in parents:
            part = result[position]
            parts.append((parent, part if item is None or part is None else part[item]))
    for parent, part in parts:
        if type(part) is Tensor:
            if part is g:
                is_private = not shared and (
                    len(parts) == 1 if are_new else _is_private(g, parts, ())
                )
            else:
                is_new = are_new and part._view is None and type(node) is Node
                is_private = is_new or _is_private(part, parts, shared)
            if parent not in totals and part._shape == parent.shape and part._kind is parent.kind:
                totals[parent] = part, is_private
            else:
                _sum_at(parent, totals).add(part, is_private)
        elif part is not None:
            _sum_at(parent, totals).add(part, False)


def _is_private(part: Tensor, parts: list[tuple[Node, Any]], shared: Sequence[Tensor]) -> bool:
    """Whether nothing else can see its memory, so that a later part may be added in place."""
    base = views.base_of(part)
    if part._view is not None and not (part._view.writable and part.size == base.size):
        return False
    others = [
        other if type(other) is Tensor else other.values for _, other in parts if other is not None
    ]
    return sum([views.base_of(other) is base for other in (*shared, *others)]) == 1


def _refusal(node: Node) -> UnsupportedError:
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
