"""Comparisons with Python numbers."""

from typing import Any

from ..workload import Array, Draw, alike, evaluated


def _vector(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(*draw.shape(1)),)  # all in range, so no library can stop early


def _out_of_range(_: Any, x: Any) -> Any:
    return ((x < 0) | (x > 1)).any()


def _threshold(_: Any, x: Any) -> Any:
    return x > 0.5


WORKLOADS = [
    alike(
        "range check",
        _vector,
        _out_of_range,
        numexpr=lambda ne, x: evaluated(ne, "(x < 0) | (x > 1)", x=x).any(),
    ),
    alike(
        "x > 0.5",
        _vector,
        _threshold,
        numexpr=lambda ne, x: evaluated(ne, "x > half", x=x, half=0.5),
    ),
]
