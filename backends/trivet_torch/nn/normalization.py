"""Layer, RMS and batch normalisation."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from trivet.backend import Axes
from trivet_torch.nn.kernels import Shapes, aten, in_float32, kernel, only_wanted, output_mask
from trivet_torch.transfer import HALVES

_MOST_ROWS_IN_ONE_PASS = 2**16


def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axes: Axes, eps: float
) -> Any:
    return torch.native_layer_norm(x, x.shape[axes[0] :], weight, bias, eps)


def _layer_norm_backward(
    g: Tensor,
    shapes: Shapes,
    x: Tensor,
    weight: Tensor | None,
    axes: Axes,
    eps: float,
    mean: Tensor | None,
    rstd: Tensor | None,
) -> Any:
    if mean is None or (weight is None and shapes[2] is not None):
        return NotImplemented
    # Over many rows, CUDA keeps the parameters' partial sums in the dtype of `x`, and takes their
    # length from the last axis of the weight's cotangent. For any other it writes out of bounds.
    in_parts = not x.is_cpu and mean.numel() > _MOST_ROWS_IN_ONE_PASS and any(shapes[1:])
    if in_parts and (x.dtype in HALVES or len(axes) > 1 or shapes[1] is None):
        return NotImplemented
    bias = weight  # only its shape and dtype matter
    cotangents = aten.native_layer_norm_backward.default(
        g, x, x.shape[axes[0] :], mean, rstd, weight, bias, output_mask(shapes)
    )
    return only_wanted(cotangents, shapes)


def _per_channel(vector: Tensor | None) -> Any:
    return None if vector is None else in_float32(vector).contiguous()


def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    if not eps:
        return NotImplemented  # torch would take 0 / 0 for 0
    if x.dtype in HALVES and not x.is_cpu:
        x = x.contiguous()  # for most other strides, CUDA rounds the statistics to that dtype
    # With a momentum of 1, the running statistics become the batch's.
    mean, var = [in_float32(x.new_zeros(x.shape[1])) for _ in range(2)]
    weight, bias = _per_channel(weight), _per_channel(bias)
    return torch.native_batch_norm(x, weight, bias, mean, var, True, 1.0, eps)[0], mean, var


def _batch_norm_backward(
    g: Tensor,
    shapes: Shapes,
    x: Tensor,
    weight: Tensor | None,
    eps: float,
    mean: Tensor,
    var: Tensor,
) -> Any:
    count = x.numel() // x.shape[1]
    rstd = torch.rsqrt(var * ((count - 1) / count) + eps)
    weight = torch.ones_like(mean) if weight is None else _per_channel(weight)
    cotangents = aten.native_batch_norm_backward.default(
        g, x, weight, None, None, mean, rstd, True, eps, output_mask(shapes)
    )
    return tuple([part.to(g.dtype) for part in only_wanted(cotangents, shapes)])


def _frozen_batch_norm(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    weight, bias, mean, var = map(_per_channel, (weight, bias, mean, var))
    return torch.native_batch_norm(x, weight, bias, mean, var, False, 0.0, eps)[0]


OVERRIDES = {
    "layer_norm": kernel(_layer_norm, has_residuals=True),
    "layer_norm_backward": kernel(_layer_norm_backward),
    "rms_norm": kernel(
        lambda x, weight, axes, eps: torch.rms_norm(x, x.shape[axes[0] :], weight, eps)
    ),
    "batch_norm": kernel(_batch_norm, has_residuals=True),
    "batch_norm_backward": kernel(_batch_norm_backward),
    "frozen_batch_norm": kernel(_frozen_batch_norm),
}
