"""Checks a lookup's indices at the call, so that the lookup itself can still wait and fuse."""

from __future__ import annotations

import math
from typing import Any

from trivet.backend.protocol import Backend
from trivet.core.primitives import check_host_indices
from trivet.fusion.record.bounds import known_bounds, note_bounds
from trivet.fusion.record.lazy import Bounds, Lazy
from trivet.types.errors import IndexCheck

_FEW_INDICES = 1 << 17  # NumPy finds the extremes of fewer sooner than a kernel does


def check_indices(backend: Backend[Any], index: Lazy, check: IndexCheck) -> None:
    """It reads them only if what is known of their range does not settle the matter."""
    while index.base is not None and index.recipe[0] in ("reshape", "broadcast"):
        index = index.base
    if not _are_within(known_bounds(index), check):
        note_bounds(index, bounds := _measured(backend, index))
        if not _are_within(bounds, check):
            check_host_indices(backend.to_host(index), check)


def _are_within(bounds: Bounds, check: IndexCheck) -> bool:
    return -check.size <= bounds[0] and bounds[1] < check.size


def _measured(backend: Backend[Any], index: Lazy) -> Bounds:
    if math.prod(index.shape) < _FEW_INDICES:
        array = backend.to_host(index)
        return int(array.min()), int(array.max())
    axes = tuple(range(len(index.shape)))
    backend.evaluate(extremes := [backend.min(index, axes), backend.max(index, axes)])
    return backend.item(extremes[0]), backend.item(extremes[1])
