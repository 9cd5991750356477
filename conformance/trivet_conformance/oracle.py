"""Dtypes, promotion and casts on the host, without trivet, whose faults they must not share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

BOOL, BFLOAT16 = np.dtype(bool), np.dtype(ml_dtypes.bfloat16)
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("float16", "float32", "float64"))
SIGNED = tuple(np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
UNSIGNED = tuple(np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
INTEGERS: tuple[DType, ...] = (*SIGNED, *UNSIGNED)
HALVES: tuple[DType, ...] = (FLOAT16, BFLOAT16)
FLOATS: tuple[DType, ...] = (*HALVES, FLOAT32, FLOAT64)
NUMBERS = (*INTEGERS, *FLOATS)
REAL_DTYPES: tuple[DType, ...] = (BOOL, *NUMBERS)
COMPLEX64, COMPLEX128 = map(np.dtype, ("complex64", "complex128"))
COMPLEXES: tuple[DType, ...] = (COMPLEX64, COMPLEX128)
INEXACT = (*FLOATS, *COMPLEXES)
DTYPES = (*REAL_DTYPES, *COMPLEXES)
INT32, INT64 = SIGNED[2:]

_X86_FRACTION_BITS = 63

_held: ContextVar[frozenset[DType]] = ContextVar("held", default=frozenset(DTYPES))
_HALF_AS_WIDE = {INT64: INT32, UNSIGNED[3]: UNSIGNED[2], FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}


@contextlib.contextmanager
def holding(dtypes: Iterable[DType]) -> Iterator[None]:
    """Answer for a device that has just these dtypes."""
    token = _held.set(frozenset(dtypes))
    try:
        yield
    finally:
        _held.reset(token)


def holds(dtype: DType) -> bool:
    return dtype in _held.get()


def have_room(*dtypes: DType) -> bool:
    """Whether the device holds what integers promote to, which is never narrowed."""
    return holds(np.result_type(BOOL, *[dtype for dtype in dtypes if dtype in INTEGERS]))


def narrowed(dtype: DType) -> DType:
    """What the device gives where NumPy, unasked, would choose a dtype of 64 bits."""
    return dtype if holds(part_dtype(dtype)) else _HALF_AS_WIDE.get(dtype, dtype)


def default_int() -> DType:
    return narrowed(INT64)


def default_float() -> DType:
    return narrowed(FLOAT64)


def is_python_number(value: object) -> bool:
    return type(value) in (bool, int, float, complex)


def part_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return np.zeros(0, dtype).real.dtype


def from_parts(real: Any, imag: Any) -> Array:
    """Unlike `real + 1j * imag`, this keeps infinities and the signs of zeros."""
    real, imag = np.broadcast_arrays(real, imag)
    values = np.empty(real.shape, np.result_type(real, imag, COMPLEX64))
    values.real, values.imag = real, imag
    return values


def float_limits(dtype: DType) -> Any:
    return ml_dtypes.finfo(part_dtype(dtype))  # type: ignore[no-untyped-call]


def integer_limits(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def working(x: Array) -> Array:
    """Half types in float32, where NumPy's functions are all present and right."""
    return x.astype(FLOAT32) if x.dtype in HALVES else x


def precise(x: Any) -> Array:
    """In the widest float, or complex dtype, that the host's processor computes in.

    That is x86's long double. Elsewhere a long double is a double, or a quad in slow software.
    """
    real = np.longdouble if np.finfo(np.longdouble).nmant == _X86_FRACTION_BITS else FLOAT64
    return working(np.asarray(x)).astype(np.result_type(real, 1j) if np.iscomplexobj(x) else real)


def stand_in(dtype: DType) -> DType:
    """A dtype that NumPy promotes as trivet does this one."""
    return FLOAT16 if dtype == BFLOAT16 else dtype


def _restored(dtype: DType, operands: tuple[Any, ...]) -> DType:
    """Undo `stand_in` on a promoted dtype, and narrow one that no operand asked for."""
    given = {x.dtype for x in operands if not is_python_number(x)}
    if dtype not in given and dtype not in HALVES and (dtype in INEXACT or given <= {BOOL}):
        return narrowed(dtype)
    halves = given & set(HALVES)
    if dtype != FLOAT16 or not halves:
        return dtype
    return halves.pop() if len(halves) == 1 else FLOAT32


def common_dtype(*operands: Any) -> DType:
    stand_ins = [x if is_python_number(x) else stand_in(x.dtype) for x in operands]
    return _restored(np.result_type(*stand_ins), operands)


def loop_dtypes(ufunc: np.ufunc, *operands: Any) -> list[DType]:
    """The dtypes that NumPy would convert each operand to, and that of its result."""
    given = [
        type(x) if type(x) in (int, float, complex) else stand_in(np.asarray(x).dtype)
        for x in operands
    ]
    return [_restored(dtype, operands) for dtype in ufunc.resolve_dtypes((*given, None))]


def fits(number: Any, dtype: DType) -> bool:
    """Whether a Python number may take this dtype."""
    if dtype not in INTEGERS:
        return True
    least, greatest = integer_limits(dtype)
    return bool(least - 1 < number < greatest + 1)


@np.errstate(all="ignore")
def cast(x: Any, dtype: DType) -> Array:
    """A copy in `dtype`. Floats become integers by truncating and saturating; NaN gives 0."""
    if is_python_number(x):
        return np.array(float(x) if dtype in INEXACT and type(x) is int else x).astype(dtype)
    values = working(np.asarray(x))
    if values.dtype not in FLOATS or dtype not in INTEGERS:
        return values.astype(dtype)
    least, greatest = integer_limits(dtype)
    numbers = [0 if v != v else int(min(max(v, least), greatest)) for v in values.ravel().tolist()]
    return np.array(numbers, dtype).reshape(values.shape)
