"""Matrix products at full precision, in every dtype."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from trivet_torch import half_products, precision
from trivet_torch.alignment import gains_by_padding, padded_product
from trivet_torch.transfer import HALVES
from trivet_torch.unsigned import like, signed

_SINGLES = frozenset({torch.float32, torch.complex64})
_DOUBLES = frozenset({torch.float64, torch.complex128})  # which no switch makes less precise
_LIMB_BITS = 16
# This many products of two limbs add up exactly in a float64.
_EXACT_TERMS = 2 ** (53 - 2 * _LIMB_BITS)


def is_plain(x: Tensor) -> bool:
    """Whether torch's product of such tensors is right as it is."""
    dtype = x.dtype
    return x.is_cpu and (dtype in _DOUBLES or (dtype in _SINGLES and precision.is_full_on_cpu()))


def vector_matmul(a: Tensor, b: Tensor) -> Any:
    return a @ b if is_plain(a) else NotImplemented


def matmul(a: Tensor, b: Tensor, on_host: bool) -> Tensor:
    if is_plain(a):
        return torch.matmul(a, b)
    if not (a.is_floating_point() or a.is_complex()):
        multiply = torch.matmul if on_host else _through_float64
        return like(multiply(signed(a), signed(b)), a.dtype)
    if a.is_cpu and a.dtype in HALVES:
        return half_products.matmul(a, b)
    with precision.ON_CPU if a.is_cpu else precision.ON_CUDA[a.dtype.to_real()]:
        if b.ndim == 2 and gains_by_padding(a, *b.shape):
            return padded_product(torch.matmul, b.shape[1], a, b)
        return torch.matmul(a, b)


def _through_float64(a: Tensor, b: Tensor) -> Tensor:
    """A wrapping integer product, which CUDA lacks, by long multiplication of exact floats."""
    total = torch.zeros((), dtype=torch.int64, device=a.device)
    for left, right in zip(torch.split(a, _EXACT_TERMS, -1), torch.split(b, _EXACT_TERMS, -2)):
        right_limbs = _limbs(right)
        for i, left_limb in enumerate(_limbs(left)):
            for j, right_limb in enumerate(right_limbs[: len(right_limbs) - i]):
                total = total + (torch.matmul(left_limb, right_limb).long() << _LIMB_BITS * (i + j))
    return total.to(a.dtype)


def _limbs(x: Tensor) -> list[Tensor]:
    """The digits of `x` in base `2 ** _LIMB_BITS`, lowest first."""
    wide, shifts = x.long(), range(0, 8 * x.itemsize, _LIMB_BITS)
    return [((wide >> shift) & (2**_LIMB_BITS - 1)).double() for shift in shifts]
