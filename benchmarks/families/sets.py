"""Distinct values, membership and counts."""

from typing import Any

from ..workload import COMPILERS, Array, Draw, Workload

_BINS = 1000


def _floats(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(draw.shape(1)[0] // 4),)


def _labels(draw: Draw) -> tuple[Array, ...]:
    return (draw.indices(_BINS, draw.shape(1)[0] // 4),)


def _labels_and(count: int) -> Any:
    return lambda draw: (*_labels(draw), draw.indices(_BINS, count))


def _weighted(draw: Draw) -> tuple[Array, ...]:
    (labels,) = _labels(draw)
    return labels, draw.floats(len(labels))


def _isin(xp: Any, x: Any, members: Any) -> Any:
    return xp.isin(x, members)


def _bincount(xp: Any, *inputs: Any) -> Any:
    return xp.bincount(*inputs, minlength=_BINS)


def _jax_bincount(jax: Any, *inputs: Any) -> Any:
    return jax.numpy.bincount(*inputs, length=_BINS)


WORKLOADS = [
    Workload(
        "unique_values",
        _floats,
        trivet=lambda tv, x: tv.unique_values(x),
        numpy=lambda np, x: np.unique(x),
        torch=lambda torch, x: torch.unique(x),
        jax=lambda jax, x: jax.numpy.unique(x),
        not_for=COMPILERS,
    ),
    Workload(
        "unique_counts",
        _labels,
        trivet=lambda tv, x: tv.unique_counts(x).counts,
        numpy=lambda np, x: np.unique(x, return_counts=True)[1],
        torch=lambda torch, x: torch.unique(x, return_counts=True)[1],
        jax=lambda jax, x: jax.numpy.unique_counts(x).counts,
        not_for=COMPILERS,
    ),
    Workload(
        "unique_inverse",
        _labels,
        trivet=lambda tv, x: tv.unique_inverse(x).inverse_indices,
        numpy=lambda np, x: np.unique(x, return_inverse=True)[1],
        torch=lambda torch, x: torch.unique(x, return_inverse=True)[1],
        jax=lambda jax, x: jax.numpy.unique_inverse(x).inverse_indices,
        not_for=COMPILERS,
    ),
    *[
        Workload(
            f"isin, {count} members",
            _labels_and(count),
            trivet=_isin,
            numpy=_isin,
            torch=_isin,
            jax=lambda jax, x, members: jax.numpy.isin(x, members),
        )
        for count in (4, 30, 300)
    ],
    *[
        Workload(
            name,
            inputs,
            _bincount,
            _bincount,
            _bincount,
            _jax_bincount,
            rtol,
            ("tv.compile", "torch.compile"),
        )
        for name, inputs, rtol in [("bincount", _labels, 0), ("weighted bincount", _weighted, 1e-4)]
    ],
]
