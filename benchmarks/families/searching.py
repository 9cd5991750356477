"""Searches, and reads and writes through masks."""

from typing import Any

import numpy as np

from ..workload import COMPILERS, Array, Draw, Workload, alike


def _masked(share: float) -> Any:
    def inputs(draw: Draw) -> tuple[Array, ...]:
        x = draw.floats(*draw.shape(1, 1))
        return x, draw.floats(*x.shape) < share

    return inputs


def _with_values(draw: Draw) -> tuple[Array, ...]:
    x, mask = _masked(0.5)(draw)
    return x, mask, draw.floats(int(mask.sum()))


def _table_and_values(draw: Draw) -> tuple[Array, ...]:
    (size,) = draw.shape(1)
    return np.sort(draw.floats(size // 50 + 1)), draw.floats(size // 10)


def _logits(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(*draw.shape(1, 100)),)


def _read(_: Any, x: Any, mask: Any) -> Any:
    return x[mask]


def _written(x: Any, mask: Any, values: Any = 0.0) -> Any:
    x[mask] = values
    return x


def _write_to_copy(_: Any, x: Any, *args: Any) -> Any:
    return _written(x.copy(), *args)


def _write_to_clone(_: Any, x: Any, *args: Any) -> Any:
    return _written(x.clone(), *args)


def _numpy_topk(np: Any, x: Array) -> Any:
    best = np.take_along_axis(x, np.argpartition(x, -10)[:, -10:], -1)
    return np.sort(best)[:, ::-1]


WORKLOADS = [
    *[
        alike(f"x[mask], {share:.0%} true", _masked(share), _read, not_for=COMPILERS)
        for share in (0.01, 0.5, 0.99)
    ],
    Workload(
        "x[mask] = 0",
        _masked(0.5),
        trivet=_write_to_copy,
        numpy=_write_to_copy,
        torch=_write_to_clone,
        jax=lambda jax, x, mask: jax.numpy.where(mask, 0, x),
    ),
    Workload(
        "x[mask] = values",
        _with_values,
        trivet=_write_to_copy,
        numpy=_write_to_copy,
        torch=_write_to_clone,
        jax=lambda jax, x, mask, values: jax.numpy.place(x, mask, values, inplace=False),
        not_for=("tv.compile", "torch.compile"),
    ),
    Workload(
        "nonzero",
        _masked(0.5),
        trivet=lambda tv, _, mask: tv.nonzero(mask)[1],
        numpy=lambda np, _, mask: np.nonzero(mask)[1],
        torch=lambda torch, _, mask: torch.nonzero(mask)[:, 1],
        jax=lambda jax, _, mask: jax.numpy.nonzero(mask)[1],
        not_for=COMPILERS,
    ),
    Workload(
        "count_nonzero",
        _masked(0.5),
        trivet=lambda tv, _, mask: tv.count_nonzero(mask),
        numpy=lambda np, _, mask: np.count_nonzero(mask),
        torch=lambda torch, _, mask: torch.count_nonzero(mask),
        jax=lambda jax, _, mask: jax.numpy.count_nonzero(mask),
    ),
    Workload(
        "searchsorted",
        _table_and_values,
        trivet=lambda tv, table, x: tv.searchsorted(table, x),
        numpy=lambda np, table, x: np.searchsorted(table, x),
        torch=lambda torch, table, x: torch.searchsorted(table, x),
        jax=lambda jax, table, x: jax.numpy.searchsorted(table, x),
    ),
    Workload(
        "topk",
        _logits,
        trivet=lambda tv, x: tv.topk(x, 10).values,
        numpy=_numpy_topk,
        torch=lambda torch, x: torch.topk(x, 10).values,
        jax=lambda jax, x: jax.lax.top_k(x, 10)[0],
    ),
    Workload(
        "allclose",
        _logits,
        trivet=lambda tv, x: tv.asarray(tv.allclose(x, x)),
        numpy=lambda np, x: np.asarray(np.allclose(x, x)),
        torch=lambda torch, x: torch.tensor(torch.allclose(x, x)),
        jax=lambda jax, x: jax.numpy.allclose(x, x),
        not_for=("tv.compile", "torch.compile"),
    ),
]
