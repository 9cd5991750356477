"""Cross entropy with class numbers, in one temporary."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet_numpy.accumulation import blocked_sum
from trivet_numpy.probes import greatest_as_unsigned, surely_finite
from trivet_numpy.silence import silent

Array = Any


def _labelled_loss(
    logits: Array,
    labels: Array,
    weight: Array | None,
    _: object,
    ignore_index: int,
    smoothing: float,
    reduction: str,
) -> Array:
    """It serves if no label is ignored or bad. The definition words a bad label's error."""
    is_plain = weight is None and not smoothing and labels.dtype == np.int64 and labels.size
    if not is_plain or logits.ndim != 2 or logits.itemsize == 2:
        return NotImplemented
    count, classes = logits.shape
    if 0 <= ignore_index < classes or greatest_as_unsigned(labels) >= classes:
        return NotImplemented
    shifted = logits - np.maximum.reduce(logits, 1, keepdims=True)
    chosen = shifted[np.arange(count), labels]
    losses = np.log(blocked_sum(np.exp(shifted, shifted), (1,), logits.dtype))
    losses -= chosen
    if reduction == "none":
        return losses
    total = np.add.reduce(losses)
    return total / count if reduction == "mean" else total


def _cross_entropy_backward(g: Array, logits: Array, labels: Array, axis: int) -> Array:
    if logits.ndim != 2 or axis != 1 or logits.itemsize == 2 or not logits.size:
        return NotImplemented
    excess = logits - np.maximum.reduce(logits, 1, keepdims=True)
    totals = blocked_sum(np.exp(excess, excess), (1,), logits.dtype)
    if not surely_finite(totals):  # the definition gives zeros if such a row is ignored
        return NotImplemented
    excess /= totals[:, None]
    excess[np.arange(len(labels)), labels] -= 1
    excess *= g[:, None]
    return excess


OVERRIDES: dict[str, Callable[..., Any]] = {
    "labelled_loss": silent(_labelled_loss),
    "cross_entropy_backward": silent(_cross_entropy_backward),
}
