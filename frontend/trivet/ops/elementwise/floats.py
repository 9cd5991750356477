"""Limits, signs and bits of floats, on which the formulas of other functions build.

Those formulas are accurate from the subnormals to the greatest float. Where one has two branches,
each gets operands that are harmless where it is not chosen, so that its derivative is right too.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.elementwise.choice import where
from trivet.types import dtypes
from trivet.types.scalars import exact_scalar

LN2 = math.log(2)
# Past this size, 1 is lost beside the square, even in float64.
LARGE = 2.0**28
# Past this, `exp(-x)` is lost beside `exp(x)`.
ONE_SIDED = 20.0


def constant(value: float, like: Tensor) -> Tensor:
    return primitives.full((), exact_scalar("full", value, like.dtype), like._kind)


def greatest_exponent(x: Tensor) -> int:
    """Of float32 or float64."""
    return 127 if x.dtype is dtypes.float32 else 1023


def bits_of(x: Tensor) -> Tensor:
    return primitives.bitcast(x, dtypes.SIGNED[x.dtype.bits])


def times_sign(x: Tensor, of: Tensor) -> Tensor:
    return where(bits_of(of) < 0, -x, x)


def power_of_two(exponent: Tensor) -> Tensor:
    bits, bias = exponent.dtype.bits, greatest_exponent(exponent)
    biased = primitives.cast(exponent, dtypes.SIGNED[bits]) + bias
    return primitives.bitcast(biased << (bits - 2 - bias.bit_length()), exponent.dtype)


def odd(of_size: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Extend a formula to negative numbers. Through `abs`, its slope at zero would be lost."""
    return functools.wraps(of_size)(lambda x: times_sign(of_size(times_sign(x, x)), x))
