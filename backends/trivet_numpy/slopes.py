"""Backward passes of products, by division where that is safe."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import Axes
from trivet_numpy.accumulation import running_sum
from trivet_numpy.probes import surely_finite
from trivet_numpy.silence import strictest

Array = Any


def _if_in_range(formula: Callable[..., Array]) -> Callable[..., Array]:
    """An override that divides by the factors, and so declines at a zero or if a step overflows."""

    def override(g: Array, x: Array, axes: Any) -> Array:
        if x.dtype == g.dtype and x.dtype.char in "fd" and x.ndim:
            with contextlib.suppress(FloatingPointError):
                result = strictest().run(formula, g, x, axes)
                if surely_finite(result):
                    return result
        return NotImplemented

    return override


@_if_in_range
def prod_backward(g: Array, x: Array, axes: Axes) -> Array:
    total = np.multiply.reduce(x, axes, keepdims=True)
    return total * g.reshape(total.shape) / x


@_if_in_range
def cumprod_backward(g: Array, x: Array, axis: int) -> Array:
    terms = np.multiply.accumulate(x, axis)
    terms *= g
    return np.divide(np.flip(running_sum(np.flip(terms, axis), axis), axis), x, terms)


OVERRIDES: dict[str, Callable[..., Any]] = {
    "prod_backward": prod_backward,
    "cumprod_backward": cumprod_backward,
}
