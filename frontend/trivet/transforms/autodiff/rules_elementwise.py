"""Derivatives of the elementwise functions. Being public operations, they have derivatives too."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from trivet.core.op import composite, define_rule, like_first
from trivet.core.primitives import cast, wide
from trivet.core.tensor import Tensor
from trivet.core.tracking import is_tracked, untracked
from trivet.ops.elementwise.arithmetic import copysign, maximum, positive_power, sign
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.mathematics import exp, log, sqrt
from trivet.ops.elementwise.scaling import squaring_scale
from trivet.ops.elementwise.trigonometry import cos, cosh, hypot, sin, sinh, tanh
from trivet.types.scalars import exact_scalar


def _in_float32(pull: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a formula whose steps could leave a half type's range, or lose its few digits."""
    return functools.wraps(pull)(lambda g, *kept: pull(g, *map(wide, kept)))


def _define_wide_rule(name: str, **pulls: Callable[..., Tensor]) -> None:
    widened = {argument: _in_float32(pull) for argument, pull in pulls.items()}
    define_rule(name, consumes=False, **widened)


for _name in ("copy", "cast"):
    define_rule(_name, x=lambda g: g)
for _name in ("floor", "ceil", "trunc", "round", "sign", "floor_divide"):
    define_rule(_name)

define_rule("negative", x=lambda g: -g)
define_rule("abs", x=lambda g, x: g * sign(x))
define_rule("square", x=lambda g, x: g * (2 * x))
define_rule("reciprocal", x=lambda g, out: -g * out * out)
define_rule("sqrt", x=lambda g, out: g / (2 * out))
define_rule("exp", x=lambda g, out: g * out)
_define_wide_rule("expm1", x=lambda g, x: g * exp(x))
define_rule("log", x=lambda g, x: g / x)
define_rule("log1p", x=lambda g, x: g / (1 + x))
_define_wide_rule("log2", x=lambda g, x: g / (x * math.log(2)))
_define_wide_rule("log10", x=lambda g, x: g / x / math.log(10))
_define_wide_rule("erf", x=lambda g, x: g * exp(-x * x) * (2 / math.sqrt(math.pi)))
define_rule("sin", x=lambda g, x: g * cos(x))
define_rule("cos", x=lambda g, x: -g * sin(x))
_define_wide_rule("tan", x=lambda g, out: g * (1 + out * out))
define_rule("sinh", x=lambda g, x: g * cosh(x))
define_rule("cosh", x=lambda g, x: g * sinh(x))
define_rule("asin", x=lambda g, x: g / sqrt((1 - x) * (1 + x)))
define_rule("acos", x=lambda g, x: -g / sqrt((1 - x) * (1 + x)))
define_rule("asinh", x=lambda g, x: g / hypot(x, 1))
define_rule("acosh", x=lambda g, x: g / (sqrt(x - 1) * sqrt(x + 1)))
define_rule("atanh", x=lambda g, x: g / ((1 - x) * (1 + x)))


@composite(like_first)
def _tanh_backward(g: Tensor, x: Tensor) -> Tensor:
    """That of `tanh`: from `x`, since `1 - tanh(x) ** 2` cancels long before the slope is 0."""
    small = exp(-abs(wide(x)))
    sech = 2 * small / (1 + small * small)
    return cast(g * sech * sech, g.dtype)


_define_wide_rule("atan", x=lambda g, x: g / (length := hypot(x, 1)) / length)
define_rule("tanh", x=_tanh_backward)
# Through `abs`, higher derivatives at zero would be lost.
define_rule(_tanh_backward, g=_tanh_backward, x=lambda g, x, out: g * out * (-2 * tanh(x)))

define_rule("add", a=lambda g: g, b=lambda g: g)
define_rule("subtract", a=lambda g: g, b=lambda g: -g)
define_rule("multiply", a=lambda g, b: g * b, b=lambda g, a: g * a)
# `g * out` is of the size of the loss, and so in range where the slope `out / b` may not be.
define_rule("divide", a=lambda g, b: g / b, b=lambda g, b, out: g * wide(out) / -b)
define_rule("remainder", a=lambda g: g, b=_in_float32(lambda g, a, b: -g * (a // b)))
define_rule("nextafter", a=lambda g: g)
define_rule("copysign", a=lambda g, a, out: g * (sign(a) * copysign(1, out)))
define_rule(
    "where",
    a=lambda g, condition: where(condition, g, 0),
    b=lambda g, condition: where(condition, 0, g),
)


def _share(g: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    return where(loses, 0, where(ties, g / 2, g))


define_rule(
    "maximum",
    a=lambda g, a, b: _share(g, a < b, a == b),
    b=lambda g, a, b: _share(g, b < a, a == b),
)
define_rule(
    "minimum",
    a=lambda g, a, b: _share(g, a > b, a == b),
    b=lambda g, a, b: _share(g, b > a, a == b),
)
define_rule(
    "clip",
    x=lambda g, x, low, high: where((x < low) | (x > high), 0, g),
    low=lambda g, x, low, high: where((x < low) & (low <= high), g, 0),
    high=lambda g, x, low, high: where(maximum(x, low) > high, g, 0),
)


def _of_base(g: Tensor, a: Tensor, b: Tensor) -> Tensor:
    # 0 * 0 ** -1 would be NaN. If `b` varies too, its derivative needs the true power elsewhere.
    is_flat = (b == 0) & (a == 0) if is_tracked(b) else b == 0
    # A negative power's slope underflows before the power does, so there the division comes last.
    falls = b < 0
    return g * (b * a ** where(is_flat, 0, where(falls, b, b - 1))) / where(falls, a, 1)


_define_wide_rule("pow", a=_of_base, b=lambda g, a, out: g * out * log(where(a == 0, 1, a)))


def _of_positive_power(g: Tensor, a: Tensor, b: float) -> Tensor:
    b = exact_scalar("pow", b, a.dtype).real
    return g * (b * wide(a) ** (b - 1)) if b else g * 0


define_rule(positive_power, a=_of_positive_power)


def _over(part: Tensor, length: Tensor) -> Tensor:
    """`part / length`, or 0 at the origin."""
    return part / where(length == 0, 1, length)


def _cosine(along: Tensor, across: Tensor) -> Tensor:
    """`along / hypot(along, across)`, also where that length would overflow or be subnormal."""
    scale = squaring_scale(untracked(along), untracked(across))
    along = along * scale
    return _over(along, hypot(along, across * scale))


_define_wide_rule("hypot", a=lambda g, a, b: g * _cosine(a, b), b=lambda g, a, b: g * _cosine(b, a))
_define_wide_rule(
    "atan2",
    a=lambda g, a, b: _over(g * _cosine(b, a), hypot(a, b)),
    b=lambda g, a, b: _over(-g * _cosine(a, b), hypot(a, b)),
)


def _weight(own: Tensor, other: Tensor) -> Tensor:
    """`exp(own) / (exp(own) + exp(other))`, with no overflow, and a half for equal infinities."""
    gap = own - other
    gap = where((own == other) & (gap != gap), 0, gap)
    small = exp(where(gap < 0, gap, -gap))
    return where(gap < 0, small, 1) / (1 + small)


_define_wide_rule(
    "logaddexp", a=lambda g, a, b: g * _weight(a, b), b=lambda g, a, b: g * _weight(b, a)
)
