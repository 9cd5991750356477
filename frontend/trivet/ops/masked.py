"""Reads and writes through one mask, of the shape of a tensor's leading axes."""

from __future__ import annotations

from trivet.core import aliasing, primitives
from trivet.core.dispatch import composite, like_first
from trivet.core.tensor import Tensor
from trivet.ops.arithmetic import maximum
from trivet.ops.indices import counting_kind, pick
from trivet.ops.logic import where
from trivet.ops.manipulation import flattened
from trivet.ops.searching import true_positions


@composite(lambda x, mask, count: ((count, *x._shape[len(mask._shape) :]), x._kind))
def read_masked(x: Tensor, mask: Tensor, count: int) -> Tensor:
    """`x[mask]`, for a mask with `count` true elements."""
    rows = primitives.reshape(x, (mask.size, *x._shape[mask.ndim :]))
    return pick(rows, true_positions(mask, count))


def write_masked(x: Tensor, mask: Tensor, values: Tensor) -> None:
    """`x[mask] = values`, for one 0-d value, or a full mask and a value for each true element."""
    if 0 in x._shape or 0 in values._shape:
        return
    aliasing.prepare_write(x)
    mask, values = aliasing.detached(mask, x), aliasing.detached(values, x)
    mask = primitives.reshape(mask, mask._shape + (1,) * (len(x._shape) - len(mask._shape)))
    aliasing.replace(x, _write_masked_in_place(x, mask, values))


@composite(like_first)
def _write_masked_in_place(x: Tensor, mask: Tensor, values: Tensor) -> Tensor:
    """Like the primitives that write, it consumes `x`: an override may update that in place."""
    if values._shape:
        # Each element looks up its own value, which unlike a scatter needs no sort, and fuses.
        flags = primitives.cast(flattened(mask), counting_kind(x, x.size).dtype)
        ranks = maximum(primitives.scan("cumsum", flags, 0) - 1, 0)
        values = primitives.reshape(pick(values, ranks), x._shape)
    return where(mask, values, x)
