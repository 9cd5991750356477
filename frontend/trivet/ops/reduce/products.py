"""Matrix products."""

from __future__ import annotations

import functools

from trivet.core import primitives
from trivet.core.overrides import composite
from trivet.core.routines import routine
from trivet.core.tensor import Operand, Tensor
from trivet.ops.checks.arguments import possible_shape
from trivet.ops.checks.operands import first_tensor, promoted, settle
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Shape, common_shape

__all__ = ["matmul"]


@routine
def matmul(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 @ x2`: products of the last two axes, broadcast over the others.

    A vector on the left acts as a row, and one on the right as a column.

    >>> tv.matmul(tv.asarray([[1, 2], [3, 4]]), tv.asarray([1, 10])).tolist()
    [21, 43]
    """
    a, b = x1, x2
    if not (type(a) is Tensor and type(b) is Tensor and a._kind is b._kind):
        a, b = settle("matmul", (x1, x2), first_tensor((x1, x2)))
    if not (isinstance(a, Tensor) and isinstance(b, Tensor) and a._shape and b._shape):
        raise TrivetValueError("matmul: needs 1 or more dimensions in each operand; scale with *")
    is_of_matrices = _shapes(a._shape, b._shape)[:2] == (a._shape, b._shape)
    dtype = a._kind.dtype if a._kind is b._kind else promoted((a, b), a.device)
    # A float sum of ones can stall but never comes back to zero, as a wrapping integer's could.
    working = dtypes.float32 if dtype.is_bool else dtype
    multiply = primitives.matmul if is_of_matrices else _vector_matmul
    return primitives.cast(
        multiply(primitives.cast(a, working), primitives.cast(b, working)), dtype
    )


@functools.lru_cache(maxsize=1024)
def _shapes(a: Shape, b: Shape) -> tuple[Shape, Shape, Shape]:
    """The operands' shapes as matrices, and the result's."""
    left = a if len(a) > 1 else (1, *a)
    right = b if len(b) > 1 else (*b, 1)
    if left[-1] != right[-2]:
        raise TrivetValueError(
            f"matmul: shapes {a} and {b} do not multiply: "
            f"the inner sizes are {left[-1]} and {right[-2]}"
        )
    batch = common_shape(left[:-2], right[:-2])
    if batch is None:
        raise TrivetValueError(
            f"matmul: the batch dimensions of shapes {a} and {b} do not broadcast"
        )
    return left, right, possible_shape("matmul", batch + a[-2:-1] + b[1:][-1:])


@composite(lambda a, b: (_shapes(a._shape, b._shape)[2], a._kind))
def _vector_matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product of which one operand, or each, is a vector."""
    left, right, shape = _shapes(a._shape, b._shape)
    product = primitives.matmul(primitives.reshape(a, left), primitives.reshape(b, right))
    return primitives.reshape(product, shape)
