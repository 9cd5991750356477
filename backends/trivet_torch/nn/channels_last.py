"""Batch and group normalisation on the CPU, of images whose channels are last in memory.

torch's kernels for that layout add each channel's values in one long row, and its group norm takes
the variance from the mean square. These take two passes, with torch's sums in blocks. Like those
kernels they scale before they take the mean off, so the caller must check that the offset is small.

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
    squares = torch.nn.functional.mse_loss(rows, mean.expand_as(rows), reduction="none")
    var = average(_sums(squares))
    rstd = (var + eps).rsqrt_()
    factor = rstd if weight is None else rstd * weight
    shift = -mean * factor if bias is None else bias - mean * factor
    return torch.addcmul(shift, rows, factor, out=squares), mean, var, rstd


def cotangents(
    g: Tensor, rows: Tensor, weight: Tensor, mean: Tensor, rstd: Tensor, average: Average
) -> tuple[Tensor, Tensor, Tensor]:
    """Those of the rows, the weight and the bias."""
    products = g * rows
    to_bias = _sums(g)
    to_weight = (_sums(products) - mean * to_bias) * rstd
    slope = average(to_weight * weight) * rstd * -rstd
    shift = average(to_bias * weight) * -rstd - mean * slope
    to_rows = torch.addcmul(shift, rows, slope, out=products).addcmul_(g, rstd * weight)
    return to_rows, to_weight.sum((0, 1)), to_bias.sum((0, 1))
