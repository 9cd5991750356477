"""Threefry-2x32 in place on chunks that stay in cache, and on Python integers for a few blocks."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from trivet.backend import DType, Shape

Array = Any
Streams = tuple[int, ...]

ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24)) * 2 + ((13, 15, 26, 6),)
"""The rotation counts for each of five steps of four rounds."""
PARITY = 0x1BD11BDA

_MASK = 2**32 - 1
_CHUNK = 1 << 16  # blocks; a power of two, so that a chunk's counters share their high word
_FEW = 110  # blocks that take Python as long as the hundred ufunc calls
_SHORT_SPAN = 1 << 20  # integers, among which few enough need a second word
_ONE = (1).to_bytes(8, "little")
# NumPy takes a 0-d array sooner than a number.
_COUNTS = [np.array(count, np.uint32) for count in range(32)]


def _steps(key0: int, key1: int) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """Each step's rotations, and what it then adds to the two words."""
    schedule = (key0, key1, key0 ^ key1 ^ PARITY)
    for step, rotations in enumerate(ROTATIONS, 1):
        yield rotations, schedule[step % 3], (schedule[(step + 1) % 3] + step) & _MASK


def _few_blocks(key0: int, key1: int, counters: Sequence[int]) -> Array:
    """The blocks' words in a row. Each block is 64 bits of `a` and `b`, so no carry leaves it."""
    packed = int.from_bytes(struct.pack(f"<{len(counters)}Q", *counters), "little")
    ones = int.from_bytes(_ONE * len(counters), "little")
    mask = _MASK * ones
    a, b = (packed & mask) + key0 * ones, ((packed >> 32 & mask) + key1 * ones) & mask
    for rotations, for_a, for_b in _steps(key0, key1):
        for rotation in rotations:
            a += b
            b = ((b << rotation | b >> 32 - rotation) ^ a) & mask
        a, b = a + for_a * ones, (b + for_b * ones) & mask
    words = (a & mask | b << 32).to_bytes(8 * len(counters), "little")
    return np.frombuffer(words, "<u4").astype(np.uint32)


def _scratch(shape: Shape) -> Array:
    """Three arrays of words. Large ones start on a cache line, where passes are faster."""
    size = 3 * math.prod(shape)
    if size < _CHUNK:
        return np.empty((3, *shape), np.uint32)
    words = np.empty(size + 16, np.uint32)
    return words[-words.ctypes.data % 64 // 4 :][:size].reshape(3, *shape)


def _fill_runs(runs: Array, key0: int, key1: int, firsts: Sequence[int]) -> None:
    """Fill a run of blocks from each first counter. No run may reach a new high word."""
    a, b, spare = _scratch(runs.shape[:2])
    counting = np.arange(runs.shape[1], dtype=np.uint32)
    for run, first in enumerate(firsts):
        np.add(counting, (first + key0) & _MASK, a[run])
        b[run] = ((first >> 32) + key1) & _MASK
    for rotations, for_a, for_b in _steps(key0, key1):
        for rotation in rotations:
            a += b
            np.right_shift(b, _COUNTS[32 - rotation], spare)
            b <<= _COUNTS[rotation]
            b |= spare
            b ^= a
        a += for_a
        b += for_b
    runs[..., 0], runs[..., 1] = a, b


def fill_blocks(blocks: Array, key0: int, key1: int, first: int) -> None:
    """Fill rows of two words, for the counters from `first`, which is a multiple of a chunk."""
    for start in range(0, len(blocks), _CHUNK):
        _fill_runs(blocks[None, start : start + _CHUNK], key0, key1, [first + start])


def _words(key: Array, streams: Streams, count: int, first_block: int = 0) -> Array:
    """A row of words from each stream, all in one pass. They must lie within a chunk."""
    key0, key1 = key.tolist()
    length, firsts = (count + 1) // 2, [(stream << 32) + first_block for stream in streams]
    if length * len(streams) <= _FEW:
        blocks = _few_blocks(key0, key1, [first + n for first in firsts for n in range(length)])
    else:
        blocks = np.empty((len(streams), length, 2), np.uint32)
        _fill_runs(blocks, key0, key1, firsts)
    return blocks.reshape(len(streams), 2 * length)[:, :count]


def random_words(key: Array, stream: int, count: int) -> Array:
    if count <= 2 * _CHUNK:
        return _words(key, (stream,), count)[0]
    key0, key1 = key.tolist()
    blocks = np.empty(((count + 1) // 2, 2), np.uint32)
    fill_blocks(blocks, key0, key1, stream << 32)
    return blocks.reshape(-1)[:count]


def _in_chunks(
    key: Array, streams: Streams, shape: Shape, dtype: Any, finish: Callable[[Array, int], Array]
) -> Array:
    """A draw whose elements are `finish` of a word from each stream, while those are cached.

    `finish` also gets the position of its first element.
    """
    count, step = math.prod(shape), 4 * _CHUNK >> len(streams)
    if count <= step:
        return finish(_words(key, streams, count), 0).astype(dtype, copy=False).reshape(shape)
    result = np.empty(count, dtype)
    for start in range(0, count, step):
        part = result[start : start + step]
        part[:] = finish(_words(key, streams, len(part), start // 2), start)
    return result.reshape(shape)


def _fractions(key: Array, streams: Streams, shape: Shape, dtype: DType) -> Array:
    def narrow(words: Array, _: int) -> Array:
        words >>= _COUNTS[8]
        fractions = words[0].view(np.int32).astype(np.float32)
        fractions *= 2.0**-24
        return fractions

    def wide(words: Array, _: int) -> Array:
        return (words[0] + (words[1] & 0xFFFFF800) * 2.0**-32) * 2.0**-32

    return _in_chunks(key, streams, shape, dtype.numpy, narrow if len(streams) == 1 else wide)


def _normals(key: Array, streams: Streams, shape: Shape, dtype: DType) -> Array:
    def finish(words: Array, _: int) -> Array:
        fraction = words[-2].astype(dtype.numpy) + 0.5
        if len(words) > 2:
            fraction = words[0] + fraction * 2.0**-32
        angle = (words[-1].view(np.int32).astype(dtype.numpy) + 0.5) * (math.pi * 2.0**-32)
        return np.sqrt(np.log(fraction * 2.0**-32) * -2) * np.sin(angle)

    return _in_chunks(key, streams, shape, dtype.numpy, finish)


def _flags(key: Array, streams: Streams, shape: Shape, _: DType, threshold: int) -> Array:
    return _in_chunks(key, streams, shape, np.bool, lambda words, _: words[0] < threshold)


def _integers(
    key: Array, streams: Streams, shape: Shape, dtype: DType, low: int, high: int
) -> Array:
    span = high - low

    def finish(words: Array, start: int) -> Array:
        upper = words[0] * np.uint64(span)
        if len(words) > 1:
            upper += words[1] * np.uint64(span) >> 32
        else:
            # The second word adds less than `span`, and so counts only where that may carry.
            for at in np.flatnonzero(words[0] * np.uint32(span) > _MASK - span).tolist():
                block, half = divmod(start + at, 2)
                upper[at] += int(_words(key, streams[1:], 2, block)[0, half]) * span >> 32
        upper >>= 32
        upper += low % 2**64
        return upper

    if span >= 2**32:
        return NotImplemented
    needed = streams[:1] if span < _SHORT_SPAN else streams
    return _in_chunks(key, needed, shape, dtype.numpy, finish)


def threefry(key0: Array, key1: Array, low: Array, high: Array, is_second: Array) -> Array:
    if low.ndim or high.ndim:
        return NotImplemented
    return _few_blocks(int(key0), int(key1), [int(high) << 32 | int(low)]).take(is_second)


OVERRIDES: dict[str, Callable[..., Any]] = {
    "random_flags": _flags,
    "random_fractions": _fractions,
    "random_integers": _integers,
    "random_normals": _normals,
    "random_words": random_words,
    "threefry": threefry,
}
