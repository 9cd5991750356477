"""Examples that take a gradient, for the families that test derivatives."""

from __future__ import annotations

import collections
from typing import Any

import trivet as tv
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import tensor
from trivet_conformance.oracle import FLOAT32
from trivet_conformance.spec import Example, Function, scenario
from trivet_conformance.specs._normwise import normwise

Tensor = tv.Tensor


def about(*values: Any) -> Any:
    """One float32 tensor, or a tuple of them. A zero may have either sign."""
    several = tuple(normwise(value, FLOAT32, 2) for value in values)
    return several if len(several) > 1 else several[0]


def totalled(function: Function) -> Function:
    return lambda *args: tv.sum(function(*args))


def slope_of(function: Function, x: Any, expected: Any) -> Example:
    """The gradient of the sum of the function's result."""
    return scenario(tv.grad(totalled(function)), about(expected), tensor(x))


def slopes_of(function: Function, args: list[Any], expected: list[Any]) -> Example:
    gradient = tv.grad(totalled(function), range(len(args)))
    return scenario(gradient, about(*expected), *map(tensor, args))


def curve_of(function: Function, x: Any, expected: Any) -> Example:
    """The sums of the Hessian's rows."""
    return slope_of(tv.grad(totalled(function)), x, expected)


def refused(function: Function, kind: type[Exception], text: str) -> Example:
    return scenario(tv.grad(function), Raises(kind, text), tensor([1, 2]))


def weighted_sum(x: Tensor) -> Tensor:
    """Weights of 1, 10, 100, ... tell which elements of a vector a gradient came through."""
    return x * tv.asarray([10.0**n for n in range(len(x))], dtype=x.dtype)


def assigned(x: Tensor, key: Any, value: Any) -> Tensor:
    x[key] = value
    return weighted_sum(x)


Pair = collections.namedtuple("Pair", "left right")
