"""Which results of a run are kept, and where.

A loop would repeat all its earlier steps at each read, so a value that runs keep making again
becomes a checkpoint. It goes to memory, to the cluster's workers or to a temporary file.
"""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

from trivet_dask.chunks import Index, chunk_bytes
from trivet_dask.nodes import Lineage, Node, Stored, ancestry, named_nodes
from trivet_dask.schedulers import Scheduler
from trivet_dask.spilling import Spill

# A value that takes this many operations to make is kept more readily.
_DEEP = 8
# One that takes this many is worth a trip to the disk and back.
_DEEP_FOR_DISK = 32
_MOST_CHECKPOINTS = 16  # in one run
_TASK_BYTES = 4096  # about what a scheduler holds for each task
_LEAST_RUNS = 4  # on a cluster, between two that bring a value back to end its lineage

_on_clusters: set[weakref.ref[Node]] = set()  # the nodes that have a `checkpoint`


def is_worth_keeping(node: Node, scheduler: Scheduler) -> bool:
    """In this process. A large value never is beside a cluster, which would need it back."""
    return node.nbytes <= chunk_bytes() or (
        node.depth >= _DEEP and scheduler.client is None and node.nbytes <= scheduler.room
    )


def worth_keeping(nodes: Sequence[Node], scheduler: Scheduler) -> tuple[list[Node], set[Node]]:
    """The named values to make whole and keep, and those to keep if they are made whole anyway.

    The latter are the shallow ones, so that a glance at a part stays cheap.
    """
    named = [n for n in nodes if n.depth and n.is_named and is_worth_keeping(n, scheduler)]
    deep = [node for node in named if node.depth >= _DEEP]
    return deep, set(named).difference(deep)


def run(
    scheduler: Scheduler,
    nodes: Sequence[Node],
    *,
    read: Sequence[Node] = (),
    asked: Sequence[Node] = (),
    unasked: Sequence[Node] = (),
    optional: Collection[Node] = (),
    needed_later: Sequence[Node] = (),
) -> dict[Node, dict[Index, Any]]:
    """One pass over `nodes`. It gives the chunks of those to `read`, and keeps the other results.

    What is left on a cluster `unasked` is a checkpoint, since it must outlive the client.
    """
    limit, client = chunk_bytes(), scheduler.client
    asked = [node for node in asked if not isinstance(node.source, Stored)]
    unasked = [*unasked, *_repeated(nodes, {*read, *asked, *unasked}, scheduler)]
    large = {node for node in (*asked, *unasked) if node.nbytes > limit}
    checkpoints = large.difference(asked)
    with contextlib.ExitStack() as files:
        spills = {
            node: files.enter_context(contextlib.closing(Spill(node)))
            for node in checkpoints
            if not client and node.nbytes > scheduler.room
        }
        writers = {node: spill.writer() for node, spill in spills.items()}
        wanted = [*read, *asked, *[writers.get(node, node) for node in unasked]]
        results = scheduler.run(wanted, optional, large if client else ())
        for node, spill in spills.items():
            results[node] = spill.chunks(results.pop(writers[node]))
    kept = {n: Stored(results[n]) for n in (*asked, *unasked, *(results.keys() & optional))}
    if client and large:
        kept |= _with_bounded_lineage({node: kept[node] for node in large}, nodes, scheduler)
    for node, stored in kept.items():
        node.store(stored, as_checkpoint=node in checkpoints and not stored.is_here)
        if node.checkpoint:
            _on_clusters.add(weakref.ref(node, _on_clusters.discard))
    if checkpoints:
        scheduler.has_made_checkpoints = True
        if client:
            needed = set(ancestry([*named_nodes(), *large, *needed_later]))
            _drop_checkpoints(lambda node, _: node not in needed)
    return results


def _repeated(nodes: Sequence[Node], wanted: Collection[Node], scheduler: Scheduler) -> list[Node]:
    """The values to keep because new work builds on them, and their chains have run twice over.

    By then the repeats have cost more than making them whole once more, even if each read took
    only a few chunks. So a loop costs a bounded multiple of one that evaluates every step.
    """
    frontier = {given for node in nodes if not node.made for given in node.pending_inputs}
    if not any(node.made and not node.kept for node in frontier):
        return []
    # Along the costliest chain to each node, in elements: to make it whole, and spent so far.
    cost: dict[Node, float] = {}
    spent: dict[Node, float] = {}
    found = []
    for node in nodes:
        cost[node] = spent[node] = 0
        if node.kept or node in wanted:
            continue
        size = math.prod(node.shape)
        whole = size + max([cost.get(given, 0) for given in node.inputs], default=0)
        so_far = size * node.made / node.count
        so_far += max([spent.get(given, 0) for given in node.inputs], default=0)
        was_made_twice = node.made and so_far >= 2 * whole
        is_due = was_made_twice and node in frontier and node.holder
        if is_due and whole >= size * (_DEEP if _fits_memory(node, scheduler) else _DEEP_FOR_DISK):
            found.append(node)
        else:
            cost[node], spent[node] = whole, so_far
    return _as_many_as_fit(found[::-1][:_MOST_CHECKPOINTS], scheduler)


def _fits_memory(node: Node, scheduler: Scheduler) -> bool:
    return node.nbytes <= chunk_bytes() or node.nbytes <= scheduler.room


def _as_many_as_fit(nodes: Sequence[Node], scheduler: Scheduler) -> list[Node]:
    chosen, in_memory, on_disk = [], 0, 0
    for node in nodes:
        if node.nbytes <= chunk_bytes():
            chosen.append(node)
        elif node.nbytes <= scheduler.room:
            if in_memory + node.nbytes <= scheduler.room:
                chosen.append(node)
                in_memory += node.nbytes
        elif on_disk + node.nbytes <= scheduler.disk_room:
            chosen.append(node)
            on_disk += node.nbytes
    return chosen


def _with_bounded_lineage(
    results: dict[Node, Stored], nodes: Sequence[Node], scheduler: Scheduler
) -> dict[Node, Stored]:
    """Results on a cluster, brought here if that frees much more than they take.

    To survive a worker's death, a scheduler remembers every task and host value that led to them.
    """
    if (total := sum([node.nbytes for node in results])) > scheduler.room_here:
        return results
    inputs = {node: kept for node in nodes if (kept := node.kept) and kept.collection is None}
    earlier = [kept.lineage for kept in inputs.values() if kept.lineage]
    start = min([lineage.start for lineage in earlier], default=nodes[-1].serial)
    sizes = {node.serial: node.nbytes for node, kept in inputs.items() if kept.is_here}
    sizes = {serial: size for serial, size in sizes.items() if serial > start}
    for lineage in earlier:
        sizes |= lineage.sizes
    sizes[nodes[-1].serial] = _TASK_BYTES * (scheduler.tasks_run + len(nodes))
    lineage = Lineage(start, 1 + max([lineage.runs for lineage in earlier], default=0), sizes)
    largest = max([total, *[node.nbytes for node, kept in inputs.items() if kept.lineage]])
    if lineage.runs >= _LEAST_RUNS and sum(sizes.values()) > 2 * largest:
        return {n: Stored(scheduler.client.gather(own.chunks)) for n, own in results.items()}
    for stored in results.values():
        stored.lineage = lineage
    return results


def forget_unreachable_checkpoints() -> None:
    """Their recipes serve again once their client is closed, or is not the current one."""
    if _on_clusters:
        scheduler = Scheduler()
        _drop_checkpoints(lambda _, checkpoint: not scheduler.can_rely_on(checkpoint))


def _drop_checkpoints(is_useless: Callable[[Node, Stored], bool]) -> None:
    for reference in _on_clusters.copy():
        node = reference()
        if node and (not (checkpoint := node.checkpoint) or is_useless(node, checkpoint)):
            node.checkpoint = None
            _on_clusters.discard(reference)


def stragglers(limit: int) -> list[Node]:
    """The small pending values that keep old, large ones alive, if those take much memory.

    A list of each step's loss, which is read only after the loop, would hold every checkpoint.
    """
    small, nodes = chunk_bytes(), ancestry(named_nodes())
    old = {
        node
        for node in nodes
        if node.nbytes > small
        and not node.is_named
        and (kept := node.kept)
        and kept.collection is None
    }
    sizes = [node.nbytes for node in old]
    if sum(sizes) <= max(limit, 2 * max(sizes, default=0)):
        return []
    for node in nodes:
        if not old.isdisjoint(node.pending_inputs):
            old.add(node)
    return [node for node in nodes if node in old and node.is_named and node.nbytes <= small]
