"""Elementwise arithmetic. Integers wrap; floats round after each operation."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.errors import TrivetValueError
from trivet.core.tensor import Operand, Tensor
from trivet.ops.elementwise import (
    Function,
    any_dtype,
    binary,
    bools_as_numbers,
    numbers,
    quotients,
    unary,
)

__all__ = [
    "abs", "add", "divide", "floor_divide", "maximum", "minimum", "multiply", "negative",
    "positive", "pow", "remainder", "square", "subtract",
]  # fmt: skip

_add = binary(Function("add", any_dtype, "add", on_bools="bitwise_or"))
_subtract = binary(Function("subtract", numbers, "subtract"))
_multiply = binary(Function("multiply", any_dtype, "multiply", on_bools="bitwise_and"))
_divide = binary(Function("divide", quotients, "divide"))
_floor_divide = binary(Function("floor_divide", bools_as_numbers, "floor_divide"))
_remainder = binary(Function("remainder", bools_as_numbers, "remainder"))
_pow = binary(Function("pow", bools_as_numbers, "pow"))
_maximum = binary(Function("maximum", any_dtype, "maximum", on_bools="bitwise_or"))
_minimum = binary(Function("minimum", any_dtype, "minimum", on_bools="bitwise_and"))
_negative = unary(Function("negative", numbers, "negative"))
_positive = unary(Function("positive", numbers, primitives.copy))
_abs = unary(Function("abs", any_dtype, "abs", on_bools=primitives.copy))
_square = unary(Function("square", bools_as_numbers, lambda x: x * x))


def add(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 + x2`.

    >>> tv.add(tv.asarray([1, 2]), 10).tolist()
    [11, 12]
    """
    return _add(x1, x2)


def subtract(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 - x2`.

    >>> tv.subtract(10, tv.asarray([1, 2])).tolist()
    [9, 8]
    """
    return _subtract(x1, x2)


def multiply(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 * x2`.

    >>> tv.multiply(tv.asarray([1, 2]), 0.5).tolist()
    [0.5, 1.0]
    """
    return _multiply(x1, x2)


def divide(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 / x2`, which is a float for integers too.

    >>> tv.divide(tv.asarray([1, 2]), 4).tolist()
    [0.25, 0.5]
    """
    return _divide(x1, x2)


def floor_divide(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 // x2`, rounded down. An integer zero divisor gives 0.

    >>> tv.floor_divide(tv.asarray([7, -7, 7]), tv.asarray([2, 2, 0])).tolist()
    [3, -4, 0]
    """
    return _floor_divide(x1, x2)


def remainder(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 % x2`, with the sign of `x2`. An integer zero divisor gives 0.

    >>> tv.remainder(tv.asarray([7, -7]), 3).tolist()
    [1, 2]
    """
    return _remainder(x1, x2)


def pow(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 ** x2`. Between integer tensors, a negative power is truncated toward zero.

    >>> tv.pow(tv.asarray([2, 3]), 3).tolist()
    [8, 27]
    """
    if type(x1) is Tensor and isinstance(x2, int | float):
        if x1._kind.dtype.is_float:
            if x2 == 2 and type(x2) in (int, float):
                return _multiply(x1, x1)  # exact, as NumPy's is, and far cheaper than a power
        elif isinstance(x2, int) and x2 < 0:
            raise TrivetValueError(
                f"pow: {x1.dtype} cannot be raised to the negative power {x2}; cast it to a float"
            )
    return _pow(x1, x2)


def maximum(x1: Operand, x2: Operand, /) -> Tensor:
    """The greater of each pair, or NaN if either is NaN.

    >>> tv.maximum(tv.asarray([-1, 2]), 0).tolist()
    [0, 2]
    """
    return _maximum(x1, x2)


def minimum(x1: Operand, x2: Operand, /) -> Tensor:
    """The lesser of each pair, or NaN if either is NaN.

    >>> tv.minimum(tv.asarray([-1, 2]), 0).tolist()
    [-1, 0]
    """
    return _minimum(x1, x2)


def negative(x: Tensor, /) -> Tensor:
    """`-x`.

    >>> tv.negative(tv.asarray([1, -2])).tolist()
    [-1, 2]
    """
    return _negative(x)


def positive(x: Tensor, /) -> Tensor:
    """`+x`: a copy.

    >>> tv.positive(tv.asarray([1, -2])).tolist()
    [1, -2]
    """
    return _positive(x)


def abs(x: Tensor, /) -> Tensor:
    """The magnitude of each element.

    >>> tv.abs(tv.asarray([1, -2])).tolist()
    [1, 2]
    """
    return _abs(x)


def square(x: Tensor, /) -> Tensor:
    """`x * x`.

    >>> tv.square(tv.asarray([3, -2])).tolist()
    [9, 4]
    """
    return _square(x)
