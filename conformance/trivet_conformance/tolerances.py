"""Every tolerance of the suite. What does not come through here is compared bit for bit."""

from __future__ import annotations

from typing import Any

import numpy as np

from trivet_conformance.expectations import Near
from trivet_conformance.oracle import FLOAT32, HALVES, Array, DType, float_limits, precise

# Vendors' libraries promise up to 4 ulps, and the oracle may be one off in float64.
FUNCTION_ULPS = 5
# A half type's function is computed in float32, so only its last rounding shows.
HALF_FUNCTION_ULPS = 1
# A sum in blocks, however long, is as good as this many additions in a row.
BLOCKED_SUM_STEPS = 1024


def ulp(values: Array, dtype: DType) -> Array:
    """The distance between the floats of `dtype` around each value."""
    limits = float_limits(dtype)
    magnitude = np.clip(np.abs(values), float(limits.smallest_normal), float(limits.max))
    spacing: Array = np.ldexp(precise(limits.eps), np.frexp(magnitude)[1] - 1)
    return spacing


def _within_ulps(ulps: int, values: Any, dtype: DType) -> Near:
    values = precise(values)
    return Near(values, dtype, np.where(values == 0, 0, ulps * ulp(values, dtype)), True)


def one_ulp(values: Any, dtype: DType) -> Near:
    """For `sqrt`, and casts from float64 to a half type."""
    return _within_ulps(1, values, dtype)


def function(values: Any, dtype: DType) -> Near:
    """For `exp`, `pow` and their like."""
    return _within_ulps(HALF_FUNCTION_ULPS if dtype in HALVES else FUNCTION_ULPS, values, dtype)


def either_zero(values: Any, dtype: DType) -> Near:
    """For a maximum or minimum: exact, but for the sign of a zero."""
    return Near(precise(values), dtype, precise(0), False)


def drift(steps: Any, magnitude: Any, dtype: DType) -> Array:
    """The most that `steps` roundings in any order can move a result. Half types use float32."""
    eps = float_limits(FLOAT32 if dtype in HALVES else dtype).eps
    bound: Array = precise(magnitude) * steps * eps
    return bound


def accumulated(values: Any, dtype: DType, error: Any) -> Near:
    """For a result of many steps, which may `drift` by `error` before its last rounding."""
    values = precise(values)
    return Near(values, dtype, ulp(values, dtype) + np.nan_to_num(error, posinf=0), False)


def summed(values: Any, dtype: DType, steps: Any, magnitude: Any, *, whole: bool) -> Near:
    """For sums whose terms' sizes add up to `magnitude`.

    Small `whole` numbers add without rounding in any order, so that one lost term of a long sum
    shows even where the bound for any order would hide it.
    """
    is_exact = whole & (drift(1, magnitude, dtype) < 1)
    return accumulated(values, dtype, np.where(is_exact, 0, drift(steps, magnitude, dtype)))


def are_whole(*arrays: Array) -> bool:
    return all((np.nan_to_num(precise(x), posinf=0, neginf=0) % 1 == 0).all() for x in arrays)


def long_sum(values: Any, dtype: DType) -> Near:
    """For a sum of positive terms that is too long to be added one at a time."""
    return accumulated(values, dtype, drift(BLOCKED_SUM_STEPS, values, dtype))
