"""Seeded host arrays, which a program names in a few characters however large they are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trivet_conformance.oracle import BOOL, FLOATS, UNSIGNED, Array, Shape


class Input(NamedTuple):
    shape: Shape
    dtype: str


def data(seed: int, shape: Shape, dtype: str) -> Array:
    """Small whole numbers, or for floats quarters, so that long sums are exact in any order."""
    kind = np.dtype(dtype)
    whole = np.random.default_rng(seed).integers(-12, 13, shape)
    if kind in FLOATS:
        return np.array(whole / 4, kind)
    return np.array(whole > 0 if kind == BOOL else abs(whole) if kind in UNSIGNED else whole, kind)


def indices(seed: int, shape: Shape, size: int) -> Array:
    """Places on an axis of this size, with repeats, and half of them counted from the end."""
    return np.random.default_rng(seed).integers(-size, size, shape, dtype=np.int32)


def generic(seed: int, shape: Shape) -> Array:
    """Floats with no ties among them, where every program has a derivative."""
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def whole_numbers(seed: int, shape: Shape, dtype: str) -> Array:
    """Small ones in any dtype, whose products too are exact."""
    return data(seed, shape, "int32").astype(dtype)
