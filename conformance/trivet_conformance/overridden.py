"""Which cases meet a backend's own calls, and so must also run without them."""

from __future__ import annotations

from typing import Any

import trivet as tv
from trivet.backend import Backend, DType
from trivet_conformance.spec import Spec

# How many operands each elementwise function of complex numbers takes.
_COMPLEX_OPERANDS = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "pow", "equal", "not_equal"), 2),
    **dict.fromkeys((
        "negative", "abs", "sign", "conj", "square", "reciprocal", "round", "isnan", "isinf",
        "isfinite", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan",
        "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    ), 1),
}  # fmt: skip
# Operands for each of the ufuncs that `elementwise` is asked for.
_UFUNC_OPERANDS = {
    **dict.fromkeys(("cbrt", "exp2", "spacing", "frexp_exponent"), (tv.float32,)),
    **dict.fromkeys(("fmax", "fmin", "fmod"), (tv.float32, tv.float32)),
    **dict.fromkeys(("gcd", "lcm"), (tv.int32, tv.int32)),
    "bitwise_count": (tv.int32,),
    "ldexp": (tv.float32, tv.int32),
}


def is_overridden(backend: Backend[Any], spec: Spec, suffix: str = "") -> bool:
    """Whether one of the spec's names, followed by `suffix`, is in `overrides`."""
    return any(name + suffix in backend.overrides for name in (spec.composite or spec.name).split())


def is_native_in_place(backend: Backend[Any], spec: Spec) -> bool:
    """Whether `elementwise` has a call for the spec of an augmented assignment."""
    if spec.in_place is None:
        return False
    return any(
        backend.elementwise(spec.in_place, (dtype, dtype), dtype, True)
        for dtype in backend.dtypes
        if _updates(spec.in_place, dtype)
    )


def _updates(name: str, dtype: DType) -> bool:
    """Whether the function takes two real numbers of this dtype to a third."""
    if name.startswith("bitwise_"):
        return dtype.is_integer
    return dtype.is_float or (dtype.is_integer and name != "divide")


def is_native_ufunc(backend: Backend[Any], spec: Spec) -> bool:
    """Whether `elementwise` has a call for a ufunc that the spec of `trivet.numpy` runs."""
    names = (spec.composite or spec.name.removeprefix("numpy.")).split()
    return any(
        backend.elementwise(name, operands, operands[0], False)
        for name in names
        if (operands := _UFUNC_OPERANDS.get(name))
    )


def is_native_on_complex(backend: Backend[Any], spec: Spec) -> bool:
    """Whether `elementwise` has a call for the spec's function of complex numbers."""
    count = _COMPLEX_OPERANDS.get(spec.name)
    return count is not None and any(
        backend.elementwise(spec.name, (dtype,) * count, dtype, False)
        for dtype in backend.dtypes
        if dtype.is_complex
    )
