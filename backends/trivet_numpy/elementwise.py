"""Native calls for elementwise composites."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet_numpy.silence import silent

OVERRIDES: dict[str, Callable[..., Any]] = {
    "not_equal": silent(np.not_equal),
    "isnan": silent(np.isnan),
    "isinf": silent(np.isinf),
    "isfinite": silent(np.isfinite),
    "square": silent(np.square),
    "logical_not": np.logical_not,
    "bitwise_invert": np.invert,
}
