"""The walk from results back to arguments, latest node first and without recursion."""

from __future__ import annotations

import functools
import heapq
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from trivet.core import primitives, views
from trivet.core.tape import RULES, Node, Source
from trivet.core.tensor import Tensor
from trivet.transforms.autodiff.cotangents import Cotangent, Reaching
from trivet.types.errors import UnsupportedError

_VIEWS: dict[str, Callable[..., Tensor]] = {"slice": views.sliced, "permute": views.permuted}
# These rules only move a cotangent, whose sum goes on afterwards. So they get it unrounded.
_MOVES = frozenset({"reshape", "permute", "write_slice", "scatter"})
# These get it as a `Reaching`.
_NEED_REACH = frozenset({"eigh", "svd"})


class _Frontier:
    """The nodes that have a cotangent and have not passed it on."""

    def __init__(self) -> None:
        self.totals: dict[Node, dict[int, Cotangent]] = {}
        self._heap: list[tuple[int, Node]] = []

    def add(self, source: Source, part: Any, is_owned: bool) -> None:
        node, result = source
        if node not in self.totals:
            self.totals[node] = {}
            if node.parents:
                heapq.heappush(self._heap, (-node.serial, node))
        if result not in self.totals[node]:
            self.totals[node][result] = Cotangent(*node.types[result])
        self.totals[node][result].add(part, is_owned)

    def pop(self) -> Node | None:
        return heapq.heappop(self._heap)[1] if self._heap else None


def pull_back(
    seeds: Iterable[tuple[Source, Tensor]], leaves: Sequence[Node], *, once: bool
) -> list[Tensor]:
    """The cotangent of each leaf. With `once`, each node lets go of what it saved as it is done."""
    frontier = _Frontier()
    for source, cotangent in seeds:
        frontier.add(source, cotangent, False)
    while node := frontier.pop():
        _pass_on(node, frontier)
        if once:
            node.clear()
    reached = [frontier.totals.pop(leaf, None) for leaf in leaves]
    return [
        totals[0].total(own=True) if totals else primitives.zeros(*leaf.types[0])
        for leaf, totals in zip(leaves, reached)
    ]


def _pass_on(node: Node, frontier: _Frontier) -> None:
    rule, totals = RULES.get(node.name), frontier.totals.pop(node)
    if rule is None and not node.pulls:
        raise UnsupportedError(
            f"grad: {node.name} has no derivative rule; give it one with custom_vjp, "
            "or pass its argument through stop_gradient"
        )
    operands = [source.node.types[source.result] for _, _, source in node.parents]
    if any(kind.dtype.is_complex for _, kind in node.types + operands):
        raise UnsupportedError(f"grad: {node.name} has no derivative rule for complex numbers")
    if (view := _as_view(node)) and (sparse := totals[0].through(view)):
        for viewed in sparse:
            frontier.add(node.parents[0].source, viewed, False)
        return
    consumes, rounded = rule is not None and rule.consumes, node.name not in _MOVES
    numbers = range(len(node.types))
    reaches = {n: total.reach() for n, total in totals.items()} if node.name in _NEED_REACH else {}
    given = {n: total.total(own=consumes, rounded=rounded) for n, total in totals.items()}
    cotangent: Any = given[0] if len(numbers) == 1 else tuple(map(given.get, numbers))
    if reaches:
        cotangent = Reaching(cotangent, tuple(map(reaches.get, numbers)))
    by_position: dict[int, Any] = {}
    for position, function, kept in node.pulls:
        result = function(cotangent, **kept)
        by_position |= dict(enumerate(result)) if position is None else {position: result}
    parts = []
    for position, item, source in node.parents:
        part = by_position.get(position)
        part = part if item is None or part is None else part[item]
        if part is not None:
            parts.append((source, part))
    # A part may be written to later only if nothing else can see its memory.
    bases = [views.base_of(_values(part)) for _, part in parts]
    shared = {id(views.base_of(given[n])) for n, total in totals.items() if not total.is_owned}
    if len(bases) > 1:
        ids = sorted(map(id, bases))
        shared.update([a for a, b in itertools.pairwise(ids) if a == b])
    for (source, part), base in zip(parts, bases):
        values = _values(part)
        is_whole = values._view is None or (values._view.writable and values.size == base.size)
        frontier.add(source, part, rule is not None and is_whole and id(base) not in shared)


def _as_view(node: Node) -> Callable[[Tensor], Tensor | None] | None:
    """How to take the view that the node took, so that `table.T[:, i]` costs no table either."""
    if node.name == "reshape":
        return functools.partial(views.reshaped, shape=node.types[0][0])
    view = _VIEWS.get(node.name)
    return functools.partial(view, **node.pulls[0][2]) if view else None


def _values(part: Any) -> Tensor:
    return part if isinstance(part, Tensor) else part.values
