"""Reductions over any axes, of any dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from trivet.backend import Axes
from trivet_numpy.support import are_sound_squares
from trivet_torch.borrowing import from_numpy_backend
from trivet_torch.dimensions import FEW
from trivet_torch.unsigned import SIGNED, from_ordered, ordered, signed

Reduction = Callable[..., Tensor]

_FLOATS = (torch.float32, torch.float64)


def total(reduce: Reduction, x: Tensor, axes: Axes, dtype: torch.dtype) -> Tensor:
    """`torch.sum` or `torch.prod`, in `dtype`."""
    if dtype in SIGNED:
        return total(reduce, signed(x) if x.dtype is dtype else x, axes, SIGNED[dtype]).view(dtype)
    if len(axes) == x.ndim and x.numel() <= FEW:
        return reduce(x, dtype=dtype)
    if len(axes) == 1:
        return reduce(x, axes[0], dtype=dtype)
    if axes[-1] - axes[0] == len(axes) - 1 and x.is_contiguous():
        if len(axes) == x.ndim:
            return reduce(x, dtype=dtype)
        return reduce(x.flatten(axes[0], axes[-1]), axes[0], dtype=dtype)
    # `prod` takes one axis, and `sum` on the CPU adds in blocks along one only.
    # The longest goes first, which leaves the least for the others.
    for axis in sorted(axes, key=x.shape.__getitem__, reverse=True):
        x = reduce(x, axis, keepdim=True, dtype=dtype)
    return x.squeeze(axes)


def extreme(reduce: Reduction, x: Tensor, axes: Axes) -> Tensor:
    """`torch.amax` or `torch.amin`."""
    if x.dtype is torch.bool:  # bytes are vectorised on the CPU, and bools are not
        return reduce(x.view(torch.uint8), axes).view(torch.bool)
    return from_ordered(reduce(ordered(x), axes), x.dtype)


def variance(x: Tensor, axes: Axes, correction: float) -> Any:
    count = math.prod([x.shape[axis] for axis in axes])
    if x.dtype not in _FLOATS or not (axes and x.numel()) or count <= correction:
        return NotImplemented
    # On a large tensor with axes left over, two passes are faster than torch's one.
    if (x.numel() <= FEW or len(axes) == x.ndim) and 0 <= correction < x.shape[axes[0]]:
        return torch.var(x, axes, correction=correction)
    mean = total(torch.sum, x, axes, x.dtype).div_(count)
    deviations = x - mean.view([1 if axis in axes else n for axis, n in enumerate(x.shape)])
    return total(torch.sum, deviations.mul_(deviations), axes, x.dtype).div_(count - correction)


def std(x: Tensor, axes: Axes, correction: float) -> Any:
    squares = variance(x, axes, correction)
    is_sound = squares is not NotImplemented and are_sound_squares(squares.numpy())
    return squares.sqrt_() if is_sound else NotImplemented


def by_numpy(name: str) -> Callable[..., Any]:
    """Borrow the backward pass of a product, since only NumPy reports a step out of range."""

    def borrowed(g: Tensor, x: Tensor, axes: Any) -> Any:
        if g.dtype not in _FLOATS or x.dtype not in _FLOATS or not x.numel():
            return NotImplemented
        return from_numpy_backend(name, g, x, axes)

    return borrowed


def argmax(x: Tensor, axis: int) -> Tensor:
    return ordered(x).argmax(axis)


def argmin(x: Tensor, axis: int) -> Tensor:
    if x.dtype is torch.bool or not x.numel():
        return NotImplemented  # type: ignore[no-any-return]
    return ordered(x).argmin(axis)
