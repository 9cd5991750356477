"""Whether a gradient follows a tensor, and values that none follows."""

from __future__ import annotations

from typing import Any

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


def alias(x: Tensor, below: float = 0) -> Tensor:
    """The present value of `x` in the same memory, tracked only by tapes below this level."""
    value = x if x._view is None else value_of(x)
    result, node = wrap(value._array, x._shape, x._kind), value._node
    while node is not None and not (node.tape.level < below and node.tape.is_open):
        node = node.below
    result._node, result._keepers = node, keepers_of(x)
    if active_modes() and (tracer := active_tracer()):
        tracer.alias(result, value)
    return result


def untracked(x: Tensor) -> Tensor:
    """`x` as a constant, for a shift or a scale that no result depends on."""
    return alias(x) if is_tracked(x) else x
