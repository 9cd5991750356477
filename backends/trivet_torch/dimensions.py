"""Tensors of more dimensions than some of torch's GPU kernels take."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

MOST_DIMENSIONS = 16
FEW = 2048
"""Up to this many elements, a call costs more than its work."""


def fold(x: Tensor, start: int, stop: int) -> Tensor:
    """`x` with three axes: those before `start`, those up to `stop`, and the rest."""
    shape = x.shape
    return x.reshape(math.prod(shape[:start]), -1, math.prod(shape[stop:]))


def along(function: Callable[..., Tensor], x: Tensor, axis: int, *args: Any) -> Tensor:
    """`function(x, axis, *args)`, for a function that keeps the shape."""
    if x.ndim <= MOST_DIMENSIONS:
        return function(x, axis, *args)
    return function(fold(x, axis, axis + 1), 1, *args).reshape(x.shape)


def on_matrices(function: Callable[[Tensor, int], Tensor]) -> Callable[[Tensor, int], Tensor]:
    """Extend a function of the last two axes that keeps the shape."""

    def extended(x: Tensor, k: int) -> Tensor:
        if x.ndim <= MOST_DIMENSIONS:
            return function(x, k)
        return function(x.flatten(0, -3), k).reshape(x.shape)

    return extended
