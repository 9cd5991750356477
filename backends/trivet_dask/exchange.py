"""Between tensors and `dask.array`. Neither way computes or gathers anything."""

from __future__ import annotations

import functools
import math
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, TaskRef

import trivet as tv
from trivet.backend import (
    DType,
    Shape,
    TrivetTypeError,
    TrivetValueError,
    array_of,
    from_numpy,
    tensor_of,
)
from trivet_dask.chunks import Index, edges_of, indices, lengths, shape_at
from trivet_dask.nodes import Node, Step, Stored
from trivet_dask.tasks import Graph


def from_dask(array: da.Array, /) -> tv.Tensor:
    """A tensor on `dask:cpu` with the array's chunks, which are computed whenever they are read.

    >>> import dask.array as da
    >>> from_dask(da.arange(6, chunks=2)).sum().item()
    15
    """
    if not isinstance(array, da.Array):
        raise TrivetTypeError(f"from_dask: needs a dask array, got {type(array).__name__}")
    if math.isnan(array.size):
        raise TrivetValueError(
            f"from_dask: needs known chunk sizes, got shape {array.shape}; "
            "call compute_chunk_sizes() first"
        )
    dtype, held = from_numpy(array.dtype), type(array._meta)
    if dtype is None or not (held in (np.ndarray, np.memmap) or issubclass(held, np.generic)):
        raise TrivetTypeError(
            f"from_dask: needs chunks that are NumPy arrays of numbers, got {held.__name__} "
            f"of {array.dtype}"
        )
    shape = tuple(map(int, array.shape))
    if 0 in shape:
        return tv.zeros(shape, dtype=dtype, device="dask")
    filled = [[k for k, length in enumerate(along) if length] for along in array.chunks]
    cuts = tuple([edges_of([int(n) for n in along if n]) for along in array.chunks])
    chunks = {
        index: TaskRef((array.name, *[places[k] for places, k in zip(filled, index)]))
        for index in indices(cuts)
    }
    source = Node("source", cuts, dtype, Stored(chunks, array.copy()))  # safe from `array[i] = v`

    def recipe(index: Index) -> Step:
        return Step(functools.partial(_admitted, shape_at(cuts, index), dtype), (source, index))

    node = Node("from_dask", cuts, dtype, recipe, [source])
    return tensor_of("from_dask", node.array(), shape, dtype, "dask")


def _admitted(shape: Shape, dtype: DType, chunk: Any) -> Any:
    """dask never checks a chunk against its array. The view marks the memory as another's."""
    if np.ma.isMaskedArray(chunk):
        raise TrivetTypeError("from_dask: needs chunks that are NumPy arrays, got a MaskedArray")
    if np.shape(chunk) != shape:
        raise TrivetValueError(
            f"from_dask: the array declares a chunk of shape {shape}, which came out as "
            f"{np.shape(chunk)}; correct its chunks, or call compute_chunk_sizes() first"
        )
    return np.asarray(chunk, dtype.numpy).view()


def _lasting_chunks(node: Node) -> Stored | None:
    """No checkpoint is used, since the array may outlive the cluster that has it."""
    return node.source if isinstance(node.source, Stored) else None


def to_dask(x: tv.Tensor, /) -> da.Array:
    """A dask array of the tensor's present value, with its chunks and its pending work.

    >>> import trivet as tv
    >>> to_dask(tv.arange(3, device="dask") * 2).compute().tolist()
    [0, 2, 4]
    """
    node: Node = array_of("to_dask", x, "dask").node
    # Copies, so that nothing done to the chunks can reach those that the tensor keeps.
    copied = Node("to_dask", node.cuts, node.dtype, lambda i: Step(np.array, (node, i)), [node])
    graph = Graph([copied], _lasting_chunks)
    name = f"trivet-{graph.keys[copied][0][0]}"
    tasks: dict[Any, Any] = graph.tasks
    for index, key in zip(indices(node.cuts), graph.keys[copied]):
        tasks[(name, *index)] = Alias((name, *index), key)
    sources = [array for array, _ in graph.borrowed.values()]
    layers = HighLevelGraph.from_collections(name, tasks, sources)
    meta = np.empty((0,) * len(node.shape), node.dtype.numpy)
    return da.Array(layers, name, tuple(map(lengths, node.cuts)), meta=meta)
