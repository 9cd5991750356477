"""Functions of complex numbers, on the real and imaginary parts of `a + bi` and `c + di`.

Branch cuts follow the sign of zero, and infinities and NaN give what the array API standard lists.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.elementwise import complex_parts  # noqa: F401  (declares `conj`)
from trivet.ops.elementwise.arithmetic import maximum, minimum
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import isfinite, isinf, isnan
from trivet.ops.elementwise.floats import (
    LARGE,
    LN2,
    ONE_SIDED,
    constant,
    greatest_exponent,
    times_sign,
)
from trivet.ops.elementwise.function import FUNCTIONS
from trivet.ops.elementwise.mathematics import exp, expm1, log, log1p, sqrt
from trivet.ops.elementwise.rounding import round
from trivet.ops.elementwise.scaling import squaring_scale
from trivet.ops.elementwise.trigonometry import asinh, atan2, cos, cosh, hypot, sin, sinh

Parts = tuple[Tensor, Tensor]


def _by_parts(formula: Callable[..., Parts | Tensor]) -> Callable[..., Tensor]:
    """A formula on parts as a function of complex tensors."""

    def on_complex(*operands: Tensor) -> Tensor:
        result = formula(
            *[part(z) for z in operands for part in (primitives.real, primitives.imag)]
        )
        return primitives.make_complex(*result) if isinstance(result, tuple) else result

    return on_complex


# Arithmetic


def _multiply(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    return a * c - b * d, a * d + b * c


def _divide(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    """Smith's method, which squares nothing."""
    is_wide = abs(c) >= abs(d)
    major, minor = where(is_wide, c, d), where(is_wide, d, c)
    ratio = minor / where(major == 0, 1, major)
    divisor = where(major == 0, abs(minor), major + minor * ratio)
    return (
        where(is_wide, a + b * ratio, a * ratio + b) / divisor,
        where(is_wide, b - a * ratio, b * ratio - a) / divisor,
    )


def _sign(a: Tensor, b: Tensor) -> Parts:
    scale = squaring_scale(a, b)
    a, b = a * scale, b * scale
    squares = a * a + b * b
    is_zero = squares == 0
    length = sqrt(where(is_zero, 1, squares))
    return where(is_zero, 0, a / length), where(is_zero, 0, b / length)


def _sqrt(a: Tensor, b: Tensor) -> Parts:
    scale = squaring_scale(a, b)
    mean = (abs(a * scale) + hypot(a * scale, b * scale)) * 0.5
    major = where(isinf(b), math.inf, sqrt(mean) / sqrt(scale))
    minor = times_sign(b, b) / where(major == 0, 1, major * 2)
    minor = where(isinf(b), math.inf, minor)
    return where(a < 0, minor, major), times_sign(where(a < 0, major, minor), b)


# Exponentials and logarithms


def _times_exp(factor: Tensor, x: Tensor, weight: float = 1) -> Tensor:
    """`factor * weight * exp(x)`, in up to three steps where `exp(x)` alone would overflow."""
    step = math.floor(greatest_exponent(x) * LN2)
    once, twice = x > step, x > 2 * step
    rest = minimum(where(twice, x - 2 * step, where(once, x - step, x)), step)
    product = where(once, factor * math.exp(step), factor) * (exp(rest) * weight)
    return where(twice, product * math.exp(step), product)


def _exp(a: Tensor, b: Tensor) -> Parts:
    x, y = _times_exp(cos(b), a), _times_exp(sin(b), a)
    has_no_angle = isinf(a) & ~isfinite(b)
    x = where(has_no_angle, maximum(a, 0), x)
    return x, where(has_no_angle & (a < 0), 0, where((b == 0) & (a != a), b, y))


def _expm1(a: Tensor, b: Tensor) -> Parts:
    x, y = _exp(a, b)
    is_small, half_sine = abs(a) < 1, sin(b * 0.5)
    near_zero = expm1(where(is_small, a, 0)) * cos(b) - 2 * half_sine * half_sine
    return where(is_small, near_zero + 0.0, x - 1), y


def _log_abs(a: Tensor, b: Tensor) -> Tensor:
    major, minor = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    ratio = minor / where(major == 0, 1, major)
    finite = log(major) + log1p(ratio * ratio) * 0.5
    return where(isinf(a) | isinf(b), math.inf, finite)


def _log(a: Tensor, b: Tensor) -> Parts:
    return _log_abs(a, b), atan2(b, a)


def _log1p(a: Tensor, b: Tensor) -> Parts:
    x, y = _log(1 + a, b)
    is_small = (abs(a) < 0.5) & (abs(b) < 0.5)
    near_zero = log1p(where(is_small, a * (2 + a) + b * b, 0)) * 0.5
    return where((a == 0) & (b == 0), a, where(is_small, near_zero, x)), y


def _pow(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    x, y = _exp(*_multiply(*_log(a, b), c, d))
    is_one, is_zero = (c == 0) & (d == 0), (a == 0) & (b == 0) & (c > 0)
    return where(is_one, 1, where(is_zero, 0, x)), where(is_one | is_zero, 0, y)


# Hyperbolic and circular functions


def _times_cosh_and_sinh(of_cosh: Tensor, of_sinh: Tensor, a: Tensor) -> Parts:
    """`of_cosh * cosh(a)` and `of_sinh * sinh(a)`, where a zero wins over NaN."""
    size = abs(a)
    is_large = size > ONE_SIDED
    small = where(is_large, 0, a)
    even = where(is_large, _times_exp(of_cosh, size, 0.5), of_cosh * cosh(small))
    odd = where(is_large, times_sign(_times_exp(of_sinh, size, 0.5), a), of_sinh * sinh(small))
    is_lost = ((a == 0) & (of_sinh != of_sinh)) | ((a != a) & (of_sinh == 0))
    return where((a != a) & (of_cosh == 0), of_cosh, even), where(is_lost, 0, odd)


def _cosh(a: Tensor, b: Tensor) -> Parts:
    x, y = _times_cosh_and_sinh(cos(b), sin(b), a)
    return where(isinf(a) & ~isfinite(b), math.inf, x), y


def _sinh(a: Tensor, b: Tensor) -> Parts:
    y, x = _times_cosh_and_sinh(sin(b), cos(b), a)
    return where(isinf(a) & ~isfinite(b), math.inf, x), y


def _tanh(a: Tensor, b: Tensor) -> Parts:
    is_large = abs(a) > ONE_SIDED
    sine, cosine, small = sin(b), cos(b), where(is_large, 0, a)
    growth = sinh(small)
    divisor = growth * growth + cosine * cosine
    one = times_sign(constant(1, a), a)
    x = where(is_large & isfinite(b), one, growth * cosh(small) / divisor)
    y = sine * cosine * where(is_large, 4 * exp(-2 * abs(a)), 1 / divisor)
    x = where(isinf(a), one, where((a == 0) & ~isfinite(b), a, x))
    return x, where(isinf(a) | ((b == 0) & (a != a)), times_sign(constant(0, b), b), y)


def _turned(hyperbolic: Callable[[Tensor, Tensor], Parts]) -> Callable[[Tensor, Tensor], Parts]:
    """`-i f(iz)`, which turns an odd hyperbolic function into the circular one, and back."""

    def formula(a: Tensor, b: Tensor) -> Parts:
        y, x = hyperbolic(b, a)
        return x, y

    return formula


def _arcs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`asin` is `atan2(a, leg) + i height`: the leg, the height, and the real part of `acos`.

    These are Kahan's products of `sqrt(1 - z)` and `sqrt(1 + z)`, in which nothing cancels.
    """
    is_large = (abs(a) > LARGE) | (abs(b) > LARGE)
    x, y = where(is_large, 0, a), where(is_large, 1, b)
    (p, q), (r, s) = _sqrt(1 - x, -y), _sqrt(1 + x, y)
    far_height = times_sign(_log_abs(where(is_large, a, 1), b) + LN2, b)
    angle = where(is_large, atan2(abs(b), a), 2 * atan2(p, r))
    return (
        where(a == 0, 1, where(is_large, abs(b), p * r - q * s)),
        where(is_large, far_height, asinh(p * s - q * r)),
        where((a == 0) & (b != b), math.pi / 2, angle),
    )


def _asin(a: Tensor, b: Tensor) -> Parts:
    leg, height, _ = _arcs(a, b)
    return atan2(a, leg), height


def _acos(a: Tensor, b: Tensor) -> Parts:
    _, height, angle = _arcs(a, b)
    return angle, -height


def _acosh(a: Tensor, b: Tensor) -> Parts:
    _, height, angle = _arcs(a, b)
    return abs(height), times_sign(angle, b)


def _atanh(a: Tensor, b: Tensor) -> Parts:
    is_large = (abs(a) > LARGE) | (abs(b) > LARGE)
    size, y = where(is_large, 0, times_sign(a, a)), where(is_large, 0, b)
    from_pole = (1 - size) * (1 - size) + y * y
    is_at_pole = from_pole < 1 / LARGE  # where that square may vanish
    width = where(
        is_at_pole,
        (_log_abs(1 + size, y) - _log_abs(1 - size, y)) * 0.5,
        log1p(4 * size / where(is_at_pole, 1, from_pole)) * 0.25,
    )
    angle = atan2(2 * y, (1 - size) * (1 + size) - y * y) * 0.5
    length = hypot(where(is_large, a, 1), b)
    # Far out, it is `1 / z` and a quarter turn.
    far_width, shortfall = (where(isinf(length), 0, abs(v) / length / length) for v in (a, b))
    far_angle = where(b == b, times_sign(math.pi / 2 - shortfall, b), b)
    width = where((a == 0) & (b != b), 0, where(is_large, far_width, width))
    return times_sign(width, a), where(is_large, far_angle, angle)


def _log_to_base(base: float) -> Callable[[Tensor, Tensor], Parts]:
    return lambda a, b: (_log_abs(a, b) / math.log(base), atan2(b, a) / math.log(base))


_FORMULAS: dict[str, Callable[..., Parts | Tensor]] = {
    "add": lambda a, b, c, d: (a + c, b + d),
    "subtract": lambda a, b, c, d: (a - c, b - d),
    "negative": lambda a, b: (-a, -b),
    "conj": lambda a, b: (a, -b),
    "round": lambda a, b: (round(a), round(b)),
    "equal": lambda a, b, c, d: (a == c) & (b == d),
    "isnan": lambda a, b: isnan(a) | isnan(b),
    "isinf": lambda a, b: isinf(a) | isinf(b),
    "isfinite": lambda a, b: isfinite(a) & isfinite(b),
    "multiply": _multiply, "divide": _divide, "pow": _pow, "abs": hypot, "sign": _sign,
    "sqrt": _sqrt, "exp": _exp, "expm1": _expm1,
    "log": _log, "log1p": _log1p, "log2": _log_to_base(2), "log10": _log_to_base(10),
    "sinh": _sinh, "cosh": _cosh, "tanh": _tanh,
    "sin": _turned(_sinh), "cos": lambda a, b: _cosh(-b, a), "tan": _turned(_tanh),
    "asin": _asin, "acos": _acos, "atan": _turned(_atanh),
    "asinh": _turned(_asin), "acosh": _acosh, "atanh": _atanh,
}  # fmt: skip

for _name, _formula in _FORMULAS.items():
    FUNCTIONS[_name].on_complex = _by_parts(_formula)
for _name in ("square", "reciprocal", "not_equal"):
    FUNCTIONS[_name].on_complex = FUNCTIONS[_name].recipe
