"""Long elementwise expressions."""

from typing import Any

from ..workload import Array, Draw, Workload, alike


def _vectors(draw: Draw) -> tuple[Array, ...]:
    shape = draw.shape(1)
    return tuple(draw.floats(*shape) + 0.5 for _ in range(4))


def _adam(xp: Any, weights: Any, gradient: Any, mean: Any, square: Any) -> Any:
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square + 0.001 * gradient * gradient
    return weights - 0.001 * (mean / 0.65) / (xp.sqrt(square / 0.01) + 1e-8), mean, square


def _haversine(xp: Any, north: Any, east: Any, to_north: Any, to_east: Any) -> Any:
    along, across = xp.sin((to_north - north) / 2), xp.sin((to_east - east) / 2)
    chord = along * along + xp.cos(north) * xp.cos(to_north) * across * across
    return 12742 * xp.atan2(xp.sqrt(chord), xp.sqrt(1 - chord)) + 1


def _stencil(_: Any, u: Any) -> Any:
    return (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) * 0.2


WORKLOADS: list[Workload] = [
    alike("Adam step", _vectors, _adam, 1e-5),
    alike("distance on a sphere", _vectors, _haversine, 1e-4),
    alike("5-point stencil", lambda draw: (draw.floats(*draw.shape(1, 1)),), _stencil, 1e-6),
]
