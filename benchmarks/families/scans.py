"""Running sums and products."""

from ..workload import Array, Draw, Inputs, Workload, operands


def _flags(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(*draw.shape(1)) < 0.5,)


def _near_one(draw: Draw) -> tuple[Array, ...]:
    return (1 + (draw.floats(*draw.shape(1, 1)) - 0.5) / 100,)


def _scan(name: str, total: str, inputs: Inputs, axis: int, rtol: float = 1e-3) -> Workload:
    return Workload(
        name,
        inputs,
        trivet=lambda tv, x: getattr(tv, f"cumulative_{total}")(x, axis=axis),
        numpy=lambda np, x: getattr(np, f"cum{total}")(x, axis),
        torch=lambda torch, x: getattr(torch, f"cum{total}")(x, axis),
        jax=lambda jax, x: getattr(jax.numpy, f"cum{total}")(x, axis),
        rtol=rtol,
    )


WORKLOADS = [
    _scan("sums along rows", "sum", operands(1), 1),
    _scan("sums down columns", "sum", operands(1), 0),
    _scan("sums of a mask", "sum", _flags, 0, rtol=0),
    _scan("products along rows", "prod", _near_one, 1),
]
