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
# A value of several chunks is kept if making it again would take this many operations.
_DEEP = 8


def to_host(node: Node) -> NDArray[Any]:
    result = np.empty(node.shape, node.dtype.numpy)  # first, as there may be no room for it
    for index, chunk in fetch(node).items():
        result[box_at(node.cuts, index)] = chunk
    return result


def fetch(node: Node) -> dict[Index, Any]:
    """The values of the node's chunks, in this process."""
    if (chunks := _at_hand(node)) is None:
        scheduler, extras = _prepare([node])
        extras = [extra for extra in extras if extra is not node]
        chunks, *others = scheduler.run([node, *extras])
        _keep(extras, others)
        if node.nbytes <= chunk_bytes() or _is_worth_keeping(node, scheduler):
            _keep([node], [chunks])
    return chunks


def persist(nodes: Iterable[Node]) -> None:
    """Compute and keep these. On a cluster, those of more than a chunk's size stay there."""
    wanted = [node for node in dict.fromkeys(nodes) if _is_pending(node)]
    if not wanted:
        return
    scheduler, extras = _prepare(wanted)
    wanted = [node for node in dict.fromkeys([*wanted, *extras]) if _is_pending(node)]
    is_large = [node.nbytes > chunk_bytes() for node in wanted]
    results = scheduler.run(wanted, gather=not any(is_large))
    if scheduler.client is not None and any(is_large):
        gather = scheduler.client.gather
        results = [r if large else gather(r) for r, large in zip(results, is_large)]
    _keep(wanted, results)


def limit_chain(node: Node) -> None:
    """Run a chain that has grown too long, so that a loop which reads nothing stays flat."""
    if node.depth > _LONGEST_CHAIN or (
        node.held > 2 * node.nbytes and node.depth > 1 and _holds_too_much(node)
    ):
        if node.nbytes <= chunk_bytes() or _is_worth_keeping(node, Scheduler()):
            fetch(node)
        else:
            node.depth = node.held = 0  # it can only be streamed; look again in a while


def _holds_too_much(node: Node) -> bool:
    """Whether the chain holds more than one large input's worth, which it would read anyway."""
    limit = _MOST_CHUNKS_HELD * chunk_bytes()
    if node.held <= limit:
        return False
    stored = [n for n in _ancestry([node]) if _at_hand(n) is not None and not n.is_named]
    node.held = sum([n.nbytes for n in stored])
    return node.held > limit


def _at_hand(node: Node) -> dict[Index, Any] | None:
    source = node.source
    if isinstance(source, Stored) and not isinstance(next(iter(source.chunks.values())), TaskRef):
        return dict(source.chunks)
    return None


def _is_pending(node: Node) -> bool:
    return not isinstance(node.source, Stored) or node.source.collection is not None


def _keep(nodes: Sequence[Node], results: Sequence[dict[Index, Any]]) -> None:
    for node, chunks in zip(nodes, results):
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


def _prepare(wanted: Sequence[Node]) -> tuple[Scheduler, list[Node]]:
    """Run all passes but the last. Give the scheduler for that, and what it should also keep."""
    nodes = _ancestry(wanted)
    scheduler, limit = Scheduler(nodes), chunk_bytes()
    while any(node.nbytes > limit for node in nodes) and (
        early := _first_pass(nodes, wanted, max(scheduler.room, limit), limit)
    ):
        _keep(early, scheduler.run(early))
        nodes = _ancestry(wanted)
    named = [node for node in nodes if node.depth and node.is_named]
    return scheduler, [n for n in named if n.nbytes <= limit or _is_worth_keeping(n, scheduler)]


def _is_worth_keeping(node: Node, scheduler: Scheduler) -> bool:
    """For a large value. Never unasked on a cluster, where it would die with the client."""
    return node.depth >= _DEEP and scheduler.client is None and node.nbytes <= scheduler.room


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
