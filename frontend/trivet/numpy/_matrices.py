"""Diagonals and triangles."""

from __future__ import annotations

from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.numpy._arguments import at_least, integer, own_dtype
from trivet.numpy._calls import ArrayLike, function, target, tensor
from trivet.numpy._shapes import resize
from trivet.types.errors import TrivetValueError

__all__ = [
    "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "eye", "fill_diagonal",
    "identity", "tri", "tril", "tril_indices", "tril_indices_from", "triu", "triu_indices",
    "triu_indices_from", "vander",
]  # fmt: skip


@function
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = float,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Tensor:
    """A matrix with ones on diagonal `k`."""
    return tv.eye(N, M, k=k, dtype=own_dtype(dtype), device=device)


@function
def identity(n: int, dtype: Any = None, *, like: Any = None) -> Tensor:
    """The square matrix with ones on its diagonal."""
    return eye(n, dtype=dtype)


@function
def tri(
    N: int, M: int | None = None, k: int = 0, dtype: Any = float, *, like: Any = None
) -> Tensor:
    """A matrix with ones on and below diagonal `k`."""
    below = tv.triu_mask((N, N if M is None else M), k=integer(k, "k") + 1)
    return tensor(below, own_dtype(dtype) or float)


def _as_matrices(m: ArrayLike) -> Tensor:
    x = at_least(m, 1)
    return tv.broadcast_to(x, x.shape * 2) if x.ndim == 1 else x


@function
def tril(m: ArrayLike, k: int = 0) -> Tensor:
    """A copy with zeros above diagonal `k`."""
    return tv.tril(_as_matrices(m), k=k)


@function
def triu(m: ArrayLike, k: int = 0) -> Tensor:
    """A copy with zeros below diagonal `k`."""
    return tv.triu(_as_matrices(m), k=k)


@function
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A diagonal of two axes, as the last axis. It is a copy, not a read-only view."""
    return tv.linalg.diagonal(tv.moveaxis(at_least(a, 2), (axis1, axis2), (-2, -1)), offset=offset)


@function
def diag(v: ArrayLike, k: int = 0) -> Tensor:
    """A copy of diagonal `k` of a matrix, or the matrix that has a vector there."""
    x = tensor(v)
    if x.ndim not in (1, 2):
        raise TrivetValueError(f"needs a vector or a matrix, got shape {x.shape}")
    return diagonal(x, k) if x.ndim == 2 else diagflat(x, k)


@function
def diagflat(v: ArrayLike, k: int = 0) -> Tensor:
    """The square matrix with all the elements of `v` on diagonal `k`."""
    values, k = tv.reshape(tensor(v), -1), integer(k, "k")
    size = values.size + abs(k)
    result = tv.zeros((size, size), dtype=values.dtype)
    result.reshape(-1)[max(k, -k * size) :: size + 1][: values.size] = values
    return result


@function
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose columns are `N` powers of a vector."""
    x = tensor(x)
    if x.ndim != 1:
        raise TrivetValueError(f"needs a vector, got shape {x.shape}")
    count = len(x) if N is None else integer(N, "N")
    if count < 0:
        raise TrivetValueError(f"N cannot be negative, got {count}")
    column = tensor(x, tv.result_type(x, int))[:, None]
    factors = tv.broadcast_to(column, (len(x), max(count - 1, 0)))
    powers = tv.cumulative_prod(factors, axis=1, include_initial=True)[:, :count]
    return powers if increasing else powers[:, ::-1]


@function
def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    """The index of the main diagonal."""
    return (tv.arange(n),) * integer(ndim, "ndim")


@function
def diag_indices_from(arr: ArrayLike) -> tuple[Tensor, ...]:
    """The index of the main diagonal of an array whose axes have one size."""
    x = at_least(arr, 2)
    if len(set(x.shape)) > 1:
        raise TrivetValueError(f"needs axes of one size, got shape {x.shape}")
    return diag_indices(len(x), x.ndim)


@function
def fill_diagonal(a: Tensor, val: ArrayLike, wrap: bool = False) -> None:
    """Write `val`, over and over, along the main diagonal."""
    if target(a, "a").ndim == 2:
        height, width = a.shape
        rows = tv.arange(height if wrap else min(a.shape))
        if wrap:  # The diagonal skips a row each time that it starts again.
            rows = rows[: height - height // (width + 1)]
            rows = rows + rows // width
        index: tuple[Tensor, ...] = (rows, rows % (width + 1))
    else:
        index = diag_indices_from(a)
    values = tensor(val, a.dtype)
    if values.size:
        a[index] = resize(values, index[0].shape)


def _runs(rows: Tensor, starts: Any, stops: Any) -> tuple[Tensor, Tensor]:
    """The index of a run of columns in each row."""
    counts = stops - starts
    columns = tv.repeat(stops - tv.cumulative_sum(counts), counts)
    columns += tv.arange(columns.size)
    return tv.repeat(rows, counts), columns


@function
def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The rows and columns of the elements on and below diagonal `k`."""
    rows = tv.arange(n)
    return _runs(rows, 0, tv.clip(rows + (integer(k, "k") + 1), 0, n if m is None else m))


@function
def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The rows and columns of the elements on and above diagonal `k`."""
    rows, width = tv.arange(n), n if m is None else m
    return _runs(rows, tv.clip(rows + integer(k, "k"), 0, width), width)


def _matrix_shape(arr: ArrayLike) -> tuple[int, ...]:
    shape = tensor(arr).shape
    if len(shape) != 2:
        raise TrivetValueError(f"needs a matrix, got shape {shape}")
    return shape


@function
def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Tensor, ...]:
    """`tril_indices` for the shape of a matrix."""
    rows, columns = _matrix_shape(arr)
    return tril_indices(rows, k, columns)


@function
def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Tensor, ...]:
    """`triu_indices` for the shape of a matrix."""
    rows, columns = _matrix_shape(arr)
    return triu_indices(rows, k, columns)
