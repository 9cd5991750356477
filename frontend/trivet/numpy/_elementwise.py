"""Functions of single elements that are no ufuncs, and comparisons of whole arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, floating, function, into, tensor, weak
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = [
    "allclose", "angle", "around", "array_equal", "array_equiv", "clip", "fix", "i0", "imag",
    "isclose", "iscomplex", "isneginf", "isposinf", "isreal", "real", "real_if_close", "round",
    "sinc",
]  # fmt: skip

# Up to here `i0` is its power series, and beyond it the asymptotic one. Both are exact in float64.
_I0_SWITCH = 20
_I0_NEAR = [(_I0_SWITCH // 2) ** (2 * k) / math.factorial(k) ** 2 for k in range(35)]
_I0_FAR = [math.comb(2 * k, k) ** 2 * math.factorial(k) / (32 * _I0_SWITCH) ** k for k in range(22)]


def _not_complex(x: ArrayLike) -> Tensor:
    if (x := tensor(x)).dtype.is_complex:
        raise TrivetTypeError(f"needs real numbers, got {x.dtype}")
    return x


@function
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    out: Tensor | None = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    where: ArrayLike = True,
    dtype: Any = None,
    casting: str | None = None,
) -> Tensor:
    """`a`, raised to the lower bound and then lowered to the upper one."""
    if min is not None or max is not None:
        if a_min is not None or a_max is not None:
            raise TrivetValueError("takes a_min and a_max, or min and max, but got both")
        a_min, a_max = min, max
    bounds = [None if bound is None else weak(bound) for bound in (a_min, a_max)]
    result = tensor(tv.clip(tensor(a, dtype), *bounds), dtype)
    if isinstance(out, Tensor):
        result = tensor(result, out.dtype) if casting == "unsafe" else result
        result = result if where is True else tv.where(tensor(where), result, out)
    return into(out, result)


@function
def round(a: ArrayLike, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Round to a number of decimals, and a tie to the even digit."""
    if not hasattr(decimals, "__index__"):
        raise TrivetTypeError(f"decimals must be an integer, got {type(decimals).__name__}")
    a, decimals = tensor(a), operator.index(decimals)
    if decimals == 0 or (a.dtype.is_integer and decimals > 0):
        return into(out, tv.round(tensor(a, tv.float16) if a.dtype.is_bool else a))
    scale = 10.0 ** abs(decimals) if abs(decimals) <= 308 else math.inf
    if decimals > 0:
        rounded = tv.round(a * scale)
        rounded /= scale
        return into(out, rounded)
    wide = a if a.dtype.is_inexact else tensor(a, a.device.widest_float)
    return into(out, tensor(tv.round(wide / scale) * scale, a.dtype))


@function
def around(a: ArrayLike, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Another name for `round`."""
    return round(a, decimals, out)


@function
def fix(x: ArrayLike, out: Tensor | None = None) -> Tensor:
    """Round toward zero."""
    return into(out, tv.trunc(_not_complex(x)))


@function
def real(val: ArrayLike) -> Tensor:
    """The real part. That of complex numbers is a read-only copy."""
    return tensor(val).real


@function
def imag(val: ArrayLike) -> Tensor:
    """The imaginary part, as a read-only copy."""
    return tensor(val).imag


@function
def angle(z: ArrayLike, deg: bool = False) -> Tensor:
    """The argument of complex numbers, in radians or degrees."""
    z = tensor(z)
    radians = tv.atan2(tv.imag(z), tv.real(z)) if z.dtype.is_complex else tv.atan2(0, z)
    return radians * (180 / math.pi) if deg else radians


@function
def real_if_close(a: ArrayLike, tol: float = 100) -> Tensor:
    """The real part if every imaginary one is under `tol`, which above 1 counts epsilons."""
    a = tensor(a)
    if not a.dtype.is_complex:
        return a
    limit = tol * tv.finfo(a.dtype).eps if tol > 1 else tol
    return tv.real(a) if tv.all(abs(tv.imag(a)) < limit) else a


@function
def isreal(x: ArrayLike) -> Tensor:
    """Where the imaginary part is zero."""
    x = tensor(x)
    return tv.imag(x) == 0 if x.dtype.is_complex else tv.ones_like(x, dtype=tv.bool)


@function
def iscomplex(x: ArrayLike) -> Tensor:
    """Where the imaginary part is not zero."""
    x = tensor(x)
    return tv.imag(x) != 0 if x.dtype.is_complex else tv.zeros_like(x, dtype=tv.bool)


@function
def isposinf(x: ArrayLike, out: Tensor | None = None) -> Tensor:
    """Where `x` is positive infinity."""
    return into(out, _not_complex(x) == math.inf)


@function
def isneginf(x: ArrayLike, out: Tensor | None = None) -> Tensor:
    """Where `x` is negative infinity."""
    return into(out, _not_complex(x) == -math.inf)


def _compared(a: ArrayLike, b: ArrayLike) -> tuple[Tensor, Tensor]:
    """Both in one inexact dtype, so that their difference cannot wrap."""
    x, y = weak(a), weak(b)
    x = x if isinstance(y, Tensor) else tensor(x)
    dtype = tv.result_type(x, y, 1.0)
    return tensor(x, dtype), tensor(y, dtype)


@function
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Where `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    x, y = _compared(a, b)
    close: Tensor = (abs(x - y) <= abs(y) * weak(rtol) + weak(atol)) & tv.isfinite(y) | (x == y)
    return close | tv.isnan(x) & tv.isnan(y) if equal_nan else close


@function
def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds everywhere."""
    return tv.allclose(*_compared(a, b), weak(rtol), weak(atol), equal_nan)


@function
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether the shapes and all elements are equal."""
    x, y = tensor(a1), tensor(a2)
    if x.shape != y.shape:
        return False
    return bool(tv.all((x == y) | tv.isnan(x) & tv.isnan(y) if equal_nan else x == y))


@function
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    """Whether the shapes broadcast and all elements are then equal."""
    x, y = tensor(a1), tensor(a2)
    broadcasts = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1]))
    return broadcasts and bool(tv.all(x == y))


@function
def sinc(x: ArrayLike) -> Tensor:
    """`sin(pi * x) / (pi * x)`, and 1 at zero."""
    x = floating(x) * math.pi
    x = tv.where(x == 0, tv.finfo(x.dtype).eps, x)
    return tv.sin(x) / x


def _series(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """The polynomial with these coefficients, the constant first."""
    total = tv.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total *= x
        total += coefficient
    return total


@function
def i0(x: ArrayLike) -> Tensor:
    """The modified Bessel function of the first kind and order zero."""
    x = floating(_not_complex(x))
    size = abs(tensor(x, dtypes.widened(x.dtype)))
    is_near = size <= _I0_SWITCH
    near, far = tv.where(is_near, size, 0), tv.where(is_near, _I0_SWITCH, size)
    large = _series(_I0_FAR, _I0_SWITCH / far) * tv.exp(far) / tv.sqrt(far * math.tau)
    small = _series(_I0_NEAR, tv.square(near / _I0_SWITCH))
    return tensor(tv.where(is_near, small, large), x.dtype)
