"""Exact scaling by powers of two, which keeps the steps of a formula within the range of floats.

Operands are float32 or float64. Exponents are whole numbers of the same dtype, and constants to
every gradient.
"""

from __future__ import annotations

import math

from trivet.core.tensor import Tensor
from trivet.core.tracking import untracked
from trivet.ops.elementwise.arithmetic import maximum, minimum
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.floats import LN2, constant, greatest_exponent, power_of_two
from trivet.ops.elementwise.mathematics import log
from trivet.ops.elementwise.rounding import floor


def magnitude(x: Tensor) -> Tensor:
    """`log2(abs(x))`, roughly. It is 0 for a zero and for what is not finite."""
    size = abs(untracked(x))
    return log(where((size > 0) & (size < math.inf), size, 1)) / LN2


def nearest_whole(x: Tensor) -> Tensor:
    return floor(x + 0.5)


def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """`x * 2 ** exponent` in two steps, since the whole power may be no float."""
    limit = 2 * (greatest_exponent(x) - 1)
    exponent = minimum(maximum(exponent, -limit), limit)
    half = floor(exponent * 0.5)
    return x * power_of_two(half) * power_of_two(exponent - half)


def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """A mantissa near 1 in size, and the exponent with which `ldexp` makes `x` of it."""
    exponent = nearest_whole(magnitude(x))
    return ldexp(x, -exponent), exponent


def squaring_scale(x: Tensor, y: Tensor) -> Tensor:
    """A power of four that brings the greater of `x` and `y` to where its square is normal."""
    size, edge = maximum(abs(x), abs(y)), 2.0 ** (greatest_exponent(x) // 3)
    factor = 4.0 ** (greatest_exponent(x) * 7 // 20)
    return where(size > edge, 1 / factor, where(size < 1 / edge, factor, constant(1.0, x)))
