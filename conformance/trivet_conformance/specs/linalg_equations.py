"""Solving and inverting, determinants and powers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import (
    FLOAT32,
    FLOAT64,
    INTEGERS,
    Array,
    common_dtype,
)
from trivet_conformance.spec import (
    Example,
    Function,
    gives,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import not_a_tensor
from trivet_conformance.specs._matrices import (
    INF,
    NAN,
    NANS,
    SPOILED,
    about,
    invertible,
    longer_side,
    matrix_spec,
    near_in_dtype,
    shape_errors,
    small_numbers,
)
from trivet_conformance.specs._normwise import (
    double,
    inexact,
    normwise,
    real_dtype,
)


def _system(draw: Draw) -> Call:
    a = invertible(draw)
    side, batch = a.shape[-1], a.shape[:-2]
    shape = draw.pick((side,), (side, side), (*batch, side, 2), (2, *[1] * len(batch), side, 1))
    return Call(
        a,
        draw.other(
            small_numbers(draw, shape).astype(
                draw.pick(draw.dtype, draw.dtype, FLOAT32) if draw.dtype.kind != "c" else draw.dtype
            )
        ),
    )


def _solve(a: Array, b: Array) -> Any:
    dtype = common_dtype(np.zeros(0, inexact(a.dtype)), np.zeros(0, inexact(b.dtype)))
    return normwise(np.linalg.solve(double(a), double(b)), dtype, longer_side(a))


def _det(x: Array) -> Any:
    values = np.linalg.det(double(x))
    # A determinant may be found as the exponential of a sum of logarithms.
    growth = np.abs(np.log(np.abs(values))).max(initial=0)
    return normwise(values, inexact(x.dtype), longer_side(x) + growth)


def _slogdet(x: Array) -> Any:
    sign, logarithm = np.linalg.slogdet(double(x))
    return near_in_dtype(x, sign), normwise(
        logarithm, real_dtype(x.dtype), longer_side(x), 1 + np.abs(logarithm)
    )


def _matrix_power(x: Array, n: int) -> Any:
    if n >= 0 and x.dtype in INTEGERS:
        return np.linalg.matrix_power(x, n).copy()
    return normwise(np.linalg.matrix_power(double(x), n), inexact(x.dtype), longer_side(x) * abs(n))


def _singular(name: str, *args: Any) -> dict[str, Example]:
    x = tensor([np.eye(2), [[1, 2], [2, 4]]])
    return {"singular": refuses(Call(x, *args), LinAlgError, f"{name}: the matrix is singular")}


def _parts(function: Function) -> Function:
    return lambda *args, **options: tuple(function(*args, **options))


SPECS = [
    matrix_spec(
        "solve",
        _solve,
        _system,
        {
            **shape_errors("solve", counting(3)),
            **_singular("solve", counting(2)),
            "only-1d-is-a-vector": about(
                Call(tensor([np.eye(2), np.eye(2) * 2]), counting(2, 2)),
                [[[0, 1], [2, 3]], [[0, 0.5], [1, 1.5]]],
            ),
            "spoiled-matrices": about(
                Call(SPOILED, tensor([1, 2])), [[NAN] * 2, [1, -2], [NAN] * 2]
            ),
            "spoiled-column": about(
                Call(tensor(np.eye(2)), tensor([[1, INF], [2, 0]])), [[1, NAN], [2, NAN]]
            ),
            "sum-overflows": about(Call(tensor(np.eye(4)), tensor([3e38] * 4)), [3e38] * 4),
            "rows-differ": refuses(
                Call(counting(2, 2), counting(3)),
                ValueError,
                "solve: x1 has shape (2, 2), so x2 needs 2 rows, got shape (3,)",
            ),
            "batches-differ": refuses(
                Call(counting(2, 1, 1), counting(3, 1, 1)),
                ValueError,
                "solve: the batch dimensions of shapes (2, 1, 1) and (3, 1, 1) do not broadcast",
            ),
        },
    ),
    matrix_spec(
        "inv",
        lambda x: near_in_dtype(x, np.linalg.inv(double(x))),
        lambda draw: Call(invertible(draw)),
        {
            **not_a_tensor("inv"),
            **shape_errors("inv"),
            **_singular("inv"),
            "bools": about(Call(tensor(np.eye(2), bool)), np.eye(2), FLOAT64),
            "spoiled-matrices": about(Call(SPOILED), [NANS, [[1, 0], [0, -1]], NANS]),
        },
    ),
    matrix_spec(
        "det",
        _det,
        lambda draw: Call(invertible(draw)),
        {
            **shape_errors("det"),
            "singular": gives(Call(tensor([[1, 2], [2, 4]])), 0),
            "spoiled-matrices": gives(Call(SPOILED), [NAN, -1, NAN]),
            "partial-products-overflow": Example(
                Call(tensor(np.diag([2.0**100] * 2 + [2.0**-100] * 2))), normwise(1, FLOAT32, 70)
            ),
        },
    ),
    matrix_spec(
        "slogdet",
        _slogdet,
        lambda draw: Call(invertible(draw)),
        {
            **shape_errors("slogdet"),
            "singular": Example(Call(tensor([[1, 2], [2, 4]])), (np.float32(0), np.float32(-INF))),
            "spoiled-matrices": Example(
                Call(SPOILED),
                (np.array([NAN, -1, NAN], FLOAT32), np.array([NAN, 0, NAN], FLOAT32)),
            ),
            "fields": scenario(
                lambda x: tv.linalg.slogdet(x)._asdict().keys() == {"sign", "logabsdet"},
                True,
                counting(1, 1),
            ),
        },
        _parts(tv.linalg.slogdet),
    ),
    matrix_spec(
        "matrix_power",
        _matrix_power,
        lambda draw: Call(invertible(draw), draw.pick(0, 1, 2, 5, 6, -1, -3)),
        {
            **shape_errors("matrix_power", 2),
            **_singular("matrix_power", -1),
            "fraction": refuses(
                Call(counting(2, 2), 0.5),
                TypeError,
                "matrix_power: n must be an integer, got float",
            ),
        },
    ),
]
