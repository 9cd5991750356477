"""Refusing a derivative that does not exist at some values."""

from __future__ import annotations

from trivet.core.op import operation
from trivet.core.tensor import Tensor
from trivet.ops.reduce import reductions
from trivet.types.errors import UnsupportedError


def refuse_where(flags: Tensor, reason: str) -> None:
    """Raise if any flag is set. A compiled function looks again at each call."""
    _raise_if(reductions.any(flags), reason)


@operation("refusal", reads_values=True, batching=lambda _, *args: refuse_where(*args))
def _raise_if(flag: Tensor, reason: str) -> None:
    if flag:
        raise UnsupportedError(f"grad: {reason}")
