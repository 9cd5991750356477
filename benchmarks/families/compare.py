"""Comparisons with Python numbers."""

from typing import Any

from ..workload import Array, Draw, Workload


def _vector(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(*draw.shape(1)),)  # all in range, so no library can stop early


def _out_of_range(_: Any, x: Any) -> Any:
    return ((x < 0) | (x > 1)).any()


def _threshold(_: Any, x: Any) -> Any:
    return x > 0.5


WORKLOADS = [
    Workload(name, _vector, trivet=spelling, numpy=spelling, torch=spelling, jax=spelling)
    for name, spelling in [("range check", _out_of_range), ("x > 0.5", _threshold)]
]
