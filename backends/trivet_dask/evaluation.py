"""When work runs, and in how many passes over the data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet_dask import keeping
from trivet_dask.chunks import Index, box_at, chunk_bytes
from trivet_dask.nodes import Node, Stored, ancestry
from trivet_dask.schedulers import Scheduler

# A chain runs unasked when it is this long, or keeps this many chunks' worth of values alive.
_LONGEST_CHAIN = 256
_MOST_CHUNKS_HELD = 4
# A longer one that can only be streamed is looked at again when it has grown by this factor.
_GROWTH = 1.25


def to_host(node: Node) -> NDArray[Any]:
    result = np.empty(node.shape, node.dtype.numpy)  # first, as there may be no room for it
    for index, chunk in fetch(node).items():
        result[box_at(node.cuts, index)] = chunk
    return result


def fetch(node: Node) -> dict[Index, Any]:
    """The values of the node's chunks, in this process."""
    if (kept := node.kept) and kept.is_here:
        return kept.chunks
    scheduler, nodes = _prepare([node])
    deep, shallow = keeping.worth_keeping(nodes, scheduler)
    if not node.kept and keeping.is_worth_keeping(node, scheduler):
        deep.append(node)
    chunks = keeping.run(scheduler, nodes, read=[node], unasked=deep, optional=shallow)[node]
    _free_old_checkpoints(scheduler)
    return chunks


def persist(nodes: Iterable[Node]) -> None:
    """Compute and keep these. On a cluster, those of more than a chunk's size stay there."""
    if wanted := [node for node in nodes if not isinstance(node.source, Stored)]:
        _free_old_checkpoints(_persist(wanted))


def _persist(wanted: Sequence[Node]) -> Scheduler:
    scheduler, nodes = _prepare(wanted)
    deep, shallow = keeping.worth_keeping(nodes, scheduler)
    keeping.run(scheduler, nodes, asked=wanted, unasked=deep, optional=shallow)
    return scheduler


def _free_old_checkpoints(scheduler: Scheduler) -> None:
    if scheduler.has_made_checkpoints and (
        stragglers := keeping.stragglers(_MOST_CHUNKS_HELD * chunk_bytes())
    ):
        _persist(stragglers)


def limit_chain(node: Node) -> None:
    """Run a chain that has grown too long, so that a loop which reads nothing stays flat."""
    is_due = node.depth > max(1, _GROWTH * node.reviewed)
    if not (is_due and (node.depth > _LONGEST_CHAIN or _holds_too_much(node))):
        return
    scheduler, nodes = _prepare([node])
    if keeping.is_worth_keeping(node, scheduler):
        fetch(node)
    elif node.nbytes <= scheduler.room or (
        _holds_too_much(node) and node.nbytes <= scheduler.disk_room
    ):
        keeping.run(scheduler, nodes, unasked=[node])
    else:
        node.reviewed = node.depth
    _free_old_checkpoints(scheduler)


def _holds_too_much(node: Node) -> bool:
    """`held` is an estimate from above. Only values that no tensor holds would be freed."""
    is_worth_storing = node.held > 2 * node.nbytes  # storing it frees more than it takes
    if not is_worth_storing or node.held <= (limit := _MOST_CHUNKS_HELD * chunk_bytes()):
        return False
    freed = [n for n in ancestry([node]) if not n.is_named]
    node.held = sum([n.nbytes for n in freed if (kept := n.kept) and kept.collection is None])
    return node.held > max(limit, 2 * node.nbytes)


def _prepare(wanted: Sequence[Node]) -> tuple[Scheduler, list[Node]]:
    """Run all passes but the last, and give its scheduler and all the nodes that it involves."""
    keeping.forget_unreachable_checkpoints()
    nodes = ancestry(wanted)
    scheduler, limit = Scheduler(nodes), chunk_bytes()
    while any(node.nbytes > limit for node in nodes) and (
        early := _first_pass(nodes, wanted, max(scheduler.room, limit), limit)
    ):
        keeping.run(scheduler, ancestry(early), asked=early, needed_later=wanted)
        nodes = ancestry(wanted)
    for node in nodes:
        node.measure()
    return scheduler, nodes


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
        passes[node], inputs = 0, node.pending_inputs
        widest = max([n.count for n in (node, *inputs)])
        summaries = [n for n in inputs if n in streams and n.nbytes <= limit]
        for given in inputs:
            fans_out = given.count < widest / 2  # each of its chunks serves several others
            is_barrier = given in summaries and fans_out
            passes[node] = max(passes[node], passes[given] + is_barrier)
        if passes[node]:
            early |= {given: None for given in summaries if not passes[given]}
        if (node.nbytes > room and not node.kept) or not streams.isdisjoint(inputs):
            streams.add(node)
    if early:
        early |= {n: None for n in wanted if n in streams and n.nbytes <= limit and not passes[n]}
    return list(early)
