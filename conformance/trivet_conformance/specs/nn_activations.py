"""Activations, softmax with its relatives, and dropout."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.special

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.oracle import FLOATS, Array, float_limits, precise, working
from trivet_conformance.spec import Sweep, gives, one_tensor, refuses, scenario
from trivet_conformance.specs._errors import axis_errors
from trivet_conformance.specs._networks import (
    log_shares,
    near,
    needs_floats,
    on_any_shape,
    ones,
    refuses_value,
    spec,
)
from trivet_conformance.values import SUMMABLE, VALUES

INF, NAN = math.inf, math.nan


def _gated(x: Array, factor: Any) -> Near:
    """`factor * sigmoid(x)`. Where `exp(-x)` overflows, the sigmoid may be 0 and not subnormal."""
    gate = 1 / (1 + np.exp(-precise(x)))
    result = near(factor * gate, x.dtype, 2, abs(factor * gate))
    flushed = np.where(gate < float_limits(working(x).dtype).smallest_normal, result.values, 0)
    return result._replace(allowed=result.allowed + tolerances.sizes(flushed))


def _gelu(x: Array, approximate: str = "none") -> Near:
    """The gate is a sum with 1, so its error is absolute."""
    values = precise(x)
    if approximate == "tanh":
        gate = np.tanh(math.sqrt(2 / math.pi) * (values + 0.044715 * values**3))
    else:
        gate = scipy.special.erf(values.astype(float) / math.sqrt(2))
    return near(values * (1 + gate) / 2, x.dtype, 2, abs(values))


def _softplus(x: Array, beta: float, threshold: float) -> Near:
    """`beta` is a power of two, and a subnormal result may lose a step or two."""
    scaled = precise(x) * beta
    values = np.where(scaled > threshold, precise(x), np.logaddexp(0, scaled) / beta)
    floor = float_limits(working(x).dtype).smallest_normal
    return near(values, x.dtype, 2, abs(values) + floor)


def _leaky_relu(x: Array, slope: float) -> Near:
    values = np.where(precise(x) > 0, precise(x), precise(x) * slope)
    return near(values, x.dtype, 0, abs(values))


def _softmax(x: Array, axis: int) -> Near:
    logs, gaps = log_shares(precise(x), axis)
    return near(np.exp(logs), x.dtype, x.shape[axis] + gaps, np.exp(logs))


def _log_softmax(x: Array, axis: int) -> Near:
    logs, gaps = log_shares(precise(x), axis)
    return near(logs, x.dtype, 0, x.shape[axis] + gaps)


def _logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Near:
    values = np.log(np.exp(precise(x)).sum(axis, keepdims=keepdims))
    return near(values, x.dtype, 0, x.size / max(np.size(values), 1) + abs(values))


def _along_an_axis(draw: Draw) -> Call:
    x = draw.tensor(1)
    return Call(x, axis=draw.axis(len(x.shape)))


def _along_axes(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, axis=draw.axes(len(x.shape)), keepdims=draw.pick(False, True))


def _slopes(name: str, x: tv.Tensor) -> tv.Tensor:
    result: tv.Tensor = tv.grad(lambda x: tv.sum(getattr(tv.nn, name)(x)))(x)
    return result


def _dropout_of_ones(x: tv.Tensor) -> tuple[Any, ...]:
    """Its values, whether their share is right, and whether it follows `bernoulli`."""
    key = tv.random.key(1)
    result = tv.nn.dropout(x, key, 0.75)
    slopes = tv.grad(lambda x: tv.sum(tv.nn.dropout(x, key, 0.75)))(x)
    values, dropped = result.numpy(), tv.random.bernoulli(key, 0.75, x.shape).numpy()
    follows = np.array_equal(values == 0, dropped) and np.array_equal(slopes.numpy(), values)
    return np.unique(values).tolist(), bool(0.72 < dropped.mean() < 0.78), follows


_EVERY_KIND = tuple(VALUES)
_KEY = tensor([0, 0], "uint32")

SPECS = [
    spec(
        "relu",
        lambda x: tolerances.either_zero(np.maximum(precise(x), 0), x.dtype),
        on_any_shape(one_tensor, _EVERY_KIND),
        {
            "slope-at-zero": scenario(
                _slopes, np.array([0, 0, 1], "float32"), "relu", tensor([-1, 0, 1])
            ),
            **needs_floats("relu"),
        },
    ),
    spec(
        "leaky_relu",
        _leaky_relu,
        on_any_shape(lambda draw: Call(draw.tensor(), draw.pick(0.01, -0.5, 2)), _EVERY_KIND),
        {
            "slope-at-zero": scenario(
                _slopes, np.array([0.01, 0.01, 1], "float32"), "leaky_relu", tensor([-1, 0, 1])
            ),
            "infinite-slope": refuses_value(
                "leaky_relu", "negative_slope must be finite, got inf", ones(1), INF
            ),
            **needs_floats("leaky_relu"),
        },
    ),
    spec(
        "softplus",
        _softplus,
        on_any_shape(
            lambda draw: Call(draw.tensor(), draw.pick(1, 1, 0.5, -1), draw.pick(20, INF)),
            _EVERY_KIND,
        ),
        {
            "past-the-threshold": gives(Call(tensor([2, -INF]), threshold=1), [2, 0]),
            "no-threshold": gives(Call(tensor([1000]), threshold=INF), [1000]),
            "flat": refuses_value("softplus", "beta must not be 0", ones(1), 0),
            **needs_floats("softplus"),
        },
    ),
    spec(
        "sigmoid",
        lambda x: _gated(x, 1),
        on_any_shape(one_tensor, _EVERY_KIND),
        {
            "slope-far-out": scenario(
                _slopes, np.array([0, 0], "float32"), "sigmoid", tensor([-1e4, 1e4])
            ),
            **needs_floats("sigmoid"),
        },
        composite="sigmoid logistic",
    ),
    spec(
        "silu",
        lambda x: _gated(x, precise(x)),
        on_any_shape(one_tensor, _EVERY_KIND),
        needs_floats("silu"),
    ),
    spec(
        "gelu",
        _gelu,
        on_any_shape(lambda draw: Call(draw.tensor(), draw.pick("none", "tanh")), _EVERY_KIND),
        {
            "largest": gives(Call(tensor([3e38, INF] * 20)), [3e38, INF] * 20),
            "unknown-form": refuses(
                Call(ones(1), True),
                ValueError,
                "gelu: approximate must be 'none' or 'tanh', got True",
            ),
            **needs_floats("gelu"),
        },
    ),
    spec(
        "softmax",
        _softmax,
        on_any_shape(_along_an_axis, SUMMABLE),
        {
            "large": gives(Call(tensor([3e38, 3e38, -3e38])), [0.5, 0.5, 0]),
            "masked": gives(Call(tensor([[0, -INF], [-INF, -INF]])), [[1, 0], [NAN, NAN]]),
            "long-half-row": gives(Call(ones(4096, dtype="float16")), [2**-12] * 4096, "float16"),
            **axis_errors("softmax"),
            **needs_floats("softmax"),
        },
    ),
    spec(
        "log_softmax",
        _log_softmax,
        on_any_shape(_along_an_axis, SUMMABLE),
        {
            "past-underflow": gives(Call(tensor([0, -1e4, -INF])), [0, -1e4, -INF]),
            **axis_errors("log_softmax"),
            **needs_floats("log_softmax"),
        },
    ),
    spec(
        "logsumexp",
        _logsumexp,
        on_any_shape(_along_axes, SUMMABLE),
        {
            "infinite": gives(
                Call(tensor([[-INF, -INF], [INF, 1], [INF, -INF], [1e30, 0]]), 1),
                [-INF, INF, INF, 1e30],
            ),
            "slope-of-nothing": scenario(
                _slopes, np.array([0, 0], "float32"), "logsumexp", tensor([-INF] * 2)
            ),
            **axis_errors("logsumexp", several=True),
            **needs_floats("logsumexp"),
        },
    ),
    spec(
        "dropout",
        lambda x, key, p, training: np.zeros_like(x) if training and p == 1 else x.copy(),
        [
            Sweep(
                "certain",
                lambda draw: Call(
                    draw.tensor(), _KEY, *draw.pick((0, True), (1, True), (0.5, False))
                ),
                6,
                FLOATS,
            )
        ],
        {
            "scales-the-rest": scenario(_dropout_of_ones, ([0.0, 4.0], True, True), ones(50, 81)),
            "no-key-outside-training": gives(Call(ones(2), None, training=False), [1, 1]),
            "p-too-high": refuses(
                Call(ones(2), _KEY, 1.5), ValueError, "dropout: p must be from 0 to 1, got 1.5"
            ),
            **needs_floats("dropout", _KEY),
        },
        composite="threefry",
    ),
]
