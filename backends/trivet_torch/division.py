"""Floored division of floats, with NumPy's bits."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from trivet_torch.transfer import HALVES


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype in HALVES:  # torch would round each step to the half type
        return floor_divide(a.float(), b.float()).to(a.dtype)
    floored = torch.floor_divide(a, b)
    if floored.is_cpu and math.isfinite(floored.sum()) and math.isfinite(b.sum()):
        return floored
    quotient = a / b
    return torch.where(quotient.isinf() | b.isinf(), quotient, floored)


def remainder(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype in HALVES:
        return remainder(a.float(), b.float()).to(a.dtype)
    result = torch.remainder(a, b)
    if result.is_cpu and math.isnan(result.sum()):
        result = torch.remainder(_reduced(a, b), b)
    return result.copysign_(b)


def _reduced(a: Tensor, b: Tensor) -> Tensor:
    """`a` less a multiple of `b`. The CPU's vectorised `fmod` is NaN where `a / b` overflows."""
    # Three such factors span all the floats, subnormal ones too.
    factor = 2.0 ** (100 if a.dtype is torch.float32 else 800)
    return a.fmod(b * factor * factor).fmod(b * factor)
