"""Linear layers and convolutions, at full precision."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from trivet_torch import precision
from trivet_torch.alignment import gains_by_padding, padded_product
from trivet_torch.nn.kernels import Shapes, aten, kernel, only_wanted, output_mask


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


def _conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, settings: tuple[Any, ...]) -> Tensor:
    if not x.is_cpu:
        return _convolve_on_gpu(x, weight, bias, settings)
    if precision.is_full_on_cpu() and precision.is_full_on_cpu("conv"):
        return torch.conv2d(x, weight, bias, *settings)
    with precision.of_products(x), precision.of_convolutions(x):
        return torch.conv2d(x, weight, bias, *settings)


def _convolve_on_gpu(
    x: Tensor, weight: Tensor, bias: Tensor | None, settings: tuple[Any, ...]
) -> Tensor:
    """The call that `torch.conv2d` makes, which takes cuDNN's switches as arguments."""
    stride, padding, dilation, groups = settings
    with precision.of_products(x):
        return torch._convolution(
            x, weight, bias, stride, padding, dilation, False, (0, 0), groups, benchmark=False,
            deterministic=True, cudnn_enabled=torch._C._get_cudnn_enabled(), allow_tf32=False,
        )  # fmt: skip


def _conv2d_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor, settings: tuple[Any, ...]
) -> tuple[Tensor, ...]:
    *steps, groups = settings
    with precision.of_products(x), precision.of_convolutions(x):
        cotangents = aten.convolution_backward.default(
            g, x, weight, shapes[2], *steps, False, (0, 0), groups, output_mask(shapes)
        )
    return only_wanted(cotangents, shapes)


OVERRIDES = {
    "linear": kernel(_linear),
    "conv2d": kernel(_conv2d),
    "conv2d_backward": kernel(_conv2d_backward),
}
