"""Threefry-2x32 in place on chunks that stay in cache, and on Python integers for a few blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trivet.backend import DType, Shape

Array = Any

ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24)) * 2 + ((13, 15, 26, 6),)
"""For each of five steps of four rounds."""
PARITY = 0x1BD11BDA

_MASK = 2**32 - 1
_CHUNK = 1 << 16  # blocks; a power of two, so that a chunk's counters share their high word
_FEW = 10  # blocks that take Python as long as the hundred ufunc calls
# NumPy takes a 0-d array sooner than a number.
_COUNTS = [np.array(count, np.uint32) for count in range(32)]


def _steps(key0: int, key1: int) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """Each step's rotations, and what it then adds to the two words."""
    schedule = (key0, key1, key0 ^ key1 ^ PARITY)
    for step, rotations in enumerate(ROTATIONS, 1):
        yield rotations, schedule[step % 3], (schedule[(step + 1) % 3] + step) & _MASK


def _block(key0: int, key1: int, low: int, high: int) -> tuple[int, int]:
    a, b = low + key0, (high + key1) & _MASK
    for rotations, for_a, for_b in _steps(key0, key1):
        for rotation in rotations:
            a += b
            b = ((b << rotation | b >> 32 - rotation) ^ a) & _MASK
        a, b = a + for_a, (b + for_b) & _MASK
    return a & _MASK, b


def fill_blocks(blocks: Array, key0: int, key1: int, first: int) -> None:
    """Fill rows of two words, for the counters from `first`, which is a multiple of a chunk."""
    counting = np.arange(min(len(blocks), _CHUNK), dtype=np.uint32)
    scratch = np.empty((3, len(counting)), np.uint32)
    for start in range(0, len(blocks), _CHUNK):
        chunk = blocks[start : start + _CHUNK]
        a, b, spare = scratch[:, : len(chunk)]
        high, low = divmod(first + start, 2**32)
        np.add(counting[: len(chunk)], (low + key0) & _MASK, a)
        b.fill((high + key1) & _MASK)
        for rotations, for_a, for_b in _steps(key0, key1):
            for rotation in rotations:
                a += b
                np.right_shift(b, _COUNTS[32 - rotation], spare)
                b <<= _COUNTS[rotation]
                b |= spare
                b ^= a
            a += for_a
            b += for_b
        chunk[:, 0], chunk[:, 1] = a, b


def random_words(key: Array, stream: int, count: int, first_block: int = 0) -> Array:
    key0, key1 = key.tolist()
    blocks = np.empty(((count + 1) // 2, 2), np.uint32)
    if len(blocks) > _FEW or first_block:
        fill_blocks(blocks, key0, key1, (stream << 32) + first_block)
    else:
        for low in range(len(blocks)):
            blocks[low] = _block(key0, key1, low, stream)
    return blocks.reshape(-1)[:count]


def fixed_integers(
    key: Array, streams: tuple[int, ...], low: int, high: int, shape: Shape, dtype: DType
) -> Array:
    if high - low >= 2**32:
        return NotImplemented
    result = np.empty(math.prod(shape), dtype.numpy)
    for start in range(0, len(result), 2 * _CHUNK):
        part = result[start : start + 2 * _CHUNK]
        upper, lower = [
            random_words(key, stream, len(part), start // 2).astype(np.uint64) for stream in streams
        ]
        lower *= high - low
        lower >>= 32
        upper *= high - low
        upper += lower
        upper >>= 32
        upper += low % 2**64
        part[:] = upper
    return result.reshape(shape)


def threefry(key0: Array, key1: Array, low: Array, high: Array, is_second: Array) -> Array:
    if low.ndim or high.ndim:
        return NotImplemented
    block = np.array(_block(int(key0), int(key1), int(low), int(high)), np.uint32)
    return block.take(is_second)


OVERRIDES: dict[str, Callable[..., Any]] = {
    "fixed_integers": fixed_integers,
    "random_words": random_words,
    "threefry": threefry,
}
