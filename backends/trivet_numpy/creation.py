"""Native calls that make new arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import DType
from trivet_numpy.silence import silent


def is_plain_range(count: int, start: int, step: int, dtype: DType) -> bool:
    """Whether a library's `arange` finds the right length, though it may divide in floats."""
    bound = max(abs(start), abs(start + count * step))
    return dtype.category == "signed" and 2 * bound < min(dtype.limits[1], 2**52)


def _arange(count: int, start: int, step: int, dtype: DType) -> Any:
    if not is_plain_range(count, start, step, dtype):
        return NotImplemented
    return np.arange(start, start + count * step, step, dtype=dtype.numpy)


def _ramp(count: int, start: float | None, step: float, last: float | None, dtype: DType) -> Any:
    values = np.arange(count, dtype=np.float64)
    if step != 1:
        values *= step
    if start is not None:
        values += start
    if last is not None:
        values[-1] = last
    return values.astype(dtype.numpy, copy=False)


def _frequencies(n: int, d: float, is_half: bool, dtype: DType) -> Any:
    if dtype.bits < 64:
        return NotImplemented
    return (np.fft.rfftfreq if is_half else np.fft.fftfreq)(n, d)


OVERRIDES: dict[str, Callable[..., Any]] = {
    "arange": _arange,
    "eye": lambda shape, k, dtype: np.eye(shape[0], shape[1], k, dtype.numpy),
    "frequencies": silent(_frequencies),
    "ramp": silent(_ramp),
}
