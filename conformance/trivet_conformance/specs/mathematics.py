"""Roots, exponentials and logarithms."""

from __future__ import annotations

from math import inf, nan
from typing import Any

import numpy as np
import scipy.special

from trivet_conformance import tolerances
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.oracle import FLOATS, Array, from_parts, loop_dtypes, precise
from trivet_conformance.spec import Function, gives
from trivet_conformance.specs._elementwise import binary, like
from trivet_conformance.specs._functions import function


def _erf(x: Array) -> Any:
    return scipy.special.erf(x.astype(float))


def _complex_expm1(z: Array) -> Array:
    a, b, power = z.real, z.imag, np.exp(z)
    near_one = np.expm1(a) * np.cos(b) - 2 * np.sin(b / 2) ** 2 + 0.0
    return from_parts(np.where(np.abs(a) < 1, near_one, power.real - 1), power.imag)


def _complex_log1p(z: Array) -> Array:
    a, b = z.real, z.imag
    logarithm = np.log(from_parts(1 + a, b))
    near_zero = np.where(b == 0, np.log1p(a), np.log1p(2 * a + a * a + b * b) / 2)
    return from_parts(np.where(np.abs(z) < 0.25, near_zero, logarithm.real), logarithm.imag)


def _complex_log(base: int) -> Function:
    def logarithm(z: Array) -> Array:
        natural, unit = np.log(z), np.log(precise(base))
        return from_parts(natural.real / unit, natural.imag / unit)

    return logarithm


def _logaddexp(*operands: Any) -> Any:
    def expected(x: Array, y: Array) -> Any:
        return tolerances.log_of_sum(x, y, loop_dtypes(np.logaddexp, *operands)[-1])

    return like("logaddexp", np.logaddexp, expected, lambda near, dtype: near)(*operands)


SPECS = [
    function(
        "sqrt",
        np.sqrt,
        np.sqrt,
        tolerance=tolerances.one_ulp,
        examples={
            "complex-cut": gives(
                Call(
                    tensor([complex(-4, 0.0), complex(-4, -0.0), complex(nan, -inf)], "complex64")
                ),
                [complex(0, 2), complex(0, -2), complex(inf, -inf)],
                "complex64",
            )
        },
    ),
    function("exp", np.exp, np.exp),
    function(
        "expm1",
        np.expm1,
        _complex_expm1,
        examples={
            "complex-zero": gives(Call(tensor([complex(-0.0, 0)], "complex64")), [0], "complex64")
        },
    ),
    function("log", np.log, np.log),
    function("log1p", np.log1p, _complex_log1p),
    function(
        "log2",
        np.log2,
        _complex_log(2),
        examples={
            "powers-of-two": gives(Call(tensor(np.exp2(range(-149, 128)))), range(-149, 128))
        },
    ),
    function(
        "log10",
        np.log10,
        _complex_log(10),
        examples={
            "powers-of-ten": gives(
                Call(tensor([10**n for n in range(16)], "float64")), range(16), "float64"
            )
        },
    ),
    function("erf", _erf, None),
    *binary("logaddexp", _logaddexp, dtypes=FLOATS),
]
