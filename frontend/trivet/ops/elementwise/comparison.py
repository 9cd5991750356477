"""Elementwise comparisons, which are right for any mix of integers and Python numbers."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.core import primitives
from trivet.core.tensor import Operand, Tensor
from trivet.ops.checks.arguments import broadcast_together
from trivet.ops.checks.operands import Settled, first_tensor, settle
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.function import F, Recipe, any_dtype, bools_as_numbers, elementwise
from trivet.types import dtypes
from trivet.types.scalars import exact_scalar

__all__ = [
    "equal", "greater", "greater_equal", "isfinite", "isinf", "isnan", "less", "less_equal",
    "not_equal",
]  # fmt: skip

Relation = Callable[[Any, Any], Any]


def _without_promotion(relation: Relation, a: Settled, b: Settled) -> Tensor | None:
    """Compare integers with what their common dtype would round or refuse."""
    if not isinstance(a, Tensor) or (isinstance(b, Tensor) and _is_mixed_pair(b, a)):
        return _without_promotion(lambda x, y: relation(y, x), b, a)
    if not isinstance(b, Tensor):
        is_promoted = a.dtype.is_inexact or isinstance(b, complex | np.generic)
        return None if is_promoted else _against_number(relation, a, b.real)
    if not _is_mixed_pair(a, b):
        return None
    return where(a < 0, relation(-1, 0), relation(primitives.cast(a, b.dtype), b))


def _is_mixed_pair(signed: Tensor, unsigned: Tensor) -> bool:
    """Whether no integer dtype of the device holds both."""
    return (
        signed.dtype.category == "signed"
        and unsigned.dtype.category == "unsigned"
        and unsigned.dtype.bits == unsigned.device.default_int.bits
    )


def _against_number(relation: Relation, x: Tensor, number: float) -> Tensor | None:
    least, greatest = x.dtype.limits
    if not least <= number <= greatest:
        return _constant(x, relation(least, number))
    if isinstance(number, int):
        return None
    below = math.floor(number)
    if below == number:
        result: Tensor = relation(x, below)
        return result
    at_or_below, above = relation(below, number), relation(below + 1, number)
    if at_or_below == above:
        return _constant(x, above)
    return x > below if above else x <= below


def _constant(x: Tensor, answer: bool) -> Tensor:
    return primitives.full(x.shape, answer, primitives.kind_of(x, dtypes.bool))


def _comparison(relation: Relation, recipe: Recipe, *, mirrored: bool = False) -> Callable[[F], F]:
    domain = any_dtype if relation in (operator.eq, operator.ne) else bools_as_numbers
    special = functools.partial(_without_promotion, relation)
    return elementwise(domain, recipe, gives=dtypes.bool, mirrored=mirrored, special=special)


def _float_test(for_integers: bool) -> Callable[[F], F]:
    """Declare a test that has the same answer for all integers and bools."""

    def special(x: Tensor) -> Tensor | None:
        return None if x.dtype.is_inexact else _constant(x, for_integers)

    return elementwise(any_dtype, gives=dtypes.bool, special=special)


def matches(operation: str, x1: Operand, x2: Operand) -> Tensor:
    """`equal` as a part of another function, whose name its errors have."""
    anchor = first_tensor((x1, x2))
    operands = settle(operation, (x1, x2), anchor)
    assert anchor is not None
    broadcast_together(operation, *[o._shape for o in operands if isinstance(o, Tensor)])
    for operand in operands:
        if isinstance(operand, int) and anchor.dtype.is_inexact:
            exact_scalar(operation, operand, anchor.dtype)
    return equal(*operands)


@_comparison(operator.eq, "equal")
def equal(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 == x2`.

    >>> tv.equal(tv.asarray([1, 2]), 2).tolist()
    [False, True]
    """


@_comparison(operator.ne, lambda a, b: ~(a == b))
def not_equal(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 != x2`.

    >>> tv.not_equal(tv.asarray([1, 2]), 2).tolist()
    [True, False]
    """


@_comparison(operator.lt, "less")
def less(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 < x2`.

    >>> tv.less(tv.asarray([2, 3]), 2.5).tolist()
    [True, False]
    """


@_comparison(operator.le, "less_equal")
def less_equal(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 <= x2`.

    >>> tv.less_equal(tv.asarray([2, 3]), 2).tolist()
    [True, False]
    """


@_comparison(operator.gt, "less", mirrored=True)
def greater(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 > x2`.

    >>> tv.greater(tv.asarray([0, 255], dtype=tv.uint8), -1).tolist()
    [True, True]
    """


@_comparison(operator.ge, "less_equal", mirrored=True)
def greater_equal(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 >= x2`.

    >>> tv.greater_equal(tv.asarray([1, 2]), 2).tolist()
    [False, True]
    """


@_float_test(for_integers=False)
def isnan(x: Tensor, /) -> Tensor:
    """Whether each element is NaN.

    >>> tv.isnan(tv.asarray([1.0, math.nan])).tolist()
    [False, True]
    """
    return x != x


@_float_test(for_integers=False)
def isinf(x: Tensor, /) -> Tensor:
    """Whether each element is an infinity.

    >>> tv.isinf(tv.asarray([1.0, -math.inf])).tolist()
    [False, True]
    """
    return abs(x) == math.inf


@_float_test(for_integers=True)
def isfinite(x: Tensor, /) -> Tensor:
    """Whether each element is neither NaN nor an infinity.

    >>> tv.isfinite(tv.asarray([1.0, math.nan])).tolist()
    [True, False]
    """
    return abs(x) < math.inf
