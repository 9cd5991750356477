"""Embeddings and cross entropy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from trivet_torch.nn.kernels import in_float32, kernel
from trivet_torch.probes import may_have_nan

# Elements of logits to take at a time, so that no temporary is as large as they are.
_CPU_BLOCK, _GPU_BLOCK = 2**19, 2**26


def _embedding(table: Tensor, labels: Tensor, *_: object) -> Any:
    """Only the CPU's kernel survives a bad label, and the definition words the error."""
    is_plain = labels.dtype in (torch.int64, torch.int32) and labels.ndim and table.numel()
    if is_plain and table.is_cpu and table.is_contiguous():
        try:
            if labels.ndim == 1:
                return table.index_select(0, labels)
            return torch.embedding(table, labels) if table.ndim == 2 else NotImplemented
        except (IndexError, RuntimeError):
            pass
    return NotImplemented


def _blocks(logits: Tensor) -> list[slice]:
    elements = _CPU_BLOCK * torch.get_num_threads() if logits.is_cpu else _GPU_BLOCK
    step = max(elements * len(logits) // logits.numel(), 1)
    return [slice(start, start + step) for start in range(0, len(logits), step)]


def _log_chances(logits: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Block by block in one buffer: the C allocator would find new memory for each."""
    blocks = _blocks(logits)
    first = logits[blocks[0]]
    buffer = first.new_empty(first.shape, dtype=torch.promote_types(first.dtype, torch.float32))
    for rows in blocks:
        block = in_float32(logits[rows])
        yield rows, torch.log_softmax(block, 1, out=buffer[: len(block)])


def _losses(log_chances: Tensor, labels: Tensor) -> Tensor:
    return 0 - log_chances.gather(1, labels.unsqueeze(1)).squeeze(1)


def _cross_entropy(logits: Tensor, labels: Tensor, axis: int) -> Any:
    if axis != 1 or not logits.numel():
        return NotImplemented
    if logits.numel() <= _CPU_BLOCK:
        return _losses(torch.log_softmax(in_float32(logits), 1), labels)
    return torch.cat([_losses(block, labels[rows]) for rows, block in _log_chances(logits)])


def _labelled_loss(
    logits: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    _: object,
    ignore_index: int,
    smoothing: float,
    reduction: str,
) -> Any:
    """The CPU's kernel checks the labels, and the definition words the error."""
    is_plain = weight is None and not smoothing and labels.dtype is torch.int64
    if not is_plain or logits.ndim != 2 or reduction == "none":
        return NotImplemented
    functional = torch.nn.functional
    try:
        if logits.numel() <= _CPU_BLOCK:
            return functional.cross_entropy(
                logits, labels, ignore_index=ignore_index, reduction=reduction
            )
        sums = [
            functional.nll_loss(block, labels[rows], ignore_index=ignore_index, reduction="sum")
            for rows, block in _log_chances(logits)
        ]
        total = torch.stack(sums).sum()
        return total / (labels != ignore_index).sum() if reduction == "mean" else total
    except (IndexError, RuntimeError, ValueError):
        return NotImplemented


def _cross_entropy_backward(g: Tensor, logits: Tensor, labels: Tensor, axis: int) -> Any:
    if axis != 1 or not logits.numel():
        return NotImplemented
    result = logits.new_empty(logits.shape)
    for rows in _blocks(logits):
        excess, places = torch.softmax(in_float32(logits[rows]), 1), labels[rows, None]
        excess.scatter_(1, places, excess.gather(1, places) - 1)
        flow = g[rows, None]
        # A row with no cotangent must give zeros, also if it is NaN, which it then is throughout.
        if not excess.is_cpu or may_have_nan(excess[:, 0]):
            excess.masked_fill_(flow == 0, 0)
        torch.mul(excess, flow, out=result[rows])
    return result


OVERRIDES = {
    "embedding": _embedding,
    "cross_entropy": _cross_entropy,
    "cross_entropy_backward": _cross_entropy_backward,
}
CPU_OVERRIDES = {"labelled_loss": kernel(_labelled_loss)}
