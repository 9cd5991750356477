"""Differences."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.tensor import Operand, Tensor
from trivet.ops.checks.arguments import as_axis, as_int, check_ndim
from trivet.ops.checks.operands import promoted, settle
from trivet.ops.creation.conversion import beside
from trivet.ops.shape.manipulation import resized
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError
from trivet.types.layout import box_along

__all__ = ["diff"]


def diff(
    x: Tensor,
    /,
    n: int = 1,
    axis: int = -1,
    *,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Tensor:
    """Each element less the one before it along `axis`, `n` times over. Bools give `!=`.

    `prepend` and `append` first extend `x` along that axis; a single value fills one slice.

    >>> tv.diff(tv.asarray([1, 4, 9]), prepend=0).tolist()
    [1, 3, 5]
    """
    check_ndim("diff", x, 1)
    ndim = len(x._shape)
    axis, n = as_axis("diff", axis, ndim), as_int("diff", n, "n")
    if n < 0:
        raise TrivetValueError(f"diff: n cannot be negative, got {n}")
    if prepend is not None or append is not None:
        x = _extended(x, axis, prepend, append)
    size, dtype = x._shape[axis], x._kind.dtype
    if n >= size:
        return primitives.zeros(resized(x._shape, axis, 0), x._kind)
    if n == 0:
        return primitives.copy(x)
    if n > 1:
        x = primitives.cast(x, dtypes.widened(dtype))
    for length in range(size, size - n, -1):
        later = primitives.slice(x, box_along(axis, ndim, slice(1, length, 1)))
        earlier = primitives.slice(x, box_along(axis, ndim, slice(0, length - 1, 1)))
        x = later != earlier if dtype.is_bool else later - earlier
    return primitives.cast(x, dtype)


def _extended(x: Tensor, axis: int, prepend: Operand | None, append: Operand | None) -> Tensor:
    named = {"prepend": prepend, "x": x, "append": append}
    given = {name: value for name, value in named.items() if value is not None}
    operands = settle("diff", list(given.values()), x)
    dtype = promoted(operands, x.device)
    one_slice, parts = resized(x._shape, axis, 1), []
    for name, operand in zip(given, operands):
        part = beside("diff", operand, x, dtype)
        if not part._shape:
            part = primitives.broadcast(part, one_slice)
        elif part.ndim != x.ndim or resized(part._shape, axis, 1) != one_slice:
            raise TrivetValueError(
                f"diff: {name} must have shape {x.shape} but for axis {axis}, got {part.shape}"
            )
        parts.append(part)
    return primitives.concat(parts, axis)
