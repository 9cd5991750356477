"""Derivatives of the elementwise functions of complex numbers, and of Fourier transforms.

The cotangent of `a + bi` is that of `a` plus `i` times that of `b`, as in PyTorch. So a step
against the gradient lowers a real loss, and a holomorphic function multiplies by its conjugate
slope.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from trivet import fft
from trivet.core import primitives
from trivet.core.op import OPS, Op, Rule, define_rule
from trivet.core.tensor import Tensor
from trivet.ops.capabilities import real_kind
from trivet.ops.elementwise.arithmetic import sign
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.complex_parts import conj, imag, real
from trivet.ops.elementwise.function import FUNCTIONS
from trivet.ops.elementwise.mathematics import exp, log, sqrt
from trivet.ops.shape.manipulation import reshape
from trivet.ops.shape.rearranging import pad
from trivet.transforms.autodiff import rules_elementwise  # noqa: F401  (whose rules these reuse)
from trivet.transforms.autodiff.conjugation import holomorphic, times_i
from trivet.types.layout import Axes, Shape, along

define_rule("real", x=lambda g: g)
define_rule("imag", x=times_i)
define_rule("make_complex", real=lambda g: real(g), imag=lambda g: imag(g))

# The formulas for real numbers hold for these.
for _name in (
    "add", "subtract", "negative", "multiply", "divide", "square", "reciprocal", "sqrt", "exp",
    "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "sinh", "cosh", "asin", "acos", "acosh",
    "atanh", "round",
):  # fmt: skip
    _rule = OPS[_name].derivative
    assert _rule is not None
    FUNCTIONS[_name].complex_derivative = Rule(
        {at: p._replace(function=holomorphic(p.function)) for at, p in _rule.separate.items()}
    )


def _define(name: str, **pulls: Callable[..., Tensor]) -> None:
    op = Op(name, lambda *_: None, declaration=(lambda x: 0) if "x" in pulls else (lambda a, b: 0))
    define_rule(op, consumes=False, **pulls)
    FUNCTIONS[name].complex_derivative = op.derivative


def _over_cosh_squared(g: Tensor, x: Tensor) -> Tensor:
    """`1 - tanh(x) ** 2` cancels long before the slope is 0, and `cosh` overflows."""
    small = exp(where(real(x) < 0, x, -x))
    sech = 2 * small / (1 + small * small)
    return g * sech * sech


def _of_base(g: Tensor, a: Tensor, b: Tensor) -> Tensor:
    # 0 * 0 ** -1 would be NaN.
    return g * b * a ** where((a == 0) & (b == 0), 0, b - 1)


def _of_sign(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """Only a turn changes it."""
    return out * times_i(imag(g * conj(out)) / where(x == 0, 1, abs(x)))


_define("conj", x=lambda g: conj(g))
_define("abs", x=lambda g, x: g * sign(x))
_define("sign", x=_of_sign)
_define("tanh", x=holomorphic(_over_cosh_squared))
_define("tan", x=holomorphic(lambda g, x: _over_cosh_squared(g, times_i(x))))
_define("atan", x=holomorphic(lambda g, x: g / (x + 1j) / (x - 1j)))
_define("asinh", x=holomorphic(lambda g, x: g / sqrt(1 + times_i(x)) / sqrt(1 - times_i(x))))
_define(
    "pow",
    a=holomorphic(_of_base),
    b=holomorphic(lambda g, a, out: g * out * log(where(a == 0, 1, a))),
)


def _resized(x: Tensor, shape: Shape) -> Tensor:
    """Cropped or padded with zeros, which undoes what a transform did to reach its lengths."""
    if x.shape == shape:
        return x
    x = x[tuple(map(slice, shape))]
    return pad(x, [(0, size - own) for size, own in zip(shape, x.shape)])


def _multiplicities(spectrum: Tensor, lengths: Shape, axes: Axes) -> Tensor:
    """2 for each term of half a spectrum that also stands for its conjugate, and 1 for others."""
    count = spectrum.shape[axes[-1]]
    terms = primitives.iota(count, primitives.index_kind(spectrum))
    two = primitives.full((), 2.0, real_kind(spectrum))
    counts = where((terms == 0) | (2 * terms == lengths[-1]), 1, two)
    return reshape(counts, along(axes[-1], spectrum.ndim, count))


def _of_transform(
    inverse: Callable[..., Tensor], g: Tensor, x_shape: Shape, lengths: Shape, axes: Axes, norm: Any
) -> Tensor:
    """The adjoint of a transform is its inverse, but with the scale of the transform itself."""
    if inverse is fft.irfftn:
        g = g / _multiplicities(g, lengths, axes)
    pulled = inverse(g, s=lengths, axes=axes, norm=fft.OPPOSITE_NORMS[norm])
    if inverse is fft.rfftn:
        pulled = pulled * _multiplicities(pulled, lengths, axes)
    return _resized(pulled, x_shape)


for _name, _inverse in (
    ("fftn", fft.ifftn), ("ifftn", fft.fftn), ("rfftn", fft.irfftn), ("irfftn", fft.rfftn),
):  # fmt: skip
    define_rule(f"fft_{_name}", x=functools.partial(_of_transform, _inverse))
