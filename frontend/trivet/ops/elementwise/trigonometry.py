"""Circular and hyperbolic functions. Integers become the smallest float that holds them."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from trivet.core.tensor import Operand, Tensor
from trivet.ops.elementwise import complex_formulas as parts
from trivet.ops.elementwise import real_formulas as real
from trivet.ops.elementwise.complex_formulas import by_parts
from trivet.ops.elementwise.function import elementwise, floats
from trivet.ops.elementwise.real_formulas import in_float32

__all__ = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "hypot", "sin",
    "sinh", "tan", "tanh",
]  # fmt: skip


@elementwise(floats, on_complex=by_parts(parts.sin))
def sin(x: Tensor, /) -> Tensor:
    """The sine of radians.

    >>> tv.sin(tv.asarray([0.0, math.pi / 2])).tolist()
    [0.0, 1.0]
    """


@elementwise(floats, on_complex=by_parts(parts.cos))
def cos(x: Tensor, /) -> Tensor:
    """The cosine of radians.

    >>> tv.cos(tv.asarray([0.0, math.pi])).tolist()
    [1.0, -1.0]
    """


@elementwise(floats, in_float32(real.tan), on_complex=by_parts(parts.tan))
def tan(x: Tensor, /) -> Tensor:
    """The tangent of radians.

    >>> tv.tan(tv.asarray([0.0, 1e-20])).tolist()
    [0.0, 1e-20]
    """


@elementwise(floats, in_float32(real.asin), on_complex=by_parts(parts.asin))
def asin(x: Tensor, /) -> Tensor:
    """The inverse sine, from -pi/2 to pi/2; NaN for a real number beyond 1 or -1.

    >>> tv.asin(tv.asarray([0.0, 1.0])).tolist()
    [0.0, 1.5707963267948966]
    """


@elementwise(floats, in_float32(real.acos), on_complex=by_parts(parts.acos))
def acos(x: Tensor, /) -> Tensor:
    """The inverse cosine, from 0 to pi; NaN for a real number beyond 1 or -1.

    >>> tv.acos(tv.asarray([1.0, -1.0])).tolist()
    [0.0, 3.141592653589793]
    """


@elementwise(floats, in_float32(real.atan), on_complex=by_parts(parts.atan))
def atan(x: Tensor, /) -> Tensor:
    """The inverse tangent, from -pi/2 to pi/2.

    >>> tv.atan(tv.asarray([0.0, math.inf])).tolist()
    [0.0, 1.5707963267948966]
    """


@elementwise(floats)
def atan2(x1: Operand, x2: Operand, /) -> Tensor:
    """The angle of the point `(x2, x1)`, from -pi to pi.

    >>> tv.atan2(tv.asarray([0.0]), -1.0).tolist()
    [3.141592653589793]
    """


@elementwise(floats, in_float32(real.hypot))
def hypot(x1: Operand, x2: Operand, /) -> Tensor:
    """`sqrt(x1**2 + x2**2)`, without overflow or underflow on the way.

    >>> tv.hypot(tv.asarray([3.0, 1e300]), 4.0).tolist()
    [5.0, 1e+300]
    """


@elementwise(floats, in_float32(real.sinh), on_complex=by_parts(parts.sinh))
def sinh(x: Tensor, /) -> Tensor:
    """The hyperbolic sine.

    >>> tv.sinh(tv.asarray([1e-20, -1000.0])).tolist()
    [1e-20, -inf]
    """


@elementwise(floats, in_float32(real.cosh), on_complex=by_parts(parts.cosh))
def cosh(x: Tensor, /) -> Tensor:
    """The hyperbolic cosine.

    >>> tv.cosh(tv.asarray([0.0, -1000.0])).tolist()
    [1.0, inf]
    """


@elementwise(floats, on_complex=by_parts(parts.tanh))
def tanh(x: Tensor, /) -> Tensor:
    """The hyperbolic tangent.

    >>> tv.tanh(tv.asarray([0.0, 100.0])).tolist()
    [0.0, 1.0]
    """


@elementwise(floats, in_float32(real.asinh), on_complex=by_parts(parts.asinh))
def asinh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic sine.

    >>> tv.asinh(tv.asarray([1e-20, -math.inf])).tolist()
    [1e-20, -inf]
    """


@elementwise(floats, in_float32(real.acosh), on_complex=by_parts(parts.acosh))
def acosh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic cosine; NaN for a real number below 1.

    >>> tv.acosh(tv.asarray([1.0, 0.0])).tolist()
    [0.0, nan]
    """


@elementwise(floats, in_float32(real.atanh), on_complex=by_parts(parts.atanh))
def atanh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic tangent; NaN for a real number beyond 1 or -1.

    >>> tv.atanh(tv.asarray([0.0, 1.0])).tolist()
    [0.0, inf]
    """
