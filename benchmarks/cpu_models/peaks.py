"""The most that the machine is seen to do, by the best of NumPy, torch and trivet."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch

import trivet as tv

from ..timing import Timed, do_nothing, wait_until_idle

_REPEATS = 5


class Peaks(NamedTuple):
    operations: float
    """In a second, in float32: in a large product of matrices, or in torch's convolution."""
    bytes: float
    """Read in a second, in a product of a vector and a matrix that no cache can hold."""


def _least_seconds(call: Any) -> float:
    wait_until_idle()
    return min(Timed(call, do_nothing).batch(1) for _ in range(_REPEATS))


def _product_seconds(left: tuple[int, ...], right: tuple[int, ...]) -> float:
    a, b = np.ones(left, np.float32), np.ones(right, np.float32)
    x, y = tv.asarray(a), tv.asarray(b)
    calls = [
        lambda: a @ b,
        lambda: torch.from_numpy(a) @ torch.from_numpy(b),
        lambda: tv.evaluate(x @ y),
    ]
    return min(map(_least_seconds, calls))


def _convolution_rate(channels: int) -> float:
    """On some processors oneDNN has wider kernels than either library's BLAS."""
    images, filters = (
        torch.ones(shape).contiguous(memory_format=torch.channels_last)
        for shape in ((8, channels, 58, 58), (channels, channels, 3, 3))
    )
    operations = 2 * torch.conv2d(images, filters).numel() * filters[0].numel()
    return operations / _least_seconds(lambda: torch.conv2d(images, filters))


def measure(is_tiny: bool) -> Peaks:
    side, rows, channels = (8, 8, 1) if is_tiny else (2048, 65536, 128)
    product_rate = 2 * side**3 / _product_seconds((side, side), (side, side))
    return Peaks(
        operations=max(product_rate, _convolution_rate(channels)),
        bytes=4 * rows * side / _product_seconds((rows, side), (side,)),
    )
