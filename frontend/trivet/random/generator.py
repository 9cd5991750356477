"""Threefry-2x32 with 20 rounds, and the streams of 32-bit words that a key gives through it.

The cipher is from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3"
(2011). It maps a 64-bit counter to a block of two words, one to one for each key. The counter's top
four bits name a stream, and the others count that stream's blocks.
"""

from __future__ import annotations

import math

from trivet.core import primitives
from trivet.core.op import composite
from trivet.core.tensor import Tensor
from trivet.ops.elementwise.choice import where
from trivet.types import dtypes
from trivet.types.layout import Shape, common_shape

Streams = tuple[int, ...]

# The high word of each stream's first counter. A draw takes up to three words for an element, each
# from a stream of its own.
DRAWS = (0 << 28, 1 << 28, 2 << 28)
SPLIT = 14 << 28
FOLD_IN = 15 << 28

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA
_ROW_BITS = 20


@composite(lambda *operands: (common_shape(*[x._shape for x in operands]), operands[0]._kind))
def threefry(key0: Tensor, key1: Tensor, low: Tensor, high: Tensor, is_second: Tensor) -> Tensor:
    """The first or second word of the Threefry-2x32-20 block of each counter. The keys are 0-d."""
    schedule = (key0, key1, key0 ^ key1 ^ _PARITY)
    a, b = low + key0, high + key1
    for step in range(1, 6):
        for rotation in _ROTATIONS[(step - 1) % 2]:
            a = a + b
            b = ((b << rotation) | (b >> 32 - rotation)) ^ a
        a, b = a + schedule[step % 3], b + (schedule[(step + 1) % 3] + step)
    return where(is_second, b, a)


@composite(lambda key, stream, count: ((count,), key._kind))
def random_words(key: Tensor, stream: int, count: int) -> Tensor:
    """The first `count` words of `threefry` at the 64-bit counters from `stream << 32` on."""
    if count < 2**31:
        position = counting(count, key)
        low, high = position >> 1, word(stream, key)
    else:
        # No 32-bit integer counts this far, so count rows and the places in them.
        grid = (-(-count >> _ROW_BITS), 1 << _ROW_BITS)
        row = _spread(primitives.reshape(counting(grid[0], key), (grid[0], 1)), grid, count)
        position = _spread(counting(grid[1], key), grid, count)
        low, high = (row << _ROW_BITS - 1) | (position >> 1), (row >> 33 - _ROW_BITS) | stream
    return threefry(*words_of(key), low, high, primitives.cast(position & 1, dtypes.bool))


def _spread(x: Tensor, grid: Shape, count: int) -> Tensor:
    flat = primitives.reshape(primitives.broadcast(x, grid), (math.prod(grid),))
    return primitives.slice(flat, (slice(count),))


def counting(count: int, key: Tensor) -> Tensor:
    positions = primitives.iota(count, primitives.kind_of(key, dtypes.int32))
    return primitives.bitcast(positions, dtypes.uint32)


def word(value: int, key: Tensor) -> Tensor:
    """The low 32 bits of `value`, on the device of `key`."""
    return primitives.full((), value % 2**32, key._kind)


def words_of(key: Tensor) -> tuple[Tensor, Tensor]:
    return primitives.slice(key, (0,)), primitives.slice(key, (1,))


# Declares a composite of a key, the streams that it takes words from, a shape, a dtype and numbers.
draw = composite(lambda key, _, shape, dtype, *rest: (shape, primitives.kind_of(key, dtype)))


def draw_words(key: Tensor, shape: Shape, number: int = 0) -> Tensor:
    """Word `number` of each element of a draw."""
    return primitives.reshape(random_words(key, DRAWS[number], math.prod(shape)), shape)
