"""Attention's weights, worked out in place in one new array."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from trivet_numpy.accumulation import blocked_sum
from trivet_numpy.probes import surely_finite
from trivet_numpy.silence import silent

Array = Any

_LEAST_AND_ONE = {code: (np.finfo(code).min, np.ones((), code)) for code in "fd"}
_MOST_KEPT = 4096  # flags of a mask, which take longer to start on than to compute


def _later(rows: int, columns: int, diagonal: int) -> Array:
    return np.arange(columns) > np.arange(diagonal, diagonal + rows)[:, None]


_kept_later = functools.lru_cache(maxsize=64)(_later)


def _visible_shares(scores: Array, hidden: Array | None, diagonal: int | None) -> Array:
    if diagonal is not None:
        rows, columns = scores.shape[2:]
        later = (_kept_later if rows * columns <= _MOST_KEPT else _later)(rows, columns, diagonal)
        hidden = later if hidden is None else hidden | later
    if hidden is not None:
        scores = np.where(hidden, -np.inf, scores)
    # A row that is all -inf gets a finite peak and a total of 1. Other totals are at least 1.
    least, one = _LEAST_AND_ONE[scores.dtype.char]
    peak = np.maximum.reduce(scores, 3, keepdims=True, initial=least)
    powers = np.subtract(scores, peak, None if hidden is None else scores)
    np.exp(powers, powers)
    powers /= np.maximum(blocked_sum(powers, (3,), powers.dtype), one)[..., None]
    return powers


def _without_overflow(scores: Array) -> Array:
    """The scores are a temporary that nothing else reads, so they need no copy."""
    return scores if surely_finite(scores) else NotImplemented


OVERRIDES: dict[str, Callable[..., Any]] = {
    "visible_shares": silent(_visible_shares),
    "without_overflow": _without_overflow,
}
