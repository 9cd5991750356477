"""What every call of one of torch's network kernels must see to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from trivet.backend import Shape
from trivet_torch.dimensions import MOST_DIMENSIONS
from trivet_torch.transfer import HALVES

Shapes = tuple[Shape | None, ...]
"""The shapes of the cotangents that a backward composite is asked for, with None for the others."""

aten = torch.ops.aten

MANY_CHANNELS = 8
"""From this many, the CPU's kernels are quickest on images with their channels last in memory."""


def kernel(
    function: Callable[..., Any], *, has_residuals: bool = False, takes_halves: bool = False
) -> Callable[..., Any]:
    """An override that declines empty tensors.

    Half types go through float32 on the CPU, unless the kernel `takes_halves` and rounds once.
    """

    def override(x: Tensor, *args: Any) -> Any:
        if not x.numel() or x.ndim > MOST_DIMENSIONS:
            return NotImplemented
        if takes_halves or x.dtype not in HALVES or not x.is_cpu:
            return function(x, *args)
        result = function(*map(in_float32, (x, *args)))
        if not isinstance(result, tuple):
            return result if result is NotImplemented else result.to(x.dtype)
        count = 1 if has_residuals else len(result)
        return (*[part.to(x.dtype) for part in result[:count]], *result[count:])

    return override


def in_float32(argument: Any) -> Any:
    is_half = isinstance(argument, Tensor) and argument.dtype in HALVES
    return argument.float() if is_half else argument


def output_mask(shapes: Shapes) -> list[bool]:
    return [shape is not None for shape in shapes]


def only_wanted(cotangents: Sequence[Tensor], shapes: Shapes) -> tuple[Tensor, ...]:
    return tuple([part for part, shape in zip(cotangents, shapes) if shape is not None])
