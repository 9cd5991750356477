"""Values in temporary files, for a process that has no cluster and too little memory for them."""

from __future__ import annotations

import functools
import math
import mmap
import os
import shutil
import tempfile
import threading
from typing import Any

import dask.config
import numpy as np

from trivet.backend import BackendError
from trivet_dask.chunks import Index, indices, shape_at
from trivet_dask.nodes import Node, Step


def _folder() -> str:
    return dask.config.get("temporary-directory", None) or tempfile.gettempdir()


def free_bytes() -> int:
    """Zero where no file can be made, since a value can always be streamed instead."""
    try:
        os.makedirs(_folder(), exist_ok=True)
        tempfile.TemporaryFile(dir=_folder()).close()
        return shutil.disk_usage(_folder()).free
    except OSError:
        return 0


class Spill:
    """A file without a name, which the system removes once no chunk of it is in use."""

    def __init__(self, node: Node) -> None:
        self._node, self._lock = node, threading.Lock()
        self._file = tempfile.TemporaryFile(dir=_folder(), buffering=0)  # noqa: SIM115
        self._shapes = {index: shape_at(node.cuts, index) for index in indices(node.cuts)}

    def writer(self) -> Node:
        """A node whose tasks write the chunks, and give where each starts."""
        node, append = self._node, functools.partial(_append, self._file, self._lock)
        return Node("spill", node.cuts, node.dtype, lambda i: Step(append, (node, i)), [node])

    def chunks(self, offsets: dict[Index, Any]) -> dict[Index, Any]:
        """Arrays on the file, whose pages the system drops when it needs the memory."""
        pages = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        dtype = self._node.dtype.numpy
        return {
            index: np.frombuffer(pages, dtype, math.prod(shape), offsets[index]).reshape(shape)
            for index, shape in self._shapes.items()
        }

    def close(self) -> None:
        self._file.close()


def _append(file: Any, lock: threading.Lock, chunk: Any) -> int:
    """A full disk is an error here, where a store to mapped memory would end the process."""
    data = np.ascontiguousarray(chunk).reshape(-1).view(np.uint8)
    with lock:
        offset: int = file.tell()
        try:
            while data.size:
                data = data[file.write(data.data) :]
        except OSError as error:
            raise BackendError(
                f"a checkpoint could not be written in {_folder()}: {error}. Set dask's "
                "temporary-directory to a folder with more room"
            ) from error
    return offset
