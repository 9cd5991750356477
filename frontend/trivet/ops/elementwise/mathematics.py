"""Roots, exponentials and logarithms. Integers become the smallest float that holds them."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from trivet.core.tensor import Operand, Tensor
from trivet.ops.elementwise import complex_formulas as parts
from trivet.ops.elementwise import real_formulas as real
from trivet.ops.elementwise.complex_formulas import by_parts
from trivet.ops.elementwise.function import elementwise, floats
from trivet.ops.elementwise.real_formulas import in_float32

__all__ = ["erf", "exp", "expm1", "log", "log1p", "log2", "log10", "logaddexp", "sqrt"]


@elementwise(floats, on_complex=by_parts(parts.sqrt))
def sqrt(x: Tensor, /) -> Tensor:
    """The square root; NaN for a real number below zero.

    >>> tv.sqrt(tv.asarray([4.0, -1.0])).tolist()
    [2.0, nan]
    """


@elementwise(floats, on_complex=by_parts(parts.exp))
def exp(x: Tensor, /) -> Tensor:
    """e to the power `x`.

    >>> tv.exp(tv.asarray([0.0, -1000.0])).tolist()
    [1.0, 0.0]
    """


@elementwise(floats, on_complex=by_parts(parts.expm1))
def expm1(x: Tensor, /) -> Tensor:
    """`exp(x) - 1`, accurate near zero.

    >>> tv.expm1(tv.asarray([1e-20])).tolist()
    [1e-20]
    """


@elementwise(floats, on_complex=by_parts(parts.log))
def log(x: Tensor, /) -> Tensor:
    """The natural logarithm.

    >>> tv.log(tv.asarray([1.0, 0.0])).tolist()
    [0.0, -inf]
    """


@elementwise(floats, on_complex=by_parts(parts.log1p))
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


@elementwise(floats, in_float32(real.log2), on_complex=by_parts(parts.log_to_base(2)))
def log2(x: Tensor, /) -> Tensor:
    """The logarithm to base 2.

    >>> tv.log2(tv.asarray([8.0, 0.5])).tolist()
    [3.0, -1.0]
    """


@elementwise(floats, in_float32(real.log10), on_complex=by_parts(parts.log_to_base(10)))
def log10(x: Tensor, /) -> Tensor:
    """The logarithm to base 10.

    >>> tv.log10(tv.asarray([1000.0, 1.0])).tolist()
    [3.0, 0.0]
    """


@elementwise(floats, in_float32(real.logaddexp))
def logaddexp(x1: Operand, x2: Operand, /) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow.

    >>> tv.logaddexp(tv.asarray([1000.0, -math.inf]), 0.0).tolist()
    [1000.0, 0.0]
    """
