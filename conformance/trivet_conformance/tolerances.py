"""Every tolerance of the suite. What does not come through here is compared bit for bit."""

from __future__ import annotations

from typing import Any

import numpy as np

from trivet_conformance.expectations import Near
from trivet_conformance.oracle import (
    COMPLEXES,
    FLOAT32,
    HALVES,
    INEXACT,
    Array,
    DType,
    float_limits,
    from_parts,
    precise,
)

# Vendors' libraries promise up to 4 ulps, and a reference may be one off in float64.
FUNCTION_ULPS = 5
# A half type's function is computed in float32, so only its last rounding shows.
HALF_FUNCTION_ULPS = 1
# A complex result is held to ulps of its modulus: a few for arithmetic, and more for a function,
# which is a product or quotient of several real ones.
COMPLEX_ARITHMETIC_ULPS = 4
COMPLEX_FUNCTION_ULPS = 10
# A sum in blocks, however long, is as good as this many additions in a row.
BLOCKED_SUM_STEPS = 1024
# Roundings for each row of a well-conditioned matrix, or for each doubling of a transform's length.
NORMWISE_STEPS = 8
# Roundings of the largest value, or of 1, for a function of `trivet.numpy` on small inputs.
FEW_STEPS = 64
# Finite differences count once two estimates are this close, and a gradient gets ten times that.
DIFFERENCES_AGREE = 1e-7
# A gradient in a narrow dtype rounds in the function, in the cotangent and in each step of a rule.
GRADIENT_ULPS = {"float32": 256, "float16": 8, "bfloat16": 8}


def ulp(values: Array, dtype: DType) -> Array:
    """The distance between the floats of `dtype` around each value."""
    limits = float_limits(dtype)
    magnitude = np.clip(np.abs(values), float(limits.smallest_normal), float(limits.max))
    spacing: Array = np.ldexp(precise(limits.eps), np.frexp(magnitude)[1] - 1)
    return spacing


def within_ulps(ulps: float, values: Any, dtype: DType) -> Near:
    values = precise(values)
    return Near(values, dtype, np.where(values == 0, 0, ulps * ulp(values, dtype)), True)


def _of_modulus(ulps: Any, values: Array, dtype: DType) -> Array:
    """Ulps of each complex number, leaving out a part that is not finite."""
    parts = [np.where(np.isfinite(part), part, 0) for part in (values.real, values.imag)]
    allowed: Array = ulps * ulp(np.hypot(*parts), dtype)
    return allowed


def complex_function(values: Any, dtype: DType, unsigned: Array | bool = False) -> Near:
    """For `exp` and its like. A part that is zero must be so exactly, and have the right sign."""
    values = precise(values)
    allowed = _of_modulus(COMPLEX_FUNCTION_ULPS, values, dtype)
    by_part = from_parts(*[np.where(part == 0, 0, allowed) for part in (values.real, values.imag)])
    return Near(values, dtype, by_part, True, unsigned=unsigned)


def complex_arithmetic(values: Any, dtype: DType, *operands: Array, growth: Any = 1) -> Near:
    """For products, quotients and powers, whose condition number is `growth`.

    The standard leaves them open for infinities and NaN. Libraries also overflow on the way at the
    very ends of the range.
    """
    values, limits = precise(values), float_limits(dtype)
    is_open = ~(np.abs(values) < limits.max / 4)
    for size in map(np.abs, operands):
        is_open |= ~(size < limits.max / 4) | ((size > 0) & (size < limits.smallest_normal * 4))
    allowed = _of_modulus(COMPLEX_ARITHMETIC_ULPS * growth, values, dtype)
    return Near(values, dtype, allowed, False, is_open)


def of_products(near: Near) -> Near:
    """Which parts of a complex product an infinity or NaN spoils depends on the order of steps."""
    return near._replace(unspecified=~np.isfinite(near.values)) if near.dtype in COMPLEXES else near


def one_ulp(values: Any, dtype: DType) -> Near:
    """For `sqrt`, and casts from float64 to a half type."""
    return within_ulps(1, values, dtype)


def function(values: Any, dtype: DType) -> Near:
    """For `exp`, `pow` and their like."""
    return within_ulps(HALF_FUNCTION_ULPS if dtype in HALVES else FUNCTION_ULPS, values, dtype)


def log_of_sum(x: Array, y: Array, dtype: DType) -> Near:
    """For `logaddexp`: the greater operand and a term in their rounded gap, which may cancel."""
    gap = np.nan_to_num(np.abs(x - y), posinf=0)
    values = np.logaddexp(x, y)
    terms = np.abs(np.maximum(x, y)) + np.exp(-np.abs(x - y)) * (1 + gap)
    return accumulated(
        values, dtype, FUNCTION_ULPS * ulp(terms, FLOAT32 if dtype in HALVES else dtype)
    )


def either_zero(values: Any, dtype: DType) -> Near:
    """For a maximum or minimum: exact, but for the sign of a zero."""
    return Near(precise(values), dtype, precise(0), False)


def drift(steps: Any, magnitude: Any, dtype: DType) -> Array:
    """The most that `steps` roundings in any order can move a result. Half types use float32."""
    eps = float_limits(FLOAT32 if dtype in HALVES else dtype).eps
    bound: Array = precise(magnitude) * steps * eps
    return bound


def product_drift(steps: Any, product: Array, dtype: DType) -> Array:
    """`drift` for a product. A complex multiplication rounds more than once."""
    return drift(steps * (2 if dtype in COMPLEXES else 1), np.abs(product), dtype)


def accumulated(values: Any, dtype: DType, error: Any) -> Near:
    """For a result of many steps, which may `drift` by `error` before its last rounding."""
    values = precise(values)
    last = _of_modulus(1, values, dtype) if dtype in COMPLEXES else ulp(values, dtype)
    return Near(values, dtype, last + np.nan_to_num(error, posinf=0), False)


def summed(values: Any, dtype: DType, steps: Any, magnitude: Any, *, whole: bool) -> Near:
    """For sums whose terms' sizes add up to `magnitude`.

    Small `whole` numbers add without rounding in any order, so that one lost term of a long sum
    shows even where the bound for any order would hide it.
    """
    is_exact = whole & (drift(1, magnitude, dtype) < 1)
    return accumulated(values, dtype, np.where(is_exact, 0, drift(steps, magnitude, dtype)))


def are_whole(*arrays: Array) -> bool:
    finite = [np.nan_to_num(precise(x), posinf=0, neginf=0) for x in arrays]
    return all((np.rint(x) == x).all() for x in finite)


def sizes(x: Any) -> Array:
    """The magnitudes of terms. A complex one's finite part counts even if the other is not."""
    x = precise(x)
    magnitudes: Array = np.abs(np.nan_to_num(x, posinf=0, neginf=0) if np.iscomplexobj(x) else x)
    return magnitudes


def long_sum(values: Any, dtype: DType) -> Near:
    """For a sum of positive terms that is too long to be added one at a time."""
    return accumulated(values, dtype, drift(BLOCKED_SUM_STEPS, values, dtype))


def of_a_few_steps(values: Array) -> Near:
    """For a formula on operands of about 1, beside NumPy's own, which rounds in other places."""
    wide = precise(values)
    largest = np.abs(np.nan_to_num(wide, posinf=0, neginf=0)).max(initial=1)
    return accumulated(wide, values.dtype, drift(FEW_STEPS, largest, values.dtype))


@np.errstate(invalid="ignore")  # A device may give a signalling NaN.
def repeated(values: Array) -> Near | Array:
    """For a call beside an earlier one like it, whose condition no reference tells.

    Half the digits of the largest value must agree, since a warm call may round in another way.
    """
    if values.dtype not in INEXACT:
        return values
    wide = precise(values)
    largest = np.abs(np.nan_to_num(wide, posinf=0, neginf=0) / 2).max(initial=0)
    allowed = largest * (2 * float(float_limits(values.dtype).eps) ** 0.5)
    return Near(wide, values.dtype, allowed, False)


def slope(terms: Array, dtype: DType) -> float:
    """For a gradient's product with a direction, which is the sum of `terms`."""
    rounding = GRADIENT_ULPS.get(dtype.name, 0) * float(float_limits(dtype).eps)
    return (10 * DIFFERENCES_AGREE + rounding) * (1 + float(np.abs(terms).sum()))
