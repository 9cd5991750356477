"""Native calls for rearrangements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from trivet.backend import Scalar, Shape
from trivet_numpy.rearranging import is_plain_repeat
from trivet_torch.dimensions import MOST_DIMENSIONS
from trivet_torch.unsigned import SIGNED, like, on_bits, signed

_PAD_MODES = {"edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def _repeat(x: Tensor, counts: Tensor | int, axis: int, total: int) -> Any:
    if x.ndim >= MOST_DIMENSIONS:
        return NotImplemented
    if isinstance(counts, int):
        return like(signed(x).repeat_interleave(counts, axis), x.dtype)
    return like(signed(x).repeat_interleave(counts, axis, output_size=total), x.dtype)


def counted_repeat(x: Tensor, counts: Tensor, axis: int) -> Any:
    if counts.dtype is not torch.int64 or not is_plain_repeat(counts.numpy(), x.numel()):
        return NotImplemented
    if x.ndim >= MOST_DIMENSIONS:
        return NotImplemented
    result = like(signed(x).repeat_interleave(counts, axis), x.dtype)
    return result.shape[axis], result


def _tile(x: Tensor, counts: Shape, shape: Shape) -> Any:
    return x.repeat(counts) if 0 < 2 * x.ndim <= MOST_DIMENSIONS else NotImplemented


def _pad(
    x: Tensor,
    widths: tuple[tuple[int, int], ...],
    mode: str,
    values: tuple[tuple[Scalar, ...], ...],
) -> Any:
    if x.dtype in SIGNED or not x.numel():
        return NotImplemented
    first = next(axis for axis, pair in enumerate(widths) if any(pair))
    last_first = [width for pair in reversed(widths[first:]) for width in pair]
    if mode == "constant":
        is_uniform = len({repr(value) for pair in values for value in pair}) == 1
        return torch.constant_pad_nd(x, last_first, values[0][0]) if is_uniform else NotImplemented
    # torch pads floats on up to three last axes, by less than their size. A GPU limits the rest.
    sizes = x.shape[first:]
    is_short = all(max(pair) < size for pair, size in zip(widths[first:], sizes))
    is_native = mode in _PAD_MODES and x.dtype in (torch.float32, torch.float64) and len(sizes) <= 3
    if not (is_native and is_short and x.is_cpu):
        return NotImplemented
    padded = torch.nn.functional.pad(x.reshape(-1, *sizes), last_first, _PAD_MODES[mode])
    return padded.reshape(x.shape[:first] + padded.shape[1:])


OVERRIDES: dict[str, Callable[..., Any]] = {
    "pad": _pad,
    "repeat": _repeat,
    "roll": on_bits(torch.roll),
    "tile": _tile,
}
