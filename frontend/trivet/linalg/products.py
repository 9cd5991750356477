"""Products of vectors, and diagonals."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.op import composite
from trivet.core.tensor import DTypeLike, Tensor
from trivet.linalg.matrices import as_column
from trivet.ops.checks.arguments import as_dtype, as_int, broadcast_together, check_cast, check_ndim
from trivet.ops.reduce import reductions
from trivet.ops.reduce.contractions import (
    check_vectors_broadcast,
    matrix_diagonal,
    promoted_pair,
    vectors_last,
)
from trivet.ops.shape.manipulation import stack
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Shape, box_along


def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The matrix of the products `x1[i] * x2[j]` of two vectors.

    >>> tv.linalg.outer(tv.asarray([1, 2]), tv.asarray([1, 10])).tolist()
    [[1, 10], [2, 20]]
    """
    a, b = promoted_pair("outer", x1, x2)
    if len(a._shape) != 1 or len(b._shape) != 1:
        raise TrivetValueError(f"outer: needs two vectors, got shapes {a.shape} and {b.shape}")
    return as_column(a) * b


def _components(x: Tensor) -> list[Tensor]:
    wide = primitives.wide(x)
    return [primitives.slice(wide, box_along(x.ndim - 1, x.ndim, k)) for k in range(3)]


def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of 3 elements along `axis`. The other axes broadcast.

    >>> tv.linalg.cross(tv.asarray([1, 0, 0]), tv.asarray([0, 1, 0])).tolist()
    [0, 0, 1]
    """
    a, b = promoted_pair("cross", x1, x2)
    if a.dtype.is_bool:
        raise TrivetTypeError("cross: needs numbers, got bool")
    a, b = vectors_last("cross", a, axis), vectors_last("cross", b, axis)
    if a._shape[-1] != 3 or b._shape[-1] != 3:
        raise TrivetValueError(
            f"cross: axis {axis} must have size 3, got shapes {x1.shape} and {x2.shape}"
        )
    check_vectors_broadcast("cross", x1, x2, a, b)
    return _cross(a, b, axis)


def _cross_type(a: Tensor, b: Tensor, axis: int) -> tuple[Shape, Kind]:
    shape = list(broadcast_together("cross", a._shape[:-1], b._shape[:-1]))
    shape.insert(axis % (len(shape) + 1), 3)
    return tuple(shape), a._kind


@composite(_cross_type)
def _cross(a: Tensor, b: Tensor, axis: int) -> Tensor:
    """Of vectors along the last axes. The result has them along `axis`, which may be negative."""
    u, v = _components(a), _components(b)
    parts = [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return primitives.cast(stack(parts, axis=axis), a.dtype)


def _as_offset(operation: str, x: Tensor, offset: int) -> int:
    check_ndim(operation, x, 2)
    return max(-x._shape[-2], min(as_int(operation, offset, "offset"), x._shape[-1]))


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """A copy of the elements `x[..., i, i + offset]`.

    >>> tv.linalg.diagonal(tv.asarray([[1, 2, 3], [4, 5, 6]]), offset=1).tolist()
    [2, 6]
    """
    return matrix_diagonal(x, _as_offset("diagonal", x, offset))


def trace(x: Tensor, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of a diagonal of each matrix, in the dtype that `sum` would have.

    >>> tv.linalg.trace(tv.asarray([[1, 2], [3, 4]])).tolist()
    5
    """
    offset = _as_offset("trace", x, offset)
    if dtype is None and x.dtype is dtypes.widened(x.dtype) and x.dtype.is_inexact:
        return _trace(x, offset)
    if dtype is not None:  # checked here so that the errors name this function
        dtype = x.device.kind("trace", as_dtype("trace", dtype, x.device)).dtype
        if dtype.is_bool:
            raise TrivetTypeError("trace: needs an integer or float dtype, got bool")
        check_cast("trace", x.dtype, dtype)
    return reductions.sum(matrix_diagonal(x, offset), axis=-1, dtype=dtype)


@composite(lambda x, offset: (x._shape[:-2], x._kind))
def _trace(x: Tensor, offset: int) -> Tensor:
    """The sum of `matrix_diagonal(x, offset)`, for float32, float64 or complex."""
    return reductions.sum(matrix_diagonal(x, offset), axis=-1)
