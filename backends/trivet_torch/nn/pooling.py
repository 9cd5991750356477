"""Pooling."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from trivet.backend import Shape
from trivet_torch.nn.kernels import MANY_CHANNELS, aten, kernel

Settings = tuple[Any, ...]
"""The window's size, stride, padding and dilation, and `ceil_mode`."""

_MOST_ELEMENTS = 2**31 - 1  # some of CUDA's pooling kernels count in 32 bits


def _arranged(x: Tensor) -> Tensor:
    # CUDA's kernel for channels-last images may lose the position of a maximum of -inf.
    if x.is_cpu and x.ndim == 4 and x.shape[1] >= MANY_CHANNELS:
        return x.contiguous(memory_format=torch.channels_last)
    return x.contiguous()


def _max_pool2d(x: Tensor, settings: Settings) -> Any:
    _, _, padding, dilation, _ = settings
    # A dilated window can step over the whole image, and torch's position for it is out of range.
    if (max(dilation) > 1 and max(padding) > 0) or x.numel() > _MOST_ELEMENTS:
        return NotImplemented
    return tuple(aten.max_pool2d_with_indices.default(_arranged(x), *settings))


def _max_pool2d_backward(g: Tensor, x: Tensor, settings: Settings, winners: Tensor | None) -> Any:
    if winners is None:
        return NotImplemented
    return aten.max_pool2d_with_indices_backward.default(g, _arranged(x), *settings, winners)


def _avg_pool2d(x: Tensor, settings: Settings, *counting: Any) -> Any:
    if x.numel() > _MOST_ELEMENTS:
        return NotImplemented
    size, stride, padding, _, ceil_mode = settings
    return torch.nn.functional.avg_pool2d(x, size, stride, padding, ceil_mode, *counting)


def _avg_pool2d_backward(g: Tensor, shape: Shape, settings: Settings, *counting: Any) -> Any:
    x = g.new_empty(shape)  # only its shape and layout matter
    if x.numel() > _MOST_ELEMENTS:
        return NotImplemented
    size, stride, padding, _, ceil_mode = settings
    return aten.avg_pool2d_backward.default(g, x, size, stride, padding, ceil_mode, *counting)


OVERRIDES = {
    "max_pool2d": kernel(_max_pool2d, has_residuals=True),
    "max_pool2d_backward": kernel(_max_pool2d_backward),
    "avg_pool2d": kernel(_avg_pool2d),
    "avg_pool2d_backward": kernel(_avg_pool2d_backward),
}
