"""Whether a bfloat16 product on the CPU can have lost anything to subnormal numbers.

The processor's bfloat16 instructions take and give zero for each of those, whatever its mode. A
look at the smaller operand and at the result mostly settles it, with no pass over a weight.

Floats order as their bits do, so sizes are compared as the bits with the sign shifted out.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trivet_numpy.support import greatest, least
from trivet_torch.dimensions import FEW

_BLOCK = 2**18  # elements to look at in one go
_Row: Any = ctypes.c_uint16 * FEW


def _power_of_two(exponent: int) -> int:
    return (exponent + 127) << 8


_LEAST_NORMAL = _power_of_two(-126)
# Beside factors up to the first, 2**31 flushed terms are less than a rounding of the second.
_MOST_FACTOR, _LEAST_RESULT = _power_of_two(30), _power_of_two(-40)
# Terms of this size and up are multiples of a normal number, and so is each of their sums.
_LEAST_TERM = _power_of_two(-100)


def _sizes(x: Tensor) -> Any:
    if x.numel() <= FEW and x.is_contiguous():  # in a third of the time of torch's two calls
        bits = np.frombuffer(_Row.from_address(x.data_ptr()), np.uint16, x.numel())
        return bits + bits
    bits = x.view(torch.uint16).numpy()
    return (bits + bits).ravel("K")


def _least_but_zero(sizes: Any) -> int:
    return least(sizes) or least(sizes - 1) + 1  # type: ignore[no-any-return]  # a zero wraps


def _least_in(x: Tensor) -> int:
    """The least size that is not zero, with no temporary as large as `x`."""
    if x.numel() <= _BLOCK:
        return _least_but_zero(_sizes(x))
    outer = max(range(x.ndim), key=lambda axis: (x.shape[axis] > 1, x.stride(axis)))
    return min(map(_least_in, x.chunk(2, outer)))


def are_harmless(result: Tensor, a: Tensor, b: Tensor, bias: Tensor | None = None) -> bool:
    """For a `result` that sums products of elements of `a` and `b`. None of them is empty."""
    small, large = (a, b) if a.numel() <= b.numel() else (b, a)
    sizes = _sizes(small)
    if (lowest := _least_but_zero(sizes)) < _LEAST_NORMAL:
        return False
    is_bounded = result.numel() <= large.numel() and greatest(sizes) <= _MOST_FACTOR
    if is_bounded and least(_sizes(result)) >= _LEAST_RESULT:
        return True
    other = _least_in(large)
    terms = lowest + other - _power_of_two(0)  # which is no more than the least product
    terms = terms if bias is None else min(terms, _least_in(bias))
    return other >= _LEAST_NORMAL and terms >= _LEAST_TERM
