"""Forward mode transposes each rule, so a rule of the user's must be linear in its cotangent."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from trivet import linalg
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor
from trivet.core.tracking import untracked
from trivet.ops.inspection import finfo
from trivet.transforms.autodiff.refusals import refuse_where
from trivet.transforms.autodiff.tape import Tape
from trivet.transforms.trees import map_tensors, tree_leaves

transposing: ContextVar[tuple[Tape, ...]] = ContextVar("trivet.transposing", default=())
"""The tapes that are recording a pullback in order to transpose it."""

# Scaling by it is exact, and it shows clipping and rules that look at signs.
_FACTOR = -2
_ROUNDINGS = 64


def _largest(x: Tensor) -> Tensor:
    return linalg.vector_norm(wide(untracked(x)), ord=math.inf)


def checked_linear(name: str, pull: Callable[[Any], list[Any]], g: Any) -> list[Any]:
    """`pull(g)`. If that is to be transposed, a multiple of `g` must give that multiple of it."""
    parts = pull(g)
    if not any(tape.node_of(x) for tape in transposing.get() for x in tree_leaves(g)):
        return parts
    scaled = map_tensors(name, lambda x: untracked(x) * _FACTOR, g)
    scale = sum([_largest(x) for x in tree_leaves(g)])
    for part, other in zip(parts, pull(scaled)):
        if part is not None and other is not None and part.dtype.is_inexact:
            eps = finfo(part.dtype).eps
            allowed = math.sqrt(eps) * _largest(part) + _ROUNDINGS * eps * scale
            refuse_where(
                abs(untracked(other) / _FACTOR - untracked(part)) > allowed,
                f"the backward of {name} is not linear in its cotangent, so it gives no jvp",
            )
    return parts
