"""Native calls for elementwise composites."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import DType, quiet
from trivet_numpy.silence import silent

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


def _casting(ufunc: np.ufunc) -> Native:
    """NumPy casts a buffer's worth at a time."""

    def casting(dtype: DType, *operands: Any) -> Any:
        signature = (dtype.numpy,) * len(operands) + (None,)
        return quiet().run(ufunc, *operands, signature=signature, casting="unsafe")

    return casting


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


def _has_zero(x: Any) -> bool:
    return bool(np.count_nonzero(x) < x.size)


def _clip(x: Any, least: Any, greatest: Any) -> Any:
    if x.dtype.kind in "fV":
        # Only one of NumPy's loops keeps `x` where it and a bound are both zero.
        keeps_zeros = x.itemsize > 2 and not least.ndim and not greatest.ndim
        if x.dtype.kind == "V" or not (
            keeps_zeros or not (_has_zero(least) or _has_zero(greatest))
        ):
            return NotImplemented
    return quiet().run(x.clip, least, greatest)


OVERRIDES: dict[str, Native] = {
    **{name: silent(getattr(np, name)) for name in (*_FOR_BOTH, *_FOR_REAL)},
    **{f"complex_{name}": silent(getattr(np, name)) for name in (*_FOR_BOTH, *_FOR_COMPLEX)},
    **{f"{name}_casting": _casting(getattr(np, name)) for name in _CASTING},
    "logical_not": np.logical_not,
    "bitwise_invert": np.invert,
    "round": silent(np.rint),
    "reciprocal": silent(np.reciprocal),
    "sign": _sign,
    "nextafter": _nextafter,
    "clip": _clip,
    "complex_round": silent(np.rint),
    "complex_reciprocal": _reciprocal,
    "complex_pow": silent(np.power),
    "complex_tan": _if_finite(np.tan),
    "complex_tanh": _if_finite(np.tanh),
}
