"""Joining and splitting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, function, into, tensor

__all__ = ["concatenate"]


@function
def concatenate(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: Any = None,
) -> Tensor:
    """Join arrays along an axis that they have."""
    return into(out, tv.concat([tensor(x, dtype) for x in arrays], axis=axis))
