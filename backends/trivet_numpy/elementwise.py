"""Native calls for elementwise composites, and for casts, complex numbers and updates."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trivet.backend import DType, quiet
from trivet_numpy import casting, updates
from trivet_numpy.arithmetic import floor_divide, power
from trivet_numpy.probes import has_zero, surely_finite
from trivet_numpy.silence import silent, strict

Native = Callable[..., Any]

_FOR_BOTH = (
    "not_equal", "isnan", "isinf", "isfinite", "square", "tan", "asin", "acos", "atan", "sinh",
    "cosh", "asinh", "acosh", "atanh", "log2", "log10",
)  # fmt: skip
_FOR_REAL = ("ceil", "trunc", "signbit", "copysign", "hypot", "logaddexp")
_FOR_COMPLEX = (
    "add", "subtract", "multiply", "divide", "negative", "conj", "equal", "abs", "sqrt", "exp",
    "log", "sin", "cos", "pow",
)  # fmt: skip

# The functions whose ufunc is right for operands that it casts itself.
_CAST_TO_REAL = (
    "add", "subtract", "multiply", "divide", "remainder", "atan2", "maximum", "minimum", "equal",
    "less", "less_equal", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift",
    "bitwise_right_shift", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh",
    *_FOR_BOTH, *_FOR_REAL,
)  # fmt: skip
_CAST_TO_COMPLEX = ("add", "subtract", "multiply", "divide")
_BEYOND_EXPONENTS = 4096  # a power of two that takes any float to zero or to infinity


def _if_finite(ufunc: np.ufunc) -> Native:
    """`ufunc`, which declines infinities and NaN, where its answers are not the standard's."""
    return lambda z: quiet().run(ufunc, z) if np.isfinite(z).all() else NotImplemented


def _reciprocal(x: Any) -> Any:
    return quiet().run(np.divide, 1, x)


def _sign(x: Any) -> Any:
    return NotImplemented if x.dtype.kind == "V" else quiet().run(np.sign, x)  # bfloat16 keeps -0


def _nextafter(x: Any, y: Any) -> Any:
    # The half types' loops give `x` for two zeros.
    return quiet().run(np.nextafter, x, y) if x.itemsize > 2 else NotImplemented


def _complex_sign(z: Any) -> Any:
    """It declines if a modulus could overflow, or has lost bits as a subnormal."""
    with contextlib.suppress(FloatingPointError):
        if surely_finite(z):
            return strict().run(np.sign, z)
    return NotImplemented


def _clip(x: Any, least: Any, greatest: Any) -> Any:
    if x.dtype.kind == "V":
        return NotImplemented
    # Only one of NumPy's loops keeps `x` where it and a bound are both zero.
    if x.dtype.kind == "f" and (x.itemsize == 2 or least.ndim or greatest.ndim):
        if has_zero(least) or has_zero(greatest):
            return NotImplemented
        if not greatest.ndim and greatest.item() == math.inf:
            return quiet().run(np.maximum, x, least)
        if not least.ndim and least.item() == -math.inf:
            return quiet().run(np.minimum, x, greatest)
    return quiet().run(x.clip, least, greatest)


def _ldexp(x: Any, exponent: Any) -> Any:
    """Only the loop for int32 is vectorized."""
    if not np.can_cast(exponent.dtype, np.int32):
        exponent = np.clip(exponent, -_BEYOND_EXPONENTS, _BEYOND_EXPONENTS).astype(np.int32)
    return quiet().run(np.ldexp, x, exponent)


OVERRIDES: dict[str, Native] = {
    **{name: silent(getattr(np, name)) for name in (*_FOR_BOTH, *_FOR_REAL)},
    "logical_not": np.logical_not,
    "bitwise_invert": np.invert,
    "round": silent(np.rint),
    "sign": _sign,
    "nextafter": _nextafter,
    "clip": _clip,
}

_ON_COMPLEX: dict[str, Native] = {
    **{name: silent(getattr(np, name)) for name in (*_FOR_BOTH, *_FOR_COMPLEX)},
    "round": silent(np.rint),
    "reciprocal": _reciprocal,
    "sign": _complex_sign,
    "tan": _if_finite(np.tan),
    "tanh": _if_finite(np.tanh),
}
_CAST_BY_PIECES: dict[str, Native] = {"clip": _clip, "floor_divide": floor_divide, "pow": power}

# The ufuncs of `trivet.numpy` that would otherwise take several passes.
_UFUNCS = ("bitwise_count", "cbrt", "exp2", "fmax", "fmin", "fmod", "gcd", "lcm", "spacing")
UFUNCS: dict[str, Native] = {
    **{name: silent(getattr(np, name)) for name in _UFUNCS},
    "ldexp": _ldexp,
    "frexp_exponent": lambda x: quiet().run(np.frexp, x)[1],
}


def native_call(
    name: str, operands: Sequence[DType], dtype: DType, in_place: bool
) -> Native | None:
    """The answer to `Backend.elementwise`."""
    if in_place:
        return updates.native_call(name, operands[1], dtype)
    if name in UFUNCS:
        numbers = operands[:1] if name == "ldexp" else operands
        has_loop = dtype.numpy.kind in "iuf" and all(own is dtype for own in numbers)
        return UFUNCS[name] if has_loop else None
    if name == "where":
        return casting.where(operands[1:], dtype)
    if all(own is dtype for own in operands):
        return _ON_COMPLEX.get(name) if dtype.is_complex else None
    # An integer exponent is never the square root that NumPy's `pow` gets wrong.
    is_plain_power = name == "pow" and dtype.is_float and not operands[1].is_float
    if is_plain_power or name in (_CAST_TO_COMPLEX if dtype.is_complex else _CAST_TO_REAL):
        return casting.by_ufunc(getattr(np, name), operands, dtype)
    if name in _CAST_BY_PIECES and not dtype.is_complex:
        return casting.by_pieces(_CAST_BY_PIECES[name], dtype)
    return None
