"""Activations and their backward passes, in few passes over few temporaries."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import quiet
from trivet_numpy.accumulation import blocked_sum
from trivet_numpy.silence import silent

Array = Any

_FEW = 512  # elements, on which a call costs more than its work

# For the dtypes that are served here. A ufunc takes twice as long with a Python number.
_ONE = {np.dtype(kind): np.array(1, kind) for kind in (np.float32, np.float64)}


def _twice_cosh(x: Array) -> Array:
    """`2 * cosh(x)` from `exp`, which unlike `cosh` is vectorised on every processor."""
    total = np.exp(x)
    total += np.reciprocal(total)
    return total


def _sigmoid(x: Array, one: Array) -> Array:
    if not x.ndim:
        return np.reciprocal(np.exp(-x) + one)
    result = np.negative(x)
    return np.reciprocal(np.add(np.exp(result, result), one, result), result)


def _logistic_backward(g: Array, x: Array, one: Array) -> Array:
    """The slope is `1 / (2 * cosh(x) + 2)`."""
    if x.size <= _FEW:
        half = np.add(np.cosh(x), one)
        return np.divide(g, np.add(half, half))
    divisor = _twice_cosh(x)
    divisor += 2
    return np.divide(g, divisor, divisor)


def _tanh_backward(g: Array, x: Array, _: Array) -> Array:
    """It divides twice, since the square of `cosh` would overflow while the slope is in range."""
    if x.size <= _FEW:
        cosh = np.cosh(x)
        return np.divide(np.divide(g, cosh), cosh)
    cosh = _twice_cosh(x)
    cosh *= 0.5
    result = g / cosh
    result /= cosh
    return result


def _softmax(x: Array, axis: int) -> Array:
    if x.dtype not in _ONE:
        return NotImplemented
    peak = np.maximum.reduce(x, axis, keepdims=True)
    powers = x - peak
    np.exp(powers, powers)
    powers /= blocked_sum(powers, (axis,), x.dtype).reshape(peak.shape)
    return powers


def _forward(formula: Callable[..., Array]) -> Callable[[Array], Array]:
    def override(x: Array) -> Array:
        one = _ONE.get(x.dtype)
        return NotImplemented if one is None else quiet().run(formula, x, one)

    return override


def _backward(formula: Callable[..., Array]) -> Callable[[Array, Array], Array]:
    def override(g: Array, x: Array) -> Array:
        one = _ONE.get(x.dtype)
        return NotImplemented if one is None else quiet().run(formula, g, x, one)

    return override


OVERRIDES: dict[str, Callable[..., Any]] = {
    "softmax": silent(_softmax),
    "sigmoid": _forward(_sigmoid),
    "logistic_backward": _backward(_logistic_backward),
    "tanh_backward": _backward(_tanh_backward),
}
