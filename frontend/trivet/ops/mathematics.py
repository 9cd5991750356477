"""Elementwise mathematical functions. Integers become the smallest float that holds them."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.tensor import Operand, Tensor
from trivet.ops.arguments import check_tensor
from trivet.ops.elementwise import Function, binary, floats, unary

__all__ = ["atan2", "cos", "erf", "exp", "expm1", "floor", "log", "log1p", "sin", "sqrt", "tanh"]

_floor = unary(Function("floor", floats, "floor"))
_sqrt = unary(Function("sqrt", floats, "sqrt"))
_exp = unary(Function("exp", floats, "exp"))
_expm1 = unary(Function("expm1", floats, "expm1"))
_log = unary(Function("log", floats, "log"))
_log1p = unary(Function("log1p", floats, "log1p"))
_sin = unary(Function("sin", floats, "sin"))
_cos = unary(Function("cos", floats, "cos"))
_tanh = unary(Function("tanh", floats, "tanh"))
_erf = unary(Function("erf", floats, "erf"))
_atan2 = binary(Function("atan2", floats, "atan2"))


def floor(x: Tensor, /) -> Tensor:
    """Round down. Integers keep their dtype.

    >>> tv.floor(tv.asarray([-1.5, 2.7])).tolist()
    [-2.0, 2.0]
    """
    check_tensor("floor", x)
    return _floor(x) if x._kind.dtype.is_float else primitives.copy(x)


def sqrt(x: Tensor, /) -> Tensor:
    """The square root; NaN below zero.

    >>> tv.sqrt(tv.asarray([4.0, -1.0])).tolist()
    [2.0, nan]
    """
    return _sqrt(x)


def exp(x: Tensor, /) -> Tensor:
    """e to the power `x`.

    >>> tv.exp(tv.asarray([0.0, -1000.0])).tolist()
    [1.0, 0.0]
    """
    return _exp(x)


def expm1(x: Tensor, /) -> Tensor:
    """`exp(x) - 1`, accurate near zero.

    >>> tv.expm1(tv.asarray([1e-20])).tolist()
    [1e-20]
    """
    return _expm1(x)


def log(x: Tensor, /) -> Tensor:
    """The natural logarithm.

    >>> tv.log(tv.asarray([1.0, 0.0])).tolist()
    [0.0, -inf]
    """
    return _log(x)


def log1p(x: Tensor, /) -> Tensor:
    """`log(1 + x)`, accurate near zero.

    >>> tv.log1p(tv.asarray([1e-20])).tolist()
    [1e-20]
    """
    return _log1p(x)


def sin(x: Tensor, /) -> Tensor:
    """The sine of radians.

    >>> tv.sin(tv.asarray([0.0, math.pi / 2])).tolist()
    [0.0, 1.0]
    """
    return _sin(x)


def cos(x: Tensor, /) -> Tensor:
    """The cosine of radians.

    >>> tv.cos(tv.asarray([0.0, math.pi])).tolist()
    [1.0, -1.0]
    """
    return _cos(x)


def tanh(x: Tensor, /) -> Tensor:
    """The hyperbolic tangent.

    >>> tv.tanh(tv.asarray([0.0, 100.0])).tolist()
    [0.0, 1.0]
    """
    return _tanh(x)


def erf(x: Tensor, /) -> Tensor:
    """The error function.

    >>> tv.erf(tv.asarray([0.0, -10.0])).tolist()
    [0.0, -1.0]
    """
    return _erf(x)


def atan2(x1: Operand, x2: Operand, /) -> Tensor:
    """The angle of the point `(x2, x1)`, from -pi to pi.

    >>> tv.atan2(tv.asarray([0.0]), -1.0).tolist()
    [3.141592653589793]
    """
    return _atan2(x1, x2)
