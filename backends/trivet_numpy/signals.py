"""Native calls for sampled signals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet_numpy.probes import surely_finite
from trivet_numpy.silence import silent

Array = Any

_MOST_SINGLE_TAPS = 2**14  # BLAS adds in the operands' precision, and longer sums drift


def _convolve_vectors(a: Array, v: Array, mode: Any) -> Array:
    if a.dtype.char in "fF" and len(v) > _MOST_SINGLE_TAPS:
        return NotImplemented
    result = np.convolve(a, v, mode)
    # BLAS may have a NaN where complex products sum to an infinity.
    return result if a.dtype.kind != "c" or surely_finite(result) else NotImplemented


def _interpolate(x: Array, xp: Array, fp: Array, left: Array, right: Array) -> Array:
    # Among knots in no order, NumPy's answer depends on the element before.
    if x.dtype != np.float64 or not (xp[:-1] <= xp[1:]).all():
        return NotImplemented
    return np.interp(x, xp, fp, left, right)


OVERRIDES: dict[str, Callable[..., Any]] = {
    "convolve_vectors": silent(_convolve_vectors),
    "interpolate": silent(_interpolate),
}
