"""Tolerances for factorisations and transforms, whose error follows the size of the whole result.

The references are NumPy's and SciPy's in double precision.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from trivet_conformance import tolerances
from trivet_conformance.expectations import Near
from trivet_conformance.oracle import (
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    HALVES,
    Array,
    DType,
    float_limits,
    part_dtype,
)

LIBRARY_DTYPES = (FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)
# One of each way into a library's dtypes.
CONVERTED_DTYPES = (*LIBRARY_DTYPES, *HALVES, np.dtype("int16"))


def double(x: Any) -> Array:
    x = np.asarray(x)
    result: Array = x.astype(COMPLEX128 if x.dtype.kind == "c" else FLOAT64)
    return result


def inexact(dtype: DType) -> DType:
    return FLOAT64 if dtype.kind in "biu" else dtype


def real_dtype(dtype: DType) -> DType:
    return part_dtype(inexact(dtype))


def complex_dtype(dtype: DType) -> DType:
    return COMPLEX128 if real_dtype(dtype) == FLOAT64 else COMPLEX64


def normwise(values: Any, dtype: DType, rows: float, size: Any = None) -> Near:
    """Within `NORMWISE_STEPS * rows` roundings of `size`, by default that of the largest value."""
    values = double(values)
    size = np.abs(values[np.isfinite(values)]).max(initial=0) if size is None else size
    return tolerances.accumulated(
        values, dtype, tolerances.drift(tolerances.NORMWISE_STEPS * rows, size, real_dtype(dtype))
    )


def residual_limit(dtype: DType, rows: int) -> float:
    """How far a product of factors of size 1 may be off. Half types round each factor once more."""
    rounding = 2 * float(float_limits(dtype).eps) if dtype in HALVES else 0
    return (
        float(tolerances.drift(tolerances.NORMWISE_STEPS * rows, 1, real_dtype(dtype))) + rounding
    )
