"""Batch and group normalisation on the CPU, of images whose channels are last in memory.

torch's kernels for that layout add each channel's values in one long row, and its group norm takes
the variance from the mean square. These take two passes, with torch's sums in blocks.

Images are seen as (batch, positions, channels), and a statistic as (batch or 1, 1, channels).
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

Average = Callable[[Tensor], Tensor]
"""Turns the sums over each example's positions into the means that its channels share."""


def over_batch(positions: int) -> Average:
    return lambda sums: sums.mean(0, keepdim=True).div_(positions)


def over_groups(positions: int, members: int) -> Average:
    def average(sums: Tensor) -> Tensor:
        means = sums.view(len(sums), 1, -1, members).mean(3).div_(positions)
        return means.repeat_interleave(members, 2)

    return average


def _sums(rows: Tensor) -> Tensor:
    return rows.sum(1, keepdim=True)


def normalized(
    rows: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, average: Average
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The result, the mean, the variance and `1 / sqrt(var + eps)`."""
    mean = average(_sums(rows))
    centred = rows - mean
    var = average(_sums(centred * centred))
    rstd = (var + eps).rsqrt_()
    factor = rstd if weight is None else rstd * weight
    out = (
        centred.mul_(factor) if bias is None else torch.addcmul(bias, centred, factor, out=centred)
    )
    return out, mean, var, rstd


def cotangents(
    g: Tensor, rows: Tensor, weight: Tensor, mean: Tensor, rstd: Tensor, average: Average
) -> tuple[Tensor, Tensor, Tensor]:
    """Those of the rows, the weight and the bias."""
    centred = rows - mean
    to_bias, to_weight = _sums(g), _sums(g * centred).mul_(rstd)
    shift = average(to_bias * weight).mul_(-rstd)
    slope = average(to_weight * weight).mul_(-rstd * rstd)
    to_rows = torch.addcmul(shift, centred, slope, out=centred).addcmul_(g, rstd * weight)
    return to_rows, to_weight.sum((0, 1)), to_bias.sum((0, 1))
