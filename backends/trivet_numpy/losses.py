"""Cross entropy with class numbers, in one temporary."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet_numpy.accumulation import blocked_sum
from trivet_numpy.probes import greatest_as_unsigned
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
    """For labels that all count. The definition takes the rest, and words a bad label's error."""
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


OVERRIDES: dict[str, Callable[..., Any]] = {"labelled_loss": silent(_labelled_loss)}
