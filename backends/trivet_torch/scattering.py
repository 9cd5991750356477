"""Writes by index arrays, with the same bits on every run.

Among repeated indices torch lets threads race. So repeats are settled first, and then all the
writers of one element write the same value.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from trivet.backend import Checks, Reduce
from trivet_numpy.support import greatest, greatest_as_unsigned
from trivet_torch import unsigned
from trivet_torch.dimensions import FEW
from trivet_torch.elementwise import as_real
from trivet_torch.indices import Reporter, are_int64, flat_positions, resolve
from trivet_torch.runs import RUN, are_distinct, as_rows, last_writers, run_totals, shorten_runs
from trivet_torch.transfer import HALVES

_COMBINE: dict[Reduce, unsigned.Binary] = {
    "add": torch.add,
    "mul": torch.mul,
    "min": torch.minimum,
    "max": torch.maximum,
}
_TORCH_NAMES = {"mul": "prod", "min": "amin", "max": "amax"}


def scatter(
    x: Tensor,
    indices: Sequence[Tensor],
    updates: Tensor,
    reduce: Reduce | None,
    checks: Checks,
    reporter: Reporter | None,
) -> None:
    if reporter is None and updates.numel() <= FEW and are_int64(indices) and x.dtype not in HALVES:
        if reduce is None and _assign_few(x, indices, updates):
            return
        if reduce == "add" and _add_few(x, indices, updates):
            return
    key, refused = resolve(indices, checks, reporter)
    on_host = reporter is None
    is_reordered = x.dtype in unsigned.SIGNED and reduce in ("min", "max")
    if not is_reordered:
        x, updates = unsigned.signed(x), unsigned.signed(updates)
    if reduce == "add":
        x, updates = as_real(x), as_real(updates)
    x, key, updates = _simplified(x, key, updates)
    if reduce is None:
        _assign(x, key, updates, refused, on_host)
    elif len(key) > 1 or is_reordered or x.dtype in HALVES or x.is_complex():
        _combine_sorted(x, key, updates, reduce, refused)
    elif on_host:
        _combine_in_order(x, key[0], updates, reduce)
    elif reduce == "add" and not x.is_floating_point():  # integer atomics give one answer
        x.index_add_(0, key[0], updates if refused is None else updates.masked_fill(refused, 0))
    else:
        _combine_sorted(x, key, updates, reduce, refused)


def _assign_few(x: Tensor, indices: Sequence[Tensor], updates: Tensor) -> bool:
    """NumPy checks before it writes and lets the last repeat win, all in one call."""
    try:
        x.numpy()[tuple(map(Tensor.numpy, indices))] = updates.numpy()
    except IndexError:
        return False
    return True


def _add_few(x: Tensor, indices: Sequence[Tensor], updates: Tensor) -> bool:
    if len(indices) > 1 or not x.is_floating_point():
        return False
    slots = indices[0].numpy()
    if greatest_as_unsigned(slots) >= x.shape[0]:
        return False
    if len(slots) > RUN and (x.shape[0] > FEW or greatest(np.bincount(slots)) > RUN):
        return False
    x.index_add_(0, indices[0], updates)
    return True


def _simplified(
    x: Tensor, key: list[Tensor], updates: Tensor
) -> tuple[Tensor, list[Tensor], Tensor]:
    """The same write with no unit axes but the first, and with one index if strides allow."""
    if 1 in x.shape[1:]:
        units = [axis for axis in range(1, x.ndim) if x.shape[axis] == 1]
        updates = updates.squeeze([axis - len(key) + 1 for axis in units if axis >= len(key)])
        x, key = x.squeeze(units), [index for axis, index in enumerate(key) if axis not in units]
    inner = range(1, len(key))
    if inner and all(x.stride(axis - 1) == x.stride(axis) * x.shape[axis] for axis in inner):
        x, key = x.flatten(0, len(key) - 1), [flat_positions(key, x.shape)]
    return x, key, updates


def _assign(
    x: Tensor, key: list[Tensor], updates: Tensor, refused: Tensor | None, on_host: bool
) -> None:
    if len(updates) > 1 and updates.stride(0):  # equal updates need no winner
        slots, size = flat_positions(key, x.shape), math.prod(x.shape[: len(key)])
        if not (on_host and are_distinct(slots, size)):
            updates = updates.index_select(0, last_writers(slots, size))
    _store(x, key, updates, refused)


def _store(x: Tensor, key: list[Tensor], values: Tensor, refused: Tensor | None) -> None:
    if refused is not None:
        values = torch.where(refused, x[tuple(key)], values)
    if len(key) == 1 and x.is_cpu:
        x.index_copy_(0, key[0], values)  # which is a tenth faster
    else:
        x.index_put_(tuple(key), values)


def _combine_in_order(x: Tensor, slots: Tensor, updates: Tensor, reduce: Reduce) -> None:
    """The CPU's kernels take the updates of one element in order, on one thread."""
    if reduce != "add":
        index = as_rows(slots, updates).expand_as(updates)
        x.scatter_reduce_(0, index, updates, _TORCH_NAMES[reduce])
        return
    if x.is_floating_point():
        slots, updates = shorten_runs(slots, updates, len(x))
    x.index_add_(0, slots, updates)


def _combine_sorted(
    x: Tensor, key: list[Tensor], updates: Tensor, reduce: Reduce, refused: Tensor | None
) -> None:
    def working(values: Tensor) -> Tensor:
        return values.float() if values.dtype in HALVES else unsigned.ordered(values)

    slots, order = flat_positions(key, x.shape).sort(stable=True)
    key = [index[order] for index in key]
    target = unsigned.signed(x)
    totals = run_totals(slots, working(updates).index_select(0, order), _COMBINE[reduce])
    totals = _COMBINE[reduce](working(unsigned.like(target[tuple(key)], x.dtype)), totals)
    totals = unsigned.from_ordered(totals, x.dtype).to(x.dtype)
    _store(target, key, unsigned.signed(totals), refused)
