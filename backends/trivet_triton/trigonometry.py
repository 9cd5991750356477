"""`sin`, `cos` and `atan2` for generated kernels, within 2 ulps in float32.

Those of libdevice branch at each element, so a formula with a few of them falls behind memory.
The polynomials are minimax fits of the relative error.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from trivet_triton.folds import either

_ROUNDER = tl.constexpr(1.5 * 2**23)  # adding it leaves the nearest whole number in the low bits
_LARGEST_ANGLE = tl.constexpr(2.0**16)  # for which three floats hold enough digits of pi


@triton.jit
def _by_polynomial(x: tl.tensor, quarter_turns: tl.constexpr) -> tl.tensor:
    rounded = tl.fma(x, 0.63661975, _ROUNDER)
    quadrant = rounded.to(tl.int32, bitcast=True) + quarter_turns
    turns = rounded - _ROUNDER
    # These three add up to pi / 2. They have one sign, which keeps that of a zero.
    rest = tl.fma(turns, -1.570796251296997, x)
    rest = tl.fma(turns, -7.549789415861596e-08, rest)
    rest = tl.fma(turns, -5.390302953474238e-15, rest)
    square = rest * rest
    odd = tl.fma(tl.fma(square, -0.0001950554, 0.008332095), square, -0.16666654)
    near_sine = tl.fma(tl.fma(square, rest, 0.0), odd, rest)
    even = tl.fma(tl.fma(square, 2.441208e-05, -0.001388713), square, 0.04166664)
    near_cosine = tl.fma(tl.fma(even, square, -0.5), square, 1.0)
    value = tl.where((quadrant & 1) != 0, near_cosine, near_sine)
    return tl.where((quadrant & 2) != 0, value * -1.0, value)


@triton.jit
def _by_library(x: tl.tensor, quarter_turns: tl.constexpr) -> tl.tensor:
    return libdevice.cos(x) if quarter_turns else libdevice.sin(x)


@triton.jit
def sine(x: tl.tensor, quarter_turns: tl.constexpr) -> tl.tensor:
    """With a quarter turn it is the cosine. Only a tile with a huge angle takes the slow way."""
    if x.dtype == tl.float64:
        value = _by_library(x, quarter_turns)
    else:
        value, is_large = _by_polynomial(x, quarter_turns), tl.abs(x) > _LARGEST_ANGLE
        if tl.reduce(is_large, None, either):
            value = tl.where(is_large, _by_library(x, quarter_turns), value)
    return value


@triton.jit
def atan2(y: tl.tensor, x: tl.tensor) -> tl.tensor:
    y, x = tl.broadcast(y, x)
    if x.dtype == tl.float64:
        angle = libdevice.atan2(y, x)
    else:
        is_steep = tl.abs(y) > tl.abs(x)
        low, high = tl.abs(tl.where(is_steep, x, y)), tl.abs(tl.where(is_steep, y, x))
        # Two zeros lie on the axis, and two infinities on the diagonal.
        ratio = tl.where(low == high, tl.where(high == 0, 0.0, 1.0), tl.div_rn(low, high))
        square = ratio * ratio
        odd = tl.fma(tl.fma(square, 0.0029203598, -0.01636652), square, 0.043209426)
        odd = tl.fma(tl.fma(odd, square, -0.075519934), square, 0.10665893)
        odd = tl.fma(tl.fma(odd, square, -0.14211024), square, 0.19993769)
        angle = tl.fma(tl.fma(odd, square, -0.33333153) * square, ratio, ratio)
        angle = tl.where(is_steep, 1.5707964 - angle, angle)
        angle = tl.where(x.to(tl.int32, bitcast=True) < 0, 3.1415927 - angle, angle)
        angle = libdevice.copysign(angle, y)
    return angle
