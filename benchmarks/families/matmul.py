"""Matrix products."""

from ..workload import Array, Draw, Workload, alike, matrix_and_row

_CLOSE = 1e-3  # JAX may use TF32


def _matrices(draw: Draw) -> tuple[Array, ...]:
    rows, inner, columns = [max(2, size // 2) for size in (*draw.shape(1, 1), draw.shape(1, 1)[0])]
    return draw.floats(rows, inner), draw.floats(inner, columns)


def _batches(draw: Draw) -> tuple[Array, ...]:
    count, rows, inner = draw.shape(10, 1, 1)
    return draw.floats(count, rows, inner), draw.floats(count, inner, rows)


def _batch_and_weights(draw: Draw) -> tuple[Array, ...]:
    x, weights = _batches(draw)
    return x, weights[0]


WORKLOADS: list[Workload] = [
    alike("matrices", _matrices, lambda _, a, b: a @ b, _CLOSE),
    alike("transposes", _matrices, lambda _, a, b: b.T @ a.T, _CLOSE),
    alike("matrix and vector", matrix_and_row, lambda _, a, b: a @ b, _CLOSE),
    alike("batches", _batches, lambda _, a, b: a @ b, _CLOSE),
    alike("batch and one matrix", _batch_and_weights, lambda _, a, b: a @ b, _CLOSE),
]
