"""Lookups by index arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from trivet.backend import Checks, IndexCheck
from trivet_torch.dimensions import FEW, MOST_DIMENSIONS, fold
from trivet_torch.indices import Reporter, are_int64, flat_positions, resolve
from trivet_torch.unsigned import SIGNED, signed

Lookup = Callable[[Tensor, Sequence[Tensor], int], Tensor]


def gather(
    x: Tensor, indices: Sequence[Tensor], axis: int, checks: Checks, reporter: Reporter | None
) -> Tensor:
    if x.ndim + indices[0].ndim > MOST_DIMENSIONS:
        # Folding merges the indices, so torch could no longer tell a bad one.
        indices, checks = resolve(indices, checks, reporter)[0], (None,) * len(indices)
        return _checked(_folded_slices, x, indices, axis, checks, reporter)
    return _checked(_slices, x, indices, axis, checks, reporter)


def gather_along_axis(
    x: Tensor, index: Tensor, axis: int, check: IndexCheck | None, reporter: Reporter | None = None
) -> Tensor:
    if x.ndim > MOST_DIMENSIONS or not (x.numel() and index.numel()):
        return NotImplemented  # type: ignore[no-any-return]
    return _checked(_elements, x, [index], axis, (check,), reporter)


def _checked(
    lookup: Lookup,
    x: Tensor,
    indices: Sequence[Tensor],
    axis: int,
    checks: Checks,
    reporter: Reporter | None,
) -> Tensor:
    if x.dtype in SIGNED:
        return _checked(lookup, signed(x), indices, axis, checks, reporter).view(x.dtype)
    if reporter is None and are_int64(indices):
        # The CPU's kernels check as they go, though some refuse valid negative indices too.
        try:
            return lookup(x, indices, axis)
        except (IndexError, RuntimeError):
            pass
    return lookup(x, resolve(indices, checks, reporter)[0], axis)


def _slices(x: Tensor, key: Sequence[Tensor], axis: int) -> Tensor:
    first = key[0]
    if first.ndim == 0:  # torch would read it on the host, and give a view
        return _slices(x, [index.reshape(1) for index in key], axis).squeeze(axis)
    # `index_select` is faster, but it may first copy all of a tensor that is not contiguous.
    if len(key) == 1 and (x.is_contiguous() or x.numel() <= FEW):
        if first.ndim == 1:
            return _select(x, axis, first)
        shape = x.shape[:axis] + first.shape + x.shape[axis + 1 :]
        return _select(x, axis, first.reshape(-1)).reshape(shape)
    if len(key) == 1 and first.ndim == 1:
        memory_order = sorted(range(x.ndim), key=x.stride, reverse=True)
        if (stored := x.permute(memory_order)).is_contiguous():
            picked = _select(stored, memory_order.index(axis), first)
            return picked.movedim(tuple(range(x.ndim)), tuple(memory_order))
    return x[(slice(None),) * axis + tuple(key)]


def _select(x: Tensor, axis: int, index: Tensor) -> Tensor:
    if axis and axis == x.ndim - 1 and x.is_cpu and x.numel() > FEW:
        # `index_select` would use one thread here.
        return x.gather(axis, index.expand(*x.shape[:-1], -1))
    return x.index_select(axis, index)


def _folded_slices(x: Tensor, key: Sequence[Tensor], axis: int) -> Tensor:
    stop = axis + len(key)
    flat = flat_positions(key, x.shape[axis:stop])
    picked = fold(x, axis, stop).index_select(1, flat.reshape(-1))
    return picked.reshape(x.shape[:axis] + flat.shape + x.shape[stop:])


def _elements(x: Tensor, key: Sequence[Tensor], axis: int) -> Tensor:
    (index,) = key
    sizes, wanted = list(x.shape), list(index.shape)
    sizes[axis] = wanted[axis] = -1
    if sizes == wanted:
        return torch.gather(x, axis, index)
    shape = [n if own == 1 else own for own, n in zip(sizes, wanted)]
    return torch.gather(x.expand(shape), axis, index.expand(shape))
