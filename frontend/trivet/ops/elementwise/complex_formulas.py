"""Functions of complex numbers, on the real and imaginary parts of `a + bi` and `c + di`.

Branch cuts follow the sign of zero, and infinities and NaN give what the array API standard lists.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.elementwise import real_formulas as real
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.real_formulas import (
    LARGE,
    LN2,
    ONE_SIDED,
    is_finite,
    is_infinite,
    times_sign,
)

Parts = tuple[Tensor, Tensor]


def by_parts(formula: Callable[..., Parts | Tensor]) -> Callable[..., Tensor]:
    """A formula on parts as a function of complex tensors."""

    def on_complex(*operands: Tensor) -> Tensor:
        result = formula(
            *[part(z) for z in operands for part in (primitives.real, primitives.imag)]
        )
        return primitives.make_complex(*result) if isinstance(result, tuple) else result

    return on_complex


# Arithmetic


def add(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    return a + c, b + d


def subtract(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    return a - c, b - d


def multiply(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    return a * c - b * d, a * d + b * c


def divide(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    """Smith's method, which squares nothing."""
    is_wide = abs(c) >= abs(d)
    major, minor = where(is_wide, c, d), where(is_wide, d, c)
    ratio = minor / where(major == 0, 1, major)
    divisor = where(major == 0, abs(minor), major + minor * ratio)
    return (
        where(is_wide, a + b * ratio, a * ratio + b) / divisor,
        where(is_wide, b - a * ratio, b * ratio - a) / divisor,
    )


def sign(a: Tensor, b: Tensor) -> Parts:
    scale = real.squaring_scale(a, b)
    a, b = a * scale, b * scale
    squares = a * a + b * b
    is_zero = squares == 0
    length = real.sqrt(where(is_zero, 1, squares))
    return where(is_zero, 0, a / length), where(is_zero, 0, b / length)


def sqrt(a: Tensor, b: Tensor) -> Parts:
    scale = real.squaring_scale(a, b)
    mean = (abs(a * scale) + real.hypot(a * scale, b * scale)) * 0.5
    major = where(is_infinite(b), math.inf, real.sqrt(mean) / real.sqrt(scale))
    minor = times_sign(b, b) / where(major == 0, 1, major * 2)
    minor = where(is_infinite(b), math.inf, minor)
    return where(a < 0, minor, major), times_sign(where(a < 0, major, minor), b)


# Exponentials and logarithms


def _times_exp(factor: Tensor, x: Tensor, weight: float = 1) -> Tensor:
    """`factor * weight * exp(x)`, in up to three steps where `exp(x)` alone would overflow."""
    step = math.floor(real.greatest_exponent(x) * LN2)
    once, twice = x > step, x > 2 * step
    rest = real.minimum(where(twice, x - 2 * step, where(once, x - step, x)), step)
    product = where(once, factor * math.exp(step), factor) * (real.exp(rest) * weight)
    return where(twice, product * math.exp(step), product)


def exp(a: Tensor, b: Tensor) -> Parts:
    x, y = _times_exp(real.cos(b), a), _times_exp(real.sin(b), a)
    has_no_angle = is_infinite(a) & ~is_finite(b)
    x = where(has_no_angle, real.maximum(a, 0), x)
    return x, where(has_no_angle & (a < 0), 0, where((b == 0) & (a != a), b, y))


def expm1(a: Tensor, b: Tensor) -> Parts:
    x, y = exp(a, b)
    is_small, half_sine = abs(a) < 1, real.sin(b * 0.5)
    near_zero = real.expm1(where(is_small, a, 0)) * real.cos(b) - 2 * half_sine * half_sine
    return where(is_small, near_zero + 0.0, x - 1), y


def _log_abs(a: Tensor, b: Tensor) -> Tensor:
    major, minor = real.maximum(abs(a), abs(b)), real.minimum(abs(a), abs(b))
    ratio = minor / where(major == 0, 1, major)
    finite = real.log(major) + real.log1p(ratio * ratio) * 0.5
    return where(is_infinite(a) | is_infinite(b), math.inf, finite)


def log(a: Tensor, b: Tensor) -> Parts:
    return _log_abs(a, b), real.atan2(b, a)


def log_to_base(base: float) -> Callable[[Tensor, Tensor], Parts]:
    def formula(a: Tensor, b: Tensor) -> Parts:
        x, y = log(a, b)
        return x / math.log(base), y / math.log(base)

    return formula


def log1p(a: Tensor, b: Tensor) -> Parts:
    x, y = log(1 + a, b)
    is_small = (abs(a) < 0.5) & (abs(b) < 0.5)
    near_zero = real.log1p(where(is_small, a * (2 + a) + b * b, 0)) * 0.5
    return where((a == 0) & (b == 0), a, where(is_small, near_zero, x)), y


def pow(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    x, y = exp(*multiply(*log(a, b), c, d))
    is_one, is_zero = (c == 0) & (d == 0), (a == 0) & (b == 0) & (c > 0)
    return where(is_one, 1, where(is_zero, 0, x)), where(is_one | is_zero, 0, y)


# Hyperbolic and circular functions


def _times_cosh_and_sinh(of_cosh: Tensor, of_sinh: Tensor, a: Tensor) -> Parts:
    """`of_cosh * cosh(a)` and `of_sinh * sinh(a)`, where a zero wins over NaN."""
    size = abs(a)
    is_large = size > ONE_SIDED
    small = where(is_large, 0, a)
    even = where(is_large, _times_exp(of_cosh, size, 0.5), of_cosh * real.cosh(small))
    odd = where(is_large, times_sign(_times_exp(of_sinh, size, 0.5), a), of_sinh * real.sinh(small))
    is_lost = ((a == 0) & (of_sinh != of_sinh)) | ((a != a) & (of_sinh == 0))
    return where((a != a) & (of_cosh == 0), of_cosh, even), where(is_lost, 0, odd)


def cosh(a: Tensor, b: Tensor) -> Parts:
    x, y = _times_cosh_and_sinh(real.cos(b), real.sin(b), a)
    return where(is_infinite(a) & ~is_finite(b), math.inf, x), y


def sinh(a: Tensor, b: Tensor) -> Parts:
    y, x = _times_cosh_and_sinh(real.sin(b), real.cos(b), a)
    return where(is_infinite(a) & ~is_finite(b), math.inf, x), y


def tanh(a: Tensor, b: Tensor) -> Parts:
    is_large = abs(a) > ONE_SIDED
    sine, cosine, small = real.sin(b), real.cos(b), where(is_large, 0, a)
    growth = real.sinh(small)
    divisor = growth * growth + cosine * cosine
    one = times_sign(real.constant(1, a), a)
    x = where(is_large & is_finite(b), one, growth * real.cosh(small) / divisor)
    y = sine * cosine * where(is_large, 4 * real.exp(-2 * abs(a)), 1 / divisor)
    x = where(is_infinite(a), one, where((a == 0) & ~is_finite(b), a, x))
    return x, where(is_infinite(a) | ((b == 0) & (a != a)), times_sign(real.constant(0, b), b), y)


def _turned(hyperbolic: Callable[[Tensor, Tensor], Parts]) -> Callable[[Tensor, Tensor], Parts]:
    """`-i f(iz)`, which turns an odd hyperbolic function into the circular one, and back."""

    def formula(a: Tensor, b: Tensor) -> Parts:
        y, x = hyperbolic(b, a)
        return x, y

    return formula


def cos(a: Tensor, b: Tensor) -> Parts:
    return cosh(-b, a)


def _arcs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`asin` is `atan2(a, leg) + i height`: the leg, the height, and the real part of `acos`.

    These are Kahan's products of `sqrt(1 - z)` and `sqrt(1 + z)`, in which nothing cancels.
    """
    is_large = (abs(a) > LARGE) | (abs(b) > LARGE)
    x, y = where(is_large, 0, a), where(is_large, 1, b)
    (p, q), (r, s) = sqrt(1 - x, -y), sqrt(1 + x, y)
    far_height = times_sign(_log_abs(where(is_large, a, 1), b) + LN2, b)
    angle = where(is_large, real.atan2(abs(b), a), 2 * real.atan2(p, r))
    return (
        where(a == 0, 1, where(is_large, abs(b), p * r - q * s)),
        where(is_large, far_height, real.asinh(p * s - q * r)),
        where((a == 0) & (b != b), math.pi / 2, angle),
    )


def asin(a: Tensor, b: Tensor) -> Parts:
    leg, height, _ = _arcs(a, b)
    return real.atan2(a, leg), height


def acos(a: Tensor, b: Tensor) -> Parts:
    _, height, angle = _arcs(a, b)
    return angle, -height


def acosh(a: Tensor, b: Tensor) -> Parts:
    _, height, angle = _arcs(a, b)
    return abs(height), times_sign(angle, b)


def atanh(a: Tensor, b: Tensor) -> Parts:
    is_large = (abs(a) > LARGE) | (abs(b) > LARGE)
    size, y = where(is_large, 0, times_sign(a, a)), where(is_large, 0, b)
    from_pole = (1 - size) * (1 - size) + y * y
    is_at_pole = from_pole < 1 / LARGE  # where that square may vanish
    width = where(
        is_at_pole,
        (_log_abs(1 + size, y) - _log_abs(1 - size, y)) * 0.5,
        real.log1p(4 * size / where(is_at_pole, 1, from_pole)) * 0.25,
    )
    angle = real.atan2(2 * y, (1 - size) * (1 + size) - y * y) * 0.5
    length = real.hypot(where(is_large, a, 1), b)
    # Far out, it is `1 / z` and a quarter turn.
    far_width, shortfall = (where(is_infinite(length), 0, abs(v) / length / length) for v in (a, b))
    far_angle = where(b == b, times_sign(math.pi / 2 - shortfall, b), b)
    width = where((a == 0) & (b != b), 0, where(is_large, far_width, width))
    return times_sign(width, a), where(is_large, far_angle, angle)


sin, tan, asinh, atan = map(_turned, (sinh, tanh, asin, atanh))
