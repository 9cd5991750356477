"""Native calls for searches and sets. None of them waits for a GPU."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from trivet.backend import Axes
from trivet_numpy.support import greatest_as_unsigned
from trivet_torch import rearranging, sorting
from trivet_torch.borrowing import from_numpy_backend
from trivet_torch.dimensions import FEW, MOST_DIMENSIONS
from trivet_torch.runs import BLOCK, binned_sums
from trivet_torch.unsigned import from_ordered, like, ordered, signed

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend

# Up to this many members, comparing with each beats a search.
_MOST_TO_COMPARE = 8

_MOST_FLAGS_EACH = 8  # for each element and member; a longer table costs more than a sort


def _count_nonzero(x: Tensor, axes: Axes) -> Any:
    return torch.count_nonzero(signed(x)) if len(axes) == x.ndim else NotImplemented


def _true_rows(mask: Tensor, count: int, on_host: bool) -> Tensor:
    """The coordinates of each true element, as a row."""
    if on_host:
        return mask.nonzero()
    if count == 0:
        return torch.empty((0, mask.ndim), dtype=torch.int64, device=mask.device)
    return torch.nonzero_static(mask, size=count)


def _counted_rows(x: Tensor, mask: Tensor) -> Any:
    if x.ndim > MOST_DIMENSIONS or not mask.ndim:
        return NotImplemented
    if x.numel() <= FEW:
        rows = signed(x)[mask]
    else:
        rows = signed(x).flatten(0, mask.ndim - 1).index_select(0, mask.reshape(-1).nonzero()[:, 0])
    return rows.shape[0], like(rows, x.dtype)


def _counted_nonzero(mask: Tensor) -> Any:
    if mask.ndim > MOST_DIMENSIONS:
        return NotImplemented
    coordinates = mask.nonzero(as_tuple=True)
    return coordinates[0].shape[0], *coordinates


def _counted_unique(x: Tensor, inverse: bool, counts: bool) -> Any:
    # NumPy's sort is much the faster, but its `argsort` is not.
    if x.dtype is torch.int64 and x.ndim and x.numel() and (inverse or x.numel() <= FEW):
        results = torch._unique2(x, True, inverse, counts)
        return results[0].shape[0], *itertools.compress(results, (True, inverse, counts))
    if x.dtype is torch.bfloat16:
        return NotImplemented
    return from_numpy_backend("counted_unique", x, inverse, counts)


def _counted_bins(x: Tensor, weights: Tensor | None, length: int) -> Any:
    if not x.shape[0]:
        return NotImplemented
    x, weights = x.long(), weights if weights is None else weights.double()
    if weights is not None and x.shape[0] > BLOCK:
        length = max(length, greatest_as_unsigned(x.numpy()) + 1)
        return (length, binned_sums(x, weights, length)) if length < 2**48 else NotImplemented
    try:
        bins = x.bincount(weights, length)
    except (RuntimeError, ValueError, TypeError):  # the definition says why
        return NotImplemented
    return bins.shape[0], bins


def _write_masked_in_place(x: Tensor, mask: Tensor, values: Tensor, on_host: bool) -> Any:
    if x.ndim > MOST_DIMENSIONS:
        return NotImplemented
    target, values = signed(x), signed(values)
    if not values.ndim and on_host:
        target.masked_fill_(mask, values)
    elif not values.ndim:  # `masked_fill_` would read the value on the host
        torch.where(mask, values, target, out=target)
    elif on_host and x.numel() <= FEW and x.ndim:
        target.masked_scatter_(mask, values)
    else:
        if target.is_contiguous() or not x.ndim:
            target, mask = target.view(-1), mask.reshape(-1)
        target.index_put_(_true_rows(mask, len(values), on_host).unbind(1), values)
    return x


def _searchsorted(ascending: Tensor, sought: Tensor, right: bool, on_host: bool) -> Tensor:
    if ascending.dtype is torch.bool:
        ascending, sought = ascending.view(torch.uint8), sought.view(torch.uint8)
    ascending, sought = ordered(ascending).contiguous(), ordered(sought).contiguous()
    if not ascending.is_floating_point():
        return torch.searchsorted(ascending, sought, right=right)
    if on_host and not math.isnan(ascending[-1].item()):
        return torch.searchsorted(ascending, sought, right=right)  # which puts a NaN at the end
    # torch's search loses its way at a NaN, so it gets infinities in their place.
    is_nan = ascending.isnan()
    numbers = len(ascending) - is_nan.sum()
    places = torch.searchsorted(ascending.masked_fill(is_nan, math.inf), sought, right=right)
    places = torch.minimum(places, numbers)
    return places.masked_fill_(sought.isnan(), len(ascending)) if right else places


def _grouped(x: Tensor, on_host: bool) -> Any:
    if x.is_complex() or x.dtype is torch.bool or (x.is_floating_point() and not on_host):
        return NotImplemented
    ascending, order = ordered(x).sort(stable=True)
    return from_ordered(ascending, x.dtype), order


def _run_numbers(is_start: Tensor, order: Tensor) -> Tensor:
    return torch.empty_like(order).scatter_(0, order, is_start.cumsum(0).sub_(1))


def _isin_table(x: Tensor, members: Tensor) -> Any:
    """A lookup in a table of flags, for integers that lie close together."""
    below, above = int(members.amin()) - 1, int(members.amax()) + 1
    is_sparse = above - below > _MOST_FLAGS_EACH * (x.numel() + len(members))
    if is_sparse or below < -(2**63) or above >= 2**63:
        return NotImplemented
    table = torch.zeros(above - below + 1, dtype=torch.bool, device=x.device)
    table[members.long() - below] = True
    slots = x.long().clamp(below, above).sub_(below)
    return table.index_select(0, slots.reshape(-1)).reshape(x.shape)


def _isin(x: Tensor, members: Tensor, on_host: bool) -> Any:
    if (
        on_host
        and x.dtype is torch.int64
        and x.numel() * members.shape[0] <= _MOST_TO_COMPARE * FEW
    ):
        return torch.isin(x, members)
    if len(members) > _MOST_TO_COMPARE:
        is_whole = not (x.is_floating_point() or x.is_complex())
        return _isin_table(signed(x), signed(members)) if on_host and is_whole else NotImplemented
    x, (first, *others) = signed(x), signed(members).unbind()
    found = x == first
    for member in others:
        found |= x == member
    return found


def _allclose(x: Tensor, y: Tensor, rtol: Tensor, atol: Tensor, equal_nan: bool) -> Any:
    if x.is_complex() or rtol.ndim or atol.ndim:
        return NotImplemented
    relative, absolute = rtol.item(), atol.item()
    if not (0 <= relative < 0.5 and 0 <= absolute < 1):  # torch differs where its bound overflows
        return NotImplemented
    if x.numel() and y.numel():
        bound = y.abs().mul_(rtol).add_(atol)
        # The excess is NaN only where a NaN or an infinity needs the library's further passes.
        if not math.isnan((excess := (x - y).abs_().sub_(bound).max()).item()):
            return excess <= 0
    return torch.isclose(x, y, relative, absolute, equal_nan).all()


def overrides(backend: TorchBackend) -> dict[str, Callable[..., Any]]:
    def told_where(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: function(*args, backend.on_host)

    def only_on_host(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: function(*args) if backend.on_host else NotImplemented

    return {
        "allclose": only_on_host(_allclose),
        "counted_bins": only_on_host(_counted_bins),
        "counted_nonzero": only_on_host(_counted_nonzero),
        "counted_repeat": only_on_host(rearranging.counted_repeat),
        "counted_rows": only_on_host(_counted_rows),
        "counted_unique": only_on_host(_counted_unique),
        "count_nonzero": _count_nonzero,
        "grouped": told_where(_grouped),
        "isin": told_where(_isin),
        "write_masked_in_place": lambda x, mask, values: _write_masked_in_place(
            x, mask, backend._resident(values), backend.on_host
        ),
        "run_numbers": _run_numbers,
        "searchsorted": told_where(_searchsorted),
        "topk_indices": told_where(sorting.topk_indices),
        "true_positions": lambda mask, count: _true_rows(
            mask.reshape(-1), count, backend.on_host
        ).view(-1),
    }
