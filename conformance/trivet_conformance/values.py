"""The kinds of data that tensors are filled with."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from trivet_conformance.oracle import (
    BOOL,
    COMPLEXES,
    FLOATS,
    Array,
    DType,
    Shape,
    fits,
    float_limits,
    from_parts,
    integer_limits,
    part_dtype,
)

Kind = Callable[[Generator, Shape, DType], Array]


def _also_complex(kind: Kind) -> Kind:
    """Extend a kind of real values to complex ones, by drawing each part from it."""

    @functools.wraps(kind)
    def extended(rng: Generator, shape: Shape, dtype: DType) -> Array:
        if dtype not in COMPLEXES:
            return kind(rng, shape, dtype)
        return from_parts(*[kind(rng, shape, part_dtype(dtype)) for _ in range(2)])

    return extended


def edges(dtype: DType) -> Array:
    """The values of a dtype at which functions change their behaviour."""
    if dtype == BOOL:
        return np.array([False, True])
    if dtype in COMPLEXES:
        parts = np.array([0, -0.0, 1, -2.5, math.inf, -math.inf, math.nan], part_dtype(dtype))
        return from_parts(parts[:, None], parts).ravel()
    if dtype not in FLOATS:
        least, greatest = integer_limits(dtype)
        bits = 8 * dtype.itemsize
        small = [0, 1, 2, 3, 7, bits - 1, bits, bits + 1, 100, 2**24 + 1, 2**53 + 1]
        large = [least, least + 1, greatest // 2, greatest // 2 + 1, greatest - 1, greatest]
        numbers = {*small, *[-n for n in small], *large}
        return np.array(sorted(n for n in numbers if fits(n, dtype)), dtype)
    limits = float_limits(dtype)
    eps, normal = float(limits.eps), float(limits.smallest_normal)
    tiny = [0, float(limits.smallest_subnormal), normal * 0.75, normal, eps / 8]
    plain = [0.1, 0.5, 1 - eps / 2, 1, 1 + eps, 1.5, 2, 2.5, 3, math.pi, 20, 100]
    huge = [1 / eps + 1, math.log(float(limits.max)), float(limits.max), math.inf]
    sizes = np.array([*tiny, *plain, *huge])
    return np.concatenate([sizes, -sizes, [math.nan]]).astype(dtype)


def _integers(rng: Generator, shape: Shape, dtype: DType, bound: float) -> Array:
    least, greatest = integer_limits(dtype)
    return rng.integers(max(least, -bound), min(greatest, bound), shape, dtype, endpoint=True)  # type: ignore[call-overload, no-any-return]


@_also_complex
def ordinary(rng: Generator, shape: Shape, dtype: DType) -> Array:
    if dtype in FLOATS:
        return rng.normal(0, 3, shape).astype(dtype)
    return _integers(rng, shape, dtype, 50)


@_also_complex
def ties(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """A few small whole numbers, often repeated."""
    if dtype in FLOATS:
        return rng.choice([-2, -1, -0.0, 0.0, 1, 2, 3], shape).astype(dtype)
    return _integers(rng, shape, dtype, 3)


@_also_complex
def extreme(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Finite values of every size, down to the subnormals."""
    if dtype not in FLOATS:
        return _integers(rng, shape, dtype, math.inf)
    limits = float_limits(dtype)
    exponents = rng.integers(limits.minexp - limits.nmant, limits.maxexp, shape)
    return np.asarray(np.ldexp(rng.uniform(-1, 1, shape), exponents)).astype(dtype)


@_also_complex
def special(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Ordinary values among NaN, infinities and zeros, or among an integer dtype's ends."""
    chosen = [math.nan, math.inf, -math.inf, 0.0, -0.0] if dtype in FLOATS else None
    pool = np.array(chosen or [*integer_limits(dtype), 0], dtype)
    values = ordinary(rng, shape, dtype)
    if values.size:
        # Just a few, or every reduction would be NaN; and one at the end, in a partial block.
        places = [*rng.integers(0, values.size, 2 * len(pool) - 1), values.size - 1]
        values.flat[places] = np.resize(rng.permutation(pool), len(places))
    return values


@np.errstate(all="ignore")
def factors(values: Array, shape: Shape = ()) -> Array:
    """Values whose product neither overflows nor vanishes, even when broadcast to `shape`."""
    if values.dtype in COMPLEXES:
        sizes = factors(np.abs(values), shape)
        return np.asarray(sizes * np.exp(1j * np.angle(values)), values.dtype)
    if values.dtype not in FLOATS:
        return values if values.dtype == BOOL else np.asarray(values | 1)
    wide = values.astype(float)
    near_one = np.copysign(1 + np.abs(wide) / max(values.size, math.prod(shape), 1), wide)
    return np.where(wide == 0, wide, near_one).astype(values.dtype)


VALUES: dict[str, Kind] = {kind.__name__: kind for kind in (ordinary, ties, extreme, special)}
# Partial sums of extreme floats overflow in one order and not in another.
SUMMABLE = ("ordinary", "ties", "special")
