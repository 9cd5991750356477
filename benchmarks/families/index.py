"""Gathers, flips and scatters."""

from typing import Any

import numpy as np

from ..workload import Array, Draw, Workload, evaluated

_ONE_ROUNDING = 2.0**-24


def _index_select(axis: int, *, permuted: bool) -> Workload:
    order = (2, 0, 3, 1) if permuted else (0, 1, 2, 3)

    def inputs(draw: Draw) -> tuple[Array, ...]:
        x = draw.floats(*draw.shape(1, 1, 1, 1))
        size = x.shape[order[axis]]
        return x, draw.indices(size, size // 2 + 1)

    def with_numpy(np: Any, x: Any, i: Any) -> Any:
        # `take` would first copy all of a permuted array.
        return x.transpose(order)[(slice(None),) * axis + (i,)] if permuted else x.take(i, axis)

    return Workload(
        f"index_select, axis {axis}" + (", permuted" if permuted else ""),
        inputs,
        trivet=lambda tv, x, i: tv.index_select(
            tv.permute_dims(x, order) if permuted else x, i, axis=axis
        ),
        numpy=with_numpy,
        torch=lambda torch, x, i: (x.permute(order) if permuted else x).index_select(axis, i),
        jax=lambda jax, x, i: x.transpose(order).take(i, axis),
    )


def _matrix_and_columns(draw: Draw) -> tuple[Array, ...]:
    rows, columns = draw.shape(4, 1)
    return draw.floats(rows, columns), draw.indices(columns, rows, columns // 2)


def _table_and_rows(draw: Draw) -> tuple[Array, ...]:
    rows, width = draw.shape(400, 1)
    return draw.floats(rows, width), draw.indices(rows, rows)


def _distinct_updates(draw: Draw) -> tuple[Array, ...]:
    """Distinct rows, since among repeats the peers promise no winner."""
    x, _ = _table_and_rows(draw)
    rows = draw.random.permutation(len(x))[: len(x) // 2]
    return x, rows, draw.floats(len(rows), x.shape[1])


def _numpy_scatter(_: Any, x: Any, rows: Any, updates: Any) -> Any:
    result = x.copy()
    result[rows] = updates
    return result


def _numpy_scatter_add(np: Any, x: Any, rows: Any, updates: Any) -> Any:
    result = x.copy()
    np.add.at(result, rows, updates)
    return result


def _scatter_add(*, skewed: bool) -> Workload:
    def inputs(draw: Draw) -> tuple[Array, ...]:
        count, width = draw.shape(400, 1)
        bins = count // 8
        # Zipf's law, as words follow: the first row gets about a fifth of the updates.
        rows = (draw.random.zipf(1.2, count) - 1) % bins if skewed else draw.indices(bins, count)
        return draw.floats(bins, width), rows.astype(np.int64), draw.floats(count, width)

    return Workload(
        "row scatter-add, " + ("skewed" if skewed else "uniform"),
        inputs,
        trivet=lambda tv, x, rows, updates: tv.scatter(x, rows, updates, reduce="add"),
        numpy=_numpy_scatter_add,
        torch=lambda torch, x, rows, updates: x.index_add(0, rows, updates),
        jax=lambda jax, x, rows, updates: x.at[rows].add(updates),
        rtol=1e-4,  # the peers add a row's updates one after another
    )


WORKLOADS = [
    *[_index_select(axis, permuted=permuted) for permuted in (False, True) for axis in range(4)],
    Workload(
        "take_along_axis",
        _matrix_and_columns,
        trivet=lambda tv, x, i: tv.take_along_axis(x, i, axis=1),
        numpy=lambda np, x, i: np.take_along_axis(x, i, axis=1),
        torch=lambda torch, x, i: x.gather(1, i),
        jax=lambda jax, x, i: jax.numpy.take_along_axis(x, i, axis=1),
    ),
    Workload(
        "sum of gathered rows",
        _table_and_rows,
        trivet=lambda tv, x, i: tv.sum(tv.take(x, i, axis=0), axis=1),
        numpy=lambda np, x, i: x.take(i, 0).sum(1),
        torch=lambda torch, x, i: x.index_select(0, i).sum(1),
        jax=lambda jax, x, i: x[i].sum(1),
        rtol=1e-5,
    ),
    Workload(
        "flip two axes, add a scalar",
        lambda draw: (draw.floats(*draw.shape(1, 1, 1)),),
        trivet=lambda tv, x: tv.flip(x, axis=(0, 2)) + 1.5,
        numpy=lambda np, x: np.flip(x, (0, 2)) + 1.5,
        torch=lambda torch, x: x.flip(0, 2).add_(1.5),
        jax=lambda jax, x: jax.numpy.flip(x, (0, 2)) + 1.5,
        numexpr=lambda ne, x: evaluated(ne, "x + term", x=np.flip(x, (0, 2)), term=1.5),
        rtol=_ONE_ROUNDING,
    ),
    Workload(
        "row scatter",
        _distinct_updates,
        trivet=lambda tv, x, rows, updates: tv.scatter(x, rows, updates),
        numpy=_numpy_scatter,
        torch=lambda torch, x, rows, updates: x.index_copy(0, rows, updates),
        jax=lambda jax, x, rows, updates: x.at[rows].set(updates, unique_indices=True),
    ),
    _scatter_add(skewed=False),
    _scatter_add(skewed=True),
]
