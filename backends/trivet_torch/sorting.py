"""Stable sorts, with NaN last and both zeros equal."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from trivet_torch.dimensions import along
from trivet_torch.unsigned import from_ordered, ordered


def argsort(x: Tensor, axis: int, on_host: bool) -> Tensor:
    return along(_order, x, axis, False, on_host)


def sort(x: Tensor, axis: int, descending: bool, on_host: bool) -> Tensor:
    if x.dtype is torch.bool or not x.numel():
        return NotImplemented  # type: ignore[no-any-return]
    return along(_sorted, x, axis, descending, on_host)


def _order(x: Tensor, axis: int, descending: bool, on_host: bool) -> Tensor:
    if x.is_floating_point() and not on_host:
        # A GPU sorts long rows by their bits, so each NaN and each zero must have the same ones.
        x = (x + 0.0).masked_fill_(x.isnan(), math.nan)
    return ordered(x).argsort(dim=axis, descending=descending, stable=True)


def _sorted(x: Tensor, axis: int, descending: bool, on_host: bool) -> Tensor:
    if x.is_floating_point() and not on_host:
        return x.gather(axis, _order(x, axis, descending, on_host))
    values = ordered(x).sort(dim=axis, descending=descending, stable=True).values
    return from_ordered(values, x.dtype)
