"""Stacks of matrices as arguments and results."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.capabilities import as_working
from trivet.ops.checks.arguments import check_tensor
from trivet.ops.elementwise.complex_parts import conj
from trivet.types.errors import TrivetLinAlgError


def check_matrices(operation: str, x: Tensor, name: str = "x") -> None:
    check_tensor(operation, x, name)
    if len(x._shape) < 2:
        raise TrivetLinAlgError(f"{operation}: needs 2 or more dimensions, got shape {x.shape}")


def check_square(operation: str, x: Tensor, name: str = "x") -> None:
    check_matrices(operation, x, name)
    if x._shape[-1] != x._shape[-2]:
        raise TrivetLinAlgError(f"{operation}: needs square matrices, got shape {x.shape}")


def as_matrices(operation: str, x: Tensor) -> Tensor:
    check_matrices(operation, x)
    return as_working(x)


def as_square(operation: str, x: Tensor) -> Tensor:
    check_square(operation, x)
    return as_working(x)


def rounded_like(x: Tensor, result: Tensor) -> Tensor:
    """Undo the widening of a half type."""
    dtype = x._kind.dtype
    return primitives.cast(result, dtype) if dtype.is_half else result


def conjugated(x: Tensor) -> Tensor:
    return conj(x) if x._kind.dtype.is_complex else x


def as_row(x: Tensor) -> Tensor:
    return primitives.reshape(x, (*x._shape[:-1], 1, x._shape[-1]))


def as_column(x: Tensor) -> Tensor:
    return primitives.reshape(x, (*x._shape, 1))
