"""Augmented assignments. One that must look at its first operand again gives a new array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import DType, quiet
from trivet_numpy.arithmetic import float_power, floor_divide
from trivet_numpy.silence import silent

Array = Any

_UFUNCS = (
    "add", "subtract", "multiply", "divide", "remainder", "bitwise_and", "bitwise_or",
    "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift",
)  # fmt: skip


def _in_place(ufunc: np.ufunc) -> Callable[[Array, Array], Array]:
    return lambda a, b: quiet().run(ufunc, a, b, a)


def _casting(ufunc: np.ufunc) -> Callable[[DType, Array, Array], Array]:
    return lambda dtype, a, b: quiet().run(ufunc, a, b, a, signature=(dtype.numpy,) * 3)


def _floor_divide(a: Array, b: Array) -> Array:
    return np.floor_divide(a, b, a) if a.dtype.kind in "iu" else floor_divide(a, b)


def _pow(a: Array, b: Array) -> Array:
    if b.ndim or (exponent := b.item()) == 0.5:
        return float_power(a, b)
    if exponent == 2:
        return np.multiply(a, a, a)
    return np.reciprocal(a, a) if exponent == -1 else np.power(a, b, a)


OVERRIDES: dict[str, Callable[..., Any]] = {
    **{f"{name}_in_place": _in_place(getattr(np, name)) for name in _UFUNCS},
    **{f"{name}_in_place_casting": _casting(getattr(np, name)) for name in _UFUNCS},
    "floor_divide_in_place": silent(_floor_divide),
    "pow_in_place": silent(_pow),
}
