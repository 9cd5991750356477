"""Floored division, with NumPy's bits."""

from __future__ import annotations

import torch
from torch import Tensor

from trivet_torch.probes import may_have_nan, surely_finite
from trivet_torch.transfer import HALVES
from trivet_torch.unsigned import Binary

_DIVISIBLE = frozenset({torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})


def of_integers(divide: Binary, a: Tensor, b: Tensor) -> Tensor | None:
    """torch's own quotient or remainder, if that is known to be right without a wait."""
    if not b.is_cpu or b.dtype not in _DIVISIBLE:
        return None
    if not a.is_cpu:
        return divide(a, b) if b.item() > 0 else None
    try:
        return divide(a, b)
    except RuntimeError:  # the CPU's kernels refuse a zero divisor
        return None


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype in HALVES:  # torch would round each step to the half type
        return floor_divide(a.float(), b.float()).to(a.dtype)
    floored = torch.floor_divide(a, b)
    if floored.is_cpu and not may_have_nan(floored) and surely_finite(b):
        return floored
    quotient = a / b
    return torch.where(quotient.isinf() | b.isinf(), quotient, floored)


def remainder(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype in HALVES:
        return remainder(a.float(), b.float()).to(a.dtype)
    result = torch.remainder(a, b)
    if result.is_cpu and (b.ndim or abs(b.item()) < 1) and may_have_nan(result):
        result = torch.remainder(_reduced(a, b), b)
    return result.copysign_(b)


def _reduced(a: Tensor, b: Tensor) -> Tensor:
    """`a` less a multiple of `b`. The CPU's vectorised `fmod` is NaN where `a / b` overflows."""
    # Three such factors span all the floats, subnormal ones too.
    factor = 2.0 ** (100 if a.dtype is torch.float32 else 800)
    return a.fmod(b * factor * factor).fmod(b * factor)
