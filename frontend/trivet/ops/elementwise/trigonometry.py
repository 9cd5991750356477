"""Circular and hyperbolic functions. Integers become the smallest float that holds them."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

import math

from trivet.core.tensor import Operand, Tensor
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import isinf
from trivet.ops.elementwise.floats import LARGE, LN2, ONE_SIDED, odd
from trivet.ops.elementwise.function import elementwise, floats, in_float32
from trivet.ops.elementwise.mathematics import exp, expm1, log1p, sqrt
from trivet.ops.elementwise.scaling import squaring_scale

__all__ = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "hypot", "sin",
    "sinh", "tan", "tanh",
]  # fmt: skip


@elementwise(floats)
def sin(x: Tensor, /) -> Tensor:
    """The sine of radians.

    >>> tv.sin(tv.asarray([0.0, math.pi / 2])).tolist()
    [0.0, 1.0]
    """


@elementwise(floats)
def cos(x: Tensor, /) -> Tensor:
    """The cosine of radians.

    >>> tv.cos(tv.asarray([0.0, math.pi])).tolist()
    [1.0, -1.0]
    """


@elementwise(floats)
@in_float32
def tan(x: Tensor, /) -> Tensor:
    """The tangent of radians.

    >>> tv.tan(tv.asarray([0.0, 1e-20])).tolist()
    [0.0, 1e-20]
    """
    return sin(x) / cos(x)


@elementwise(floats)
@in_float32
def asin(x: Tensor, /) -> Tensor:
    """The inverse sine, from -pi/2 to pi/2; NaN for a real number beyond 1 or -1.

    >>> tv.asin(tv.asarray([0.0, 1.0])).tolist()
    [0.0, 1.5707963267948966]
    """
    return atan2(x, sqrt((1 - x) * (1 + x)))


@elementwise(floats)
@in_float32
def acos(x: Tensor, /) -> Tensor:
    """The inverse cosine, from 0 to pi; NaN for a real number beyond 1 or -1.

    >>> tv.acos(tv.asarray([1.0, -1.0])).tolist()
    [0.0, 3.141592653589793]
    """
    return atan2(sqrt((1 - x) * (1 + x)), x)


@elementwise(floats)
@in_float32
def atan(x: Tensor, /) -> Tensor:
    """The inverse tangent, from -pi/2 to pi/2.

    >>> tv.atan(tv.asarray([0.0, math.inf])).tolist()
    [0.0, 1.5707963267948966]
    """
    return atan2(x, 1)


@elementwise(floats)
def atan2(x1: Operand, x2: Operand, /) -> Tensor:
    """The angle of the point `(x2, x1)`, from -pi to pi.

    >>> tv.atan2(tv.asarray([0.0]), -1.0).tolist()
    [3.141592653589793]
    """


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    scale = squaring_scale(a, b)
    x, y = a * scale, b * scale
    squares = x * x + y * y
    length = where(squares == 0, 0, sqrt(where(squares == 0, 1, squares))) / scale
    return where(isinf(a) | isinf(b), math.inf, length)


@elementwise(floats, in_float32(_hypot))
def hypot(x1: Operand, x2: Operand, /) -> Tensor:
    """`sqrt(x1**2 + x2**2)`, without overflow or underflow on the way.

    >>> tv.hypot(tv.asarray([3.0, 1e300]), 4.0).tolist()
    [5.0, 1e+300]
    """


def _half_exp(x: Tensor) -> Tensor:
    """Finite for a little longer than `exp(x)` is."""
    return exp(x - 1) * (math.e / 2)


@elementwise(floats)
@in_float32
@odd
def sinh(x: Tensor, /) -> Tensor:
    """The hyperbolic sine.

    >>> tv.sinh(tv.asarray([1e-20, -1000.0])).tolist()
    [1e-20, -inf]
    """
    is_large = x > ONE_SIDED
    grown = expm1(where(is_large, 0, x))
    return where(is_large, _half_exp(x), (grown + grown / (grown + 1)) * 0.5)


@elementwise(floats)
@in_float32
def cosh(x: Tensor, /) -> Tensor:
    """The hyperbolic cosine.

    >>> tv.cosh(tv.asarray([0.0, -1000.0])).tolist()
    [1.0, inf]
    """
    size = abs(x)
    is_large = size > ONE_SIDED
    grown = exp(where(is_large, 0, size))
    return where(is_large, _half_exp(size), (grown + 1 / grown) * 0.5)


@elementwise(floats)
def tanh(x: Tensor, /) -> Tensor:
    """The hyperbolic tangent.

    >>> tv.tanh(tv.asarray([0.0, 100.0])).tolist()
    [0.0, 1.0]
    """


@elementwise(floats)
@in_float32
@odd
def asinh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic sine.

    >>> tv.asinh(tv.asarray([1e-20, -math.inf])).tolist()
    [1e-20, -inf]
    """
    is_large = x > LARGE
    small = where(is_large, 0, x)
    square = small * small
    grown = log1p(where(is_large, x - 1, small + square / (1 + sqrt(1 + square))))
    return where(is_large, grown + LN2, grown)


@elementwise(floats)
@in_float32
def acosh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic cosine; NaN for a real number below 1.

    >>> tv.acosh(tv.asarray([1.0, 0.0])).tolist()
    [0.0, nan]
    """
    is_large = x > LARGE
    excess = where(is_large, 2, x) - 1
    grown = log1p(where(is_large, x - 1, excess + sqrt(excess) * sqrt(excess + 2)))
    return where(is_large, grown + LN2, grown)


@elementwise(floats)
@in_float32
@odd
def atanh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic tangent; NaN for a real number beyond 1 or -1.

    >>> tv.atanh(tv.asarray([0.0, 1.0])).tolist()
    [0.0, inf]
    """
    return log1p(2 * x / (1 - x)) * 0.5
