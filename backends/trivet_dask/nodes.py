"""Lazy chunked arrays. An operation costs the same however many chunks there are.

A `dask.array.Array` takes a quarter of a millisecond to make and two to compute, and composites
make hundreds. So an operation only notes how any one chunk of it is made, and `tasks` writes a
dask graph for the chunks that a read turns out to need.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from trivet.backend import DType
from trivet_dask.chunks import Cuts, Index

Chunk = tuple["Node", Index]
# Cutting an expression anew makes it anew, by recursion.
_DEEPEST_RECUT = 48
_serials = itertools.count()


class Step:
    """A function of chunks and of other steps' results. It changes none of them."""

    __slots__ = ("function", "inputs", "joins")

    def __init__(self, function: Callable[..., Any], *inputs: Part, joins: bool = False) -> None:
        self.function = function
        self.inputs = inputs
        self.joins = joins
        """Whether the inputs lie apart, so that each deserves a task of its own."""


Part = Step | Chunk
Recipe = Callable[[Index], Part]


class Stored:
    """Chunks that need no work of ours: values, futures, or keys of a dask array's graph."""

    __slots__ = ("chunks", "collection", "sent")

    def __init__(self, chunks: dict[Index, Any], collection: Any = None) -> None:
        self.chunks = chunks
        self.collection = collection
        self.sent: tuple[Any, dict[Index, Any]] | None = None
        """A client, and the futures of the values that have been sent to its cluster."""


class Node:
    """One value. It never changes, though its recipe may give way to the chunks that it made."""

    __slots__ = (
        "count",
        "cuts",
        "depth",
        "dtype",
        "held",
        "holder",
        "inputs",
        "is_pliant",
        "is_transposed",
        "name",
        "nbytes",
        "recent",
        "recut",
        "serial",
        "shape",
        "source",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        cuts: Cuts,
        dtype: DType,
        source: Recipe | Stored,
        inputs: Sequence[Node] = (),
    ) -> None:
        self.name = name
        self.cuts = cuts
        self.dtype = dtype
        self.source = source
        self.inputs = inputs
        self.serial = next(_serials)
        self.shape = tuple([edges[-1] for edges in cuts])
        self.count = math.prod([len(edges) - 1 for edges in cuts])
        self.nbytes = math.prod(self.shape) * dtype.itemsize
        self.holder: weakref.ref[Array] | None = None
        self.is_pliant = False
        """Whether its cuts are arbitrary, and so give way to those of another operand."""
        self.is_transposed = False
        """Whether its matrices most likely lie column by column in memory."""
        self.recut: Callable[[Cuts], Node] | None = None
        """Makes the same values with other cuts, without moving any."""
        self.recent: Node | None = None
        """What `recut` last made, so that an expression's shared parts stay shared."""
        depth = held = 0
        for node in inputs:
            depth, held = max(depth, node.depth + 1), held + node.held
            if type(node.source) is Stored and node.source.collection is None:
                held += node.nbytes
        self.depth: int = depth
        """The longest chain of pending operations that leads to it."""
        self.held: int = held
        """At most, the bytes that this chain keeps alive."""

    def store(self, stored: Stored) -> None:
        self.source = stored
        self.inputs, self.recut, self.recent, self.depth, self.held = (), None, None, 0, 0

    @property
    def may_be_recut(self) -> bool:
        return self.recut is not None and self.depth < _DEEPEST_RECUT

    def array(self) -> Array:
        array = self.holder() if self.holder else None
        if array is None:
            array = Array(self)
            self.holder = weakref.ref(array)
        return array

    @property
    def is_named(self) -> bool:
        """Whether a tensor still holds it, so that it may be asked for again."""
        return self.holder is not None and self.holder() is not None


class Array:
    """What a tensor holds. Nodes hold only nodes, so an array dies with its last tensor."""

    __slots__ = ("__weakref__", "node")

    def __init__(self, node: Node) -> None:
        self.node = node


def tree(combine: Callable[..., Any], parts: Sequence[Part], width: int) -> Part:
    """The parts combined in order, `width` at a time."""
    while len(parts) > 1:
        groups = [parts[start : start + width] for start in range(0, len(parts), width)]
        parts = [Step(combine, *g, joins=True) if len(g) > 1 else g[0] for g in groups]
    return parts[0]
