"""Factorisations held to their definitions on the host, since rounding can change their vectors.

Each function calls trivet, and gives what is unique in the result beside a list of faults.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.comparison import is_off
from trivet_conformance.oracle import Array, DType
from trivet_conformance.specs._normwise import complex_dtype, double, inexact, residual_limit


def adjoint(x: Array) -> Array:
    return x.conj().swapaxes(-1, -2)


def hermitian(x: Array) -> Array:
    """The matrix that the lower triangle of `x` stands for."""
    below = np.tril(double(x), -1)
    result: Array = below + adjoint(below) + double(x).real * np.eye(x.shape[-1])
    return result


class _Audit:
    def __init__(self, x: tv.Tensor) -> None:
        self.x = double(x.numpy())
        self.dtype = inexact(x.numpy().dtype)
        self.limit = residual_limit(self.dtype, max(x.shape[-2:]))
        self.faults: list[str] = []

    def require(self, holds: Any, fault: str) -> None:
        if not np.all(holds):
            self.faults.append(fault)

    def factor(
        self, name: str, factor: tv.Tensor, *sides: int, dtype: DType | None = None
    ) -> Array:
        values = factor.numpy()
        self.require(values.dtype == (dtype or self.dtype), f"{name} has dtype {values.dtype}")
        self.require(
            values.shape == (*self.x.shape[:-2], *sides), f"{name} has shape {values.shape}"
        )
        return double(values)

    def close(self, name: str, actual: Array, expected: Any, size: float = 1) -> None:
        error = np.abs(actual - expected).max(initial=0)
        fault = f"is off by {error:.3g}" if np.isfinite(error) else "holds NaN or an infinity"
        self.require(not is_off(name, error, 0, self.limit * size), f"{name} {fault}")

    def reproduces(self, actual: Array, expected: Array, matrix: Array) -> None:
        size = np.linalg.matrix_norm(matrix).max(initial=0)
        self.close("the product of the factors", actual, expected, size)

    def orthonormal(self, name: str, columns: Array) -> None:
        self.close(
            f"the Gram matrix of {name}", adjoint(columns) @ columns, np.eye(columns.shape[-1])
        )

    def in_phase(self, name: str, columns: Array) -> None:
        """Each column has a positive entry that is nearly its largest."""
        largest = np.abs(columns).max(-2, keepdims=True, initial=0)
        leads = (columns.real >= 0.98 * largest) & (np.abs(columns.imag) <= self.limit)
        self.require(leads.any(-2), f"a vector of {name} has the wrong phase")


def qr(x: tv.Tensor, **options: Any) -> list[str]:
    audit, result, (rows, columns) = _Audit(x), tv.linalg.qr(x, **options), x.shape[-2:]
    inner = rows if options.get("mode") == "complete" else min(rows, columns)
    q, r = audit.factor("Q", result.Q, rows, inner), audit.factor("R", result.R, inner, columns)
    audit.orthonormal("Q", q)
    audit.reproduces(q @ r, audit.x, audit.x)
    audit.require(np.tril(r, -1) == 0, "R is not triangular")
    diagonal = r.diagonal(0, -2, -1)
    audit.require(diagonal == np.abs(diagonal.real), "the diagonal of R is negative or complex")
    return audit.faults


def svd(x: tv.Tensor, **options: Any) -> tuple[tv.Tensor, list[str]]:
    audit, result, (rows, columns) = _Audit(x), tv.linalg.svd(x, **options), x.shape[-2:]
    count, is_full = min(rows, columns), options.get("full_matrices", True)
    u = audit.factor("U", result.U, rows, rows if is_full else count)
    vh = audit.factor("Vh", result.Vh, columns if is_full else count, columns)
    audit.orthonormal("U", u)
    audit.orthonormal("V", adjoint(vh))
    audit.in_phase("the smaller factor", u if rows < columns else adjoint(vh))
    scaled = u[..., :count] * double(result.S.numpy())[..., None, :]
    audit.reproduces(scaled @ vh[..., :count, :], audit.x, audit.x)
    return result.S, audit.faults


def eigh(x: tv.Tensor) -> tuple[tv.Tensor, list[str]]:
    audit, result = _Audit(x), tv.linalg.eigh(x)
    vectors, matrix = audit.factor("V", result.eigenvectors, *x.shape[-2:]), hermitian(audit.x)
    audit.orthonormal("V", vectors)
    audit.in_phase("V", vectors)
    scaled = vectors * double(result.eigenvalues.numpy())[..., None, :]
    audit.reproduces(scaled @ adjoint(vectors), matrix, matrix)
    return result.eigenvalues, audit.faults


def eig(x: tv.Tensor) -> tuple[tv.Tensor, list[str]]:
    audit, result = _Audit(x), tv.linalg.eig(x)
    vectors = audit.factor(
        "V", result.eigenvectors, *x.shape[-2:], dtype=complex_dtype(audit.dtype)
    )
    audit.close("the length of a vector", np.linalg.vector_norm(vectors, axis=-2), 1)
    audit.in_phase("V", vectors)
    audit.reproduces(vectors * result.eigenvalues.numpy()[..., None, :], audit.x @ vectors, audit.x)
    return result.eigenvalues, audit.faults
