"""Linear layers and convolutions, at full precision."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from trivet.backend import Shape
from trivet_torch import precision
from trivet_torch.alignment import gains_by_padding, padded_product
from trivet_torch.nn.kernels import Shapes, aten, kernel, only_wanted, output_mask

Settings = tuple[Any, ...]
"""A convolution's stride, padding, dilation and groups."""


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if not weight.numel():
        return NotImplemented
    with precision.of_products(x):
        if gains_by_padding(x, x.shape[-1], len(weight)):
            operands = (x, weight) if bias is None else (x, weight, bias)
            return padded_product(torch.nn.functional.linear, len(weight), *operands)
        if (
            x.ndim == 2
            or bias is None
            or (x.ndim == 3 and x.is_contiguous() and bias.is_contiguous())
        ):
            return torch.nn.functional.linear(x, weight, bias)
        # torch would round the product, and add the bias in a second pass.
        rows = torch.nn.functional.linear(x.reshape(-1, x.shape[-1]), weight, bias)
        return rows.view(*x.shape[:-1], -1)


def _convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings, extra: Shape | None = None
) -> Tensor:
    """With an `extra`, which is torch's output padding, it is the transposed one."""
    *steps, groups = settings
    options = *steps, extra is not None, extra or (0,) * (x.ndim - 2), groups
    return (_convolve_on_cpu if x.is_cpu else _convolve_on_gpu)(x, weight, bias, *options)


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


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings) -> Tensor:
    return _convolution(x, weight, bias, settings)


def _conv_transpose(
    x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings, sizes: Shape
) -> Tensor:
    axes = zip(sizes, weight.shape[2:], *settings[:3])
    extra = [(n + 2 * cut - (size - 1) * gap - 1) % step for n, size, step, cut, gap in axes]
    return _convolution(x, weight, bias, settings, tuple(extra))


def _conv_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor, settings: Settings
) -> tuple[Tensor, ...]:
    *steps, groups = settings
    with precision.of_products(x), precision.of_convolutions(x):
        cotangents = aten.convolution_backward.default(
            g, x, weight, shapes[2], *steps, False, (0,) * (x.ndim - 2), groups, output_mask(shapes)
        )
    return only_wanted(cotangents, shapes)


OVERRIDES = {
    "linear": kernel(_linear),
    "conv2d": kernel(_conv),
    "conv2d_backward": kernel(_conv_backward),
    "conv3d": kernel(_conv),
    "conv3d_backward": kernel(_conv_backward),
    "conv_transpose": kernel(_conv_transpose),
}
