"""Matrix products."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.op import Type, composite
from trivet.core.tensor import Operand, Tensor
from trivet.ops.checks.arguments import possible_shape
from trivet.ops.checks.operands import first_tensor, promoted, settle
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError
from trivet.types.layout import MAX_ELEMENTS, Shape, common_shape

__all__ = ["matmul"]

_NEEDS_DIMENSIONS = "matmul: needs 1 or more dimensions in each operand; scale with *"


def matmul(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 @ x2`: products of the last two axes, broadcast over the others.

    A vector on the left acts as a row, and one on the right as a column.

    >>> tv.matmul(tv.asarray([[1, 2], [3, 4]]), tv.asarray([1, 10])).tolist()
    [21, 43]
    """
    if not (type(x1) is Tensor and type(x2) is Tensor and x1._kind is x2._kind) or (
        x1._kind.dtype.is_bool
    ):
        return _promoted_product(x1, x2)
    a, b = x1._shape, x2._shape
    if not (0 < len(a) <= 2 and 0 < len(b) <= 2 and a[-1] == b[0]) or a[0] * b[-1] >= MAX_ELEMENTS:
        _check_shapes(a, b)
    return _vector_matmul(x1, x2) if len(a) == 1 or len(b) == 1 else primitives.matmul(x1, x2)


def _promoted_product(x1: Operand, x2: Operand) -> Tensor:
    a, b = settle("matmul", (x1, x2), first_tensor((x1, x2)))
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        raise TrivetValueError(_NEEDS_DIMENSIONS)
    dtype = promoted((a, b), a.device)
    # A float sum of ones can stall but never comes back to zero, as a wrapping integer's could.
    working = dtypes.float32 if dtype.is_bool else dtype
    return primitives.cast(matmul(primitives.cast(a, working), primitives.cast(b, working)), dtype)


def _check_shapes(a: Shape, b: Shape) -> None:
    if not (a and b):
        raise TrivetValueError(_NEEDS_DIMENSIONS)
    if a[-1] != b[-2:][0]:
        raise TrivetValueError(
            f"matmul: shapes {a} and {b} do not multiply: "
            f"the inner sizes are {a[-1]} and {b[-2:][0]}"
        )
    if (batch := common_shape(a[:-2], b[:-2])) is None:
        raise TrivetValueError(
            f"matmul: the batch dimensions of shapes {a} and {b} do not broadcast"
        )
    possible_shape("matmul", batch + a[-2:-1] + b[1:][-1:])


def _vector_product_type(a: Tensor, b: Tensor) -> Type:
    return a._shape[:-1] if len(b._shape) == 1 else b._shape[:-2] + b._shape[-1:], a._kind


@composite(_vector_product_type)
def _vector_matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product of which one operand, or each, is a vector."""
    left = a if len(a._shape) > 1 else primitives.reshape(a, (1, *a._shape))
    right = b if len(b._shape) > 1 else primitives.reshape(b, (*b._shape, 1))
    return primitives.reshape(primitives.matmul(left, right), _vector_product_type(a, b)[0])
