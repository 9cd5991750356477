"""Layer, RMS, group and batch normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.oracle import Array, Shape, float_limits, precise, working
from trivet_conformance.spec import gives, refuses, scenario
from trivet_conformance.specs._networks import (
    near,
    needs_floats,
    on_any_shape,
    on_own_shapes,
    ones,
    perhaps,
    refuses_value,
    spec,
)

_SIGNS = np.array([[1, -1], [-1, 1]], "float32")


def _scaled(x: Array, mean: Any, var: Any, weight: Any, bias: Any, terms: int, offset: Any) -> Near:
    """Each statistic is a sum of `terms`, and the mean's have the size `offset`."""
    factor = (1 if weight is None else precise(weight)) / np.sqrt(var)
    shift = 0 if bias is None else precise(bias)
    magnitude = (abs(precise(x)) + offset) * abs(factor) + abs(shift)
    return near((precise(x) - mean) * factor + shift, x.dtype, terms, magnitude)


def _standardized(x: Array, axes: tuple[int, ...], weight: Any, bias: Any, eps: float) -> Near:
    values, terms = precise(x), int(np.prod([x.shape[axis] for axis in axes]))
    mean, var, offset = [
        statistic(own, axes, keepdims=True)
        for statistic, own in ((np.mean, values), (np.var, values), (np.mean, abs(values)))
    ]
    return _scaled(x, mean, var + eps, weight, bias, terms, offset)


def _layer_norm(x: Array, shape: Shape, weight: Any, bias: Any, eps: float = 1e-5) -> Near:
    return _standardized(x, tuple(range(-len(shape), 0)), weight, bias, eps)


def _rms_norm(x: Array, shape: Shape, weight: Any, eps: float | None = None) -> Near:
    square = np.mean(precise(x) ** 2, tuple(range(-len(shape), 0)), keepdims=True)
    square += float_limits(working(x).dtype).eps if eps is None else eps
    return _scaled(x, 0, square, weight, None, int(np.prod(shape)), 0)


def _group_norm(x: Array, groups: int, weight: Any, bias: Any) -> Near:
    shape = (len(x), groups, x.shape[1] // groups, int(np.prod(x.shape[2:])))
    weight, bias = [v if v is None else v.reshape(*shape[1:3], 1) for v in (weight, bias)]
    result = _standardized(x.reshape(shape), (2, 3), weight, bias, 1e-5)
    return result._replace(
        values=result.values.reshape(x.shape), allowed=result.allowed.reshape(x.shape)
    )


def _groups(draw: Draw) -> Call:
    shape = draw.pick((3, 12), (2, 6, 5), (2, 6, 4, 5), (1, 6, 37), (0, 6, 3), (2, 6, 0))
    x, channels = draw.main(draw.array(shape)), shape[1:2]
    return Call(x, draw.pick(1, 2, 3), perhaps(draw, channels), perhaps(draw, channels))


def _batch_norm(x: Array, mean: Any, var: Any, weight: Any, bias: Any, training: bool) -> Near:
    mean, var, weight, bias = [
        v if v is None else precise(v).reshape(-1, *[1] * (x.ndim - 2))
        for v in (mean, var, weight, bias)
    ]
    if training:
        return _standardized(x, (0, *range(2, x.ndim)), weight, bias, 1e-5)
    return _scaled(x, mean, var + 1e-5, weight, bias, 0, abs(mean))


def _rows(draw: Draw, parameters: int) -> Call:
    x = draw.tensor(1)
    shape = x.shape[-draw.pick(1, 1, 2) :]
    options = draw.pick({}, {"eps": 0.25})
    return Call(x, shape, *[perhaps(draw, shape) for _ in range(parameters)], **options)


def _channels(draw: Draw, training: bool) -> Call:
    shape = draw.pick((7, 3), (4, 3, 5), (2, 3, 4, 5), (1, 1, 37))
    x, channels = draw.main(draw.array(shape)), shape[1:2]
    mean, var = draw.array(channels), (abs(precise(draw.array(channels))) + 1).astype(draw.dtype)
    running = (None, None) if training else (draw.other(mean), draw.other(var))
    return Call(x, *running, perhaps(draw, channels), perhaps(draw, channels), training)


def _running_statistics(x: tv.Tensor) -> tv.Tensor:
    """In the rows of one tensor, and in another dtype than that of `x`."""
    running = tv.ones((2, 2), dtype=tv.float32)
    tv.nn.batch_norm(x, running[0], running[1], training=True, momentum=0.25)
    return running


def _gradients_over_many_rows(weight: tv.Tensor) -> tuple[tv.Tensor, ...]:
    """Those of weight and bias, and of the bias alone. A GPU sums so many rows in parts."""
    x = tv.broadcast_to(weight, (70_000, *weight.shape))

    def total(weight: tv.Tensor, bias: tv.Tensor) -> tv.Tensor:
        return tv.sum(tv.nn.layer_norm(x, weight.shape, weight, bias, eps=0))

    return *tv.grad(total, (0, 1))(weight, weight), tv.grad(total, 1)(weight, weight)


def _wrong_shapes(name: str) -> dict[str, Any]:
    return {
        "other-sizes": refuses(
            Call(ones(2, 3), 2),
            ValueError,
            f"{name}: normalized_shape must be the last sizes of shape (2, 3), got (2,)",
        ),
        "weight-that-broadcasts": refuses(
            Call(ones(2, 3), 3, ones(1)),
            ValueError,
            f"{name}: weight must have shape (3,), got (1,)",
        ),
        "negative-eps": refuses(
            Call(ones(3), 3, eps=-1),
            ValueError,
            f"{name}: eps must be finite and not negative, got -1",
        ),
        **needs_floats(name, 1),
    }


SPECS = [
    spec(
        "layer_norm",
        _layer_norm,
        on_any_shape(lambda draw: _rows(draw, 2)),
        {
            "large-offset": gives(Call(tensor([1e6 - 1, 1e6 + 1]), 2, eps=0), [-1, 1]),
            "squares-past-float16": gives(
                Call(tensor([-6e4, 6e4], "float16"), 2), [-1, 1], "float16"
            ),
            "wider-weight": gives(Call(tensor([1, 3], "float16"), 2, ones(2), eps=0), [-1, 1]),
            "gradients-over-many-rows": scenario(
                _gradients_over_many_rows,
                (7e4 * _SIGNS, 7e4 * abs(_SIGNS), 7e4 * abs(_SIGNS)),
                tensor(_SIGNS, "float32"),
            ),
            **_wrong_shapes("layer_norm"),
        },
    ),
    spec(
        "rms_norm",
        _rms_norm,
        on_any_shape(lambda draw: _rows(draw, 1)),
        {
            "squares-past-float16": gives(
                Call(tensor([-6e4, 6e4], "float16"), 2), [-1, 1], "float16"
            ),
            **_wrong_shapes("rms_norm"),
        },
    ),
    spec(
        "group_norm",
        _group_norm,
        on_own_shapes(_groups),
        {
            "large-offset": gives(Call(tensor([[1e6 - 1, 1e6 + 1]]), 1, eps=0), [[-1, 1]]),
            "equal-values": gives(Call(tensor(np.full((1, 2, 5), 1000.1)), 1), np.zeros((1, 2, 5))),
            "uneven-groups": refuses_value(
                "group_norm",
                "num_groups must be a positive divisor of the 3 channels, got 2",
                ones(2, 3),
                2,
            ),
            **needs_floats("group_norm", 1),
        },
    ),
    spec(
        "batch_norm",
        _batch_norm,
        [
            *on_own_shapes(lambda draw: _channels(draw, True)),
            *on_own_shapes(lambda draw: _channels(draw, False), name="frozen"),
        ],
        {
            "moves-the-statistics": scenario(
                _running_statistics,
                np.array([[1.25, 0.75], [1.25, 8.75]], "float32"),
                tensor([[1, -4], [3, 4]], "float16"),
            ),
            "empty-batch-moves-nothing": scenario(
                _running_statistics, np.ones((2, 2), "float32"), ones(0, 2)
            ),
            "no-statistics": refuses(
                Call(ones(2, 3), None, None),
                ValueError,
                "batch_norm: needs both running_mean and running_var, or in training neither",
            ),
            "one-value": refuses(
                Call(ones(1, 3), None, None, training=True),
                ValueError,
                "batch_norm: training needs more than one value for each channel, got shape (1, 3)",
            ),
            "other-channels": refuses(
                Call(ones(2, 3), ones(3), ones(2)),
                ValueError,
                "batch_norm: running_var must have shape (3,), got (2,)",
            ),
            **needs_floats("batch_norm", None, None),
        },
        composite="batch_norm frozen_batch_norm",
    ),
]
