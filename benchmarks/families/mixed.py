"""Operands of two dtypes, none of which should be copied for its cast."""

from typing import Any

from ..workload import Array, Draw, Workload, alike

_CLOSE = 1e-5


def _with(dtype: str) -> Any:
    def inputs(draw: Draw) -> tuple[Array, ...]:
        shape = draw.shape(1, 1)
        return draw.floats(*shape) + 1, (draw.floats(*shape) * 3).astype("uint8").astype(dtype)

    return inputs


def _multiply_into(_: Any, x: Any, mask: Any) -> Any:
    x *= mask
    return x


def _assign(_: Any, x: Any, y: Any) -> Any:
    x[...] = y
    return x


WORKLOADS = [
    alike("x * mask", _with("bool"), lambda _, x, mask: x * mask),
    alike("x *= mask", _with("bool"), _multiply_into),
    alike("x ** bytes", _with("uint8"), lambda _, x, y: x**y, _CLOSE),
    alike("where", _with("int16"), lambda xp, x, y: xp.where(x < 1.5, x, y)),
    alike("where, two numbers", _with("bool"), lambda xp, _, mask: xp.where(mask, 2, -1)),
    alike("logical_or", _with("int16"), lambda xp, x, y: xp.logical_or(x, y)),
    alike("concat", _with("int16"), lambda xp, x, y: xp.concat([x, y])),
    Workload(
        "assignment",
        _with("int16"),
        trivet=_assign,
        numpy=_assign,
        torch=_assign,
        jax=lambda _, x, y: x.at[...].set(y),
    ),
]
