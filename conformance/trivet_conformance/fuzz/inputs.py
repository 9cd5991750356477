"""Seeded host arrays, which a program names in a few characters however large they are."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from trivet_conformance.oracle import BOOL, FLOATS, UNSIGNED, Array, Shape


class Input(NamedTuple):
    shape: Shape
    dtype: str


def _uniform(seed: int, shape: Shape) -> Array:
    """Floats in [0, 1), by SplitMix64. With NumPy's draws, no program would be replayed."""
    bits = (np.arange(1, math.prod(shape) + 1, dtype=np.uint64) + (seed << 32)) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return np.reshape(((bits ^ (bits >> 31)) >> 11) / 2**53, shape)


def _integers(seed: int, shape: Shape, low: int, high: int) -> Array:
    return np.array(low + np.floor(_uniform(seed, shape) * (high - low)), np.int32)


def data(seed: int, shape: Shape, dtype: str) -> Array:
    """Small whole numbers, or for floats quarters, so that long sums are exact in any order."""
    kind = np.dtype(dtype)
    whole = _integers(seed, shape, -12, 13)
    if kind in FLOATS:
        return np.array(whole / 4, kind)
    return np.array(whole > 0 if kind == BOOL else abs(whole) if kind in UNSIGNED else whole, kind)


def indices(seed: int, shape: Shape, size: int) -> Array:
    """Places on an axis of this size, with repeats, and half of them counted from the end."""
    return _integers(seed, shape, -size, size)


def generic(seed: int, shape: Shape) -> Array:
    """Floats with no ties among them, where every program has a derivative."""
    return np.array(2 * _uniform(seed, shape) - 1)


def whole_numbers(seed: int, shape: Shape, dtype: str) -> Array:
    """Small ones in any dtype, whose products too are exact."""
    return data(seed, shape, "int32").astype(dtype)
