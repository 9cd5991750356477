"""Roots, exponentials and logarithms. Integers become the smallest float that holds them."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

import math

from trivet.core.primitives import wide
from trivet.core.tensor import Operand, Tensor
from trivet.ops.elementwise.arithmetic import maximum
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.floats import LN2, power_of_two
from trivet.ops.elementwise.function import elementwise, floats, in_float32
from trivet.ops.elementwise.rounding import floor

__all__ = ["erf", "exp", "expm1", "log", "log1p", "log2", "log10", "logaddexp", "sqrt"]

# log10(2) in two terms, the first so short that its product with any exponent is exact.
_LOG10_2 = (1233 / 4096, 4.605038981195214e-06)


@elementwise(floats)
def sqrt(x: Tensor, /) -> Tensor:
    """The square root; NaN for a real number below zero.

    >>> tv.sqrt(tv.asarray([4.0, -1.0])).tolist()
    [2.0, nan]
    """


@elementwise(floats)
def exp(x: Tensor, /) -> Tensor:
    """e to the power `x`.

    >>> tv.exp(tv.asarray([0.0, -1000.0])).tolist()
    [1.0, 0.0]
    """


@elementwise(floats)
def expm1(x: Tensor, /) -> Tensor:
    """`exp(x) - 1`, accurate near zero.

    >>> tv.expm1(tv.asarray([1e-20])).tolist()
    [1e-20]
    """


@elementwise(floats)
def log(x: Tensor, /) -> Tensor:
    """The natural logarithm.

    >>> tv.log(tv.asarray([1.0, 0.0])).tolist()
    [0.0, -inf]
    """


@elementwise(floats)
def log1p(x: Tensor, /) -> Tensor:
    """`log(1 + x)`, accurate near zero.

    >>> tv.log1p(tv.asarray([1e-20])).tolist()
    [1e-20]
    """


@elementwise(floats)
def erf(x: Tensor, /) -> Tensor:
    """The error function.

    >>> tv.erf(tv.asarray([0.0, -10.0])).tolist()
    [0.0, -1.0]
    """


def _split_log(x: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest binary exponent and the logarithm of the rest, so that whole answers are hit."""
    x = wide(x)
    exponent = floor(log(where((x > 0) & (x < math.inf), x, 1)) / LN2 + 0.5)
    half = floor(exponent * 0.5)  # the whole power may be no float
    return exponent, log(x * power_of_two(-half) * power_of_two(half - exponent))


@elementwise(floats)
def log2(x: Tensor, /) -> Tensor:
    """The logarithm to base 2.

    >>> tv.log2(tv.asarray([8.0, 0.5])).tolist()
    [3.0, -1.0]
    """
    exponent, rest = _split_log(x)
    return exponent + rest / LN2


@elementwise(floats)
def log10(x: Tensor, /) -> Tensor:
    """The logarithm to base 10.

    >>> tv.log10(tv.asarray([1000.0, 1.0])).tolist()
    [3.0, 0.0]
    """
    exponent, rest = _split_log(x)
    return exponent * _LOG10_2[0] + (exponent * _LOG10_2[1] + rest * math.log10(math.e))


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    gap = abs(where(a == b, 0, a - b))  # equal infinities have no difference
    return maximum(a, b) + log1p(exp(-gap))


@elementwise(floats, in_float32(_logaddexp))
def logaddexp(x1: Operand, x2: Operand, /) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow.

    >>> tv.logaddexp(tv.asarray([1000.0, -math.inf]), 0.0).tolist()
    [1000.0, 0.0]
    """
