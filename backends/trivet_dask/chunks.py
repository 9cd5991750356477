"""Where arrays are cut into chunks."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from typing import TypeVar

import dask.config
from dask.utils import parse_bytes

from trivet.backend import Shape

T = TypeVar("T")
Edges = tuple[int, ...]
"""Where the chunks of one axis start, and then the size of the axis."""
Cuts = tuple[Edges, ...]
Index = tuple[int, ...]
"""A chunk's place in the grid."""

# Past this many chunks a scheduler is the bottleneck, so larger arrays get larger chunks.
_MOST_CHUNKS = 2**16
# Every dtype is cut as if it had this width, so that a mask lines up with its data.
_ITEMSIZE = 8
# Neighbours are joined while they stay under this part of a chunk.
_CRUMB = 1 / 64

_is_fine: ContextVar[bool] = ContextVar("trivet_dask.is_fine", default=False)
_parse_bytes = functools.cache(parse_bytes)


@contextlib.contextmanager
def fine_chunks() -> Iterator[None]:
    """Cut every array, however small, into a few uneven chunks."""
    token = _is_fine.set(True)
    try:
        yield
    finally:
        _is_fine.reset(token)


def chunk_bytes() -> int:
    return _parse_bytes(dask.config.get("array.chunk-size", "128MiB"))


def fan_in() -> int:
    """How many partial results one task combines."""
    return 2 if _is_fine.get() else 8


def replaced(items: tuple[T, ...], axis: int, item: T) -> tuple[T, ...]:
    return (*items[:axis], item, *items[axis + 1 :])


def uncut(shape: Shape) -> Cuts:
    return tuple([(0, size) for size in shape])


def natural(shape: Shape) -> Cuts:
    return bounded(uncut(shape))


def lengths(edges: Edges) -> tuple[int, ...]:
    return tuple([stop - start for start, stop in itertools.pairwise(edges)])


def edges_of(lengths: Collection[int]) -> Edges:
    return (0, *itertools.accumulate(lengths))


def largest(cuts: Cuts) -> int:
    """The elements of the largest chunk."""
    return math.prod([max(lengths(edges)) for edges in cuts])


def indices(cuts: Cuts) -> Iterator[Index]:
    return itertools.product(*[range(len(edges) - 1) for edges in cuts])


def box_at(cuts: Cuts, index: Index) -> tuple[slice, ...]:
    return tuple([slice(edges[k], edges[k + 1]) for edges, k in zip(cuts, index)])


def shape_at(cuts: Cuts, index: Index) -> Shape:
    return tuple([edges[k + 1] - edges[k] for edges, k in zip(cuts, index)])


def bounded(cuts: Cuts, fixed: Collection[int] = (), allowed: int = 0) -> Cuts:
    """With more cuts, on leading axes first, where a chunk is larger than usual and `allowed`."""
    size = math.prod([edges[-1] for edges in cuts])
    if size < 2:
        return cuts
    free = [axis for axis in range(len(cuts)) if axis not in fixed]
    if _is_fine.get():
        cuts = _fine(cuts, free)
    limit = max(chunk_bytes() // _ITEMSIZE, size // _MOST_CHUNKS, allowed, 1)
    for axis in free if size > limit else ():
        if (elements := largest(cuts)) <= limit:
            break
        longest = max(limit // (elements // max(lengths(cuts[axis]))), 1)
        cuts = replaced(cuts, axis, divided(cuts[axis], longest))
    return cuts


def divided(edges: Edges, longest: int) -> Edges:
    result = [0]
    for start, length in zip(edges, lengths(edges)):
        parts = -(-length // longest)
        result += [start + length * part // parts for part in range(1, parts + 1)]
    return tuple(result)


def _fine(cuts: Cuts, free: list[int]) -> Cuts:
    """The longest axis in three, and the next two in two."""
    result = list(cuts)
    by_length = sorted(free, key=lambda axis: -cuts[axis][-1])
    for axis, sevenths in zip(by_length, [(2, 5), (4,), (3,)]):
        if len(cuts[axis]) == 2:
            size = cuts[axis][-1]
            result[axis] = tuple(sorted({0, *[size * n // 7 for n in sevenths], size}))
    return tuple(result)


def without_crumbs(cuts: Cuts, axis: int) -> Cuts:
    """With runs of tiny chunks along `axis` joined, or they would pile up in a loop."""
    edges = cuts[axis]
    if _is_fine.get():
        longest = edges[-1] // 3
    else:
        across = largest(cuts[:axis] + cuts[axis + 1 :])
        longest = int(chunk_bytes() * _CRUMB) // _ITEMSIZE // across
    kept = [0]
    for edge, following in itertools.pairwise(edges[1:]):
        if following - kept[-1] > longest:
            kept.append(edge)
    return replaced(cuts, axis, (*kept, edges[-1]))
