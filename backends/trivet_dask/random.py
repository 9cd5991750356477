"""A stream of random words, each chunk from its own counters."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import trivet as tv
from trivet_dask.chunks import Cuts, Index, box_at, natural, uncut
from trivet_dask.movement import rechunk
from trivet_dask.nodes import Node, Step
from trivet_numpy.support import fill_blocks


def _words(stream: int, part: slice, key: Any) -> Any:
    first, stop = part.start // 2, (part.stop + 1) // 2
    blocks = np.empty((stop - first, 2), np.uint32)
    # In two calls if the counter carries into its high word, which one call does only if aligned.
    carry = -first % 2**32
    for start, rows in ((0, blocks[:carry]), (carry, blocks[carry:])):
        if len(rows):
            fill_blocks(rows, int(key[0]), int(key[1]), (stream << 32) + first + start)
    return blocks.reshape(-1)[part.start - 2 * first : part.stop - 2 * first]


def random_words(key: Node, stream: int, count: int) -> Any:
    if not count:
        return NotImplemented
    return _cut_as(rechunk(key, uncut(key.shape)), stream, natural((count,)))


def _cut_as(key: Node, stream: int, cuts: Cuts) -> Node:
    def recipe(index: Index) -> Step:
        return Step(functools.partial(_words, stream, *box_at(cuts, index)), (key, (0,)))

    node = Node("random_words", cuts, tv.uint32, recipe, [key])
    node.is_pliant, node.recut = True, functools.partial(_cut_as, key, stream)
    return node
