"""Rolling, repeating, padding and differences."""

from collections.abc import Callable
from typing import Any

from ..workload import COMPILERS, Array, Draw, Spelling, Workload


def _matrix(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(*draw.shape(1, 1)),)


def _with_counts(draw: Draw) -> tuple[Array, ...]:
    (size,) = draw.shape(1)
    return draw.floats(size // 4), draw.indices(4, size // 4)


def _like_numpy(
    name: str,
    spelling: Spelling,
    torch: Spelling,
    inputs: Callable[[Draw], tuple[Array, ...]] = _matrix,
    rtol: float = 0.0,
) -> Workload:
    def in_jax(jax: Any, *arrays: Any) -> Any:
        return spelling(jax.numpy, *arrays)

    return Workload(name, inputs, spelling, spelling, torch, in_jax, rtol)


WORKLOADS = [
    _like_numpy("roll", lambda xp, x: xp.roll(x, 7, axis=1), lambda _, x: x.roll(7, 1)),
    _like_numpy(
        "repeat", lambda xp, x: xp.repeat(x, 2, axis=0), lambda _, x: x.repeat_interleave(2, 0)
    ),
    Workload(
        "repeat by counts",
        _with_counts,
        trivet=lambda tv, x, counts: tv.repeat(x, counts),
        numpy=lambda _, x, counts: x.repeat(counts),
        torch=lambda _, x, counts: x.repeat_interleave(counts),
        jax=lambda _, x, counts: x.repeat(counts),
        not_for=COMPILERS,
    ),
    _like_numpy("tile", lambda xp, x: xp.tile(x, (1, 2)), lambda _, x: x.tile(1, 2)),
    _like_numpy(
        "pad", lambda xp, x: xp.pad(x, 3), lambda torch, x: torch.nn.functional.pad(x, (3,) * 4)
    ),
    _like_numpy(
        "pad by reflection",
        lambda xp, x: xp.pad(x, 3, "reflect"),
        lambda torch, x: torch.nn.functional.pad(x[None], (3,) * 4, "reflect")[0],
    ),
    _like_numpy("diff", lambda xp, x: xp.diff(x), lambda _, x: x.diff(), rtol=1e-6),
]
