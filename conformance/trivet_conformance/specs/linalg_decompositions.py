"""Factorisations, and what follows from singular values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import (
    COMPLEX64,
    FLOAT32,
    Array,
)
from trivet_conformance.spec import (
    Example,
    gives,
    refuses,
    scenario,
)
from trivet_conformance.specs import _factors
from trivet_conformance.specs._factors import adjoint, hermitian
from trivet_conformance.specs._matrices import (
    NAN,
    NANS,
    SPOILED,
    about,
    dominant,
    longer_side,
    matrix_input,
    matrix_shape,
    matrix_spec,
    near_in_dtype,
    near_in_real_dtype,
    not_finite,
    shape_errors,
    small_numbers,
)
from trivet_conformance.specs._normwise import (
    complex_dtype,
    double,
    normwise,
)


def _any_matrix(draw: Draw, *, square: bool = False) -> Input:
    return matrix_input(draw, small_numbers(draw, matrix_shape(draw, square=square)))


def _separated(draw: Draw) -> Call:
    """Its eigenvalues are too far apart for rounding to change their order."""
    shape = matrix_shape(draw, square=True)
    return Call(
        matrix_input(draw, small_numbers(draw, shape) + 16 * np.diag(draw.permutation(shape[-1])))
    )


def _low_rank(draw: Draw) -> Call:
    """One singular value is zero, and the others are alike."""
    x = dominant(draw, square=False)
    x[..., -1:, :] = x[..., :1, :]
    x[..., -1:] = x[..., :1]
    return Call(matrix_input(draw, x), rtol=draw.pick(1e-3, tensor(np.full(x.shape[:-2], 1e-3))))


def _cholesky(x: Array, upper: bool) -> Any:
    lower = np.linalg.cholesky(hermitian(adjoint(double(x)) if upper else x))
    return near_in_dtype(x, adjoint(lower) if upper else lower)


def _svdvals(x: Array, **_: Any) -> Any:
    return near_in_real_dtype(x, np.linalg.svdvals(double(x)))


def _eigvalsh(x: Array) -> Any:
    return near_in_real_dtype(x, np.linalg.eigvalsh(hermitian(x)))


def _eigvals(x: Array) -> Any:
    return normwise(np.sort(np.linalg.eigvals(double(x))), complex_dtype(x.dtype), longer_side(x))


def _matrix_rank(x: Array, rtol: Any) -> Any:
    values = np.linalg.svdvals(double(x))
    return np.sum(values > values[..., :1] * np.asarray(rtol)[..., None], axis=-1, dtype=np.int64)


_HALF_ROOT = math.sqrt(0.5)


SPECS = [
    matrix_spec(
        "cholesky",
        _cholesky,
        lambda draw: Call(matrix_input(draw, dominant(draw)), upper=draw.pick(False, True)),
        {
            **shape_errors("cholesky"),
            **not_finite("cholesky"),
            "upper-is-not-read": gives(Call(tensor([[4, NAN], [2, 10]])), [[2, 0], [1, 3]]),
            "lower-is-not-read": gives(
                Call(tensor([[4, 2], [NAN, 10]]), upper=True), [[2, 1], [0, 3]]
            ),
            "indefinite": refuses(
                Call(tensor([np.eye(2), [[1, 2], [2, 1]]])),
                LinAlgError,
                "cholesky: the matrix is not positive definite",
            ),
        },
    ),
    matrix_spec(
        "qr",
        lambda x, mode: [],
        lambda draw: Call(_any_matrix(draw), mode=draw.pick("reduced", "complete")),
        {
            "zeros": Example(Call(tensor(np.zeros((3, 2)), COMPLEX64)), []),
            "spoiled-matrices": scenario(
                lambda x: tv.linalg.qr(x).R,
                normwise([np.triu(NANS), np.eye(2), np.triu(NANS)], FLOAT32, 2),
                SPOILED,
            ),
            "unknown-mode": refuses(
                Call(counting(2, 2), mode="r"),
                ValueError,
                "qr: mode must be 'reduced' or 'complete', got 'r'",
            ),
            **shape_errors("qr", square=False),
        },
        _factors.qr,
    ),
    matrix_spec(
        "svd",
        lambda x, **_: (_svdvals(x), []),
        lambda draw: Call(_any_matrix(draw), full_matrices=draw.pick(False, True)),
        {**shape_errors("svd", square=False), **not_finite("svd")},
        _factors.svd,
    ),
    matrix_spec(
        "svdvals",
        _svdvals,
        lambda draw: Call(_any_matrix(draw)),
        {
            **shape_errors("svdvals", square=False),
            **not_finite("svdvals"),
            "huge": about(Call(tensor(np.eye(3) * 3e38)), [3e38] * 3),
        },
    ),
    matrix_spec(
        "eigh",
        lambda x: (_eigvalsh(x), []),
        lambda draw: Call(_any_matrix(draw, square=True)),
        {
            **shape_errors("eigh"),
            **not_finite("eigh"),
            "first-of-equal-entries-leads": scenario(
                lambda x: tv.linalg.eigh(x).eigenvectors,
                normwise(np.array([[1, 1], [-1, 1]]) * _HALF_ROOT, FLOAT32, 2),
                tensor([[2, 1], [1, 2]]),
            ),
        },
        _factors.eigh,
        "column_turns surely_finite",
    ),
    matrix_spec(
        "eigvalsh",
        _eigvalsh,
        lambda draw: Call(_any_matrix(draw, square=True)),
        {
            **shape_errors("eigvalsh"),
            **not_finite("eigvalsh"),
            "upper-is-not-read": about(Call(tensor([[2, NAN], [1, 2]])), [1, 3]),
        },
    ),
    matrix_spec(
        "eig",
        lambda x: (_eigvals(x), []),
        _separated,
        {
            **shape_errors("eig"),
            **not_finite("eig"),
            "conjugate-pair": Example(
                Call(tensor([[1, -2], [2, 1]])), (normwise([1 - 2j, 1 + 2j], COMPLEX64, 2), [])
            ),
        },
        _factors.eig,
        "eigenvalue_order",
    ),
    matrix_spec(
        "eigvals", _eigvals, _separated, {**shape_errors("eigvals"), **not_finite("eigvals")}
    ),
    matrix_spec(
        "pinv",
        lambda x, rtol: near_in_dtype(x, np.linalg.pinv(double(x), rtol=rtol)),
        _low_rank,
        {
            **shape_errors("pinv", square=False),
            **not_finite("pinv"),
            "zeros": about(Call(tensor(np.zeros((2, 3)))), np.zeros((3, 2))),
            "default-cutoff": about(Call(tensor(np.diag([2, 1e-7]))), np.diag([0.5, 0])),
        },
        composite="pinv",
    ),
    matrix_spec(
        "matrix_rank",
        _matrix_rank,
        _low_rank,
        {
            **shape_errors("matrix_rank", square=False),
            **not_finite("matrix_rank"),
            "default-cutoff": gives(Call(tensor(np.diag([1, 1e-6, 1e-7]))), 2, "int64"),
            "rtol-does-not-broadcast": refuses(
                Call(counting(2, 1, 1), rtol=counting(3)),
                ValueError,
                "matrix_rank: shape (3,) does not broadcast to (2,)",
            ),
        },
    ),
]
