"""torch's memory-efficient attention kernels, which take (batch, positions, heads, features).

Unlike its flash kernels they take float32 and a bias, and their backward pass can be made
repeatable for one call. A row that is fully masked gives 0, with a logsumexp of 0, so its weights
are 0 in the backward pass too.
"""

from __future__ import annotations

import functools
import math

import torch
from torch import Tensor

from trivet_torch.nn.kernels import aten

_NO_TRIANGLE, _TOP_LEFT, _BOTTOM_RIGHT = range(3)
_ALIGNMENT = 8  # elements, in every stride and in the address
_BIAS_ALIGNMENT = 16
_LOGSUMEXP_ALIGNMENT = 32
_MOST_BLOCKS = 65535  # batch and heads are axes of the launch grid
_MOST_FEATURES = 256
_MOST_ELEMENTS = 2**31 - 1  # some offsets have 32 bits
# Past this size, the rounding of a logsumexp would put its row's weights off by over 0.1%.
_MOST_LOGSUMEXP = 2.0**15


@functools.cache
def _has_kernels(device: torch.device) -> bool:
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    probe = torch.empty((1, 1, _ALIGNMENT, _ALIGNMENT), device=device)
    cuda = torch.backends.cuda
    return cuda.can_use_efficient_attention(
        cuda.SDPAParams(probe, probe, probe, None, 0.0, False, False)
    )


def takes(query: Tensor, key: Tensor, value: Tensor, has_terms: bool, causal: bool) -> bool:
    batch, heads, rows, features = query.shape
    columns, outputs = value.shape[2:]
    return (
        query.dtype is not torch.float64
        and not (features % _ALIGNMENT or outputs % _ALIGNMENT)
        and max(features, outputs) <= _MOST_FEATURES
        and max(batch, heads) <= _MOST_BLOCKS
        and batch * heads * max(rows, columns) * max(features, outputs) <= _MOST_ELEMENTS
        and not (has_terms and rows * (columns + _BIAS_ALIGNMENT) > _MOST_ELEMENTS)
        and not (causal and rows > columns)
        and _has_kernels(query.device)
    )


def within_range(bias: Tensor) -> Tensor:
    """The kernel multiplies by log2(e), which would take the least floats to -inf.

    Those below -2**127 are moved up in order. Any score is lost beside them either way.
    """
    if bias.dtype is torch.float16:
        return bias
    return torch.maximum(bias, bias / 4 - 0.75 * 2.0**127)


def _operand(x: Tensor, heads: int) -> Tensor:
    if x.shape[1] != heads:
        x = x[:, :, None].expand(-1, -1, heads // x.shape[1], -1, -1).flatten(1, 2)
    x = x.transpose(1, 2)
    *outer, inner = x.stride()
    is_aligned = inner == 1 and all(stride and not stride % _ALIGNMENT for stride in outer)
    is_near = max(x.shape[1] * x.stride(1), x.stride(2)) <= _MOST_ELEMENTS
    if is_aligned and is_near and not x.data_ptr() % (_ALIGNMENT * x.itemsize):
        return x
    return x.clone(memory_format=torch.contiguous_format)


def _padded(x: Tensor, length: int, alignment: int, fill: float) -> Tensor:
    """A copy with `length` elements on the last axis, and then `fill` to a round size."""
    result = x.new_full((*x.shape[:-1], length + -length % alignment), fill)
    result[..., :length] = x
    return result


def _arguments(
    query: Tensor, key: Tensor, value: Tensor, terms: Tensor | None
) -> list[Tensor | None]:
    (batch, heads, rows, _), columns = query.shape, key.shape[2]
    if terms is not None:
        terms = _padded(terms, columns, _BIAS_ALIGNMENT, 0)[..., :columns]
        terms = terms.expand(batch, heads, rows, columns)
    return [*[_operand(x, heads) for x in (query, key, value)], terms]


def _triangle(query: Tensor, key: Tensor, causal: bool) -> int:
    if not causal:
        return _NO_TRIANGLE
    return _TOP_LEFT if query.shape[2] == key.shape[2] else _BOTTOM_RIGHT


def forward(
    query: Tensor, key: Tensor, value: Tensor, terms: Tensor | None, causal: bool, scale: float
) -> tuple[Tensor, Tensor]:
    out, logsumexp, *_ = aten._efficient_attention_forward.default(
        *_arguments(query, key, value, terms),
        cu_seqlens_q=None,
        cu_seqlens_k=None,
        max_seqlen_q=None,
        max_seqlen_k=None,
        dropout_p=0.0,
        custom_mask_type=_triangle(query, key, causal),
        compute_log_sumexp=True,
        scale=scale,
    )
    return out.transpose(1, 2), logsumexp[..., : query.shape[2]]


def backward(
    g: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    terms: Tensor | None,
    causal: bool,
    scale: float,
    out: Tensor,
    logsumexp: Tensor,
) -> tuple[Tensor, ...]:
    heads, rows = query.shape[1:3]
    logsumexp = logsumexp.masked_fill(logsumexp.abs() > _MOST_LOGSUMEXP, math.nan)
    no_seed = torch.zeros((), dtype=torch.int64, device="cpu")  # read only for dropout
    *cotangents, _ = aten._efficient_attention_backward.default(
        _operand(g, heads),
        *_arguments(query, key, value, terms),
        out=_operand(out, heads).contiguous(),  # the kernel assumes its row stride
        cu_seqlens_q=None,
        cu_seqlens_k=None,
        max_seqlen_q=rows,
        max_seqlen_k=key.shape[2],
        logsumexp=_padded(logsumexp, rows, _LOGSUMEXP_ALIGNMENT, math.inf),
        dropout_p=0.0,
        philox_seed=no_seed,
        philox_offset=no_seed,
        custom_mask_type=_triangle(query, key, causal),
        bias_requires_grad=False,
        scale=scale,
        num_splits_key=1,  # several would add to the query's cotangent in any order
    )
    return tuple(
        [_for_heads(part.transpose(1, 2), x) for part, x in zip(cotangents, (query, key, value))]
    )


def _for_heads(cotangent: Tensor, x: Tensor) -> Tensor:
    is_shared = cotangent.shape[1] != x.shape[1]
    return torch.unflatten(cotangent, 1, (x.shape[1], -1)).sum(2) if is_shared else cotangent
