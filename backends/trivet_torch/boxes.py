"""Slices of any step. torch has no negative strides, so a backward slice is a flipped copy."""

from __future__ import annotations

import torch
from torch import Tensor

from trivet.backend import Box
from trivet_torch.unsigned import on_bits, signed

_flip = on_bits(torch.flip)
_WHOLE, _BACKWARDS = slice(None), slice(None, None, -1)


def read(x: Tensor, box: Box) -> Tensor:
    view, backward = _forward_view(x, box)
    return _flip(view, backward) if backward else view


def write(x: Tensor, box: Box, value: Tensor) -> Tensor:
    view, backward = _forward_view(x, box)
    if backward:
        view.copy_(_flip(value, backward))
    elif view.data_ptr() != value.data_ptr():
        view.copy_(value)
    return x


def write_broadcast(x: Tensor, box: Box, value: Tensor) -> Tensor:
    view, backward = _forward_view(x, box)
    if not value.ndim and value.is_cpu and not x.is_cpu:  # a copy would wait for the stream
        signed(view).fill_(signed(value))
    else:
        view.copy_(_flip(value.expand_as(view), backward) if backward and value.ndim else value)
    return x


def _forward_view(x: Tensor, box: Box) -> tuple[Tensor, list[int]]:
    """The elements of the box in the order of `x`, and the axes that the box runs back along."""
    for entry in box:
        if type(entry) is slice and entry.step and entry.step < 0:
            break
    else:
        return x[box], []
    if box.count(_WHOLE) + box.count(_BACKWARDS) == len(box):  # a flip
        return x, [axis for axis, entry in enumerate(box) if entry == _BACKWARDS]
    forward, backward, axis = [], [], 0
    for entry, size in zip(box, x.shape):
        if isinstance(entry, slice):
            picked = range(size)[entry]
            if picked.step < 0:
                entry = slice(picked[-1], picked[0] + 1, -picked.step) if picked else slice(0)
                if len(picked) > 1:
                    backward.append(axis)
            axis += 1
        forward.append(entry)
    return x[tuple(forward)], backward
