"""A scatter as a graph over sorted indices: no atomics, so every run gives the same bits.

Equal keys form a run. One kernel goes through the updates in chunks, and writes each run that lies
within one. It leaves the pieces of the others to a second kernel, which is 32 times smaller.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import COMBINERS, Node, Register, elementwise, gather
from trivet.fusion.plan.subscripts import Run
from trivet.types import dtypes
from trivet.types.layout import Shape, row_major

_CHUNK = 32


class Sequel(NamedTuple):
    """What completes a write: another in its kernel, to new memory, and a last that reads that."""

    scratch: Register
    partner: Node
    last: Node


class SortedScatter:
    """`order` sorts the `keys`, which are flat positions on the target's first `rank` axes.

    A bad index has the key after the last, and then nothing is written. `evaluate` stores values,
    here a few small tables that spare the writes all their work on keys.
    """

    def __init__(
        self, target: Node, rank: int, keys: Node, order: Node, evaluate: Callable[..., None]
    ) -> None:
        self._target, self._places, self._evaluate = target, target.shape[:rank], evaluate
        self._keys, self._order, self._count = keys, order, keys.shape[0]
        self._dtype = graph.index_dtype(max(self._count + 3 * _CHUNK, math.prod(self._places)))

    def assign(self, updates: Node) -> Node:
        """The write of the last update of each run."""
        at = graph.positions(self._count, self._dtype)
        place, wins = self._place(at), _both(self._ends_run(at), self._allowed())
        self._evaluate([place, wins])
        return self._put(None, gather(updates, [self._order]), place, wins)

    def combine(self, kind: str, updates: Node) -> tuple[Node, Sequel | None]:
        """The write of the runs that lie within a chunk, and what it takes for the others."""
        chunks = -(-self._count // _CHUNK)
        at = graph.reshape(graph.positions(chunks * _CHUNK, self._dtype), (chunks, _CHUNK))
        place, ends, allowed = self._place(at), self._ends_run(at), self._allowed()
        dtype = dtypes.uint8 if updates.dtype.is_bool else dtypes.widened(updates.dtype)
        values = graph.cast(gather(updates, [self._source(at)]), dtype)
        totals = graph.scan(kind, values, 1, _over_rows(place, values))
        if chunks == 1:
            self._evaluate([place, wins := _both(ends, allowed)])
            return self._put(kind, totals, place, wins), None
        within = graph.positions(_CHUNK, self._dtype)
        before = elementwise("subtract", elementwise("subtract", at, within), 1)
        began_before = _both(
            self._is_one_run(at, elementwise("maximum", before, 0)), less(0, before)
        )
        is_whole = _both(_both(ends, _not(began_before)), allowed)
        goes_on = _both(_equal(within, _CHUNK - 1), _not(ends))
        is_piece = _either(_both(began_before, ends), goes_on)
        # Whether the run goes on into the next chunk, and no further.
        beyond = elementwise("add", at, _CHUNK + 1)
        outlasts = _both(self._is_one_run(at, beyond), less(beyond, self._count))
        closes = _both(_both(goes_on, _not(outlasts)), allowed)
        self._evaluate([place, is_whole, goes_on, is_piece, closes])

        # Each chunk has room for the end of a run that began before it, and for one that goes on.
        layout = row_major((chunks, 2, *updates.shape[1:]))
        pieces = graph.stored(Register(math.prod(layout.shape), dtype), layout, -1)
        chunk = graph.reshape(graph.positions(chunks, self._dtype), (chunks, 1))
        rooms = [graph.broadcast(chunk, at.shape), graph.cast(goes_on, self._dtype)]
        partner = graph.put(pieces, totals, _over_rows(is_piece, totals), rooms)
        borders = Run(0, 1, chunks - 1), _CHUNK - 1
        last = self._join(kind, pieces, graph.sliced(place, borders), graph.sliced(closes, borders))
        return self._put(kind, totals, place, is_whole), Sequel(pieces.register, partner, last)

    def _join(self, kind: str, pieces: Node, place: Node, closes: Node) -> Node:
        """The write of each run that crosses borders between chunks, at the last of those."""
        # A room that was left empty comes after all that count in its run.
        tails = graph.sliced(pieces, (Run(0, 1, place.size), 1))
        heads = graph.sliced(pieces, (Run(1, 1, place.size), 0))
        earlier = graph.scan(kind, tails, 0, _over_rows(place, tails))
        return self._put(kind, elementwise(COMBINERS[kind], earlier, heads), place, closes)

    def _source(self, at: Node) -> Node:
        """The update at each sorted position. The last stands for those past the end."""
        return gather(self._order, [elementwise("minimum", at, self._count - 1)])

    def _key(self, at: Node) -> Node:
        return graph.cast(gather(self._keys, [self._source(at)]), self._dtype)

    def _place(self, at: Node) -> Node:
        return elementwise("minimum", self._key(at), math.prod(self._places) - 1)

    def _allowed(self) -> Node:
        last = gather(self._keys, [graph.sliced(self._order, (self._count - 1,))])
        return less(last, math.prod(self._places))

    def _is_one_run(self, at: Node, other: Node) -> Node:
        return _equal(self._key(at), self._key(other))

    def _ends_run(self, at: Node) -> Node:
        goes_on = self._is_one_run(at, elementwise("add", at, 1))
        return _either(_not(goes_on), _equal(at, self._count - 1))

    def _put(self, kind: str | None, values: Node, place: Node, mask: Node) -> Node:
        target, indices = self._target, _unravel(place, self._places)
        if kind:
            old = graph.cast(gather(target, indices), values.dtype)
            values = graph.cast(elementwise(COMBINERS[kind], old, values), target.dtype)
        return graph.put(target, values, _over_rows(mask, values), indices)


def _equal(a: Node, b: Node | int) -> Node:
    return elementwise("equal", a, b, dtype=dtypes.bool)


def less(a: Node | int, b: Node | int) -> Node:
    return elementwise("less", a, b, dtype=dtypes.bool)


def _not(x: Node) -> Node:
    return _equal(x, False)


def _both(a: Node, b: Node) -> Node:
    return elementwise("bitwise_and", a, b)


def _either(a: Node, b: Node) -> Node:
    return elementwise("bitwise_or", a, b)


def _over_rows(x: Node, like: Node) -> Node:
    return graph.reshape(x, x.shape + (1,) * (len(like.shape) - len(x.shape)))


def _unravel(key: Node, shape: Shape) -> list[Node]:
    indices = []
    for size in reversed(shape[1:]):
        indices.append(elementwise("remainder", key, size))
        key = elementwise("floor_divide", key, size)
    return [key, *reversed(indices)]
