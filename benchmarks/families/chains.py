"""Long elementwise expressions."""

from typing import Any

from ..workload import Array, Draw, Workload, alike, evaluated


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


def _numexpr_adam(ne: Any, weights: Any, gradient: Any, mean: Any, square: Any) -> Any:
    mean = evaluated(ne, "a * m + b * g", m=mean, g=gradient, a=0.9, b=0.1)
    square = evaluated(ne, "a * s + b * g * g", s=square, g=gradient, a=0.999, b=0.001)
    numbers = {"rate": 0.001, "a": 0.65, "b": 0.01, "tiny": 1e-8}
    step = "w - rate * (m / a) / (sqrt(s / b) + tiny)"
    return evaluated(ne, step, w=weights, m=mean, s=square, **numbers), mean, square


def _numexpr_haversine(ne: Any, north: Any, east: Any, to_north: Any, to_east: Any) -> Any:
    formula = "sin((m - n) * half) ** 2 + cos(n) * cos(m) * sin((f - e) * half) ** 2"
    chord = evaluated(ne, formula, n=north, e=east, m=to_north, f=to_east, half=0.5)
    return evaluated(ne, "12742 * arctan2(sqrt(chord), sqrt(1 - chord)) + 1", chord=chord)


def _numexpr_stencil(ne: Any, u: Any) -> Any:
    sides = {"n": u[:-2, 1:-1], "s": u[2:, 1:-1], "w": u[1:-1, :-2], "e": u[1:-1, 2:]}
    return evaluated(ne, "(u + n + s + w + e) * fifth", u=u[1:-1, 1:-1], fifth=0.2, **sides)


WORKLOADS: list[Workload] = [
    alike("Adam step", _vectors, _adam, 1e-5, numexpr=_numexpr_adam),
    alike("distance on a sphere", _vectors, _haversine, 1e-4, numexpr=_numexpr_haversine),
    alike(
        "5-point stencil",
        lambda draw: (draw.floats(*draw.shape(1, 1)),),
        _stencil,
        1e-6,
        numexpr=_numexpr_stencil,
    ),
]
