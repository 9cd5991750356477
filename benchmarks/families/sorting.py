"""Sorts. Orders are stable, which every peer is asked for."""

from ..workload import Array, Draw, Inputs, Workload


def _vector(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(draw.shape(1)[0] // 4),)


def _rows(draw: Draw) -> tuple[Array, ...]:
    rows, length = draw.shape(1, 1)
    return (draw.floats(rows // 4, length),)


def _labels(draw: Draw) -> tuple[Array, ...]:
    return (draw.indices(1000, draw.shape(1)[0] // 4),)


def _sort(name: str, inputs: Inputs) -> Workload:
    return Workload(
        f"sort {name}",
        inputs,
        trivet=lambda tv, x: tv.sort(x),
        numpy=lambda np, x: np.sort(x),
        torch=lambda torch, x: torch.sort(x).values,
        jax=lambda jax, x: jax.numpy.sort(x),
    )


WORKLOADS = [
    _sort("a vector", _vector),
    _sort("rows", _rows),
    _sort("integers", _labels),
    Workload(
        "sort rows, descending",
        _rows,
        trivet=lambda tv, x: tv.sort(x, descending=True),
        numpy=lambda np, x: np.sort(x)[:, ::-1],
        torch=lambda torch, x: torch.sort(x, descending=True).values,
        jax=lambda jax, x: jax.numpy.sort(x, descending=True),
    ),
    Workload(
        "argsort rows",
        _rows,
        trivet=lambda tv, x: tv.argsort(x),
        numpy=lambda np, x: np.argsort(x, stable=True),
        torch=lambda torch, x: torch.argsort(x, stable=True),
        jax=lambda jax, x: jax.numpy.argsort(x, stable=True),
    ),
]
