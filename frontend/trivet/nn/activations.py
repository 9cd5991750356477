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
from trivet.nn.operands import as_choice, check_float
from trivet.nn.rules import backward_of
from trivet.ops.elementwise.arithmetic import maximum
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.mathematics import erf, exp
from trivet.ops.elementwise.trigonometry import tanh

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
