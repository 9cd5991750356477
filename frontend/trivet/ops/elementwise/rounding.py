"""Rounding to whole numbers. Integers and bools keep their dtype, and zeros their sign."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from trivet.core.tensor import Tensor
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.floats import odd
from trivet.ops.elementwise.function import any_dtype, elementwise

__all__ = ["ceil", "floor", "round", "trunc"]

_rounding = elementwise(any_dtype, on_bools="copy", on_integers="copy")


@_rounding
def floor(x: Tensor, /) -> Tensor:
    """Round down.

    >>> tv.floor(tv.asarray([-1.5, 2.7])).tolist()
    [-2.0, 2.0]
    """


@_rounding
def ceil(x: Tensor, /) -> Tensor:
    """Round up.

    >>> tv.ceil(tv.asarray([-1.5, 2.2])).tolist()
    [-1.0, 3.0]
    """
    return -floor(-x)


@_rounding
@odd
def trunc(x: Tensor, /) -> Tensor:
    """Round toward zero.

    >>> tv.trunc(tv.asarray([-1.5, 2.7])).tolist()
    [-1.0, 2.0]
    """
    return floor(x)


@_rounding
@odd
def round(x: Tensor, /) -> Tensor:
    """Round to the nearest whole number, and a tie to the even one. Complex parts round apart.

    >>> tv.round(tv.asarray([0.5, 1.5, -2.7])).tolist()
    [0.0, 2.0, -3.0]
    """
    below = floor(x)
    fraction, is_odd = x - below, floor(below * 0.5) * 2 < below
    return where((fraction > 0.5) | ((fraction == 0.5) & is_odd), below + 1, below)
