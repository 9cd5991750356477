"""Arithmetic, in place too, and mathematical functions."""

import operator
from typing import Any

from ..workload import Array, Draw, Workload, alike, matrix_and_row, named, operands

_CLOSE = 1e-5
_CLOSE_IN_HALF = 2e-3


def _centred(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(*draw.shape(1, 1)) * 8 - 4,)


def _operator(name: str, function: Any, dtype: str = "float32", rtol: float = _CLOSE) -> Workload:
    return alike(name, operands(2, dtype), lambda _, x, y: function(x, y), rtol)


def _add_to_columns(_: Any, x: Any) -> Any:
    x[:, 1:] += 1.5
    return x


WORKLOADS = [
    _operator("x + y", operator.add),
    _operator("x / y", operator.truediv),
    _operator("x ** y", operator.pow),
    _operator("x // y", operator.floordiv),
    _operator("x % y", operator.mod),
    _operator("x += y", operator.iadd),
    _operator("x * y, float16", operator.mul, "float16", _CLOSE_IN_HALF),
    _operator("x // y, int32", operator.floordiv, "int32"),
    _operator("x += y, int32", operator.iadd, "int32"),
    _operator("x ^= y, int32", operator.ixor, "int32"),
    _operator("x += y, uint8", operator.iadd, "uint8"),
    alike("x + row", matrix_and_row, lambda _, x, row: x + row, _CLOSE),
    alike("x * 2.5", operands(1), lambda _, x: x * 2.5, _CLOSE),
    alike("x ** 2", operands(1), lambda _, x: x**2, _CLOSE),
    alike("x ** 0.5", operands(1), lambda _, x: x**0.5, _CLOSE),
    alike("x ** -1", operands(1), lambda _, x: x**-1, _CLOSE),
    alike("x ** 2, int32", operands(1, "int32"), lambda _, x: x**2),
    alike("x ** 3", operands(1), lambda _, x: x**3, _CLOSE),
    Workload(
        "x[:, 1:] += 1.5",
        operands(1),
        trivet=_add_to_columns,
        numpy=_add_to_columns,
        torch=_add_to_columns,
        jax=lambda _, x: x.at[:, 1:].add(1.5),
        rtol=_CLOSE,
    ),
    alike("where", operands(2), lambda xp, x, y: xp.where(x < y, x, y)),
    alike("clip", _centred, lambda xp, x: xp.clip(x, 0, 1)),
    alike("clip to rows", matrix_and_row, lambda xp, x, row: xp.clip(x, row / 2, row)),
    named("maximum", operands(2)),
    *[named(name, _centred) for name in ("abs", "sign", "round", "isfinite")],
    *[named(name, operands(1), _CLOSE) for name in ("sqrt", "exp", "log", "sin", "tanh", "sinh")],
    alike("exp, float16", operands(1, "float16"), lambda xp, x: xp.exp(x), _CLOSE_IN_HALF),
]
