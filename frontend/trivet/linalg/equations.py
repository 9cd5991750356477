"""Linear systems: solutions, inverses, determinants and ranks."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from trivet.core import primitives, views
from trivet.core.op import composite, operation
from trivet.core.primitives import transposed
from trivet.core.tensor import Tensor
from trivet.linalg import capabilities
from trivet.linalg.matrices import (
    as_column,
    as_matrices,
    as_row,
    as_square,
    check_square,
    conjugated,
    rounded_like,
)
from trivet.ops.capabilities import as_working, inexact_dtype
from trivet.ops.checks.arguments import (
    as_int,
    as_number,
    check_broadcasts_to,
    check_real,
    check_same_device,
    check_tensor,
)
from trivet.ops.elementwise.choice import where
from trivet.ops.reduce import reductions
from trivet.ops.reduce.products import matmul
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError
from trivet.types.layout import common_shape

__all__ = ["SlogdetResult", "det", "inv", "matrix_power", "matrix_rank", "pinv", "slogdet", "solve"]


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The `x` with `x1 @ x == x2`. Only a 1-D `x2` is a vector; batch axes broadcast.

    >>> tv.linalg.solve(tv.asarray([[2.0, 0.0], [1.0, 1.0]]), tv.asarray([4.0, 5.0])).tolist()
    [2.0, 3.0]
    """
    check_square("solve", x1, "x1")
    check_tensor("solve", x2, "x2")
    check_same_device("solve", x1, x2)
    is_vector = len(x2._shape) == 1
    b = as_column(x2) if is_vector else x2
    if b._shape[-2:-1] != x1._shape[-1:]:
        raise TrivetValueError(
            f"solve: x1 has shape {x1.shape}, so x2 needs {x1.shape[-1]} rows, got shape {x2.shape}"
        )
    if len(b._shape) > 2 and common_shape(x1._shape[:-2], b._shape[:-2]) is None:
        raise TrivetValueError(
            f"solve: the batch dimensions of shapes {x1.shape} and {x2.shape} do not broadcast"
        )
    dtype = dtypes.promote(inexact_dtype(x1), inexact_dtype(x2))
    working = dtypes.widened(dtype)
    ndim = max(len(x1._shape), len(b._shape))
    a, b = [views.padded(primitives.cast(side, working), ndim) for side in (x1, b)]
    (x,) = capabilities.solve("solve", a, b)
    return primitives.cast(primitives.reshape(x, x._shape[:-1]) if is_vector else x, dtype)


def inv(x: Tensor, /) -> Tensor:
    """The inverse of each matrix. `solve` is faster and more accurate than multiplying by it.

    >>> tv.linalg.inv(tv.asarray([[2.0, 2.0], [2.0, 4.0]])).tolist()
    [[1.0, -0.5], [-0.5, 0.5]]
    """
    return rounded_like(x, capabilities.inv("inv", as_square("inv", x))[0])


def det(x: Tensor, /) -> Tensor:
    """The determinant of each matrix.

    >>> tv.linalg.det(tv.asarray([[0.0, 1.0], [1.0, 0.0]])).tolist()
    -1.0
    """
    return rounded_like(x, capabilities.det("det", as_square("det", x))[0])


def slogdet(x: Tensor, /) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size: 0 and `-inf` for a singular matrix.

    >>> [part.tolist() for part in tv.linalg.slogdet(tv.asarray([[0.0, 1.0], [1.0, 0.0]]))]
    [-1.0, 0.0]
    """
    sign, logabsdet = capabilities.slogdet("slogdet", as_square("slogdet", x))
    return SlogdetResult(rounded_like(x, sign), rounded_like(x, logabsdet))


def matrix_power(x: Tensor, n: int, /) -> Tensor:
    """The product of `n` copies of each matrix, or of `-n` copies of its inverse.

    >>> tv.linalg.matrix_power(tv.asarray([[1, 1], [1, 0]]), 10).tolist()
    [[89, 55], [55, 34]]
    """
    check_square("matrix_power", x)
    n = as_int("matrix_power", n, "n")
    if n == 0:
        return capabilities.identity(x._shape, x._kind)
    if n == 1:
        return primitives.copy(x)
    base = capabilities.inv("matrix_power", as_working(x))[0] if n < 0 else primitives.wide(x)
    power = base
    for bit in f"{abs(n):b}"[1:]:
        power = matmul(power, power)
        if bit == "1":
            power = matmul(power, base)
    return rounded_like(x, power)


def _as_rtol(operation: str, x: Tensor, rtol: float | Tensor | None) -> float | Tensor:
    """A number, or a column with one for each matrix of `x`, which has its working dtype."""
    if rtol is None:
        return max(x._shape[-2:]) * float(np.finfo(x.dtype.numpy).eps)
    if not isinstance(rtol, Tensor):
        return as_number(operation, rtol, "rtol")
    check_real(operation, rtol)
    check_same_device(operation, x, rtol)
    check_broadcasts_to(operation, rtol._shape, x._shape[:-2])
    return as_column(primitives.cast(rtol, dtypes.part_of(x.dtype)))


def matrix_rank(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """How many singular values exceed `rtol` times the largest.

    By default `rtol` is the longer side times the dtype's epsilon, or float32's for a half type.

    >>> tv.linalg.matrix_rank(tv.asarray([[1.0, 2.0], [2.0, 4.0]])).tolist()
    1
    """
    a = as_matrices("matrix_rank", x)
    rtol = _as_rtol("matrix_rank", a, rtol)
    (s,) = capabilities.svd("matrix_rank", a, "values")
    return reductions.sum(s > s[..., :1] * rtol, axis=-1)


def pinv(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """The Moore-Penrose inverse, from the singular values that `matrix_rank` counts.

    >>> tv.linalg.pinv(tv.asarray([[2.0, 0.0]])).tolist()
    [[0.5], [0.0]]
    """
    if not (rtol is None or isinstance(rtol, Tensor)):
        rtol = as_number("pinv", rtol, "rtol")
    return rounded_like(x, pseudoinverse(as_matrices("pinv", x), rtol))


@operation("pinv")
def pseudoinverse(x: Tensor, rtol: float | Tensor | None) -> Tensor:
    rtol = _as_rtol("pinv", x, rtol)
    return _by_svd(x, rtol) if isinstance(rtol, Tensor) or 0 in x._shape else _pinv(x, rtol)[0]


@composite(lambda x, _: [((*x._shape[:-2], *x._shape[:-3:-1]), x._kind)], reads_values=True)
def _pinv(x: Tensor, rtol: float) -> tuple[Tensor]:
    """Singular values of at most `rtol` times the greatest count as 0. `x` is not empty."""
    return (_by_svd(x, rtol),)


def _by_svd(x: Tensor, rtol: float | Tensor) -> Tensor:
    u, s, vh = capabilities.svd("pinv", x, "reduced")
    is_kept = (s > s[..., :1] * rtol) & (s > 0)
    reciprocals = 1 / where(is_kept, s, math.inf)
    return conjugated(transposed(primitives.matmul(u * as_row(reciprocals), vh)))
