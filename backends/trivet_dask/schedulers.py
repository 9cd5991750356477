"""Running a graph on the scheduler that dask would choose."""

from __future__ import annotations

import functools
import os
import shutil
import threading
import uuid
from collections.abc import Collection, Sequence
from typing import Any

import dask.config
import dask.local
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task
from dask.utils import ensure_dict

from trivet.backend import BackendError, fork_safe_lock
from trivet_dask import spilling
from trivet_dask.chunks import Index, indices
from trivet_dask.nodes import Node, Stored
from trivet_dask.tasks import Graph

# Under this size, work is done sooner than it is handed to threads or sent to a cluster.
_SMALL_BYTES = 2**20
# The part of all memory that one array may take before it is streamed rather than held.
_ROOM = 1 / 8
# The part of the free disk space that one run may fill unasked.
_DISK_ROOM = 1 / 4

_uploading = fork_safe_lock()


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
        self.tasks_run = 0
        """In the latest run."""
        self.has_made_checkpoints = False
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

    @property
    def room_here(self) -> float:
        """The `room` of this process, also where the work runs on a cluster."""
        from distributed.system import MEMORY_LIMIT

        return _ROOM * MEMORY_LIMIT if self.client else self.room

    @functools.cached_property
    def disk_room(self) -> float:
        """The bytes that may be kept on the disks that the tasks can write to."""
        if self.client is not None:
            machines = self.client.run(_free_disk, on_error="ignore")  # a worker may be dying
            return _DISK_ROOM * sum(dict(machines.values()).values())
        is_in_process = self.get in (dask.threaded.get, dask.local.get_sync)
        return _DISK_ROOM * spilling.free_bytes() if is_in_process else 0

    def _reaches(self, stored: Stored) -> bool:
        """Whether these futures are of this cluster, which has their chunks or will remake them."""
        futures = stored.chunks.values()
        return all(f.client is self.client and f.status != "cancelled" for f in futures)

    def can_rely_on(self, stored: Stored) -> bool:
        """Whether the cluster has these futures, and none has failed after workers died."""
        return self._reaches(stored) and all(f.status != "error" for f in stored.chunks.values())

    def run(
        self, wanted: Sequence[Node], optional: Collection[Node] = (), stays: Collection[Node] = ()
    ) -> dict[Node, dict[Index, Any]]:
        """The chunks of the nodes that `Graph` makes. Those of `stays` are left on the cluster."""
        graph = Graph(wanted, self._stored_for, optional)
        tasks = graph.tasks
        if graph.borrowed:
            graph.end_with(_owned)
            arrays, keys = zip(*graph.borrowed.values())
            merged = HighLevelGraph.merge(*[array.__dask_graph__() for array in arrays])
            # Together, so that what they have in common runs once.
            tasks |= ensure_dict(arrays[0].__dask_optimize__(merged, list(keys)))
        self.tasks_run = len(tasks)
        if stays:
            chunks = self.get(tasks, list(graph.keys.values()), sync=False)
            _wait([future for futures in chunks for future in futures])
        else:
            chunks = self.get(tasks, list(graph.keys.values()))
        for node, count in graph.made.items():
            node.made += count
        results = {n: dict(zip(indices(n.cuts), own)) for n, own in zip(graph.keys, chunks)}
        if stays:
            results |= {n: self.client.gather(results[n]) for n in results if n not in stays}
        return results

    def _stored_for(self, node: Node) -> Stored | None:
        source, checkpoint = node.source, node.checkpoint
        if not isinstance(source, Stored):
            return checkpoint if checkpoint and self.can_rely_on(checkpoint) else None
        if source.is_here:
            if self.client is None or node.nbytes <= _SMALL_BYTES:
                return source
            # Once, or the values would travel to the scheduler inside every graph.
            with _uploading:
                if not (source.sent and self.can_rely_on(source.sent)):
                    source.sent = self._upload(source)
                return source.sent
        if source.collection is None and not self._reaches(source):
            raise BackendError(
                "this tensor was evaluated on a dask cluster whose client is closed, has "
                "restarted it or is not the current one"
            )
        return source

    def _upload(self, stored: Stored) -> Stored:
        """As tasks, which the scheduler repeats if a worker dies. Scattered data would be lost."""
        name = f"uploaded-{uuid.uuid4().hex}"
        chunks = {(name, number): chunk for number, chunk in enumerate(stored.chunks.values())}
        tasks = {key: Task(key, _Parcel(chunk)) for key, chunk in chunks.items()}
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
            futures = self.get(tasks, list(tasks), sync=False)
        _wait(futures)  # or streamed chunks that need these would be read first, and pile up
        return Stored(dict(zip(stored.chunks, futures)))


class _Parcel:
    """A task that gives a chunk. A worker keeps its tasks and cannot spill them, so its copy of
    this one lets go of the chunk. The scheduler's copy never does, even for workers beside it."""

    def __init__(self, chunk: Any, trips: int = 0) -> None:
        self._chunk, self._trips = chunk, trips

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._chunk, self._trips + 1)

    def __call__(self) -> Any:
        chunk = self._chunk
        if self._trips > 1:  # the first was to the scheduler
            del self._chunk
        return chunk


def _free_disk(dask_worker: Any) -> tuple[str, int]:
    """A worker's machine, and the bytes that are free where it spills, if it does."""
    spills = hasattr(dask_worker.data, "disk")
    return dask_worker.ip, shutil.disk_usage(dask_worker.local_directory).free if spills else 0


def _owned(result: Any) -> Any:
    """A result may be kept, so it must not be a view of a source, such as a mapped file."""
    is_view = isinstance(result, np.ndarray) and result.base is not None
    return np.array(result) if is_view else result


def _is_small_and_here(node: Node) -> bool:
    kept = node.kept
    return node.nbytes <= _SMALL_BYTES and (kept is None or kept.is_here)


def _wait(futures: list[Any]) -> None:
    from distributed import wait

    wait(futures)
    for future in futures:
        if future.status != "finished":
            future.result()
