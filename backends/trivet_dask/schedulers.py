"""Running a graph on the scheduler that dask would choose."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import dask.local
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import TaskRef
from dask.utils import ensure_dict

from trivet.backend import BackendError
from trivet_dask.chunks import Index, indices
from trivet_dask.nodes import Node, Stored
from trivet_dask.tasks import Graph

# Under this size, work is done sooner than it is handed to threads or sent to a cluster.
_SMALL_BYTES = 2**20
# The part of all memory that one array may take before it is streamed rather than held.
_ROOM = 1 / 8


def _forget_threads() -> None:
    """A forked child has dask's pools but none of their threads, and would wait forever."""
    dask.threaded.default_pool, dask.threaded.pools_lock = None, threading.Lock()
    dask.threaded.pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


class Scheduler:
    """The configured scheduler, or an active client, or else threads."""

    def __init__(self, nodes: Sequence[Node] | None = None) -> None:
        """If `nodes` are all that will be read or made, and are small, the calling thread runs."""
        self.get: Any = dask.local.get_sync
        self.client: Any = None
        if nodes is None or not all(map(_is_small_and_here, nodes)):
            from distributed import Client  # slow to import, and small work never needs it

            self.get = get_scheduler() or dask.threaded.get
            if isinstance(owner := getattr(self.get, "__self__", None), Client):
                self.client = owner

    @functools.cached_property
    def memory(self) -> list[int]:
        """The bytes that each worker may use; without a cluster, this machine's."""
        from distributed.system import MEMORY_LIMIT

        workers = self.client.scheduler_info(n_workers=-1)["workers"] if self.client else {}
        limits = [worker["memory_limit"] or MEMORY_LIMIT for worker in workers.values()]
        return limits or [MEMORY_LIMIT]

    @property
    def room(self) -> float:
        """The bytes of the largest array that is worth holding whole."""
        return _ROOM * sum(self.memory)

    def run(
        self, wanted: Sequence[Node], optional: Collection[Node] = (), *, gather: bool = True
    ) -> dict[Node, dict[Index, Any]]:
        """The chunks of the nodes that `Graph` makes. If not gathered, they stay on a cluster."""
        graph = Graph(wanted, self._chunks_of, optional)
        tasks = graph.tasks
        if graph.borrowed:
            graph.end_with(_owned)
            arrays, keys = zip(*graph.borrowed.values())
            merged = HighLevelGraph.merge(*[array.__dask_graph__() for array in arrays])
            # Together, so that what they have in common runs once.
            tasks |= ensure_dict(arrays[0].__dask_optimize__(merged, list(keys)))
        if gather or self.client is None:
            results = self.get(tasks, list(graph.keys.values()))
        else:
            results = self.get(tasks, list(graph.keys.values()), sync=False)
            _wait([future for futures in results for future in futures])
        return {n: dict(zip(indices(n.cuts), chunks)) for n, chunks in zip(graph.keys, results)}

    def _chunks_of(self, node: Node, stored: Stored) -> Mapping[Index, Any]:
        if stored.collection is not None:
            return stored.chunks
        if isinstance(future := _first(stored), TaskRef):
            if future.client is not self.client:  # type: ignore[attr-defined]
                raise BackendError(
                    "this tensor was evaluated on a dask cluster whose client is closed or is "
                    "not the current one"
                )
        elif self.client is not None and node.nbytes > _SMALL_BYTES:
            # Once, or the values would travel through the scheduler inside every graph.
            if stored.sent is None or stored.sent[0] is not self.client or _is_lost(stored.sent[1]):
                futures = self.client.scatter(list(stored.chunks.values()), hash=False)
                stored.sent = self.client, dict(zip(stored.chunks, futures))
            return stored.sent[1]
        return stored.chunks


def _owned(result: Any) -> Any:
    """A result may be kept, so it must not be a view of a source, such as a mapped file."""
    is_view = isinstance(result, np.ndarray) and result.base is not None
    return np.array(result) if is_view else result


def _first(stored: Stored) -> Any:
    return next(iter(stored.chunks.values()))


def _is_small_and_here(node: Node) -> bool:
    source = node.source
    is_elsewhere = isinstance(source, Stored) and isinstance(_first(source), TaskRef)
    return node.nbytes <= _SMALL_BYTES and not is_elsewhere


def _is_lost(futures: Mapping[Index, Any]) -> bool:
    return any(future.status != "finished" for future in futures.values())


def _wait(futures: list[Any]) -> None:
    from distributed import wait

    wait(futures)
    for future in futures:
        if future.status != "finished":
            future.result()
