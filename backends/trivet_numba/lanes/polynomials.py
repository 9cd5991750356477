"""Polynomials that are fitted to a function's power series when a kernel first needs them."""

from __future__ import annotations

import decimal
import functools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from trivet.backend import DType
from trivet_numba.lanes.values import Operand, Value, intrinsic

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")

Exact = Callable[[Decimal], Decimal]

_PRECISE = decimal.Context(prec=70)


def multiply_add(a: Operand, b: Operand, c: Operand) -> Value:
    """`a * b + c`, rounded only once where the processor can."""
    return intrinsic("fmuladd", a, b, c)


def series(denominator: Callable[[int], int], terms: int = 40) -> Exact:
    """The sum of `x ** n / denominator(n)`."""
    return lambda x: sum((x**n / denominator(n) for n in range(terms)), Decimal(0))


def in_parts(number: Fraction, *widths: int) -> list[float]:
    """Floats of so many bits, and one more, that add up to it. Short ones multiply exactly."""
    parts = []
    for width in widths:
        unit = Fraction(2) ** (math.frexp(number)[1] - width)
        parts.append(round(number / unit) * unit)
        number -= parts[-1]
    return [*map(float, parts), float(number)]


class Polynomial:
    """Meets a function at Chebyshev's nodes, which is nearly the best that so many terms can do."""

    def __init__(self, function: Exact, low: float, high: float, terms: tuple[int, int]) -> None:
        """`terms` are for float32 and float64."""
        self._function, self._low, self._high, self._terms = function, low, high, terms
        self._coefficients = functools.cache(self._fit)

    def _fit(self, dtype: DType) -> list[float]:
        terms = self._terms[dtype.bits == 64]
        middle, radius = (self._high + self._low) / 2, (self._high - self._low) / 2
        angles = [math.pi * (n + 0.5) / terms for n in range(terms)]
        nodes = [Decimal.from_float(middle + radius * math.cos(angle)) for angle in angles]
        with decimal.localcontext(_PRECISE):
            differences = list(map(self._function, nodes))
            for gap in range(1, terms):
                for n in reversed(range(gap, terms)):
                    rise = differences[n] - differences[n - 1]
                    differences[n] = rise / (nodes[n] - nodes[n - gap])
            highest_first: list[Decimal] = []
            for node, difference in zip(reversed(nodes), reversed(differences)):
                pairs = zip([*highest_first, difference], [Decimal(0), *highest_first])
                highest_first = [own - node * higher for own, higher in pairs]
        return list(map(float, highest_first))

    def __call__(self, x: Value) -> Value:
        first, second, *others = self._coefficients(x.dtype)
        total = multiply_add(first, x, second)
        for coefficient in others:
            total = multiply_add(total, x, coefficient)
        return total
