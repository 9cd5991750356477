"""Augmented assignments. One that must look at its first operand again gives a new array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import DType, quiet
from trivet_numpy.arithmetic import float_power

Array = Any

_NUMBERS, _INTEGERS = ("signed", "unsigned", "float", "complex"), ("signed", "unsigned")
# The categories of dtype for which each of these is NumPy's own update.
_CATEGORIES = {
    **dict.fromkeys(("add", "subtract", "multiply"), _NUMBERS),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), ("bool", *_INTEGERS)),
    **dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift", "floor_divide"), _INTEGERS),
    "divide": ("float", "complex"),
    "remainder": (*_INTEGERS, "float"),
}


def _pow(a: Array, b: Array) -> Array:
    if b.ndim or (exponent := b.item()) == 0.5:
        return float_power(a, b)
    if exponent == 2:
        return np.multiply(a, a, a)
    return np.reciprocal(a, a) if exponent == -1 else np.power(a, b, a)


def native_call(name: str, other: DType, dtype: DType) -> Callable[[Array, Array], Array] | None:
    """The update of an array of `dtype` by one of `other`."""
    own = dtype.numpy
    if name == "pow" and dtype.is_float:
        if other is dtype:
            return lambda a, b: quiet().run(_pow, a, b)
        return lambda a, b: quiet().run(_pow, a, b.astype(own))
    if dtype.category not in _CATEGORIES.get(name, ()):
        return None
    ufunc = getattr(np, name)
    if other is dtype:
        return lambda a, b: quiet().run(ufunc, a, b, a)
    signature = own, own, own
    return lambda a, b: quiet().run(ufunc, a, b, a, signature=signature)
