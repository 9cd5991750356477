"""Native calls that make new tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from trivet.backend import DType, Shape
from trivet_numpy.support import is_plain_range
from trivet_torch.borrowing import from_numpy_backend
from trivet_torch.dimensions import FEW
from trivet_torch.transfer import HOST, TO_TORCH
from trivet_torch.unsigned import SIGNED, like


def _arange(device: torch.device, count: int, start: int, step: int, dtype: DType) -> Any:
    if not is_plain_range(count, start, step, dtype):
        return NotImplemented
    return torch.arange(start, start + count * step, step, dtype=TO_TORCH[dtype], device=device)


def _ramp(
    device: torch.device,
    count: int,
    start: float | None,
    step: float,
    last: float | None,
    dtype: DType,
) -> Tensor:
    """torch's `linspace` rounds otherwise."""
    if count <= FEW and device == HOST:
        return from_numpy_backend("ramp", count, start, step, last, dtype)  # type: ignore[no-any-return]
    values = torch.arange(count, dtype=torch.float64, device=device)
    if step != 1:
        values.mul_(step)
    if start is not None:
        values.add_(start)
    if last is not None:
        values[-1].fill_(last)
    return values.to(TO_TORCH[dtype])


def _eye(device: torch.device, shape: Shape, k: int, dtype: DType) -> Tensor:
    own = TO_TORCH[dtype]
    bits = SIGNED.get(own, own)
    if k == 0:
        return like(torch.eye(*shape, dtype=bits, device=device), own)
    matrix = torch.zeros(shape, dtype=bits, device=device)
    matrix.diagonal(k).fill_(1)
    return like(matrix, own)


def _frequencies(device: torch.device, n: int, d: float, is_half: bool, dtype: DType) -> Any:
    if dtype.is_half or (dtype.bits == 32 and n > 2**24):  # torch counts in the dtype
        return NotImplemented
    make = torch.fft.rfftfreq if is_half else torch.fft.fftfreq
    return make(n, d, dtype=TO_TORCH[dtype], device=device)


def overrides(device: torch.device) -> dict[str, Callable[..., Any]]:
    makers: dict[str, Callable[..., Any]] = {
        "arange": _arange,
        "eye": _eye,
        "frequencies": _frequencies,
        "ramp": _ramp,
    }
    return {name: functools.partial(make, device) for name, make in makers.items()}
