"""Elementwise logic on truth values and on bits."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from trivet.core.tensor import Operand, Tensor
from trivet.ops.elementwise.function import bits, elementwise, integers, truth

__all__ = [
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "logical_and", "logical_not", "logical_or", "logical_xor",
]  # fmt: skip


@elementwise(truth, "bitwise_and")
def logical_and(x1: Operand, x2: Operand, /) -> Tensor:
    """Whether both are nonzero.

    >>> tv.logical_and(tv.asarray([0, 2]), True).tolist()
    [False, True]
    """


@elementwise(truth, "bitwise_or")
def logical_or(x1: Operand, x2: Operand, /) -> Tensor:
    """Whether either is nonzero.

    >>> tv.logical_or(tv.asarray([0, 2]), False).tolist()
    [False, True]
    """


@elementwise(truth, "bitwise_xor")
def logical_xor(x1: Operand, x2: Operand, /) -> Tensor:
    """Whether exactly one is nonzero.

    >>> tv.logical_xor(tv.asarray([0, 2]), True).tolist()
    [True, False]
    """


@elementwise(truth)
def logical_not(x: Tensor, /) -> Tensor:
    """Whether each element is zero.

    >>> tv.logical_not(tv.asarray([0, 2])).tolist()
    [True, False]
    """
    return x ^ True


@elementwise(bits)
def bitwise_and(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 & x2`.

    >>> tv.bitwise_and(tv.asarray([5, 6]), 3).tolist()
    [1, 2]
    """


@elementwise(bits)
def bitwise_or(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 | x2`.

    >>> tv.bitwise_or(tv.asarray([4, 8]), 1).tolist()
    [5, 9]
    """


@elementwise(bits)
def bitwise_xor(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 ^ x2`.

    >>> tv.bitwise_xor(tv.asarray([5, 6]), 3).tolist()
    [6, 5]
    """


@elementwise(bits)
def bitwise_invert(x: Tensor, /) -> Tensor:
    """`~x`.

    >>> tv.bitwise_invert(tv.asarray([0, 5])).tolist()
    [-1, -6]
    """
    if x.dtype.is_bool:
        return x ^ True
    return x ^ (-1 if x.dtype.category == "signed" else x.dtype.limits[1])


@elementwise(integers)
def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 << x2`. A count that is negative or past the width gives 0.

    >>> tv.bitwise_left_shift(1, tv.asarray([3, 64])).tolist()
    [8, 0]
    """


@elementwise(integers)
def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 >> x2`, keeping the sign. A count out of range shifts every bit out.

    >>> tv.bitwise_right_shift(tv.asarray([8, -8]), 2).tolist()
    [2, -2]
    """
