"""Native calls for elementwise composites."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import DType, quiet
from trivet_numpy.arithmetic import floor_divide, power
from trivet_numpy.pieces import in_pieces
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
    "log", "sin", "cos",
)  # fmt: skip

_CASTING = (
    "add", "subtract", "multiply", "divide", "remainder", "atan2", "maximum", "minimum", "equal",
    "less", "less_equal", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift",
    "bitwise_right_shift", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh",
    *_FOR_BOTH, *_FOR_REAL,
)  # fmt: skip
_CASTING_TO_COMPLEX = ("add", "subtract", "multiply", "divide")


def _casting(ufunc: np.ufunc) -> Native:
    """NumPy casts a buffer's worth at a time."""

    def casting(dtype: DType, *operands: Any) -> Any:
        signature = (dtype.numpy,) * len(operands) + (None,)
        return quiet().run(ufunc, *operands, signature=signature, casting="unsafe")

    return casting


def _casting_in_pieces(function: Native) -> Native:
    return lambda dtype, *operands: quiet().run(in_pieces, function, dtype.numpy, *operands)


_POWER, _POWER_IN_PIECES = _casting(np.power), _casting_in_pieces(power)


def _pow_casting(dtype: DType, a: Any, b: Any) -> Any:
    is_plain = dtype.is_float and b.dtype.kind in "biu"  # no square root, and nothing truncated
    return (_POWER if is_plain else _POWER_IN_PIECES)(dtype, a, b)


def _where_casting(dtype: DType, condition: Any, a: Any, b: Any) -> Any:
    if "V" in (a.dtype.kind, b.dtype.kind) or np.promote_types(a.dtype, b.dtype) != dtype.numpy:
        a, b = quiet().run(a.astype, dtype.numpy), quiet().run(b.astype, dtype.numpy)
    return np.where(condition, a, b)


def _if_finite(ufunc: np.ufunc) -> Native:
    """For a function whose special cases are not the standard's."""
    return lambda z: quiet().run(ufunc, z) if np.isfinite(z).all() else NotImplemented


def _reciprocal(x: Any) -> Any:
    return quiet().run(np.divide, 1, x)


def _sign(x: Any) -> Any:
    return NotImplemented if x.dtype.kind == "V" else quiet().run(np.sign, x)  # bfloat16 keeps -0


def _nextafter(x: Any, y: Any) -> Any:
    # The half types' loops give `x` for two zeros.
    return quiet().run(np.nextafter, x, y) if x.itemsize > 2 else NotImplemented


def _complex_sign(z: Any) -> Any:
    """Unless a modulus could overflow, or NumPy signals that one lost bits as a subnormal."""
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


OVERRIDES: dict[str, Native] = {
    **{name: silent(getattr(np, name)) for name in (*_FOR_BOTH, *_FOR_REAL)},
    **{f"complex_{name}": silent(getattr(np, name)) for name in (*_FOR_BOTH, *_FOR_COMPLEX)},
    **{f"{name}_casting": _casting(getattr(np, name)) for name in _CASTING},
    **{f"complex_{name}_casting": _casting(getattr(np, name)) for name in _CASTING_TO_COMPLEX},
    "where_casting": _where_casting,
    "clip_casting": _casting_in_pieces(_clip),
    "floor_divide_casting": _casting_in_pieces(floor_divide),
    "pow_casting": _pow_casting,
    "logical_not": np.logical_not,
    "bitwise_invert": np.invert,
    "round": silent(np.rint),
    "reciprocal": silent(np.reciprocal),
    "sign": _sign,
    "nextafter": _nextafter,
    "clip": _clip,
    "complex_round": silent(np.rint),
    "complex_reciprocal": _reciprocal,
    "complex_sign": _complex_sign,
    "complex_pow": silent(np.power),
    "complex_tan": _if_finite(np.tan),
    "complex_tanh": _if_finite(np.tanh),
}
