"""Reductions of everything, and along long, short and leading axes."""

from typing import Any

from ..workload import Array, Draw, Workload, alike, operands

_CLOSE = 1e-3  # NumPy adds along a leading axis one element at a time


def _short_rows(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(draw.shape(1)[0] // 6, 6),)


def _nothing_set(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(*draw.shape(1, 1)) < 0,)  # so no library can stop early


_AXES = {
    "all": (operands(1), None),
    "long axis": (operands(1), 1),
    "short axis": (_short_rows, 1),
    "leading axis": (operands(1), 0),
}


def _along(name: str, where: str, torch_name: str | None = None, **options: Any) -> Workload:
    inputs, axis = _AXES[where]

    def spelling(xp: Any, x: Any) -> Any:
        return getattr(xp, name)(x, axis=axis, **options)

    return Workload(
        f"{name}, {where}",
        inputs,
        trivet=spelling,
        numpy=spelling,
        torch=lambda torch, x: getattr(torch, torch_name or name)(x, dim=axis, **options),
        jax=lambda jax, x: spelling(jax.numpy, x),
        rtol=0 if name in ("max", "argmax") else _CLOSE,
    )


WORKLOADS = [
    *[_along(name, where) for name in ("sum", "mean", "argmax") for where in _AXES],
    *[_along("max", where, "amax") for where in _AXES],
    *[_along("var", where, correction=1) for where in _AXES],
    _along("std", "long axis", correction=1),
    alike("any", _nothing_set, lambda xp, x: xp.any(x)),
    alike("all, floats", operands(1), lambda xp, x: xp.all(x)),
    alike("sum, int32", operands(1, "int32"), lambda xp, x: xp.sum(x, axis=1)),
    alike("mean, float16", operands(1, "float16"), lambda xp, x: xp.mean(x, axis=1), 2e-3),
]
