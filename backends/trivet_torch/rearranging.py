"""Native calls for rearrangements."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from trivet.backend import Scalar, Shape
from trivet_numpy.support import is_plain_repeat
from trivet_torch.borrowing import from_numpy_backend
from trivet_torch.dimensions import FEW, MOST_DIMENSIONS
from trivet_torch.unsigned import SIGNED, like, on_bits, signed

Widths = tuple[tuple[int, int], ...]

_PAD_MODES = {"edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def _repeat(x: Tensor, counts: Tensor | int, axis: int, total: int) -> Any:
    if x.ndim >= MOST_DIMENSIONS:
        return NotImplemented
    if isinstance(counts, int):
        return like(signed(x).repeat_interleave(counts, axis), x.dtype)
    return like(signed(x).repeat_interleave(counts, axis, output_size=total), x.dtype)


def counted_repeat(x: Tensor, counts: Tensor, axis: int) -> Any:
    if x.numel() <= FEW and x.dtype is not torch.bfloat16:
        return from_numpy_backend("counted_repeat", x, counts, axis)
    if counts.dtype is not torch.int64 or not is_plain_repeat(counts.numpy(), x.numel()):
        return NotImplemented
    if x.ndim >= MOST_DIMENSIONS:
        return NotImplemented
    result = like(signed(x).repeat_interleave(counts, axis), x.dtype)
    return result.shape[axis], result


def _tile(x: Tensor, counts: Shape, shape: Shape) -> Any:
    axes_needed = 2 * x.ndim  # torch gives each axis a second one, for its copies
    return x.repeat(counts) if 0 < axes_needed <= MOST_DIMENSIONS else NotImplemented


@functools.lru_cache(maxsize=256)
def _last_first(widths: Widths) -> tuple[int, ...]:
    """The widths in torch's order, back to the first axis that has any."""
    first = next(axis for axis, pair in enumerate(widths) if any(pair))
    return tuple([width for pair in reversed(widths[first:]) for width in pair])


@functools.lru_cache(maxsize=256)
def _batched_shapes(shape: Shape, widths: Widths) -> tuple[Shape, Shape] | None:
    """The input with one batch axis, and the result, if torch can extend it by its own values.

    It does so on up to three last axes, by less than their size.
    """
    sizes = shape[-len(_last_first(widths)) // 2 :]
    if len(sizes) > 3 or any(max(pair) >= size for pair, size in zip(widths, shape)):
        return None
    return (-1, *sizes), tuple([size + sum(pair) for size, pair in zip(shape, widths)])


def _pad(x: Tensor, widths: Widths, mode: str, values: tuple[tuple[Scalar, ...], ...]) -> Any:
    if x.dtype in SIGNED or not x.numel():
        return NotImplemented
    last_first = _last_first(widths)
    if mode == "constant":
        is_uniform = len({repr(value) for pair in values for value in pair}) == 1
        return torch.constant_pad_nd(x, last_first, values[0][0]) if is_uniform else NotImplemented
    # A GPU limits the sizes further.
    is_native = mode in _PAD_MODES and x.dtype in (torch.float32, torch.float64) and x.is_cpu
    if not (is_native and (shapes := _batched_shapes(x.shape, widths))):
        return NotImplemented
    batched, padded = shapes
    result = torch.nn.functional.pad(x.reshape(*batched), last_first, _PAD_MODES[mode])
    return result.reshape(*padded)


OVERRIDES: dict[str, Callable[..., Any]] = {
    "pad": _pad,
    "repeat": _repeat,
    "roll": on_bits(torch.roll),
    "tile": _tile,
}
