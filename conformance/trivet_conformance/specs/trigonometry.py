"""Circular and hyperbolic functions."""

from __future__ import annotations

import numpy as np

from trivet_conformance import tolerances
from trivet_conformance.oracle import FLOATS, Array, from_parts
from trivet_conformance.specs._elementwise import binary, like
from trivet_conformance.specs._functions import function


def _complex_tanh(z: Array) -> Array:
    """At infinity the standard's zero has the sign of the angle, and C's that of its sine."""
    values = np.tanh(z)
    return from_parts(values.real, np.where(np.isinf(z.real), np.copysign(0, z.imag), values.imag))


def _complex_tan(z: Array) -> Array:
    values = _complex_tanh(from_parts(-z.imag, z.real))
    return from_parts(values.imag, -values.real)


_AS_IN_C = ("sin", "cos", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")

SPECS = [
    *[function(name, getattr(np, name), getattr(np, name)) for name in _AS_IN_C],
    function("tan", np.tan, _complex_tan),
    function("tanh", np.tanh, _complex_tanh),
    *binary("atan2", like("atan2", np.arctan2, tolerance=tolerances.function)),
    *binary("hypot", like("hypot", np.hypot, tolerance=tolerances.function), dtypes=FLOATS),
]
