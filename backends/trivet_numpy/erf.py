"""The error function, which NumPy lacks: a short Taylor series from the nearest grid point."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_POINTS_PER_UNIT = 256
_SATURATED = 6  # erf rounds to 1 in float64 from here on
_CHUNK = 16384  # keeps the temporaries in cache


@functools.cache
def _coefficients() -> NDArray[np.float64]:
    """Row `n` holds the n-th derivative over n! at each grid point."""
    grid = np.arange(_SATURATED * _POINTS_PER_UNIT + 1) / _POINTS_PER_UNIT
    rows = [
        np.array([math.erf(point) for point in grid]),
        2 / math.sqrt(math.pi) * np.exp(-(grid**2)),
    ]
    for n in range(2, 7):  # from y'' = -2xy'
        rows.append(-2 * (grid * rows[n - 1] / n + (n - 2) * rows[n - 2] / (n * (n - 1))))
    return np.array(rows)


def erf(x: NDArray[Any]) -> NDArray[Any]:
    rows = _coefficients()[: 7 if x.dtype == np.float64 else 4]
    flat = np.ravel(x)
    result = np.empty(flat.shape, x.dtype)
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK].astype(np.float64)
        magnitude = np.minimum(np.abs(chunk), _SATURATED)
        nearest = np.rint(magnitude * _POINTS_PER_UNIT)
        step = magnitude - nearest / _POINTS_PER_UNIT
        point = nearest.astype(np.intp)
        total = rows[-1].take(point, mode="clip")  # NaN has no point, and its step stays NaN
        for row in rows[-2::-1]:
            total *= step
            total += row.take(point, mode="clip")
        result[start : start + _CHUNK] = np.copysign(total, chunk)
    return result.reshape(x.shape)
