"""When work runs, in how many passes over the data, and which results are kept."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from dask.task_spec import TaskRef
from numpy.typing import NDArray

from trivet_dask.chunks import Index, box_at, chunk_bytes
from trivet_dask.nodes import Node, Stored
from trivet_dask.schedulers import Scheduler

# A chain runs unasked when it is this long, or keeps this many chunks' worth of values alive.
_LONGEST_CHAIN = 256
_MOST_CHUNKS_HELD = 4
# A value that takes this many operations to make is kept more readily.
_DEEP = 8


def to_host(node: Node) -> NDArray[Any]:
    result = np.empty(node.shape, node.dtype.numpy)  # first, as there may be no room for it
    for index, chunk in fetch(node).items():
        result[box_at(node.cuts, index)] = chunk
    return result


def fetch(node: Node) -> dict[Index, Any]:
    """The values of the node's chunks, in this process."""
    if (chunks := _at_hand(node)) is None:
        scheduler, deep, shallow = _prepare([node])
        results = scheduler.run([node, *deep], shallow)
        chunks = results[node]
        if not _is_worth_keeping(node, scheduler):
            del results[node]
        _keep(results)
    return chunks


def persist(nodes: Iterable[Node]) -> None:
    """Compute and keep these. On a cluster, those of more than a chunk's size stay there."""
    if not (wanted := list(filter(_is_pending, nodes))):
        return
    scheduler, deep, shallow = _prepare(wanted)
    stays = {node for node in wanted if scheduler.client and node.nbytes > chunk_bytes()}
    results = scheduler.run([*filter(_is_pending, wanted), *deep], shallow, gather=not stays)
    if stays:
        results |= {n: scheduler.client.gather(results[n]) for n in results.keys() - stays}
    _keep(results)


def limit_chain(node: Node) -> None:
    """Run a chain that has grown too long, so that a loop which reads nothing stays flat."""
    if node.depth > _LONGEST_CHAIN or (
        node.held > 2 * node.nbytes and node.depth > 1 and _holds_too_much(node)
    ):
        if _is_worth_keeping(node, Scheduler([node])):
            fetch(node)
        else:
            node.depth = node.held = 0  # it can only be streamed; look again in a while


def _holds_too_much(node: Node) -> bool:
    """`held` is an estimate from above. Only values that no tensor holds would be freed."""
    limit = _MOST_CHUNKS_HELD * chunk_bytes()
    if node.held <= limit:
        return False
    stored = [n for n in _ancestry([node]) if _at_hand(n) is not None and not n.is_named]
    node.held = sum([n.nbytes for n in stored])
    return node.held > limit


def _at_hand(node: Node) -> dict[Index, Any] | None:
    source = node.source
    if isinstance(source, Stored) and not isinstance(next(iter(source.chunks.values())), TaskRef):
        return source.chunks
    return None


def _is_pending(node: Node) -> bool:
    return not isinstance(node.source, Stored)


def _keep(results: dict[Node, dict[Index, Any]]) -> None:
    for node, chunks in results.items():
        node.store(Stored(chunks))


def _ancestry(wanted: Sequence[Node]) -> list[Node]:
    """These nodes and all that they are made from, oldest first."""
    found, unvisited = set(wanted), list(wanted)
    while unvisited:
        for node in unvisited.pop().inputs:
            if node not in found:
                found.add(node)
                unvisited.append(node)
    return sorted(found, key=operator.attrgetter("serial"))


def _prepare(wanted: Sequence[Node]) -> tuple[Scheduler, list[Node], set[Node]]:
    """Run all passes but the last, and give its scheduler and the named values that it keeps.

    A shallow one is kept only if all of it is made anyway, so that a glance at a part stays cheap.
    """
    nodes = _ancestry(wanted)
    scheduler, limit = Scheduler(nodes), chunk_bytes()
    while any(node.nbytes > limit for node in nodes) and (
        early := _first_pass(nodes, wanted, max(scheduler.room, limit), limit)
    ):
        _keep(scheduler.run(early))
        nodes = _ancestry(wanted)
    named = [n for n in nodes if n.depth and n.is_named and _is_worth_keeping(n, scheduler)]
    deep = [node for node in named if node.depth >= _DEEP]
    return scheduler, deep, set(named).difference(deep)


def _is_worth_keeping(node: Node, scheduler: Scheduler) -> bool:
    """A large value never is on a cluster, where it would be lost when the client closes."""
    return node.nbytes <= chunk_bytes() or (
        node.depth >= _DEEP and scheduler.client is None and node.nbytes <= scheduler.room
    )


def _first_pass(
    nodes: Sequence[Node], wanted: Sequence[Node], room: float, limit: int
) -> list[Node]:
    """The small results to finish before the rest, or none if one pass will do.

    In `x - mean(x)`, every chunk of `x` would wait in memory for the mean. When they do not fit,
    it is better to take the mean first and then to read them again.
    """
    passes: dict[Node, int] = {}
    streams: set[Node] = set()
    early: dict[Node, None] = {}
    for node in nodes:
        passes[node] = 0
        widest = max([n.count for n in (node, *node.inputs)])
        summaries = [n for n in node.inputs if n in streams and n.nbytes <= limit]
        for given in node.inputs:
            is_barrier = given in summaries and 2 * given.count < widest
            passes[node] = max(passes[node], passes[given] + is_barrier)
        if passes[node]:
            early |= {given: None for given in summaries if not passes[given]}
        if (node.nbytes > room and _is_pending(node)) or not streams.isdisjoint(node.inputs):
            streams.add(node)
    if early:
        early |= {n: None for n in wanted if n in streams and n.nbytes <= limit and not passes[n]}
    return list(early)
