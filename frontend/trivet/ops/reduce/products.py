"""Matrix products."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.bind import active_modes, plain_array, reraise
from trivet.core.op import OverrideTable, Type, composite
from trivet.core.tensor import Operand, Tensor, wrap
from trivet.ops.checks.arguments import possible_shape
from trivet.ops.checks.operands import first_tensor, in_common_dtype, settle
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError
from trivet.types.layout import common_shape

__all__ = ["matmul"]

_NEEDS_DIMENSIONS = "matmul: needs 1 or more dimensions in each operand; scale with *"
_vector_matmuls = OverrideTable("vector_matmul")


def matmul(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 @ x2`: products of the last two axes, broadcast over the others.

    A vector on the left acts as a row, and one on the right as a column.

    >>> tv.matmul(tv.asarray([[1, 2], [3, 4]]), tv.asarray([1, 10])).tolist()
    [21, 43]
    """
    if type(x1) is not Tensor or type(x2) is not Tensor or x1._kind is not x2._kind:
        operands = settle("matmul", (x1, x2), first_tensor((x1, x2)))
        if not all(isinstance(operand, Tensor) for operand in operands):
            raise TrivetValueError(_NEEDS_DIMENSIONS)
        x1, x2 = in_common_dtype("matmul", operands)
    if x1._kind.dtype.is_bool:
        # A float sum of ones can stall but never comes back to zero, as a wrapping integer's could.
        counts = matmul(primitives.cast(x1, dtypes.float32), primitives.cast(x2, dtypes.float32))
        return primitives.cast(counts, dtypes.bool)
    a, b = x1._shape, x2._shape
    if len(a) == 1 and a == b:
        return _inner_product(x1, x2)
    if not (a and b):
        raise TrivetValueError(_NEEDS_DIMENSIONS)
    inner = b[0] if len(b) == 1 else b[-2]
    if a[-1] != inner:
        raise TrivetValueError(
            f"matmul: shapes {a} and {b} do not multiply: the inner sizes are {a[-1]} and {inner}"
        )
    if len(a) == 1 or len(b) == 1:
        return vector_matmul(x1, x2)
    batch = a[:-2] if len(b) == 2 else common_shape(a[:-2], b[:-2])
    if batch is None:
        raise TrivetValueError(
            f"matmul: the batch dimensions of shapes {a} and {b} do not broadcast"
        )
    possible_shape("matmul", (*batch, a[-2], b[-1]))
    return primitives.matmul(x1, x2)


def _inner_product(a: Tensor, b: Tensor) -> Tensor:
    """Loops over elements are full of these, so with no mode to visit it goes past `bind`."""
    if (native := _vector_matmuls[a._kind]) is not None and not active_modes():
        x, y = plain_array(a), plain_array(b)
        try:
            data = NotImplemented if x is None or y is None else native(x, y)
        except Exception as error:
            reraise(error, a.device)
        if data is not NotImplemented:
            return wrap(data, (), a._kind, False)
    return vector_matmul(a, b)


def _vector_product_type(a: Tensor, b: Tensor) -> Type:
    return a._shape[:-1] if len(b._shape) == 1 else b._shape[:-2] + b._shape[-1:], a._kind


@composite(_vector_product_type)
def vector_matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product of which one operand, or each, is a vector."""
    left = a if len(a._shape) > 1 else primitives.reshape(a, (1, *a._shape))
    right = b if len(b._shape) > 1 else primitives.reshape(b, (*b._shape, 1))
    return primitives.reshape(primitives.matmul(left, right), _vector_product_type(a, b)[0])
