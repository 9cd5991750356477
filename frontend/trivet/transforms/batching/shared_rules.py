"""The batching rules that serve whole kinds of operation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.core.op import OPS, parameters_of
from trivet.core.tensor import Tensor
from trivet.core.tracking import is_tracked
from trivet.transforms.batching.call import BatchedCall, define_batching


def elementwise(call: BatchedCall, *args: Any) -> Any:
    """For an operation whose tensors broadcast together, and whose other arguments name no axis."""
    rank = max([call.rank(x) for x in args if type(x) is Tensor])
    first = call.target(args[0]) if call.op.consumes else call.aligned(args[0], rank)
    return call.op(first, *[call.aligned(x, rank) for x in args[1:]])


def times_slope(call: BatchedCall, g: Tensor, x: Tensor, *options: Any) -> Any:
    """For the backward of an elementwise function. Its definition computes a shared slope once."""
    if not (call.is_batched(x) or is_tracked(g, x)):
        return NotImplemented
    return call.op(call.stacked(g), call.stacked(x), *options)


def shifted(axes: Any) -> Any:
    """An axis of an example, or several, in a batch."""
    return axes + 1 if type(axes) is int else tuple([axis + 1 for axis in axes])


def define_leading(*ops: Any, shared: tuple[str, ...] = ()) -> None:
    """For operations that take any leading axes. Tensors named as `shared` take none."""
    for op in ops:
        names = parameters_of(OPS[op] if isinstance(op, str) else op)
        define_batching(_with_leading_axis(names, shared), op)


def _with_leading_axis(names: list[str], shared: tuple[str, ...]) -> Callable[..., Any]:
    def rule(call: BatchedCall, *args: Any) -> Any:
        given = list(args)
        for at, name in enumerate(names):
            if name in shared:
                if call.is_batched(args[at]):
                    return NotImplemented
            elif name in ("axis", "axes"):
                given[at] = shifted(args[at])
            elif type(args[at]) is Tensor:
                given[at] = call.stacked(args[at])
        return call.op(*given)

    return rule
