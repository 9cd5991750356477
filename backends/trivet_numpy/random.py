"""Threefry-2x32 in place on chunks that stay in cache, and on Python integers for a few blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trivet.backend import DType, Shape

Array = Any
Streams = tuple[int, ...]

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


def _in_chunks(
    key: Array, streams: Streams, shape: Shape, dtype: Any, finish: Callable[..., Array]
) -> Array:
    """A draw whose elements are `finish` of a word from each stream, while those are cached."""
    count, step = math.prod(shape), 2 * _CHUNK
    if count <= step:
        words = [random_words(key, stream, count) for stream in streams]
        return finish(*words).astype(dtype, copy=False).reshape(shape)
    result = np.empty(count, dtype)
    for start in range(0, count, step):
        part = result[start : start + step]
        part[:] = finish(*[random_words(key, stream, len(part), start // 2) for stream in streams])
    return result.reshape(shape)


def _fractions(key: Array, streams: Streams, shape: Shape, dtype: DType) -> Array:
    def narrow(words: Array) -> Array:
        return (words >> 8).view(np.int32).astype(np.float32) * 2.0**-24

    def wide(upper: Array, lower: Array) -> Array:
        return (upper + (lower & 0xFFFFF800) * 2.0**-32) * 2.0**-32

    return _in_chunks(key, streams, shape, dtype.numpy, narrow if len(streams) == 1 else wide)


def _normals(key: Array, streams: Streams, shape: Shape, dtype: DType) -> Array:
    def finish(*words: Array) -> Array:
        *digits, turns = words
        fraction = digits.pop().astype(dtype.numpy) + 0.5
        if digits:
            fraction = digits[0] + fraction * 2.0**-32
        angle = (turns.view(np.int32).astype(dtype.numpy) + 0.5) * (math.pi * 2.0**-32)
        return np.sqrt(np.log(fraction * 2.0**-32) * -2) * np.sin(angle)

    return _in_chunks(key, streams, shape, dtype.numpy, finish)


def _flags(key: Array, streams: Streams, shape: Shape, _: DType, threshold: int) -> Array:
    return _in_chunks(key, streams, shape, np.bool, lambda words: words < threshold)


def _integers(
    key: Array, streams: Streams, shape: Shape, dtype: DType, low: int, high: int
) -> Array:
    def finish(upper: Array, lower: Array) -> Array:
        upper, lower = upper * np.uint64(high - low), lower * np.uint64(high - low)
        lower >>= 32
        upper += lower
        upper >>= 32
        upper += low % 2**64
        return upper

    if high - low >= 2**32:
        return NotImplemented
    return _in_chunks(key, streams, shape, dtype.numpy, finish)


def threefry(key0: Array, key1: Array, low: Array, high: Array, is_second: Array) -> Array:
    if low.ndim or high.ndim:
        return NotImplemented
    block = np.array(_block(int(key0), int(key1), int(low), int(high)), np.uint32)
    return block.take(is_second)


OVERRIDES: dict[str, Callable[..., Any]] = {
    "random_flags": _flags,
    "random_fractions": _fractions,
    "random_integers": _integers,
    "random_normals": _normals,
    "random_words": random_words,
    "threefry": threefry,
}
