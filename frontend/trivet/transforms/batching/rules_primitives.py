"""How each primitive runs on a whole batch, whose axis comes first."""

from __future__ import annotations

import math
from typing import Any

from trivet.core import primitives
from trivet.core.primitives import Checks, Reduce, flattened, reshape
from trivet.core.tensor import Tensor
from trivet.ops.elementwise.function import Loop
from trivet.transforms.batching.call import BatchedCall, define_batching, moved
from trivet.transforms.batching.shared_rules import elementwise, shifted
from trivet.types.device import Kind
from trivet.types.layout import WHOLE, Axes, Box, Shape


def _along(call: BatchedCall, x: Tensor, axes: int | Axes, *kind: Kind) -> Any:
    return call.op(x, shifted(axes), *kind)


def _broadcast(call: BatchedCall, x: Tensor, shape: Shape) -> Tensor:
    return primitives.broadcast(call.aligned(x, len(shape)), (call.size, *shape))


def _write_slice(call: BatchedCall, x: Tensor, box: Box, value: Tensor) -> Any:
    return call.op(call.target(x), (WHOLE, *box), call.stacked(value))


def _concat(call: BatchedCall, parts: list[Tensor], axis: int) -> Any:
    return call.op(list(map(call.stacked, parts)), axis + 1)


def _gather(
    call: BatchedCall, x: Tensor, indices: list[Tensor], axis: int, checks: Checks
) -> Tensor:
    """The checks still name the axes of an example, so an error reads as it would in a loop."""
    if not any(map(call.is_batched, indices)):
        return primitives.gather(x, indices, axis + 1, checks)
    indices = [i if call.is_batched(i) else reshape(i, (1, *i._shape)) for i in indices]
    if call.is_batched(x):
        shape = (call.size, *indices[0]._shape[1:])
        examples = primitives.positions(shape, 0, primitives.index_kind(x))
        x, indices, checks = moved(x, 0, axis), [examples, *indices], (None, *checks)
    return moved(primitives.gather(x, indices, axis, checks), axis, 0)


def _scatter(
    call: BatchedCall,
    x: Tensor,
    indices: list[Tensor],
    updates: Tensor,
    reduce: Reduce | None,
    checks: Checks,
) -> Any:
    x, updates = call.target(x), call.stacked(updates)
    if not any(map(call.is_batched, indices)):
        place = len(indices)
        result = call.op(moved(x, 0, place), indices, moved(updates, 0, 1), reduce, checks)
        return moved(result, place, 0)
    pairs = updates._shape[:2]
    examples = primitives.broadcast(primitives.positions(pairs, 0, primitives.index_kind(x)), pairs)
    indices = list(map(flattened, [examples, *map(call.stacked, indices)]))
    updates = reshape(updates, (math.prod(pairs), *updates._shape[2:]))
    return call.op(x, indices, updates, reduce, (None, *checks))


def _matmul(call: BatchedCall, a: Tensor, b: Tensor) -> Any:
    rank = max(call.rank(a), call.rank(b))
    if a._shape[-1] == 1 and a._kind.dtype.is_float:  # as for each example's gradient of a weight
        return primitives.elementwise("multiply", call.aligned(a, rank), call.aligned(b, rank))
    # With a shared matrix, the examples are further rows or columns of one large product.
    if len(b._shape) == 2:
        rows = reshape(a, (math.prod(a._shape[:-1]), a._shape[-1]))
        return reshape(call.op(rows, b), (*a._shape[:-1], b._shape[-1]))
    if len(a._shape) == 2 and b._shape[-1] == 1:
        rows = reshape(b, (math.prod(b._shape[:-2]), b._shape[-2]))
        return reshape(call.op(rows, primitives.transposed(a)), (*b._shape[:-2], len(a), 1))
    return call.op(call.aligned(a, rank), call.aligned(b, rank))


Loop.batching = staticmethod(elementwise)
define_batching(elementwise, *primitives.ELEMENTWISE, *primitives.COMPARISONS)
define_batching(elementwise, "copy", "cast", "bitcast", "real", "imag", "make_complex")
define_batching(_along, "sum", "prod", "max", "min", "cumsum", "cumprod", "argmax", "argsort")
define_batching(lambda call, x, shape: reshape(x, (call.size, *shape)), "reshape")
define_batching(lambda call, x, axes: call.op(x, (0, *shifted(axes))), "permute")
define_batching(lambda call, x, box: call.op(x, (WHOLE, *box)), "slice")
define_batching(_broadcast, "broadcast")
define_batching(_write_slice, "write_slice")
define_batching(_concat, "concat")
define_batching(_gather, "gather")
define_batching(_scatter, "scatter", *primitives.SCATTERS_ON_COPY.values())
define_batching(_matmul, "matmul")
