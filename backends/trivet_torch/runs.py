"""Repeats among the slots that a scatter writes to. The work is bounded by their number."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from trivet_numpy.support import run_starts

# How many floats may be added in a row. The rounding error grows with it.
RUN = 256
# How many float64 weights of a histogram may be. Each block of them costs a row of all bins.
BLOCK = 1024
_MOST_BINS_IN_ROWS = 4 * BLOCK
# A table over all slots beats sorting while it is at most this many times longer than the updates.
_TABLE_RATIO = 16
# The elements of a row, and the updates of a slot, from which `embedding_bag` is worth its while.
_WIDE, _SHARED = 16, 4


def as_rows(vector: Tensor, rows: Tensor) -> Tensor:
    """`vector` in a shape that gives one element to each of `rows`."""
    return vector.reshape((-1,) + (1,) * (rows.ndim - 1))


def are_distinct(slots: Tensor, size: int) -> bool:
    """For slots on the host that lie in `range(size)`."""
    if size > _TABLE_RATIO * 8 * len(slots):
        return bool(run_starts(np.sort(slots.numpy())).all())
    is_taken = np.zeros(size, bool)
    is_taken[slots.numpy()] = True
    return bool(np.count_nonzero(is_taken) == len(slots))


def last_writers(slots: Tensor, size: int) -> Tensor:
    """For each of `slots`, which lie in `range(size)`, the last position that has the same slot."""
    if size <= _TABLE_RATIO * len(slots):
        positions = torch.arange(len(slots), device=slots.device)
        table = slots.new_zeros(size).scatter_reduce_(0, slots, positions, "amax")
        return table.index_select(0, slots)
    ascending, order = slots.sort(stable=True)
    return order[_run_ends(ascending, slots.contiguous())]


def _run_ends(ascending: Tensor, slots: Tensor) -> Tensor:
    return torch.searchsorted(ascending, slots, right=True) - 1


def run_totals(
    ascending: Tensor, values: Tensor, combine: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """For each row of `values`, all the rows that have its slot, combined. It consumes `values`.

    This is a Brent-Kung scan that stops at the edges of runs: linear work, pairwise sums, and no
    shape that depends on the data, so nothing waits for the device.
    """
    slots, count = as_rows(ascending, values), len(values)
    steps = [1 << level for level in range(count.bit_length() - 1)]
    upward = [(2 * step - 1, step) for step in steps]
    downward = [(3 * step - 1, step) for step in reversed(steps) if 3 * step <= count]
    for first, step in upward + downward:
        left, right = slice(first - step, count - step, 2 * step), slice(first, count, 2 * step)
        own = values[right]
        torch.where(slots[left] == slots[right], combine(values[left], own), own, out=own)
    return values.index_select(0, _run_ends(ascending, ascending))


def shorten_runs(slots: Tensor, updates: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Float updates with the same sums, and few enough for each slot to add in a row. CPU only."""
    is_wide = updates.dtype is torch.float32 and updates.numel() >= _WIDE * len(updates)
    # Where slots are shared, bags are so much faster than `index_add_` that they repay the sort.
    while len(slots) > RUN and (
        (is_wide and len(slots) > _SHARED * size) or _most_repeats(slots, size) > RUN
    ):
        keys = slots.numpy()
        if size <= 2**16:  # narrow keys sort by radix
            order = torch.from_numpy(keys.astype(np.uint16).argsort(stable=True))
        else:
            order = slots.argsort(stable=True)
        ascending = keys[order.numpy()]
        starts_block = run_starts(ascending)
        starts_block[::RUN] = True
        slots = torch.from_numpy(ascending[starts_block])
        updates = _block_sums(updates, order, torch.from_numpy(starts_block), is_wide)
    return slots, updates


def _block_sums(updates: Tensor, order: Tensor, starts_block: Tensor, is_wide: bool) -> Tensor:
    starts = starts_block.nonzero().view(-1)
    # A bag starts from 0.0, which shows only if all its terms, and so the first, are -0.0.
    if is_wide and updates.index_select(0, order[starts]).view(torch.int32).amin() > -(2**31):
        rows = updates.reshape(len(updates), -1)
        sums = torch.nn.functional.embedding_bag(order, rows, starts, mode="sum")
        return sums.view(-1, *updates.shape[1:])
    blocks = torch.empty_like(order).scatter_(0, order, starts_block.cumsum(0) - 1)
    # Only -0.0 leaves the sign of every zero as it is.
    return updates.new_full((len(starts), *updates.shape[1:]), -0.0).index_add_(0, blocks, updates)


def binned_sums(slots: Tensor, weights: Tensor, size: int) -> Tensor:
    """A weighted `bincount`. Where bins are few, each block of weights gets a row. CPU only."""
    blocks, rest = divmod(len(slots), BLOCK)
    if not blocks or size > _MOST_BINS_IN_ROWS:
        return torch.bincount(*shorten_runs(slots, weights, size), size)
    table = weights.new_zeros(blocks, size)
    table.scatter_add_(1, slots[rest:].reshape(blocks, -1), weights[rest:].reshape(blocks, -1))
    table[0].index_add_(0, slots[:rest], weights[:rest])
    return table.sum(0)


def _most_repeats(slots: Tensor, size: int) -> int:
    if size <= _TABLE_RATIO * len(slots):
        return int(np.bincount(slots.numpy()).max())
    return int(torch.unique(slots, return_counts=True)[1].max())
