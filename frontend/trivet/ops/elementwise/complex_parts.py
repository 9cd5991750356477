"""The parts of complex numbers. A real number has an imaginary part of zero."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.elementwise.function import any_dtype, elementwise

__all__ = ["conj", "imag", "real"]


@elementwise(any_dtype, "copy", on_complex="real", gives_real=True)
def real(x: Tensor, /) -> Tensor:
    """The real part of each element, as a copy.

    >>> tv.real(tv.asarray([1 + 2j])).tolist()
    [1.0]
    """


@elementwise(
    any_dtype, lambda x: primitives.zeros(x._shape, x._kind), on_complex="imag", gives_real=True
)
def imag(x: Tensor, /) -> Tensor:
    """The imaginary part of each element, as a copy.

    >>> tv.imag(tv.asarray([1 + 2j])).tolist()
    [2.0]
    """


@elementwise(any_dtype, "copy")
def conj(x: Tensor, /) -> Tensor:
    """The complex conjugate of each element.

    >>> tv.conj(tv.asarray([1 + 2j])).tolist()
    [(1-2j)]
    """
