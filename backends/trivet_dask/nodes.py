"""Lazy chunked arrays. An operation costs the same however many chunks there are.

A `dask.array.Array` takes a quarter of a millisecond to make and two to compute, and composites
make hundreds. So an operation only notes how any one chunk of it is made, and `tasks` writes a
dask graph for the chunks that a read turns out to need.
"""

from __future__ import annotations

import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dask.task_spec import TaskRef

from trivet.backend import DType
from trivet_dask.chunks import Cuts, Index

Chunk = tuple["Node", Index]
# Cutting an expression anew makes it anew, by recursion.
_DEEPEST_RECUT = 48
_serials = itertools.count()
_arrays: set[weakref.ref[Array]] = set()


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


class Lineage(NamedTuple):
    """What a cluster's scheduler remembers so that it can make a value's chunks again."""

    start: int
    """The serial number of the first value of the loop, whose own inputs do not count."""
    runs: int
    sizes: dict[int, int]
    """The bytes of each run's tasks and of each host value, by serial number."""


class Stored:
    """Chunks that need no work of ours: values, futures, or keys of a dask array's graph."""

    __slots__ = ("chunks", "collection", "lineage", "sent")

    def __init__(self, chunks: dict[Index, Any], collection: Any = None) -> None:
        self.chunks = chunks
        self.collection = collection
        self.lineage: Lineage | None = None
        self.sent: Stored | None = None
        """The futures of the values, once they have been sent to a cluster."""

    @property
    def first(self) -> Any:
        return next(iter(self.chunks.values()))

    @property
    def is_here(self) -> bool:
        """Whether the chunks are values in this process."""
        return not isinstance(self.first, TaskRef)


class Node:
    """One value. It never changes, though its recipe may give way to the chunks that it made."""

    __slots__ = (
        "__weakref__",
        "checkpoint",
        "count",
        "cuts",
        "depth",
        "dtype",
        "held",
        "holder",
        "inputs",
        "is_pliant",
        "is_transposed",
        "made",
        "name",
        "nbytes",
        "recent",
        "recut",
        "reviewed",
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
        self.checkpoint: Stored | None = None
        """Its chunks on a cluster. The recipe stays, for when that cluster is gone."""
        self.made = 0
        """How many chunks runs have made of it, repeats included."""
        self.depth = 0
        """The longest chain of pending operations that leads to it."""
        self.held = 0
        """At most, the bytes that this chain keeps alive."""
        self.reviewed = 0
        """How long that chain was when it was last left to grow."""
        self.measure()

    def measure(self) -> None:
        """Work out the chain's length and weight from those of the inputs."""
        depth = held = reviewed = 0
        for node in self.pending_inputs:
            kept = node.kept
            if kept is None:
                depth, held = max(depth, node.depth + 1), held + node.held
                reviewed = max(reviewed, node.reviewed)
            elif kept.collection is None:  # admitting a dask array's chunks is no work to save
                depth, held = max(depth, 1), held + node.nbytes
        self.depth, self.held = depth, held
        self.reviewed = min(max(reviewed, self.reviewed), depth)

    @property
    def kept(self) -> Stored | None:
        """Its chunks, unless they have to be made."""
        source = self.source
        return source if type(source) is Stored else self.checkpoint

    @property
    def pending_inputs(self) -> Sequence[Node]:
        return () if self.checkpoint else self.inputs

    def store(self, stored: Stored, *, as_checkpoint: bool = False) -> None:
        if as_checkpoint:
            self.checkpoint = stored
        else:
            self.source, self.inputs, self.checkpoint = stored, (), None
        self.recut = self.recent = None
        self.depth = self.held = self.reviewed = 0

    @property
    def may_be_recut(self) -> bool:
        return self.recut is not None and self.depth < _DEEPEST_RECUT

    def array(self) -> Array:
        array = self.holder() if self.holder else None
        if array is None:
            array = Array(self)
            self.holder = weakref.ref(array, _arrays.discard)
            _arrays.add(self.holder)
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


def named_nodes() -> list[Node]:
    """All that tensors hold."""
    return [array.node for holder in _arrays.copy() if (array := holder())]


def ancestry(wanted: Iterable[Node]) -> list[Node]:
    """These nodes and all that they still have to be made from, oldest first."""
    found = set(wanted)
    unvisited = list(found)
    while unvisited:
        for node in unvisited.pop().pending_inputs:
            if node not in found:
                found.add(node)
                unvisited.append(node)
    return sorted(found, key=operator.attrgetter("serial"))


def tree(combine: Callable[..., Any], parts: Sequence[Part], width: int) -> Part:
    """The parts combined in order, `width` at a time."""
    while len(parts) > 1:
        groups = [parts[start : start + width] for start in range(0, len(parts), width)]
        parts = [Step(combine, *g, joins=True) if len(g) > 1 else g[0] for g in groups]
    return parts[0]
