"""Runs a tape of small operations in NumPy, until it has come often enough to earn its kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from trivet.backend import DType, Shape
from trivet.fusion import Interpreter, Layout, Memory, Place, reported_call
from trivet_numba import allocation
from trivet_numpy.support import NumPyBackend

Array = Any


class NumPyInterpreter(Interpreter):
    """An entry is a method here, or else the NumPy backend's primitive or override of its name."""

    def __init__(self, library: NumPyBackend) -> None:
        super().__init__(library, (np.ndarray, np.generic))
        self._library = library

    def array_at(self, memory: Memory, layout: Layout, dtype: DType) -> Array:
        return allocation.array_at((memory, layout), dtype)

    def place_of(self, array: Array) -> Place:
        return allocation.place_of(np.asarray(array))

    def getitem(self, x: Array, key: Any, _: Shape) -> Array:
        return x[key]

    def write(self, x: Array, value: Array, path: Sequence[tuple[Any, Shape]]) -> Array:
        window = x = np.asarray(x)
        for key, _ in path[:-1]:
            window = window[_as_view(key)]
        last = path[-1][0] if path else ...
        reported_call("write_slice", self._library.write_slice, (window, last, value))
        return x


def _as_view(key: Any) -> tuple[Any, ...]:
    """With an ellipsis, a key gives a view even of one element."""
    entries = key if type(key) is tuple else (key,)
    return entries if any(entry is ... for entry in entries) else (*entries, ...)
