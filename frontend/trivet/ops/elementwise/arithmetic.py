"""Elementwise arithmetic. Integers wrap; floats round after each operation."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

import math

from trivet.core import primitives
from trivet.core.op import operation
from trivet.core.tensor import Operand, Tensor, scalar_like
from trivet.core.tracking import is_tracked
from trivet.ops.checks.arguments import check_tensor
from trivet.ops.checks.operands import promoted, settle
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.floats import bits_of, times_sign
from trivet.ops.elementwise.function import (
    FUNCTIONS,
    Elementwise,
    any_dtype,
    bools_as_numbers,
    elementwise,
    floats,
    numbers,
    quotients,
)
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError

__all__ = [
    "abs", "add", "clip", "copysign", "divide", "floor_divide", "maximum", "minimum", "multiply",
    "negative", "nextafter", "positive", "pow", "reciprocal", "remainder", "sign", "signbit",
    "square", "subtract",
]  # fmt: skip

_WHOLE_BOUNDS = (int, type(None))


def _clipped(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    if x.dtype.is_integer:  # in this form a backend can tell the result's range
        return minimum(maximum(x, low), high)
    x = where((x < low) | (low != low), low, x)
    return where((x > high) | (high != high), high, x)


FUNCTIONS["pow"] = Elementwise("pow", bools_as_numbers, "pow")
_pow = FUNCTIONS["pow"].of_two()
_clip = Elementwise("clip", any_dtype, _clipped)


@elementwise(any_dtype, on_bools="bitwise_or")
def add(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 + x2`.

    >>> tv.add(tv.asarray([1, 2]), 10).tolist()
    [11, 12]
    """


@elementwise(numbers)
def subtract(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 - x2`.

    >>> tv.subtract(10, tv.asarray([1, 2])).tolist()
    [9, 8]
    """


@elementwise(any_dtype, on_bools="bitwise_and")
def multiply(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 * x2`.

    >>> tv.multiply(tv.asarray([1, 2]), 0.5).tolist()
    [0.5, 1.0]
    """


@elementwise(quotients)
def divide(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 / x2`, which is a float for integers too.

    >>> tv.divide(tv.asarray([1, 2]), 4).tolist()
    [0.25, 0.5]
    """


@elementwise(bools_as_numbers)
def floor_divide(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 // x2`, rounded down. An integer zero divisor gives 0.

    >>> tv.floor_divide(tv.asarray([7, -7, 7]), tv.asarray([2, 2, 0])).tolist()
    [3, -4, 0]
    """


@elementwise(bools_as_numbers)
def remainder(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 % x2`, with the sign of `x2`. An integer zero divisor gives 0.

    >>> tv.remainder(tv.asarray([7, -7]), 3).tolist()
    [1, 2]
    """


@operation("positive_power")
def positive_power(a: Tensor, b: float) -> Tensor:
    """`pow` for a positive exponent, whose derivative has no special cases."""
    return _pow(a, b)


def pow(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 ** x2`. Between integer tensors, a negative power is truncated toward zero.

    >>> tv.pow(tv.asarray([2, 3]), 3).tolist()
    [8, 27]
    """
    if type(x1) is Tensor and isinstance(x2, (int, float)):
        dtype, own = x1._kind.dtype, type(x2)
        # These two are exact, as NumPy's are, and far cheaper than a power.
        if x2 == 2 and (dtype.is_inexact if own is float else own is int and not dtype.is_bool):
            return multiply(x1, x1)
        if dtype.is_float and own in (int, float) and x2 == -1:
            return divide(1, x1)
        if dtype.is_float and own in (int, float) and x2 > 0 and is_tracked(x1):
            return scalar_like(positive_power(x1, x2), x1)
        if not dtype.is_inexact and isinstance(x2, int) and x2 < 0:
            raise TrivetValueError(
                f"pow: {x1.dtype} cannot be raised to the negative power {x2}; cast it to a float"
            )
    return _pow(x1, x2)


@elementwise(any_dtype, on_bools="bitwise_or")
def maximum(x1: Operand, x2: Operand, /) -> Tensor:
    """The greater of each pair, or NaN if either is NaN.

    >>> tv.maximum(tv.asarray([-1, 2]), 0).tolist()
    [0, 2]
    """


@elementwise(any_dtype, on_bools="bitwise_and")
def minimum(x1: Operand, x2: Operand, /) -> Tensor:
    """The lesser of each pair, or NaN if either is NaN.

    >>> tv.minimum(tv.asarray([-1, 2]), 0).tolist()
    [-1, 0]
    """


@elementwise(numbers)
def negative(x: Tensor, /) -> Tensor:
    """`-x`.

    >>> tv.negative(tv.asarray([1, -2])).tolist()
    [-1, 2]
    """


@elementwise(numbers, "copy", on_complex="copy")
def positive(x: Tensor, /) -> Tensor:
    """`+x`: a copy.

    >>> tv.positive(tv.asarray([1, -2])).tolist()
    [1, -2]
    """


@elementwise(any_dtype, on_bools="copy", gives_real=True)
def abs(x: Tensor, /) -> Tensor:
    """The magnitude of each element.

    >>> tv.abs(tv.asarray([1, -2])).tolist()
    [1, 2]
    """


@elementwise(bools_as_numbers)
def square(x: Tensor, /) -> Tensor:
    """`x * x`.

    >>> tv.square(tv.asarray([3, -2])).tolist()
    [9, 4]
    """
    return x * x


@elementwise(quotients)
def reciprocal(x: Tensor, /) -> Tensor:
    """`1 / x`, which is a float for integers too.

    >>> tv.reciprocal(tv.asarray([2, -4])).tolist()
    [0.5, -0.25]
    """
    return 1 / x


@elementwise(numbers)
def sign(x: Tensor, /) -> Tensor:
    """-1, 0 or 1, and NaN for NaN. A complex number gives `x / abs(x)`, or 0.

    >>> tv.sign(tv.asarray([-3.0, 0.0, 2.0])).tolist()
    [-1.0, 0.0, 1.0]
    """
    rest = where(x > 0, 1, where(x == 0, 0, x))
    return rest if x.dtype.category == "unsigned" else where(x < 0, -1, rest)


@elementwise(floats, gives=dtypes.bool)
def signbit(x: Tensor, /) -> Tensor:
    """Whether the sign bit is set, as it is in -0.0.

    >>> tv.signbit(tv.asarray([-0.0, 0.0, -2.0])).tolist()
    [True, False, True]
    """
    return bits_of(x) < 0


def _copysign(a: Tensor, b: Tensor) -> Tensor:
    least, greatest = dtypes.SIGNED[a.dtype.bits].limits
    spliced = primitives.bitcast((bits_of(a) & greatest) | (bits_of(b) & least), a.dtype)
    # Bits have no derivative, and not every device negates a NaN.
    return where(a == a, where(signbit(a) ^ signbit(b), -a, a), spliced)


@elementwise(floats, _copysign)
def copysign(x1: Operand, x2: Operand, /) -> Tensor:
    """The magnitude of `x1` with the sign bit of `x2`.

    >>> tv.copysign(tv.asarray([1.0, -2.0]), -0.0).tolist()
    [-1.0, -2.0]
    """


def _nextafter(a: Tensor, b: Tensor) -> Tensor:
    bits = bits_of(where(a == 0, times_sign(abs(a), b), a))
    grows = (a == 0) | ((a < b) ^ (a < 0))
    neighbour = primitives.bitcast(where(grows, bits + 1, bits - 1), a.dtype)
    return where((a < b) | (a > b), neighbour, where(a == a, b, a))


@elementwise(floats, _nextafter)
def nextafter(x1: Operand, x2: Operand, /) -> Tensor:
    """The float next to `x1` in the direction of `x2`.

    >>> tv.nextafter(tv.asarray([0.0, 1.0]), 2.0).tolist()
    [5e-324, 1.0000000000000002]
    """


def clip(x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`x`, raised to `min` and then lowered to `max`. NaN in any of the three gives NaN.

    An element that equals a bound is kept, so a zero keeps its sign.

    >>> tv.clip(tv.asarray([-5, 2, 9]), 0, 4).tolist()
    [0, 2, 4]
    """
    if type(x) is Tensor and x._kind.dtype.is_inexact:
        return _clip(x, -math.inf if min is None else min, math.inf if max is None else max)
    check_tensor("clip", x)
    dtype = x._kind.dtype
    if type(min) is type(max) is float:
        return _clip(x, min, max)
    if type(min) not in _WHOLE_BOUNDS or type(max) not in _WHOLE_BOUNDS:
        others = [bound for bound in (min, max) if type(bound) not in _WHOLE_BOUNDS]
        dtype = promoted(settle("clip", [x, *others], x), x.device)
    least, greatest = (-math.inf, math.inf) if dtype.is_inexact else dtype.limits
    if dtype.is_bool:
        if type(min) is int or type(max) is int:
            return clip(primitives.cast(x, x.device.default_int), min, max)
        least, greatest = False, True
    # A Python integer that no element can pass need not fit the dtype.
    return _clip(
        x,
        least if min is None or (type(min) is int and min < least) else min,
        greatest if max is None or (type(max) is int and max > greatest) else max,
    )
