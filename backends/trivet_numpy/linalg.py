"""Matrix factorisations, dot products and norms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.backend import Axes
from trivet_numpy.probes import surely_finite
from trivet_numpy.silence import silent

Array = NDArray[Any]

# BLAS and einsum add one term after another, so they get no more than this many at a time.
_BLOCK = 1024
# Over adjacent elements BLAS keeps several running sums, each of which may take a block.
_LANES = 16
# Below these, squares that underflowed could have mattered to their sum.
_LEAST_SQUARES = {"f": 2.0**-80, "d": 2.0**-900}
# The components in the six products of a cross product.
_LEFT, _RIGHT = np.array([[1, 2, 0, 2, 0, 1], [2, 0, 1, 1, 2, 0]])


def _svd(x: Array, mode: str) -> tuple[Array, ...]:
    if mode == "values":
        return (np.linalg.svd(x, compute_uv=False),)
    return np.linalg.svd(x, mode == "full")


def _eig(x: Array, vectors: bool) -> tuple[Array, ...]:
    results = np.linalg.eig(x) if vectors else (np.linalg.eigvals(x),)
    dtype = np.promote_types(x.dtype, np.complex64)
    return tuple([result.astype(dtype, copy=False) for result in results])


def _column_turns(vectors: Array, nearly: float) -> Any:
    sizes = np.abs(vectors)
    leads = (sizes >= np.maximum.reduce(sizes, -2, keepdims=True) * nearly).argmax(
        -2, keepdims=True
    )
    if vectors.ndim == 2:  # `take_along_axis` would take longer than all the rest
        return np.sign(vectors[leads, np.arange(vectors.shape[1])]).conj()
    return np.sign(np.take_along_axis(vectors, leads, -2)).conj()


def _blocks(x: Array, count: int, block: int) -> Array:
    return x[..., : count * block].reshape(*x.shape[:-1], count, block)


def _strided_dot(a: Array, b: Array) -> Any:
    """einsum walks memory in its own order, and has no cost for each vector."""
    return np.einsum("...i,...i", a.conj(), b)


def _dot(a: Array, b: Array) -> Any:
    return _vecdot(a, b) if a.dtype.char in "fd" else NotImplemented


def _conjugated_dot(a: Array, b: Array) -> Any:
    total = _vecdot(a, b)  # BLAS may have a NaN where the products sum to an infinity
    return total if surely_finite(total) else NotImplemented


def _vecdot(a: Array, b: Array) -> Any:
    length = a.shape[-1]
    if a.size <= _BLOCK and b.size <= _BLOCK:
        return np.vecdot(a, b)
    in_lanes = length > _LANES and a.strides[-1] == b.strides[-1] == a.itemsize
    dot: Callable[..., Any] = np.vecdot if in_lanes else _strided_dot
    block = _BLOCK * _LANES if in_lanes else _BLOCK
    if length <= block:
        return dot(a, b)
    count, wide = length // block, np.promote_types(a.dtype, np.float64)
    total = np.add.reduce(dot(_blocks(a, count, block), _blocks(b, count, block)), -1, wide)
    return (total + dot(a[..., count * block :], b[..., count * block :])).astype(a.dtype)


def _cross(a: Array, b: Array, axis: int) -> Any:
    if a.itemsize == 2 or a.dtype.kind == "c" or max(a.size, b.size) > _BLOCK or axis != -1:
        return NotImplemented
    products = a.take(_LEFT, -1) * b.take(_RIGHT, -1)
    return products[..., :3] - products[..., 3:]


def _euclidean_norm(x: Array, axes: Axes) -> Any:
    """Without scaling, and so it declines where the squares left their range."""
    if not x.size:
        return NotImplemented
    if len(axes) == x.ndim:
        x = x.ravel("K")
    elif axes != (x.ndim - 1,):
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        x = x.transpose(*kept, *axes).reshape(*[x.shape[axis] for axis in kept], -1)
    squares = _dot(x.real, x.real) + _dot(x.imag, x.imag) if x.dtype.kind == "c" else _dot(x, x)
    least, greatest = (squares.min(), squares.max()) if squares.ndim else (squares, squares)
    limit = _LEAST_SQUARES[squares.dtype.char]
    if not greatest < np.inf or (least < limit and x[squares < limit].any()):
        return NotImplemented
    return np.sqrt(squares)


OVERRIDES: dict[str, Callable[..., Any]] = {
    "linalg_solve": silent(lambda a, b: (np.linalg.solve(a, b),)),
    "linalg_inv": silent(lambda x: (np.linalg.inv(x),)),
    "linalg_det": silent(lambda x: (np.linalg.det(x),)),
    "linalg_slogdet": silent(np.linalg.slogdet),
    "linalg_cholesky": silent(lambda x: (np.linalg.cholesky(x),)),
    "linalg_qr": silent(lambda x, complete: np.linalg.qr(x, "complete" if complete else "reduced")),
    "linalg_svd": silent(_svd),
    "linalg_eigh": silent(
        lambda x, vectors: np.linalg.eigh(x) if vectors else (np.linalg.eigvalsh(x),)
    ),
    "linalg_eig": silent(_eig),
    "cross": silent(_cross),
    "surely_finite": surely_finite,
    "column_turns": silent(_column_turns),
    "eigenvalue_order": lambda values: values.argsort(kind="stable"),
    "conjugated_dot": silent(_conjugated_dot),
    "dot": silent(_dot),
    "euclidean_norm": silent(_euclidean_norm),
    "trace": silent(lambda x, offset: x.trace(offset) if x.ndim == 2 else NotImplemented),
    "matrix_diagonal": lambda x, offset: x.diagonal(offset, -2, -1).copy(),
}
