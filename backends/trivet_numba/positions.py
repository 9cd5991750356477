"""Where a mask is true, found from one word of bits for each 64 of its elements."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

import trivet as tv
from trivet_numba import allocation
from trivet_numba.compiler import address_of
from trivet_numba.lanes import (
    Arguments,
    Value,
    Variable,
    as_long_as,
    constant,
    each,
    in_lanes,
    use_lanes,
    when,
)
from trivet_numba.lanes.bits import lane_bits, lowest_one, ones
from trivet_numba.launching import Code

_WORD = 64
_BATCH = 8  # positions that are written unasked, since a branch for each would be mispredicted


def _find(*words: Value) -> None:
    addresses, _, sizes = map(Arguments, words[:3])
    mask, positions = addresses.buffer(tv.bool), addresses.buffer(tv.int64)
    size, count = sizes.number(tv.int64), sizes.number(tv.int64)
    use_lanes(_WORD)
    found = Variable(constant(0, tv.int64))
    for at in in_lanes(0, size):
        bits, first = Variable(lane_bits(mask.load(at))), at.lane(0)
        # Another library may have written to the mask since it was counted.
        with when((bits.value != 0) & (found.value < count)):
            place = Variable(found.value)
            found.value += ones(bits.value)
            with when(bits.value == -1):
                positions.store(at + (place.value - first), at)
                bits.value *= 0
            for _turn in as_long_as(lambda: bits.value != 0):  # noqa: B023
                for offset in range(_BATCH):
                    positions.store(place.value + offset, first + lowest_one(bits.value))
                    bits.value &= bits.value - 1
                place.value += _BATCH
    for missing in each(found.value, count):
        positions.store(missing, count * 0)


@functools.cache
def _code() -> Code:
    return Code("true_positions", lambda: address_of(_find), 2, "", 2)


def true_positions(mask: NDArray[Any], count: int) -> NDArray[Any]:
    flags, room = np.ascontiguousarray(mask), allocation.allocate(count + _WORD, tv.int64)
    _code().bind(1, 1, 1, (flags.size, count))([flags.ctypes.data, room.address], [])
    return np.ndarray(count, np.int64, room.owner)
