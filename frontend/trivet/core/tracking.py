"""Whether a gradient or a `vmap` follows a tensor, and values that none follows."""

from __future__ import annotations

from typing import Any

from trivet.core.batches import Batch, batched
from trivet.core.bind import active_modes, active_tracer, value_of
from trivet.core.tensor import Tensor, keepers_of, wrap
from trivet.types.errors import TrivetTypeError


class TrackedExportError(TrivetTypeError):
    """A tracked value was about to go where its gradient would silently be zero."""


def is_tracked(*args: Any) -> bool:
    """Whether an open tape follows one of these."""
    for x in args:
        if type(x) is Tensor:
            node = x._node if x._view is None else x._view.base._node
            while node is not None:
                if node.tape.is_open:
                    return True
                node = node.below
    return False


def refuse_tracked(operation: str, *args: Any) -> None:
    if is_tracked(*args):
        raise TrackedExportError(
            f"{operation}: a gradient cannot follow this tensor out of trivet; "
            "pass stop_gradient(x) if it is not meant to"
        )


def is_mapping() -> bool:
    """Whether this thread or task is inside a `vmap`."""
    return any(mode.is_batcher for mode in active_modes())


def is_repeating() -> bool:
    """Whether this thread or task is inside the function of a `scan`."""
    return any(mode.repeats for mode in active_modes())


def is_batched(x: Tensor) -> bool:
    """Whether it has a value for each example of a `vmap`."""
    return type((x if x._view is None else value_of(x))._array) is Batch


def refuse_batched(x: Tensor) -> None:
    """Values are about to leave trivet, where there would be room for only one example's."""
    if is_batched(x):
        raise value_of(x)._array.refusal_to_read()


def all_examples(x: Tensor) -> Tensor:
    """`x` with a leading axis for each `vmap` over which it varies, to be read only."""
    while is_batched(x):
        x = value_of(x)._array.stacked
    return x


def anywhere(flags: Tensor) -> bool:
    """Whether any flag is set in any example, for a check that a whole batch must pass."""
    return bool(all_examples(flags).any())


def alias(x: Tensor, below: float = 0) -> Tensor:
    """The present value of `x` in the same memory, tracked only by tapes below this level."""
    value = x if x._view is None else value_of(x)
    result, node = wrap(value._array, x._shape, x._kind), value._node
    while node is not None and not (node.tape.level < below and node.tape.is_open):
        if isinstance(node, Batch):  # which stays, whatever tapes go
            if node.below is not None and node.tape.level >= below:
                result = batched(node.tape, alias(node.stacked, below))
                node = result._node
            break
        node = node.below
    result._node, result._keepers = node, keepers_of(x)
    if modes := active_modes():
        result._made_in = modes[0].level
        if tracer := active_tracer():
            tracer.alias(result, value, below)
    return result


def untracked(x: Tensor) -> Tensor:
    """`x` as a constant, for a shift or a scale that no result depends on."""
    return alias(x) if is_tracked(x) else x
