"""Assignments. A write must cost what it writes, so the two loops must take the same time."""

from typing import Any

from ..workload import COMPILERS, Array, Draw, Workload, alike, operands


def _write_rows(_: Any, positions: Array, x: Any, row: Any) -> Any:
    for position in positions.tolist():
        x[position] = row
    return x


def _row_writes(rows: int) -> Workload:
    def inputs(draw: Draw) -> tuple[Array, ...]:
        (elements,) = draw.shape(1)  # below the medium size, there are fewer rows and writes
        x = draw.floats(min(rows, elements), 8)
        return draw.indices(len(x), min(10_000, elements // 50)), x, draw.floats(8)

    return alike(f"10,000 of {rows:,} rows", inputs, _write_rows, host_inputs=1, not_for=COMPILERS)


def _assignment(name: str, key: Any, value: Any) -> Workload:
    def spelling(_: Any, x: Any, y: Any) -> Any:
        x[key] = value(y)
        return x

    return Workload(
        name,
        operands(2),
        trivet=spelling,
        numpy=spelling,
        torch=spelling,
        jax=lambda _, x, y: x.at[key].set(value(y)),
    )


WORKLOADS = [
    _row_writes(1_000),
    _row_writes(1_000_000),
    _assignment("x[...] = 0", ..., lambda _: 0),
    _assignment("x[1:] = y[:-1]", slice(1, None), lambda y: y[:-1]),
    _assignment("x[::2] = row", slice(None, None, 2), lambda y: y[0]),
]
