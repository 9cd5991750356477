"""uint16, uint32 and uint64, which torch can hold and convert but has few kernels for.

Each goes through the signed dtype of its width.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}

Binary = Callable[[Tensor, Tensor], Tensor]


def signed(x: Tensor) -> Tensor:
    """A view with the same bits, in a dtype that torch has kernels for."""
    return x.view(SIGNED[x.dtype]) if x.dtype in SIGNED else x


def like(result: Tensor, dtype: torch.dtype) -> Tensor:
    """Undo `signed`."""
    return result.view(dtype) if dtype in SIGNED else result


def ordered(x: Tensor) -> Tensor:
    """Values in the same order, in a dtype that torch has kernels for."""
    return _flip_top_bit(signed(x)) if x.dtype in SIGNED else x


def from_ordered(result: Tensor, dtype: torch.dtype) -> Tensor:
    """Undo `ordered`."""
    return _flip_top_bit(result).view(dtype) if dtype in SIGNED else result


def _flip_top_bit(x: Tensor) -> Tensor:
    return x ^ torch.iinfo(x.dtype).min


def on_bits(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Extend a function of one tensor whose bits do not depend on signedness."""

    def extended(x: Tensor, *args: Any) -> Tensor:
        if x.dtype in SIGNED:
            return function(signed(x), *args).view(x.dtype)
        return function(x, *args)

    return extended


def binary(
    function: Binary,
    for_unsigned: Binary | None = None,
    *,
    encode: Callable[[Tensor], Tensor] = signed,
    decode: Callable[[Tensor, torch.dtype], Tensor] = like,
) -> Binary:
    """Extend a function of two tensors. `for_unsigned` stands in for it on encoded operands."""
    on_encoded = for_unsigned or function

    def extended(a: Tensor, b: Tensor) -> Tensor:
        if a.dtype not in SIGNED:
            return function(a, b)
        result = on_encoded(encode(a), encode(b))
        return result if result.dtype is torch.bool else decode(result, a.dtype)

    return extended


# The operations whose bits do depend on signedness, on signed views


def right_shift(a: Tensor, count: Tensor) -> Tensor:
    info = torch.iinfo(a.dtype)
    # torch shifts every bit out for a count out of range, as both shifts here need.
    top_bit = (a < 0).to(a.dtype) << (info.bits - 1 - count)
    return ((a & info.max) >> count) | top_bit


def power(a: Tensor, exponent: Tensor) -> Tensor:
    # Powers repeat with a period of a quarter of the range, once even bases have reached zero.
    info = torch.iinfo(a.dtype)
    equivalent = (exponent & info.max) | (1 << info.bits - 2)
    return torch.pow(a, torch.where(exponent < 0, equivalent, exponent))


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    # Half of `a` is not negative, and twice its quotient falls short by at most 1.
    half = (a >> 1) & torch.iinfo(a.dtype).max
    estimate = torch.where(b > 0, torch.floor_divide(half, b.clamp(min=1)) << 1, 0)
    falls_short = _flip_top_bit(a - estimate * b) >= _flip_top_bit(b)
    return estimate + (falls_short & (b != 0))


def remainder(a: Tensor, b: Tensor) -> Tensor:
    return torch.where(b == 0, 0, a - floor_divide(a, b) * b)
