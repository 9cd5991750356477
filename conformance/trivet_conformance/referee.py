"""Exact verdicts on elementwise results in float64, for a host that has no wider float.

There the reference has errors of its own, which would use up a part of each tolerance. So a result
that is not well within it is judged again in mpmath, as are a few others, since a backend may
share the reference's library.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np

from trivet_conformance.expectations import Near
from trivet_conformance.oracle import FLOAT64, Array, from_parts, part_dtype

_DOUBTFUL_SHARE = 1 / 4  # of the tolerance
_SPOT_CHECKS = 8
_LIMITS = np.finfo(FLOAT64)

_exact = mpmath.mp.clone()
_exact.prec = 1200  # so that one plus the least float64 keeps its digits
_BEYOND = _exact.mpf(2) ** int(_LIMITS.maxexp)  # the float after the greatest, if there were one
_FORMULAS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "pow": operator.pow,
    "square": lambda z: z * z,
    "log2": lambda x: _exact.log(x, 2),
}


def exactly(name: str, *operands: Any) -> Any:
    """A function's value as an mpmath number. mpmath has no signed zeros, so no operand is zero."""
    formula = _FORMULAS.get(name) or getattr(_exact, name)
    return formula(*[_exact.convert(x.item()) for x in map(np.asarray, operands)])


def refereed(name: str, tolerance: Callable[[Array], Any], values: Array, *operands: Array) -> Any:
    """`tolerance(values)`, where `values` are function `name` of operands of the same shape."""
    near = tolerance(values)
    if part_dtype(near.dtype) != FLOAT64 or part_dtype(near.values.dtype) != FLOAT64:
        return near
    return near._replace(referee=functools.partial(_review, name, tolerance, near, operands))


def _parts(x: Any) -> list[Any]:
    return [x.real, x.imag] if np.iscomplexobj(x) else [x]


def _review(
    name: str,
    tolerance: Callable[[Array], Near],
    near: Near,
    operands: tuple[Array, ...],
    actual: Array,
    wrong: Array,
) -> Array:
    places = list(map(tuple, np.argwhere(_doubtful(near, operands, actual))))
    exact = [exactly(name, *[x[at] for x in operands]) for at in places]
    values, wrong = np.array(near.values), np.array(wrong)
    for at, value in zip(places, exact):
        real, imag = _rounded(value.real), _rounded(value.imag)
        values[at] = from_parts(real, imag) if np.iscomplexobj(values) else real
    allowed = np.broadcast_to(tolerance(values).allowed, values.shape)
    for at, value in zip(places, exact):
        parts = zip(_parts(actual[at]), (value.real, value.imag), _parts(allowed[at]) * 2)
        has_a_sign_to_get_right = near.signed_zeros and 0 in _parts(values[at])
        wrong[at] = (wrong[at] and has_a_sign_to_get_right) or any(_is_off(*p) for p in parts)
    return wrong


def _doubtful(near: Near, operands: tuple[Array, ...], actual: Array) -> Array:
    """Where an operand has a part that is zero or not finite, the standard gives the answer."""
    is_ordinary = np.all([np.isfinite(p) & (p != 0) for x in operands for p in _parts(x)], axis=0)
    is_defined = np.iscomplexobj(near.values) | ~np.isnan(near.values)
    pairs = zip(_parts(actual), _parts(near.values), _parts(near.allowed) * 2)
    is_close = [(a == b) | (abs(a - b) <= limit * _DOUBTFUL_SHARE) for a, b, limit in pairs]
    places = np.arange(actual.size).reshape(actual.shape)
    is_spot_checked = places % (actual.size // _SPOT_CHECKS + 1) == 0
    is_open = is_ordinary & is_defined & np.logical_not(near.unspecified)
    return np.asarray(is_open & (is_spot_checked | ~np.all(is_close, axis=0)))


def _rounded(exact: Any) -> float:
    """Only zero gives zero, since a result that underflows need not be exact."""
    return float(exact) or float(_exact.sign(exact) * _LIMITS.smallest_subnormal.item())


def _is_off(actual: float, exact: Any, allowed: float) -> bool:
    if math.isnan(actual):
        return True
    if abs(exact) >= 2 * _BEYOND:
        return bool(actual != float(exact))
    a, b = [max(-_BEYOND, min(x, _BEYOND)) for x in (_exact.mpf(float(actual)), exact)]
    return bool(abs(a - b) > float(allowed))
