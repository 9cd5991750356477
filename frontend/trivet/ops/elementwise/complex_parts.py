"""The parts of complex numbers. A real number has an imaginary part of zero."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.elementwise.complex_formulas import by_parts
from trivet.ops.elementwise.function import Function, any_dtype, unary

__all__ = ["conj", "imag", "real"]


def _zeros(x: Tensor) -> Tensor:
    return primitives.zeros(x._shape, x._kind)


_real = unary(Function("real", any_dtype, "copy", on_complex="real", gives_real=True))
_imag = unary(Function("imag", any_dtype, _zeros, on_complex="imag", gives_real=True))
_conj = unary(Function("conj", any_dtype, "copy", on_complex=by_parts(lambda a, b: (a, -b))))


def real(x: Tensor, /) -> Tensor:
    """The real part of each element, as a copy.

    >>> tv.real(tv.asarray([1 + 2j])).tolist()
    [1.0]
    """
    return _real(x)


def imag(x: Tensor, /) -> Tensor:
    """The imaginary part of each element, as a copy.

    >>> tv.imag(tv.asarray([1 + 2j])).tolist()
    [2.0]
    """
    return _imag(x)


def conj(x: Tensor, /) -> Tensor:
    """The complex conjugate of each element.

    >>> tv.conj(tv.asarray([1 + 2j])).tolist()
    [(1-2j)]
    """
    return _conj(x)
