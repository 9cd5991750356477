"""Reads and writes through one mask, of the shape of a tensor's leading axes."""

from __future__ import annotations

from collections.abc import Callable

from trivet.core import primitives, writes
from trivet.core.op import Types, composite, like_first
from trivet.core.primitives import flattened
from trivet.core.tensor import Tensor
from trivet.ops.elementwise.arithmetic import maximum
from trivet.ops.elementwise.choice import where
from trivet.ops.indexing.indices import counting_kind, pick
from trivet.ops.reduce.searching import count_true, true_positions


def _rows_types(x: Tensor, mask: Tensor) -> Callable[[int], Types]:
    return lambda count: [((count, *x._shape[len(mask._shape) :]), x._kind)]


@composite(_rows_types, is_counted=True)
def counted_rows(x: Tensor, mask: Tensor) -> tuple[Tensor]:
    """`x[mask]`, for a mask of the leading axes' shape."""
    rows = primitives.reshape(x, (mask.size, *x._shape[mask.ndim :]))
    return (pick(rows, true_positions(mask, count_true(mask))),)


def write_masked(x: Tensor, mask: Tensor, values: Tensor) -> None:
    """`x[mask] = values`, for one 0-d value, or a full mask and a value for each true element.

    The one value may be a `primitives.operand`.
    """
    if 0 in x._shape or 0 in values._shape:
        return
    writes.prepare_write(x)
    mask, values = writes.detached(mask, x), writes.detached(values, x)
    if missing := len(x._shape) - len(mask._shape):
        mask = primitives.reshape(mask, mask._shape + (1,) * missing)
    writes.replace(x, _write_masked_in_place(x, mask, values))


@composite(like_first, consumes=True)
def _write_masked_in_place(x: Tensor, mask: Tensor, values: Tensor) -> Tensor:
    """`x` after `x[mask] = values`: one 0-d value, or a vector. With one, `mask` broadcasts."""
    if values._shape:
        # Each element looks up its own value, which unlike a scatter needs no sort, and fuses.
        flags = primitives.cast(flattened(mask), counting_kind(x, x.size).dtype)
        ranks = maximum(primitives.scan("cumsum", flags, 0) - 1, 0)
        values = primitives.reshape(pick(values, ranks), x._shape)
    return where(mask, values, x)
