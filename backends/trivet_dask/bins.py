"""`bincount` in one pass, where the definition takes one for the range and two to scatter."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import trivet as tv
from trivet_dask.chunks import Index, fan_in, indices, largest
from trivet_dask.elementwise import from_host
from trivet_dask.evaluation import fetch
from trivet_dask.kernels import converted
from trivet_dask.movement import rechunk
from trivet_dask.nodes import Node, Part, Step, tree
from trivet_numpy.support import bincount, greatest_as_unsigned

# Each chunk has bins of its own, as many as it has elements or else this many at most.
_FEW_BINS = 2**16


def _bins_in(most: int, chunk: Any, weights: Any = None) -> Any:
    """None if a value is negative or needs too many bins."""
    chunk = converted(chunk, tv.int64)
    length = greatest_as_unsigned(chunk) + 1
    return bincount(chunk, weights, length) if length <= most else None


def _bins_of(length: int, *parts: Any) -> Any:
    if any(part is None for part in parts):
        return None
    total = np.zeros(max(length, *map(len, parts)), parts[0].dtype)
    for part in parts:
        total[: len(part)] += part
    return total


def counted_bins(x: Node, weights: Node | None, length: int) -> Any:
    most, width = max(largest(x.cuts), _FEW_BINS), fan_in()
    if not x.nbytes or length > most:
        return NotImplemented
    operands = [x] if weights is None else [x, rechunk(weights, x.cuts)]
    count = functools.partial(_bins_in, most)

    def recipe(_: Index) -> Part:
        parts = [Step(count, *[(n, index) for n in operands]) for index in indices(x.cuts)]
        total = tree(functools.partial(_bins_of, 0), parts, width)
        return Step(functools.partial(_bins_of, length), total)

    bins = fetch(Node("bincount", (), tv.int64, recipe, operands))[()]
    return NotImplemented if bins is None else (len(bins), from_host(bins, True))
