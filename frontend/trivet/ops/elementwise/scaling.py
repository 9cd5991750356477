"""Exact scaling by powers of two, which keeps the steps of a formula within the range of floats.

Operands are float32 or float64. Exponents are whole numbers of the same dtype, and constants to
every gradient.
"""

from __future__ import annotations

import math

from trivet.core.tensor import Tensor
from trivet.core.tracking import untracked
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.real_formulas import (
    LN2,
    floor,
    greatest_exponent,
    log,
    maximum,
    minimum,
    power_of_two,
)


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
