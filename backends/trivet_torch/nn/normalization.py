"""Layer, RMS, group and batch normalisation.

torch's kernels lose the digits that an offset takes up, and give zeros where a variance overflows.
On the CPU a look at the statistics finds both, and the definition takes over. A GPU would have to
wait for that, so there the offset is always taken off first, and such zeros are made NaN.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from trivet.backend import Axes
from trivet_numpy.support import LEAST_EPS, is_accurate, least
from trivet_torch.dimensions import FEW
from trivet_torch.nn import channels_last
from trivet_torch.nn.kernels import Shapes, aten, in_float32, kernel, only_wanted, output_mask
from trivet_torch.transfer import HALVES, HOST

_MOST_ROWS_IN_ONE_PASS = 2**16
# With the channels innermost, the CPU adds a channel's values in a row, accurately up to this many.
_LONGEST_RUN = 2**12
_MOST_MEAN_SQUARE = torch.finfo(torch.float32).max
_NEGATIVE_ZERO = torch.tensor(-0.0, dtype=torch.float32, device=HOST)  # which changes no sum


def _is_accurate(mean: Tensor, rstd: Tensor, eps: float) -> bool:
    return is_accurate(mean.numpy(), rstd.numpy(), eps)


def _origin(x: Tensor, axes: Axes) -> Tensor:
    return x[tuple([slice(1 if axis in axes else None) for axis in range(x.ndim)])]


def _shifted(x: Tensor, axes: Axes) -> Tensor:
    """A half type needs no shift: its statistics are float32, which has digits to spare."""
    return x if x.dtype in HALVES else x - _origin(x, axes)


def _mark_overflow(x: Tensor, statistic: Tensor) -> Tensor:
    """Make `x` NaN where the statistic is zero or infinite, in one kernel."""
    if x.dtype is torch.float16:  # whose squares cannot overflow float32
        return x
    return x.addcdiv_(statistic, statistic, value=0)


# Layer and RMS normalisation


def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axes: Axes, eps: float
) -> Any:
    if eps < LEAST_EPS:
        return NotImplemented
    return torch.native_layer_norm(x, x.shape[axes[0] :], weight, bias, eps)


def _checked_layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axes: Axes, eps: float
) -> Any:
    results = _layer_norm(x, weight, bias, axes, eps)
    if results is NotImplemented or _is_accurate(results[1], results[2], eps):
        return results
    return NotImplemented


def _shifted_layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axes: Axes, eps: float
) -> Any:
    """The mean that it gives is that of the shifted values."""
    results = _layer_norm(_shifted(x, axes), weight, bias, axes, eps)
    if results is not NotImplemented:
        _mark_overflow(results[0], results[2])
    return results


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


def _shifted_layer_norm_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor | None, axes: Axes, *rest: Any
) -> Any:
    eps, mean, rstd = rest
    if rstd is None:
        return NotImplemented
    rstd = rstd.addcdiv(rstd, rstd, value=0)  # NaN for a zero
    return _layer_norm_backward(g, shapes, _shifted(x, axes), weight, axes, eps, mean, rstd)


def _rms_norm(x: Tensor, weight: Tensor | None, axes: Axes, eps: float) -> Any:
    if eps < LEAST_EPS:
        return NotImplemented
    if weight is not None and x.is_cpu and x.numel() == weight.numel() <= FEW:
        return _rms_norm_of_row(x, weight, eps)
    out, rstd = torch._fused_rms_norm(x, x.shape[axes[0] :], weight, eps)
    if x.is_cpu:
        return out if least(rstd.numpy()) > 0 else NotImplemented
    return _mark_overflow(out, rstd)


def _rms_norm_of_row(x: Tensor, weight: Tensor, eps: float) -> Any:
    """In two calls, where torch makes eight. It multiplies half types in float32."""
    length = torch.linalg.vector_norm(x, dtype=torch.float32 if x.dtype in HALVES else None).item()
    if not (square := length * length / x.numel() + eps) <= _MOST_MEAN_SQUARE:
        return NotImplemented
    return torch.addcmul(_NEGATIVE_ZERO, x, weight, value=square**-0.5)


# Group normalisation, on the CPU only


def _as_rows(x: Tensor, channel_axes: int = 1) -> Tensor:
    """`x` as (batch, positions, channels)."""
    return x.reshape(len(x), math.prod(x.shape[1 : 1 + channel_axes]), -1).mT


def _has_channels_last(x: Tensor) -> bool:
    """For an `x` of (batch, groups, channels of a group, positions)."""
    return x.stride(3) > 1 and x.shape[3] > 1 and x.permute(0, 3, 1, 2).is_contiguous()


def _group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    if eps < LEAST_EPS:
        return NotImplemented
    batch, groups, members, positions = x.shape
    weight, bias = _per_channel(weight), _per_channel(bias)
    if _has_channels_last(x):
        average = channels_last.over_groups(positions, members)
        out, mean, _, rstd = channels_last.normalized(_as_rows(x, 2), weight, bias, eps, average)
        out, mean, rstd = out.mT, mean[:, 0, ::members].clone(), rstd[:, 0, ::members].clone()
    else:
        sizes = batch, groups * members, positions
        out, mean, rstd = aten.native_group_norm.default(
            x.contiguous().view(sizes), weight, bias, *sizes, groups, eps
        )
    return (out.view(x.shape), mean, rstd) if _is_accurate(mean, rstd, eps) else NotImplemented


def _group_norm_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor | None, eps: float,
    mean: Tensor | None, rstd: Tensor | None,
) -> Any:  # fmt: skip
    if mean is None or rstd is None:
        return NotImplemented
    batch, groups, members, positions = x.shape
    weight = x.new_ones(groups * members) if weight is None else _per_channel(weight)
    if _has_channels_last(x):
        mean, rstd = [each.repeat_interleave(members, 1)[:, None] for each in (mean, rstd)]
        average = channels_last.over_groups(positions, members)
        to_rows, *others = channels_last.cotangents(
            _as_rows(g, 2), _as_rows(x, 2), weight, mean, rstd, average
        )
        cotangents = to_rows.mT, *others
    else:
        sizes = batch, groups * members, positions
        g, x = g.contiguous().view(sizes), x.contiguous().view(sizes)
        cotangents = aten.native_group_norm_backward.default(
            g, x, mean, rstd, weight, *sizes, groups, output_mask(shapes)
        )
    return tuple([part.view(shape) for part, shape in zip(cotangents, shapes) if shape is not None])


# Batch normalisation


def _per_channel(vector: Tensor | None) -> Any:
    return None if vector is None else in_float32(vector).contiguous()


def _batch_axes(x: Tensor) -> Axes:
    return (0, *range(2, x.ndim))


def _rstd(x: Tensor, unbiased: Tensor, eps: float) -> Tensor:
    count = x.numel() // x.shape[1]
    return torch.rsqrt(unbiased * ((count - 1) / count) + eps)


def _adds_long_runs(x: Tensor) -> bool:
    has_images = x.is_contiguous() and math.prod(x.shape[2:]) > 1
    return not has_images and x.numel() > _LONGEST_RUN * x.shape[1]


def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    if x.dtype in HALVES and not x.is_cpu:
        x = x.contiguous()  # for most other strides, CUDA rounds the statistics to that dtype
    # With a momentum of 1, the running statistics become the batch's.
    mean, var = [in_float32(x.new_zeros(x.shape[1])) for _ in range(2)]
    weight, bias = _per_channel(weight), _per_channel(bias)
    out, _, rstd = torch.native_batch_norm(x, weight, bias, mean, var, True, 1.0, eps)
    return out, mean, var, rstd


def _batch_norm_of_rows(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    rows, count = _as_rows(x), x.numel() // x.shape[1]
    average = channels_last.over_batch(rows.shape[1])
    out, mean, var, rstd = channels_last.normalized(rows, weight, bias, eps, average)
    unbiased = var.flatten().mul_(count / (count - 1))
    return out.mT.reshape(x.shape), mean.flatten(), unbiased, rstd.flatten()


def _checked_batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    if eps < LEAST_EPS:
        return NotImplemented
    normalize = _batch_norm_of_rows if _adds_long_runs(x) else _batch_norm
    out, mean, var, rstd = normalize(x, weight, bias, eps)
    return (out, mean, var) if _is_accurate(mean, rstd, eps) else NotImplemented


def _shifted_batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    if eps < LEAST_EPS:
        return NotImplemented
    axes = _batch_axes(x)
    out, mean, var, rstd = _batch_norm(_shifted(x, axes), weight, bias, eps)
    if x.dtype not in HALVES:
        mean += _origin(x, axes).flatten()
    return _mark_overflow(out, rstd.view(-1, *[1] * (x.ndim - 2))), mean, var


def _batch_norm_backward(
    g: Tensor,
    shapes: Shapes,
    x: Tensor,
    weight: Tensor | None,
    eps: float,
    mean: Tensor,
    rstd: Tensor,
) -> Any:
    weight = torch.ones_like(mean) if weight is None else _per_channel(weight)
    cotangents = aten.native_batch_norm_backward.default(
        g, x, weight, None, None, mean, rstd, True, eps, output_mask(shapes)
    )
    return tuple([part.to(g.dtype) for part in only_wanted(cotangents, shapes)])


def _checked_batch_norm_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor | None, eps: float, *statistics: Tensor
) -> Any:
    mean, var = statistics
    rstd = _rstd(x, var, eps)
    if eps < LEAST_EPS or not _is_accurate(mean, rstd, eps):
        return NotImplemented
    # torch's kernel can mistake the layout of other operands that have axes of size 1.
    if x.is_contiguous() and not _adds_long_runs(x):
        return _batch_norm_backward(g.contiguous(), shapes, x, weight, eps, mean, rstd)
    rows, weight = _as_rows(x), torch.ones_like(mean) if weight is None else weight
    average = channels_last.over_batch(rows.shape[1])
    to_rows, *others = channels_last.cotangents(_as_rows(g), rows, weight, mean, rstd, average)
    return only_wanted((to_rows.mT.reshape(x.shape), *others), shapes)


def _shifted_batch_norm_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor | None, eps: float, *statistics: Tensor
) -> Any:
    mean, var = statistics
    if eps < LEAST_EPS:
        return NotImplemented
    if x.dtype not in HALVES:  # the batch's mean has been rounded along with its offset
        x = _shifted(x, _batch_axes(x))
        mean = x.mean(_batch_axes(x))
    rstd = _rstd(x, var, eps)
    return _batch_norm_backward(g, shapes, x, weight, eps, mean, _mark_overflow(rstd, rstd))


def _frozen_batch_norm(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    weight, bias, mean, var = map(_per_channel, (weight, bias, mean, var))
    # Only the CPU scales before it takes the mean off.
    if x.is_cpu and not _is_accurate(mean, torch.rsqrt(var + eps), 0):
        return NotImplemented
    return torch.native_batch_norm(x, weight, bias, mean, var, False, 0.0, eps)[0]


OVERRIDES = {
    "layer_norm": kernel(_shifted_layer_norm, has_residuals=True),
    "layer_norm_backward": kernel(_shifted_layer_norm_backward),
    "rms_norm": kernel(_rms_norm, takes_halves=True),
    "batch_norm": kernel(_shifted_batch_norm, has_residuals=True),
    "batch_norm_backward": kernel(_shifted_batch_norm_backward),
    "frozen_batch_norm": kernel(_frozen_batch_norm),
}
CPU_OVERRIDES = {
    "layer_norm": kernel(_checked_layer_norm, has_residuals=True),
    "layer_norm_backward": kernel(_layer_norm_backward),
    "group_norm": kernel(_group_norm, has_residuals=True),
    "group_norm_backward": kernel(_group_norm_backward),
    "batch_norm": kernel(_checked_batch_norm, has_residuals=True),
    "batch_norm_backward": kernel(_checked_batch_norm_backward),
}
