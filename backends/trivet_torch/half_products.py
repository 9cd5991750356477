"""Products of half types on the CPU, which add in float32 and never copy a whole weight.

torch's own add in float32 too. But they are slower than converting, unless the processor has
bfloat16 instructions, or the product is of one row with the rows of a weight.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from trivet_torch import precision, subnormals
from trivet_torch.dimensions import FEW

_BLOCK = 2**19  # elements of a weight to convert at a time, which then stay in the cache
_LEAST_BLOCK_ROWS = 16
_HAS_BFLOAT16_KERNELS = torch._C._has_mkldnn and torch.cpu._is_avx512_bf16_supported()
_may_add_in_float16 = torch._C._get_cpu_allow_fp16_reduced_precision_reduction  # type: ignore[attr-defined]


def has_kernels(x: Tensor) -> bool:
    """Whether oneDNN multiplies such tensors with instructions for their dtype."""
    return x.dtype is torch.bfloat16 and _HAS_BFLOAT16_KERNELS and torch._C._get_mkldnn_enabled()


def natively(
    product: Callable[..., Tensor], a: Tensor, b: Tensor, *bias: Tensor | None
) -> Tensor | None:
    """The product in the operands' dtype, or None where that would not be right."""
    if a.dtype is torch.float16:
        return None if _may_add_in_float16() else product(a, b, *bias)
    result = product(a, b, *bias)
    return result if subnormals.are_harmless(result, a, b, *bias) else None


def linear(
    product: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Tensor | None
) -> Tensor:
    """`product(x, weight, bias)`, which is `x @ weight.T + bias` with one rounding."""
    outputs, inputs = weight.shape
    if outputs * inputs > FEW and (
        has_kernels(x) or (x.numel() == inputs and weight.stride(1) == 1)
    ):
        result = natively(product, x, weight, bias)
        if result is not None:
            return result
    wide, step, parts = x.float(), max(_BLOCK // inputs, _LEAST_BLOCK_ROWS), []
    with precision.of_products(wide):
        for start in range(0, outputs, step):
            rows = slice(start, start + step)
            shift = None if bias is None else bias[rows].float()
            parts.append(product(wide, weight[rows].float(), shift).to(x.dtype))
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]


def matmul(a: Tensor, b: Tensor) -> Tensor:
    dense = torch.nn.functional.linear
    if a.ndim == 2 and b.ndim == 2 and a.numel() > b.numel() and not has_kernels(a):
        return linear(dense, b.T, a, None).T
    if b.ndim == 2:
        return linear(dense, a, b.T, None)
    if a.numel() > FEW and has_kernels(a) and (result := natively(torch.matmul, a, b)) is not None:
        return result
    with precision.of_products(a):
        return torch.matmul(a.float(), b.float()).to(a.dtype)
