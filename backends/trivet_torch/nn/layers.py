"""Linear layers and convolutions, at full precision."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from trivet.backend import Shape
from trivet_torch import half_products, precision
from trivet_torch.alignment import gains_by_padding, padded_product
from trivet_torch.dimensions import MOST_DIMENSIONS
from trivet_torch.nn.kernels import MANY_CHANNELS, Shapes, aten, kernel, only_wanted, output_mask
from trivet_torch.products import is_plain
from trivet_torch.transfer import HALVES

Settings = tuple[Any, ...]
"""A convolution's stride, padding, dilation and groups."""

_LEAST_REORDERED = 2**14  # elements of images


def _affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None or x.ndim == 2 or (x.ndim == 3 and x.is_contiguous() and bias.is_contiguous()):
        return torch.nn.functional.linear(x, weight, bias)
    # torch would round the product, and add the bias in a second pass.
    rows = torch.nn.functional.linear(x.reshape(-1, x.shape[-1]), weight, bias)
    return rows.view(*x.shape[:-1], -1)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if not (x.numel() and weight.numel()) or x.ndim > MOST_DIMENSIONS:
        return NotImplemented
    if is_plain(x):
        return _affine(x, weight, bias)
    if x.is_cpu and x.dtype in HALVES:
        return half_products.linear(_affine, x, weight, bias)
    with precision.of_products(x):
        if gains_by_padding(x, x.shape[-1], len(weight)):
            operands = (x, weight) if bias is None else (x, weight, bias)
            return padded_product(torch.nn.functional.linear, len(weight), *operands)
        return _affine(x, weight, bias)


def _is_ordinary(sizes: Sequence[int], weight: Tensor, settings: Settings) -> bool:
    """Whether it is a dense or depthwise convolution of two axes, with small windows and padding.

    For some others, oneDNN's kernels for channels-last images and for bfloat16 give wrong numbers
    or read out of bounds.
    """
    _, padding, dilation, groups = settings
    reaches = [(size - 1) * gap + 1 for size, gap in zip(weight.shape[2:], dilation)]
    return (
        len(sizes) == 2
        and (groups == 1 or weight.shape[:2] == (groups, 1))
        and all(cut < reach <= n // 2 for n, reach, cut in zip(sizes, reaches, padding))
    )


def _arranged(
    x: Tensor, weight: Tensor, settings: Settings, sizes: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """The operands in the quickest layout that is safe, for a convolution of images of `sizes`.

    oneDNN takes and gives images with their channels last as they are, and copies any others. The
    result keeps that layout, so that only a network's first convolution pays for it.
    """
    if not x.is_cpu or x.dtype is torch.float64:
        return x, weight
    if not _is_ordinary(sizes, weight, settings):
        return _row_major(x), _row_major(weight)
    if x.numel() >= _LEAST_REORDERED and weight.shape[0] >= MANY_CHANNELS:
        x = x.contiguous(memory_format=torch.channels_last)
    return x, weight


def _row_major(x: Tensor) -> Tensor:
    """torch guesses a layout from the strides of axes of size 1 too, which this resets."""
    return x.contiguous().view(-1).view(x.shape)


def _convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings, sizes: Shape | None = None
) -> Tensor:
    """With the `sizes` of its result, it is the transposed one."""
    *steps, groups = settings
    extra = [0] * (x.ndim - 2)
    if sizes:
        axes = zip(sizes, weight.shape[2:], *steps)
        extra = [(n + 2 * cut - (size - 1) * gap - 1) % step for n, size, step, cut, gap in axes]
    convolve = _convolve_on_cpu if x.is_cpu else _convolve_on_gpu
    operands = _arranged(x, weight, settings, sizes or x.shape[2:])
    return convolve(*operands, bias, *steps, bool(sizes), extra, groups)


def _convolve_on_cpu(x: Tensor, *arguments: Any) -> Tensor:
    with precision.of_products(x), precision.of_convolutions(x):
        return torch.convolution(x, *arguments)


def _convolve_on_gpu(x: Tensor, *arguments: Any) -> Tensor:
    """The call that `torch.convolution` makes, which takes cuDNN's switches as arguments."""
    with precision.of_products(x):
        return torch._convolution(  # type: ignore[call-overload,no-any-return]
            x, *arguments, benchmark=False, deterministic=True,
            cudnn_enabled=torch._C._get_cudnn_enabled(), allow_tf32=False,
        )  # fmt: skip


_conv_in_float32 = kernel(_convolution)


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings) -> Any:
    """Only this direction is left in bfloat16: torch may sum the others' parts in that dtype."""
    is_large = x.is_cpu and x.numel() >= _LEAST_REORDERED
    if is_large and half_products.has_kernels(x) and _is_ordinary(x.shape[2:], weight, settings):
        convolve = functools.partial(_convolution, settings=settings)
        if (result := half_products.natively(convolve, x, weight, bias)) is not None:
            return result
    return _conv_in_float32(x, weight, bias, settings)


def _conv_backward(g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor, settings: Settings) -> Any:
    *steps, groups = settings
    if x.is_cpu and x.ndim == 5 and shapes[1]:
        depth, size, cut = x.shape[2], weight.shape[2], steps[1][0]
        if not 2 * cut < size <= depth:  # oneDNN's gradient of the weight may write out of bounds
            return NotImplemented
    x, weight = _arranged(x, weight, settings, x.shape[2:])
    with precision.of_products(x), precision.of_convolutions(x):
        cotangents = aten.convolution_backward.default(
            g, x, weight, shapes[2], *steps, False, (0,) * (x.ndim - 2), groups, output_mask(shapes)
        )
    return only_wanted(cotangents, shapes)


OVERRIDES = {
    "linear": _linear,
    "conv2d": _conv,
    "conv2d_backward": kernel(_conv_backward),
    "conv3d": _conv,
    "conv3d_backward": kernel(_conv_backward),
    "conv_transpose": _conv_in_float32,
}
