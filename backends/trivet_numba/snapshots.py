"""Copies of NumPy's small arrays for the tape, since a write to those never waits for it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from trivet.fusion import Lazy

_MOST_BYTES = 1 << 14  # of an array whose copy is kept; beyond, comparing costs as much as copying
_MOST_KEPT = 1024  # or a data set of small arrays would take three times its memory


class Snapshots:
    """An array's copy serves for as long as it lives and has the same bytes, as weights do."""

    def __init__(self, copy: Callable[[NDArray[Any]], Lazy]) -> None:
        self._copy = copy
        self._kept: dict[int, tuple[bytes, Lazy, object]] = {}

    def of(self, x: NDArray[Any]) -> Lazy:
        if x.base is not None or not x.ndim or x.nbytes > _MOST_BYTES:
            return self._copy(x)
        data, kept = x.tobytes(), self._kept.get(id(x))
        if kept is None or kept[0] != data or kept[1].shape != x.shape:
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            watcher = weakref.ref(x, functools.partial(self._kept.pop, id(x)))
            kept = self._kept[id(x)] = data, self._copy(x), watcher
        return kept[1]
