"""Exponentials, logarithms and their kin in plain arithmetic, so that all lanes work at once."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np

import trivet as tv
from trivet_numba.lanes.arithmetic import copysign, floor, integer_pow, sqrt
from trivet_numba.lanes.control import Variable, either, outlined, when
from trivet_numba.lanes.polynomials import PI, Polynomial, in_parts, multiply_add, series
from trivet_numba.lanes.values import SIGNED, Value, alike, float_bits, intrinsic, where

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_LN2_PARTS = {tv.float32: in_parts(_LN2, 15), tv.float64: in_parts(_LN2, 40)}
_LIMITS = {dtype: np.finfo(dtype.numpy) for dtype in _LN2_PARTS}

_EXP_TAIL = Polynomial(series(lambda n: math.factorial(n + 2)), -0.35, 0.35, (5, 11))
_ATANH_TAIL = Polynomial(series(lambda n: 2 * n + 3), 0, 0.0295, (3, 7))
_ATANH_LATER_TAIL = Polynomial(series(lambda n: 2 * n + 5), 0, 0.0295, (3, 8))


def nearest_whole(x: Value, factor: float) -> tuple[Value, Value]:
    """`x * factor` rounded, as a float and as an integer. It must be far below the precision."""
    shift = 1.5 * 2.0 ** _LIMITS[x.dtype].nmant  # floats of this size have no fraction
    shifted = multiply_add(x, factor, shift)
    return shifted - shift, shifted.view(SIGNED[x.dtype.bits]) - float_bits(shift, x.dtype)


def _power_of_two(exponent: Value, like: Value) -> Value:
    limits = _LIMITS[like.dtype]
    return ((exponent + (limits.maxexp - 1)) << limits.nmant).view(like.dtype)


def _reduced(x: Value) -> tuple[Value, Value]:
    """`n`, and a small `r` such that `exp(x) == 2**n * exp(r)`."""
    whole, exponent = nearest_whole(x, 1 / math.log(2))
    for part in _LN2_PARTS[x.dtype]:
        x = multiply_add(whole, -part, x)
    return exponent, x


def _exp_near_zero(x: Value) -> Value:
    return multiply_add(multiply_add(_EXP_TAIL(x), x, 1), x, 1)


def _short_of_overflow(x: Value) -> Value:
    """`x`, or if it is greater, one whose exponential is only just infinite."""
    greatest = (_LIMITS[x.dtype].maxexp + 0.25) * math.log(2)
    return where(x > greatest, greatest, x)


def _vanishes(x: Value) -> Value:
    limits = _LIMITS[x.dtype]
    return x < float(limits.minexp - limits.nmant - 1) * math.log(2)


def _exp_anywhere(x: Value, tail: Value | None = None) -> Value:
    """The exponential of `x` plus a `tail` that is too small to show in it."""
    # Going through the subnormals to reach zero is slow.
    exponent, rest = _reduced(where(_vanishes(x), 0, _short_of_overflow(x)))
    half = exponent >> 1  # the whole power may be no float
    power = _exp_near_zero(rest if tail is None else rest + tail) * _power_of_two(half, x)
    return where(_vanishes(x), 0, power * _power_of_two(exponent - half, x))


_outlined_exp = outlined(_exp_anywhere)


def exp(x: Value) -> Value:
    """Both ways give the same bits, so no lane's result depends on its neighbours."""
    limits = _LIMITS[x.dtype]

    def with_normal_result() -> Value:
        exponent, rest = _reduced(x)
        return (_exp_near_zero(rest).view(exponent.dtype) + (exponent << limits.nmant)).view(
            x.dtype
        )

    def otherwise() -> Value:
        zero = alike(x, 0)[1]  # as for masked scores
        return either(~_vanishes(x), lambda: _outlined_exp(x), lambda: zero, rarely=True)

    is_normal = abs(x) < float(-1 - limits.minexp) * math.log(2)
    return either(~is_normal, otherwise, with_normal_result)


def expm1(x: Value) -> Value:
    exponent, rest = _reduced(where(x < -40, -40, _short_of_overflow(x)))
    grown, half = multiply_add(rest * rest, _EXP_TAIL(rest), rest), _power_of_two(exponent - 1, x)
    return where(abs(x) < 2.0**-60, x, multiply_add(grown, half, half - 0.5) * 2)


def tanh(x: Value) -> Value:
    grown = expm1(where(abs(x) > 20, 20, abs(x)) * 2)
    return copysign(grown / (grown + 2), x)


def _split(x: Value) -> tuple[Value, Value]:
    """`n`, and `m` within a factor of `sqrt(2)` of 1, such that a positive `x == 2**n * m`."""
    limits = _LIMITS[x.dtype]
    is_subnormal = x < float(limits.smallest_normal)
    bits = where(is_subnormal, x * 2.0**limits.nmant, x).view(SIGNED[x.dtype.bits])
    exponent = (bits - float_bits(math.sqrt(0.5), x.dtype)) >> limits.nmant
    mantissa = (bits - (exponent << limits.nmant)).view(x.dtype)
    whole = exponent.to(tv.int32).to(x.dtype)
    return where(is_subnormal, whole - limits.nmant, whole), mantissa


def _unless_special(x: Value, logarithm: Value) -> Value:
    special = where(x == 0, -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), logarithm, special)


def log(x: Value, excess: Value | None = None) -> Value:
    """`excess` is a small term to add."""
    whole, mantissa = _split(x)
    high, low = _LN2_PARTS[x.dtype]
    # log(1 + f) == 2 * atanh(s), and 2 * s == f - s * f, whose first term is exact.
    f = mantissa - 1
    s = f / (mantissa + 1)
    small = whole * low if excess is None else multiply_add(whole, low, excess)
    small = multiply_add(s, multiply_add(s * s * 2, _ATANH_TAIL(s * s), -f), small)
    return _unless_special(x, multiply_add(whole, high, f + small))


def log1p(x: Value) -> Value:
    total = x + 1
    return where(total == 1, x, log(total, (x - (total - 1)) / total))


def _exact_sum(large: Value, small: Value) -> tuple[Value, Value]:
    total = large + small
    return total, small - (total - large)


def _exact_product(a: Value, b: Value | float) -> tuple[Value, Value]:
    product = a * b
    return product, intrinsic("fma", a, b, -product)


def _long_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a float in two parts, since a power multiplies its error by up to 700."""
    whole, mantissa = _split(x)
    f, total = mantissa - 1, mantissa + 1
    inverse = alike(x, 1)[1] / total
    s = f * inverse
    s_low = (intrinsic("fma", -s, total, f) - s * (mantissa - (total - 1))) * inverse
    square, square_low = _exact_product(s, s)
    cube, cube_low = _exact_product(square, s)
    cube_low += square_low * s + square * s_low * 3
    third, third_low = in_parts(Fraction(1, 3), _LIMITS[x.dtype].nmant + 1)
    term, low = _exact_product(cube, third)
    low += cube_low * third + cube * (third_low + square * _ATANH_LATER_TAIL(square))
    half, lost = _exact_sum(s, term)
    high, lost_later = _exact_sum(whole * _LN2_PARTS[x.dtype][0], half * 2)
    low = (lost + s_low + low) * 2 + (lost_later + whole * _LN2_PARTS[x.dtype][1])
    return _exact_sum(high, low)


@outlined
def _float_pow(x: Value, y: Value) -> Value:
    size = abs(x)
    high, low = _long_log(size)
    product, lost = _exact_product(high, y)
    tail = where(abs(product) < 1000, multiply_add(low, y, lost), 0)
    result = Variable(_exp_anywhere(product, tail))
    with when(~((x > 0) & (x < math.inf) & (abs(y) < math.inf))):
        limit = _unless_special(size, high) * y  # infinite or NaN, where it is used
        limit = where(limit < 0, 0, limit)
        power = where((size > 0) & (size < math.inf), result.value, limit)
        is_whole = floor(y) == y
        power = where(is_whole & (floor(y * 0.5) * 2 != y), copysign(power, x), power)
        power = where((x < 0) & (size < math.inf) & ~is_whole, math.nan, power)
        is_one = (y == 0) | (x == 1) | ((size == 1) & (abs(y) == math.inf))
        result.value = where(is_one, 1, power)
    return result.value


def pow(x: Value, y: Value) -> Value:
    if not x.dtype.is_float:
        return integer_pow(x, y)
    if not y.is_uniform:
        return _float_pow(x, y)
    return either(
        y == 0.5, lambda: where(x == -math.inf, -x, sqrt(x) + 0), lambda: _float_pow(x, y)
    )


_ERF_SERIES = series(lambda n: (-1) ** n * math.factorial(n) * (2 * n + 1), 200)


def _erf_over_x(square: Decimal) -> Decimal:
    return 2 * _ERF_SERIES(square) / (Decimal(PI.numerator) / PI.denominator).sqrt()


def _scaled_erfc(u: Decimal) -> Decimal:
    x = 2 * (1 + u) / (1 - u)
    return (1 - x * _erf_over_x(x * x)) * (x * x).exp()


_ERF_TAIL = Polynomial(lambda square: _erf_over_x(square) - 1, 0, 1, (7, 13))
_SCALED_ERFC = Polynomial(_scaled_erfc, -1 / 3, 1 / 2, (8, 16))


def erf(x: Value) -> Value:
    size = where(abs(x) > 6, 6, abs(x))  # where it rounds to 1
    square = size * size
    near = multiply_add(size, _ERF_TAIL(square), size)
    far = multiply_add(-exp(-square), _SCALED_ERFC((size - 2) / (size + 2)), 1)
    return copysign(where(size < 1, near, far), x)
