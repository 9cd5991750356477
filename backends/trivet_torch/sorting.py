"""Stable sorts, with NaN last and both zeros equal."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from trivet_torch.borrowing import from_numpy_backend
from trivet_torch.dimensions import MOST_DIMENSIONS, along
from trivet_torch.probes import has_zero
from trivet_torch.unsigned import from_ordered, ordered


def argsort(x: Tensor, axis: int, on_host: bool) -> Tensor:
    return along(_order, x, axis, False, on_host)


def sort(x: Tensor, axis: int, descending: bool, on_host: bool) -> Tensor:
    if x.dtype is torch.bool or not x.numel():
        return NotImplemented  # type: ignore[no-any-return]
    if on_host and x.dtype is not torch.bfloat16:  # NumPy's is vectorised, and ten times as fast
        return from_numpy_backend("sort", x, axis, descending)  # type: ignore[no-any-return]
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


def topk_indices(x: Tensor, k: int, axis: int, largest: bool, on_host: bool) -> Any:
    """torch's `topk` finds the right values, but takes and orders equal ones as it likes."""
    size = x.shape[axis]
    if x.dtype is torch.bool or x.ndim > MOST_DIMENSIONS or k == size:
        return NotImplemented
    x = ordered(x)
    if on_host:
        values, picked = x.topk(k + 1, axis, largest)
        picked = picked.narrow_copy(axis, 0, k)
        better, worse = values.narrow(axis, 0, k), values.narrow(axis, 1, k)
        if not has_zero(better > worse if largest else better < worse):
            return picked
        is_open = _same(better.select(axis, -1), worse.select(axis, -1))
    else:
        picked = x.topk(k, axis, largest, sorted=False).indices
    picked = picked.sort(axis).values
    picked = picked.gather(axis, _order(x.gather(axis, picked), axis, largest, on_host))
    rows, places = x.movedim(axis, -1), picked.movedim(axis, -1)
    if not on_host:
        return _first_ties(rows, places).movedim(-1, axis)
    if is_open.any():  # only the rows in which a tie was left out
        places[is_open] = _first_ties(rows[is_open], places[is_open])
    return picked


def _same(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (a.isnan() & b.isnan()) if a.is_floating_point() else a == b


def _first_ties(rows: Tensor, picked: Tensor) -> Tensor:
    """`picked`, with those that equal its last element replaced by the first such in each row."""
    values = rows.gather(-1, picked)
    last = values[..., -1:]
    is_tied = _same(values, last)
    dtype = torch.int32 if rows.shape[-1] < 2**31 else torch.int64
    seen, wanted = [t.cumsum(-1, dtype=dtype).contiguous() for t in (_same(rows, last), is_tied)]
    return torch.where(is_tied, torch.searchsorted(seen, wanted), picked)
