"""Elementwise activations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal

from trivet.core import primitives
from trivet.core.op import composite, define_rule, like_first
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor
from trivet.nn.operands import as_choice, as_finite, check_float
from trivet.nn.rules import backward_of
from trivet.ops.checks.arguments import as_number
from trivet.ops.elementwise.arithmetic import maximum
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.mathematics import erf, exp, log1p
from trivet.ops.elementwise.trigonometry import tanh
from trivet.types.errors import TrivetValueError

_TANH_SLOPE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _activation(definition: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Declare a public function of one float tensor, and the composite that it calls."""
    op = composite(like_first)(definition)

    @functools.wraps(definition)
    def checked(x: Tensor, /) -> Tensor:
        check_float(op.name, x)
        return op(x)

    return checked


@_activation
def relu(x: Tensor, /) -> Tensor:
    """`maximum(x, 0)`, with a gradient of 0 at 0.

    >>> tv.nn.relu(tv.asarray([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """
    return maximum(x, 0)


@backward_of("relu")
def _relu_backward(g: Tensor, out: Tensor) -> Tensor:
    """0 where `out <= 0`, else `g`."""
    return where(out <= 0, 0, g)


def leaky_relu(x: Tensor, /, negative_slope: float = 0.01) -> Tensor:
    """`x` where it is positive, and elsewhere `x * negative_slope`, which sets the gradient at 0.

    >>> tv.nn.leaky_relu(tv.asarray([-2.0, 3.0]), 0.25).tolist()
    [-0.5, 3.0]
    """
    check_float("leaky_relu", x)
    return _leaky_relu(x, as_finite("leaky_relu", negative_slope, "negative_slope"))


@composite(like_first)
def _leaky_relu(x: Tensor, slope: float) -> Tensor:
    """`x` where `x > 0`, else `x * slope`."""
    return where(x > 0, x, primitives.cast(wide(x) * slope, x.dtype))


@backward_of("leaky_relu")
def _leaky_relu_backward(g: Tensor, x: Tensor, slope: float) -> Tensor:
    """`g` where `x > 0`, else `g * slope`."""
    return where(x > 0, g, primitives.cast(wide(g) * slope, g.dtype))


def softplus(x: Tensor, /, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, a smooth `relu`. It is `x` where `beta * x > threshold`.

    >>> tv.nn.softplus(tv.asarray([-tv.inf, 0.0, 1000.0])).round(4).tolist()
    [0.0, 0.6931, 1000.0]
    """
    check_float("softplus", x)
    beta = as_finite("softplus", beta, "beta")
    if not beta:
        raise TrivetValueError("softplus: beta must not be 0")
    return _softplus(x, beta, float(as_number("softplus", threshold, "threshold")))


@composite(like_first)
def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    """`x` where `beta * x > threshold`, else `log1p(exp(beta * x)) / beta` without overflow."""
    values = wide(x)
    scaled = values if beta == 1 else values * beta
    smooth = maximum(scaled, 0) + log1p(exp(-abs(scaled)))
    smooth = smooth if beta == 1 else smooth / beta
    return primitives.cast(where(scaled > threshold, values, smooth), x.dtype)


@backward_of("softplus")
def _softplus_backward(g: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    """`g` where `beta * x > threshold`, else `g * sigmoid(beta * x)`."""
    scaled = wide(x) if beta == 1 else wide(x) * beta
    return where(scaled > threshold, g, primitives.cast(wide(g) * sigmoid(scaled), g.dtype))


@_activation
def sigmoid(x: Tensor, /) -> Tensor:
    """The logistic function, `1 / (1 + exp(-x))`.

    >>> tv.nn.sigmoid(tv.asarray([-tv.inf, 0.0, 1000.0])).tolist()
    [0.0, 0.5, 1.0]
    """
    return primitives.cast(1 / (1 + exp(-wide(x))), x.dtype)


@backward_of("sigmoid")
def _logistic_backward(g: Tensor, x: Tensor) -> Tensor:
    """That of `sigmoid`: from `x`, since `1 - sigmoid(x)` cancels long before the slope is 0."""
    small = exp(-abs(wide(x)))
    return primitives.cast(wide(g) * (small / (1 + small) ** 2), g.dtype)


# Through `abs`, higher derivatives at zero would be lost.
define_rule(_logistic_backward, g=_logistic_backward, x=lambda g, x, out: g * out * tanh(x * -0.5))


@_activation
def silu(x: Tensor, /) -> Tensor:
    """`x * sigmoid(x)`, also called swish.

    >>> tv.nn.silu(tv.asarray([0.0, 100.0])).tolist()
    [0.0, 100.0]
    """
    values = wide(x)
    return primitives.cast(values / (1 + exp(-values)), x.dtype)


@backward_of("silu")
def _silu_backward(g: Tensor, x: Tensor) -> Tensor:
    """`g` times the slope of `silu` at `x`."""
    x = wide(x)
    gate = sigmoid(x)
    return primitives.cast(wide(g) * gate * (1 + x * (1 - gate)), g.dtype)


def gelu(x: Tensor, /, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """`x` times the normal distribution function at `x`, or with "tanh" GPT-2's approximation.

    >>> round(tv.nn.gelu(tv.asarray(1.0)).item(), 4)
    0.8413
    """
    check_float("gelu", x)
    return _gelu(x, as_choice("gelu", approximate, "approximate", ("none", "tanh")))


def _odd_gate(x: Tensor, approximate: str) -> Tensor:
    """Twice the distribution function, less one."""
    if approximate == "tanh":
        return tanh(x * (_TANH_SLOPE + _TANH_SLOPE * _TANH_CUBIC * (x * x)))
    return erf(x * math.sqrt(0.5))


@composite(like_first)
def _gelu(x: Tensor, approximate: str) -> Tensor:
    """`approximate` is "none" or "tanh"."""
    values = wide(x)
    return primitives.cast(0.5 * values * (1 + _odd_gate(values, approximate)), x.dtype)


@backward_of("gelu")
def _gelu_backward(g: Tensor, x: Tensor, approximate: str) -> Tensor:
    """`g` times the slope of `gelu` at `x`."""
    x = wide(x)
    gate = _odd_gate(x, approximate)
    if approximate == "tanh":
        density = (1 - gate * gate) * (_TANH_SLOPE / 2 + 1.5 * _TANH_SLOPE * _TANH_CUBIC * (x * x))
    else:
        density = exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
    return primitives.cast(wide(g) * (0.5 * (1 + gate) + x * density), g.dtype)
