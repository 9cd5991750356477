"""Sine, cosine and arctangent in plain arithmetic, so that all lanes work at once."""

from __future__ import annotations

import math

import trivet as tv
from trivet_numba.lanes.arithmetic import copysign, lane_by_lane
from trivet_numba.lanes.control import Variable, outlined, when
from trivet_numba.lanes.exponentials import nearest_whole
from trivet_numba.lanes.polynomials import PI, Polynomial, in_parts, multiply_add, series
from trivet_numba.lanes.values import SIGNED, Value, intrinsic, where

_FAR = {tv.float32: 2.0**17, tv.float64: 2.0**40}  # up to here, three floats hold enough of pi
_RIGHT_ANGLE_PARTS = {tv.float32: in_parts(PI / 2, 24, 24), tv.float64: in_parts(PI / 2, 53, 53)}

_SIN_TAIL = Polynomial(series(lambda n: -((-1) ** n) * math.factorial(2 * n + 3)), 0, 0.63, (3, 6))
_COS_TAIL = Polynomial(series(lambda n: -((-1) ** n) * math.factorial(2 * n + 2)), 0, 0.63, (4, 7))
_ATAN_TAIL = Polynomial(series(lambda n: -((-1) ** n) * (2 * n + 3)), 0, 0.172, (5, 11))


def _sine(x: Value, right_angles: int) -> Value:
    """The sine of `x` plus so many right angles."""
    whole, quadrant = nearest_whole(x, 2 / math.pi)
    for part in _RIGHT_ANGLE_PARTS[x.dtype]:
        x = intrinsic("fma", whole, -part, x)
    quadrant, square = quadrant + right_angles, x * x
    sine = multiply_add(x * square, _SIN_TAIL(square), x)
    size = where((quadrant & 1) == 0, sine, multiply_add(square, _COS_TAIL(square), 1))
    return (size.view(quadrant.dtype) ^ ((quadrant >> 1) << x.dtype.bits - 1)).view(x.dtype)


@outlined
def _library_sin(x: Value) -> Value:
    return lane_by_lane(lambda one: intrinsic("sin", one), x)


@outlined
def _library_cos(x: Value) -> Value:
    return lane_by_lane(lambda one: intrinsic("cos", one), x)


def sin(x: Value) -> Value:
    result, is_far = Variable(where(x == 0, x, _sine(x, 0))), abs(x) > _FAR[x.dtype]
    with when(is_far, rarely=True):
        result.value = where(is_far, _library_sin(x), result.value)
    return result.value


def cos(x: Value) -> Value:
    result, is_far = Variable(_sine(x, 1)), abs(x) > _FAR[x.dtype]
    with when(is_far, rarely=True):
        result.value = where(is_far, _library_cos(x), result.value)
    return result.value


def atan2(y: Value, x: Value) -> Value:
    is_steep = abs(y) > abs(x)
    short, long = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    # Their sum must not overflow, and the test below must not round as subnormals do.
    scale = where(short > 1, 0.25, where(long < 1, 2.0**60, where(long == long, 1, long)))
    short, long = short * scale, long * scale
    is_diagonal = (short * (1 + math.sqrt(2)) >= long) & (short > 0)
    slope = where(is_diagonal, short - long, short) / where(is_diagonal, short + long, long)
    slope = where(short == long, 0, slope)  # also two zeros, or two infinities
    angle = multiply_add(slope * slope * slope, _ATAN_TAIL(slope * slope), slope)
    high, low = in_parts(PI / 4, 20)
    angle = where(is_diagonal, angle + low + high, angle)
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return copysign(where(x.view(SIGNED[x.dtype.bits]) < 0, math.pi - angle, angle), y)
