"""How a tensor stands for every example of a batch at once, inside `vmap`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from trivet.core.tensor import Tensor, keepers_of, wrap
from trivet.types.errors import TrivetRuntimeError

if TYPE_CHECKING:
    from trivet.transforms.batching.batcher import Batcher


class BatchError(TrivetRuntimeError):
    """A batched tensor was used where only one value would do."""


class Batch:
    """The values of a batched tensor, which has the shape of one example.

    It is that tensor's array, so that no backend can take the whole batch for one example. It is
    also a link in the tensor's chain of nodes, after those of tapes that were opened inside the
    `vmap` and before those of the stacked values. So whatever makes way for a tape does so for it.
    """

    __slots__ = ("below", "stacked", "tape")

    def __init__(self, batcher: Batcher, stacked: Tensor) -> None:
        self.tape: Any = batcher
        self.below = stacked._node
        self.stacked = stacked
        """All the examples, along a first axis. It is no view, and is never written to."""

    def absence(self) -> BatchError:
        """The error for a use outside the `vmap`."""
        return self.tape.absence()  # type: ignore[no-any-return]

    def refusal_to_read(self) -> BatchError:
        if self.tape.is_spent:
            return self.absence()
        return BatchError(
            "vmap: cannot read a batched tensor, which has a value for each example. That rules "
            "out `if`, item(), other libraries, and sizes that depend on it, as those of x[mask] "
            "and x[:n] do; choose with where, or return the tensor"
        )


def batched(batcher: Batcher, stacked: Tensor) -> Tensor:
    """One example of `stacked`, in the same memory."""
    batch: Any = Batch(batcher, stacked)
    result = wrap(batch, stacked._shape[1:], stacked._kind)
    result._node, result._keepers, result._made_in = batch, keepers_of(stacked), batcher.level
    return result


def batchers_of(value: Tensor) -> list[Batcher]:
    """The `vmap`s over which a value varies, the innermost first."""
    found = []
    while type(value._array) is Batch:
        found.append(value._array.tape)
        value = value._array.stacked
    return found


def check_write(base: Tensor, value: Tensor) -> None:
    """A write may make a tensor batched only if nothing outside the `vmap` can see it."""
    if base._views is not None and base._views.is_shared:
        raise BatchError("vmap: cannot write batched values to memory that another library shares")
    own = batchers_of(base)
    for batcher in batchers_of(value):
        if batcher not in own and getattr(base, "_made_in", 0) < batcher.level:
            raise BatchError(
                "vmap: cannot write batched values to a tensor from outside the function, which "
                "all examples share; map over that tensor too, or return the values"
            )
