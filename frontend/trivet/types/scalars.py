"""Python numbers, made exact in a dtype before any backend sees them."""

import contextvars
import ctypes
from typing import TypeGuard

import numpy as np

from trivet.types import dtypes
from trivet.types.dtypes import DType, part_of
from trivet.types.errors import TrivetOverflowError, TrivetTypeError, TrivetValueError, show_number
from trivet.types.symbolic import Symbolic, derived

Scalar = bool | int | float | complex
NUMBERS = (float, int, bool, complex)

# NumPy keeps its error state in a context variable. `quiet().run(f, ...)` silences one call for a
# twentieth of the cost of `np.errstate`; it copies because one context can't be in two threads.
_silenced = contextvars.Context()
_silenced.run(np.seterr, all="ignore")
quiet = _silenced.copy


def is_number(value: object) -> TypeGuard[Scalar]:
    """Whether it is one of Python's own numbers, from which some of NumPy's inherit."""
    return isinstance(value, NUMBERS) and not isinstance(value, np.generic)


def exact_scalar(operation: str, value: Scalar, dtype: DType) -> Scalar:
    """`value` as the Python number that an element of `dtype` would hold."""
    if type(value) is Symbolic:  # type: ignore[comparison-overlap]
        return derived(value, exact_scalar, operation, value, dtype)
    if dtype.is_complex:
        real, imag = [exact_scalar(operation, v, part_of(dtype)) for v in (value.real, value.imag)]
        return complex(real.real, imag.real)
    if isinstance(value, complex):
        if dtype.is_bool:
            return bool(value)
        raise TrivetTypeError(f"{operation}: {dtype} cannot hold the complex number {value}")
    try:
        if dtype is dtypes.float64:
            return float(value)
        if dtype is dtypes.float32:
            return ctypes.c_float(float(value)).value
        if dtype.is_half:
            return float(quiet().run(dtype.numpy.type, float(value)))
        if dtype.is_bool:
            return bool(value)
        least, greatest = dtype.limits
        if least <= (integer := int(value)) <= greatest:
            return integer
    except OverflowError:
        pass
    except ValueError:
        raise TrivetValueError(f"{operation}: {value} cannot be held by {dtype}") from None
    raise TrivetOverflowError(f"{operation}: {show_number(value)} is out of range for {dtype}")
