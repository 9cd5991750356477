"""Functions of floats in primitives, accurate from the subnormals to the greatest float.

Where a formula has two branches, each gets operands that are harmless where it is not chosen, so
that its derivative is right as well.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.function import Elementwise, floats
from trivet.types import dtypes
from trivet.types.scalars import exact_scalar

# The public functions of these names take complex numbers too, by formulas that build on this file.
floor, sqrt, exp, expm1, log, log1p, sin, cos = (
    Elementwise(name, floats, name).of_one()
    for name in ("floor", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos")
)
atan2, maximum, minimum = (
    Elementwise(name, floats, name).of_two() for name in ("atan2", "maximum", "minimum")
)

LN2 = math.log(2)
# Past this size, 1 is lost beside the square, even in float64.
LARGE = 2.0**28
# Past this, `exp(-x)` is lost beside `exp(x)`.
ONE_SIDED = 20.0
# log10(2) in two terms, the first so short that its product with any exponent is exact.
_LOG10_2 = (1233 / 4096, 4.605038981195214e-06)


def in_float32(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`formula` with half types widened, so that only its result is rounded to them."""
    return lambda *operands: formula(*[primitives.wide(x) for x in operands])


def constant(value: float, like: Tensor) -> Tensor:
    return primitives.full((), exact_scalar("full", value, like.dtype), like._kind)


def greatest_exponent(x: Tensor) -> int:
    """Of float32 or float64."""
    return 127 if x.dtype is dtypes.float32 else 1023


def is_finite(x: Tensor) -> Tensor:
    return abs(x) < math.inf


def is_infinite(x: Tensor) -> Tensor:
    return abs(x) == math.inf


# Signs and neighbours


def _bits(x: Tensor) -> Tensor:
    return primitives.bitcast(x, dtypes.SIGNED[x.dtype.bits])


def signbit(x: Tensor) -> Tensor:
    return _bits(x) < 0


def times_sign(x: Tensor, of: Tensor) -> Tensor:
    return where(signbit(of), -x, x)


def copysign(x: Tensor, y: Tensor) -> Tensor:
    least, greatest = dtypes.SIGNED[x.dtype.bits].limits
    spliced = primitives.bitcast((_bits(x) & greatest) | (_bits(y) & least), x.dtype)
    # Bits have no derivative, and not every device negates a NaN.
    return where(x == x, where(signbit(x) ^ signbit(y), -x, x), spliced)


def sign(x: Tensor) -> Tensor:
    rest = where(x > 0, 1, where(x == 0, 0, x))
    return rest if x.dtype.category == "unsigned" else where(x < 0, -1, rest)


def nextafter(x: Tensor, y: Tensor) -> Tensor:
    bits = _bits(where(x == 0, times_sign(abs(x), y), x))
    grows = (x == 0) | ((x < y) ^ (x < 0))
    neighbour = primitives.bitcast(where(grows, bits + 1, bits - 1), x.dtype)
    return where((x < y) | (x > y), neighbour, where(x == x, y, x))


def _odd(of_size: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Extend a formula to negative numbers. Through `abs`, its slope at zero would be lost."""
    return functools.wraps(of_size)(lambda x: times_sign(of_size(times_sign(x, x)), x))


# Rounding


def ceil(x: Tensor) -> Tensor:
    return -floor(-x)


trunc = _odd(floor)


@_odd
def round(x: Tensor) -> Tensor:
    below = floor(x)
    fraction, is_odd = x - below, floor(below * 0.5) * 2 < below
    return where((fraction > 0.5) | ((fraction == 0.5) & is_odd), below + 1, below)


# Circular functions


def tan(x: Tensor) -> Tensor:
    return sin(x) / cos(x)


def _other_leg(x: Tensor) -> Tensor:
    return sqrt((1 - x) * (1 + x))


def asin(x: Tensor) -> Tensor:
    return atan2(x, _other_leg(x))


def acos(x: Tensor) -> Tensor:
    return atan2(_other_leg(x), x)


def atan(x: Tensor) -> Tensor:
    return atan2(x, 1)


def squaring_scale(x: Tensor, y: Tensor) -> Tensor:
    """A power of four that brings the greater of `x` and `y` to where its square is normal."""
    size, edge = maximum(abs(x), abs(y)), 2.0 ** (greatest_exponent(x) // 3)
    factor = 4.0 ** (greatest_exponent(x) * 7 // 20)
    return where(size > edge, 1 / factor, where(size < 1 / edge, factor, constant(1.0, x)))


def hypot(x: Tensor, y: Tensor) -> Tensor:
    scale = squaring_scale(x, y)
    a, b = x * scale, y * scale
    squares = a * a + b * b
    length = where(squares == 0, 0, sqrt(where(squares == 0, 1, squares))) / scale
    return where(is_infinite(x) | is_infinite(y), math.inf, length)


# Hyperbolic functions


def _half_exp(x: Tensor) -> Tensor:
    """Finite for a little longer than `exp(x)` is."""
    return exp(x - 1) * (math.e / 2)


@_odd
def sinh(x: Tensor) -> Tensor:
    is_large = x > ONE_SIDED
    grown = expm1(where(is_large, 0, x))
    return where(is_large, _half_exp(x), (grown + grown / (grown + 1)) * 0.5)


def cosh(x: Tensor) -> Tensor:
    size = abs(x)
    is_large = size > ONE_SIDED
    grown = exp(where(is_large, 0, size))
    return where(is_large, _half_exp(size), (grown + 1 / grown) * 0.5)


@_odd
def asinh(x: Tensor) -> Tensor:
    is_large = x > LARGE
    small = where(is_large, 0, x)
    square = small * small
    grown = log1p(where(is_large, x - 1, small + square / (1 + sqrt(1 + square))))
    return where(is_large, grown + LN2, grown)


def acosh(x: Tensor) -> Tensor:
    is_large = x > LARGE
    excess = where(is_large, 2, x) - 1
    grown = log1p(where(is_large, x - 1, excess + sqrt(excess) * sqrt(excess + 2)))
    return where(is_large, grown + LN2, grown)


@_odd
def atanh(x: Tensor) -> Tensor:
    return log1p(2 * x / (1 - x)) * 0.5


# Logarithms


def power_of_two(exponent: Tensor) -> Tensor:
    bits, bias = exponent.dtype.bits, greatest_exponent(exponent)
    biased = primitives.cast(exponent, dtypes.SIGNED[bits]) + bias
    return primitives.bitcast(biased << (bits - 2 - bias.bit_length()), exponent.dtype)


def _split_log(x: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest binary exponent and the logarithm of the rest, so that whole answers are hit."""
    exponent = floor(log(where((x > 0) & (x < math.inf), x, 1)) / LN2 + 0.5)
    half = floor(exponent * 0.5)  # the whole power may be no float
    return exponent, log(x * power_of_two(-half) * power_of_two(half - exponent))


def log2(x: Tensor) -> Tensor:
    exponent, rest = _split_log(x)
    return exponent + rest / LN2


def log10(x: Tensor) -> Tensor:
    exponent, rest = _split_log(x)
    return exponent * _LOG10_2[0] + (exponent * _LOG10_2[1] + rest * math.log10(math.e))


def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    gap = abs(where(x == y, 0, x - y))  # equal infinities have no difference
    return maximum(x, y) + log1p(exp(-gap))
