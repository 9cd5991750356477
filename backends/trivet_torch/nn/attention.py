"""Attention by torch's fused kernels. What they cannot take goes to the blockwise definition."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from trivet_torch import precision
from trivet_torch.nn import cuda_attention
from trivet_torch.nn.kernels import Shapes, aten, kernel, only_wanted
from trivet_torch.probes import has_zero, lies_within

# The backward kernels take each weight to be `exp(score - logsumexp)`, so a row's weights are all
# off by the rounding of its logsumexp. Up to this size, that is a few parts in a million.
_MOST_LOGSUMEXP = 128.0
_HEADROOM = 16.0
# Up to this scale, no product of float16 rows overflows float32.
_MOST_HALF_SCALE = 2.0**80


def _unexpanded(x: Tensor) -> Tensor:
    return x[tuple([slice(None if stride else 1) for stride in x.stride()])]


def _added_terms(query: Tensor, bias: Tensor | None, mask_out: Tensor | None) -> Any:
    """The bias and the mask as one addend, unless that would be larger than either."""
    if mask_out is None:
        return None if bias is None else _unexpanded(bias)
    mask_out = _unexpanded(mask_out)
    if bias is None:
        return query.new_zeros(mask_out.shape).masked_fill_(mask_out, -math.inf)
    bias = _unexpanded(bias)
    if torch.broadcast_shapes(mask_out.shape, bias.shape) not in (mask_out.shape, bias.shape):  # type: ignore[no-untyped-call]
        return NotImplemented
    return torch.where(mask_out, -math.inf, bias)


def _with_dense_rows(x: Tensor) -> Tensor:
    _, _, row_stride, stride = x.stride()
    is_dense = stride == 1 and row_stride >= x.shape[3]
    return x if is_dense else x.clone(memory_format=torch.contiguous_format)


def _cpu_options(
    query: Tensor, key: Tensor, terms: Tensor | None, causal: bool, scale: float
) -> dict[str, Any]:
    rows, columns = query.shape[2], key.shape[2]
    if causal and rows != columns:  # the kernel's own triangle starts at the top left
        later = query.new_full((1, 1, rows, columns), -math.inf).triu_(columns - rows + 1)
        terms, causal = later if terms is None else terms.masked_fill(later < 0, -math.inf), False
    if terms is not None:
        terms = terms.expand(-1, -1, -1, columns).contiguous()
    return {"is_causal": causal, "attn_mask": terms, "scale": scale}


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    mask_out: Tensor | None,
    causal: bool,
    scale: float,
) -> Any:
    # The kernels may scale scores that they have already set to -inf.
    if scale <= 0 or not value.numel():
        return NotImplemented
    is_cpu, has_terms = query.is_cpu, bias is not None or mask_out is not None
    if (
        query.shape[3] != value.shape[3]
        if is_cpu
        else not cuda_attention.takes(query, key, value, has_terms, causal)
    ):
        return NotImplemented
    if (terms := _added_terms(query, bias, mask_out)) is NotImplemented:
        return NotImplemented
    if not is_cpu:
        terms = terms if bias is None else cuda_attention.within_range(terms)
        out, logsumexp = cuda_attention.forward(query, key, value, terms, causal, scale)
        # Unless terms hide it, every query sees the first key, and that score would overflow too.
        _mark_overflow(out, logsumexp, query, key if has_terms else key[:, :, :1], scale)
        return out, logsumexp
    operands = _with_dense_rows(query), _with_dense_rows(key), _with_dense_rows(value)
    with precision.of_products(query):
        out, logsumexp = torch._scaled_dot_product_flash_attention_for_cpu(
            *operands, **_cpu_options(query, key, terms, causal, scale)
        )
    # The kernel marks a fully masked row with a 0, and can take NaN or an overflow for one.
    if has_zero(logsumexp) and _may_not_be_finite(query, key, terms, scale):
        return NotImplemented
    return out, logsumexp


def _score_bound(query: Tensor, key: Tensor, scale: float) -> Tensor:
    """It is finite only if no score can overflow, even once a kernel has scaled it further."""
    dtype = torch.promote_types(query.dtype, torch.float32)
    lengths = [torch.linalg.vector_norm(x, dtype=dtype) for x in (query, key)]
    return lengths[0].mul_(lengths[1]).mul_(_HEADROOM * max(scale, 1))  # type: ignore[no-any-return]


def _may_not_be_finite(query: Tensor, key: Tensor, terms: Tensor | None, scale: float) -> bool:
    has_nan_term = terms is not None and math.isnan(terms.sum())
    return has_nan_term or not math.isfinite(_score_bound(query, key, scale))


def _mark_overflow(
    out: Tensor, logsumexp: Tensor, query: Tensor, key: Tensor, scale: float
) -> None:
    """With no wait, make NaN the rows that passed for fully masked, if scores may overflow."""
    if query.dtype is not torch.float16 or scale > _MOST_HALF_SCALE:
        bounds = torch.where(logsumexp == 0, _score_bound(query, key, scale), 0)
        out.add_(bounds.sub_(bounds)[..., None])  # NaN for a bound that is not finite


def _attention_backward(
    g: Tensor,
    shapes: Shapes,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    mask_out: Tensor | None,
    causal: bool,
    scale: float,
    out: Tensor,
    logsumexp: Tensor | None,
) -> Any:
    # A kernel's cotangent of the bias would be as large as the scores.
    if logsumexp is None or shapes[3] is not None:
        return NotImplemented
    # A GPU cannot look without a wait, and any bias may be one that hides a row with -1e9.
    if not (
        lies_within(logsumexp, -_MOST_LOGSUMEXP, _MOST_LOGSUMEXP) if g.is_cpu else bias is None
    ):
        return NotImplemented
    terms = _added_terms(query, bias, mask_out)
    if not g.is_cpu:
        cotangents = cuda_attention.backward(
            g, query, key, value, terms, causal, scale, out, logsumexp
        )
        return only_wanted(cotangents, shapes)
    with precision.of_products(g):
        cotangents = aten._scaled_dot_product_flash_attention_for_cpu_backward.default(
            *map(_with_dense_rows, (g, query, key, value, out)),
            logsumexp,
            0.0,
            **_cpu_options(query, key, terms, causal, scale),
        )
    return only_wanted(cotangents, shapes)


OVERRIDES = {
    "attention": kernel(_attention, has_residuals=True),
    "attention_backward": kernel(_attention_backward),
}
