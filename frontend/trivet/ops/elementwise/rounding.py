"""Rounding to whole numbers. Integers and bools keep their dtype, and zeros their sign."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import check_tensor
from trivet.ops.elementwise import real_formulas as real
from trivet.ops.elementwise.complex_formulas import by_parts
from trivet.ops.elementwise.function import Elementwise, floats

__all__ = ["ceil", "floor", "round", "trunc"]

_floor = Elementwise("floor", floats, "floor").of_one()
_ceil = Elementwise("ceil", floats, real.ceil).of_one()
_trunc = Elementwise("trunc", floats, real.trunc).of_one()
_round = Elementwise(
    "round", floats, real.round, on_complex=by_parts(lambda a, b: (round(a), round(b)))
).of_one()


def floor(x: Tensor, /) -> Tensor:
    """Round down.

    >>> tv.floor(tv.asarray([-1.5, 2.7])).tolist()
    [-2.0, 2.0]
    """
    check_tensor("floor", x)
    return _floor(x) if x._kind.dtype.is_inexact else primitives.copy(x)


def ceil(x: Tensor, /) -> Tensor:
    """Round up.

    >>> tv.ceil(tv.asarray([-1.5, 2.2])).tolist()
    [-1.0, 3.0]
    """
    check_tensor("ceil", x)
    return _ceil(x) if x._kind.dtype.is_inexact else primitives.copy(x)


def trunc(x: Tensor, /) -> Tensor:
    """Round toward zero.

    >>> tv.trunc(tv.asarray([-1.5, 2.7])).tolist()
    [-1.0, 2.0]
    """
    check_tensor("trunc", x)
    return _trunc(x) if x._kind.dtype.is_inexact else primitives.copy(x)


def round(x: Tensor, /) -> Tensor:
    """Round to the nearest whole number, and a tie to the even one. Complex parts round apart.

    >>> tv.round(tv.asarray([0.5, 1.5, -2.7])).tolist()
    [0.0, 2.0, -3.0]
    """
    check_tensor("round", x)
    return _round(x) if x._kind.dtype.is_inexact else primitives.copy(x)
