"""What a batching rule is told about a call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.core import primitives
from trivet.core.op import OPS, Op
from trivet.core.tensor import Tensor


class BatchedCall:
    """An operation on arguments of which some have the batch as a first axis more."""

    def __init__(self, op: Op, size: int, batched: list[Tensor]) -> None:
        self.op, self.size = op, size
        self._batched = set(map(id, batched))

    def is_batched(self, x: object) -> bool:
        """Whether an argument, or an item of one that is a list, has the batch axis."""
        return id(x) in self._batched

    def rank(self, x: Tensor) -> int:
        """That of one example."""
        return len(x._shape) - self.is_batched(x)

    def stacked(self, x: Tensor) -> Tensor:
        """An argument with the batch axis, to be read only."""
        return x if self.is_batched(x) else primitives.broadcast(x, (self.size, *x._shape))

    def target(self, x: Tensor) -> Tensor:
        """The argument that the operation consumes, with the batch axis."""
        return x if self.is_batched(x) else primitives.copy(self.stacked(x))

    def aligned(self, x: Any, rank: int) -> Any:
        """An argument that broadcasts against a batch of examples of this rank."""
        if not self.is_batched(x) or len(x._shape) > rank:
            return x
        ones = (1,) * (rank + 1 - len(x._shape))
        return primitives.reshape(x, (self.size, *ones, *x._shape[1:]))


def define_batching(rule: Callable[..., Any], *ops: str | Callable[..., Any]) -> None:
    """Give operations a batching rule, as `Op.batching` describes it."""
    for op in ops:
        declared: Any = OPS[op] if isinstance(op, str) else op
        declared.batching = rule


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    """`x` with one axis in another place."""
    order = [axis for axis in range(len(x._shape)) if axis != source]
    order.insert(destination, source)
    return primitives.permute(x, tuple(order))
