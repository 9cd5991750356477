"""Elementwise logic on truth values and on bits."""

from __future__ import annotations

from typing import Any, overload

from trivet.core.tensor import Operand, Tensor
from trivet.ops.checks.arguments import check_ndim
from trivet.ops.elementwise.choice import choose
from trivet.ops.elementwise.function import (
    Function,
    binary,
    bits,
    integers,
    truth,
    unary,
)

__all__ = [
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "logical_and", "logical_not", "logical_or", "logical_xor", "where",
]  # fmt: skip


def _flip_bits(x: Tensor) -> Tensor:
    if x.dtype.is_bool:
        return x ^ True
    return x ^ (-1 if x.dtype.category == "signed" else x.dtype.limits[1])


_logical_and = binary(Function("logical_and", truth, "bitwise_and"))
_logical_or = binary(Function("logical_or", truth, "bitwise_or"))
_logical_xor = binary(Function("logical_xor", truth, "bitwise_xor"))
_logical_not = unary(Function("logical_not", truth, _flip_bits))
_bitwise_and = binary(Function("bitwise_and", bits, "bitwise_and"))
_bitwise_or = binary(Function("bitwise_or", bits, "bitwise_or"))
_bitwise_xor = binary(Function("bitwise_xor", bits, "bitwise_xor"))
_bitwise_invert = unary(Function("bitwise_invert", bits, _flip_bits))
_bitwise_left_shift = binary(Function("bitwise_left_shift", integers, "bitwise_left_shift"))
_bitwise_right_shift = binary(Function("bitwise_right_shift", integers, "bitwise_right_shift"))


@overload
def where(condition: Operand, x1: Operand, x2: Operand, /) -> Tensor: ...
@overload
def where(condition: Tensor, /) -> tuple[Tensor, ...]: ...
def where(condition: Any, x1: Any = None, x2: Any = None, /) -> Tensor | tuple[Tensor, ...]:
    """`x1` where `condition` is true, and `x2` elsewhere. Without them it is `nonzero`.

    >>> x = tv.asarray([-1.0, 2.0])
    >>> tv.where(x > 0, x, 0).tolist()
    [0.0, 2.0]
    """
    if x1 is None and x2 is None:
        from trivet.ops.reduce.searching import nonzero  # which is built on this module

        check_ndim("where", condition, 1)
        return nonzero(condition)
    return choose(condition, x1, x2)


def logical_and(x1: Operand, x2: Operand, /) -> Tensor:
    """Whether both are nonzero.

    >>> tv.logical_and(tv.asarray([0, 2]), True).tolist()
    [False, True]
    """
    return _logical_and(x1, x2)


def logical_or(x1: Operand, x2: Operand, /) -> Tensor:
    """Whether either is nonzero.

    >>> tv.logical_or(tv.asarray([0, 2]), False).tolist()
    [False, True]
    """
    return _logical_or(x1, x2)


def logical_xor(x1: Operand, x2: Operand, /) -> Tensor:
    """Whether exactly one is nonzero.

    >>> tv.logical_xor(tv.asarray([0, 2]), True).tolist()
    [True, False]
    """
    return _logical_xor(x1, x2)


def logical_not(x: Tensor, /) -> Tensor:
    """Whether each element is zero.

    >>> tv.logical_not(tv.asarray([0, 2])).tolist()
    [True, False]
    """
    return _logical_not(x)


def bitwise_and(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 & x2`.

    >>> tv.bitwise_and(tv.asarray([5, 6]), 3).tolist()
    [1, 2]
    """
    return _bitwise_and(x1, x2)


def bitwise_or(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 | x2`.

    >>> tv.bitwise_or(tv.asarray([4, 8]), 1).tolist()
    [5, 9]
    """
    return _bitwise_or(x1, x2)


def bitwise_xor(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 ^ x2`.

    >>> tv.bitwise_xor(tv.asarray([5, 6]), 3).tolist()
    [6, 5]
    """
    return _bitwise_xor(x1, x2)


def bitwise_invert(x: Tensor, /) -> Tensor:
    """`~x`.

    >>> tv.bitwise_invert(tv.asarray([0, 5])).tolist()
    [-1, -6]
    """
    return _bitwise_invert(x)


def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 << x2`. A count that is negative or past the width gives 0.

    >>> tv.bitwise_left_shift(1, tv.asarray([3, 64])).tolist()
    [8, 0]
    """
    return _bitwise_left_shift(x1, x2)


def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 >> x2`, keeping the sign. A count out of range shifts every bit out.

    >>> tv.bitwise_right_shift(tv.asarray([8, -8]), 2).tolist()
    [2, -2]
    """
    return _bitwise_right_shift(x1, x2)
