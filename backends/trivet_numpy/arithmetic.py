"""Floored division and powers, where NumPy's answer is not always the standard's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet_numpy.probes import least, surely_finite

Array = Any


def is_bfloat16(x: Array) -> bool:
    return bool(x.dtype.kind == "V")


def in_float32(function: Callable[..., Array], *operands: Array) -> Array:
    """Half types through float32, for what NumPy or ml_dtypes does slowly or wrongly in them."""
    result = function(*[operand.astype(np.float32) for operand in operands])
    return result.astype(operands[0].dtype)


def floor_divide(a: Array, b: Array) -> Array:
    if is_bfloat16(a):
        return in_float32(floor_divide, a, b)
    quotient = np.floor_divide(a, b)
    # NumPy gives NaN for an infinite dividend.
    if a.dtype.kind in "iu" or (surely_finite(quotient) and surely_finite(b)):
        return quotient
    return np.where(np.isinf(a) | np.isinf(b), a / b, quotient)


def float_power(a: Array, b: Array) -> Array:
    if not b.ndim:
        if b.item() != 0.5:
            return np.power(a, b)
        if a.size and (lowest := least(a)) > -np.inf:
            root = np.sqrt(a)
            if lowest <= 0:
                root += b.dtype.type(0)  # not -0
            return root
    power = np.power(a, b)
    # NumPy takes `sqrt` for an exponent of 0.5 that is broadcast, which is wrong for -inf and -0.
    if (b.size < power.size or b.size == 1 or 0 in b.strides) and (b == 0.5).any():
        return np.where(b == 0.5, np.where(a == -np.inf, -a, power + b.dtype.type(0)), power)
    return power


def power(a: Array, b: Array) -> Array:
    if a.dtype.kind not in "iu":
        return float_power(a, b)
    if not (b.size and least(b) < 0):
        return np.power(a, b)
    # A negative power is truncated, which leaves only those of 1 and -1.
    return np.power(a, np.where(b < 0, b & 1, b)) * ((b >= 0) | (a == 1) | (a == -1))
