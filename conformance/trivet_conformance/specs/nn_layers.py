"""Linear layers, convolution and pooling. The references visit one window at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.oracle import FLOAT16, Array, Shape, precise
from trivet_conformance.spec import Example, gives, refuses, scenario
from trivet_conformance.specs._networks import (
    near,
    needs_floats,
    on_any_shape,
    on_own_shapes,
    ones,
    perhaps,
    spec,
)
from trivet_conformance.values import SUMMABLE, VALUES


def _linear(x: Array, weight: Array, bias: Array | None) -> Near:
    a, b, c = precise(x), precise(weight).T, precise(0 if bias is None else bias)
    return near(a @ b + c, x.dtype, len(b), abs(a) @ abs(b) + abs(c))


def _dense(draw: Draw) -> Call:
    x, outputs = draw.tensor(1), draw.pick(1, 3, 19)
    return Call(x, draw.other(draw.array((outputs, x.shape[-1]))), perhaps(draw, (outputs,)))


def _starts(
    length: int, reach: int, stride: int, padding: int, ceil_mode: bool = False
) -> list[int]:
    last = length + padding - reach
    return list(range(-padding, min(last + stride, length) if ceil_mode else last + 1, stride))


def _convolve(
    x: Array, weight: Array, bias: Any, stride: Shape, padding: Any, dilation: Shape, groups: int
) -> Near:
    count, (outputs, channels, *size) = weight.ndim - 2, weight.shape
    reach = [(n - 1) * gap + 1 for n, gap in zip(size, dilation)]
    widths = (
        [((n - 1) // 2, n // 2) for n in reach] if padding == "same" else [(n, n) for n in padding]
    )
    padded = np.pad(precise(x), [(0, 0)] * (x.ndim - count) + widths)
    starts = [_starts(*own, 0) for own in zip(padded.shape[-count:], reach, stride)]
    batch, stops = x.shape[: -count - 1], tuple(map(len, starts))
    sums, sizes = np.zeros((2, *batch, outputs, *stops), padded.dtype)
    filters = precise(weight).reshape(groups, outputs // groups, -1)
    for at in np.ndindex(stops):
        box: list[Any] = [
            slice(own[i], own[i] + n, gap) for own, i, n, gap in zip(starts, at, reach, dilation)
        ]
        seen = padded[..., *box].reshape(*batch, groups, 1, channels * math.prod(size))
        terms = (seen * filters).reshape(*batch, outputs, filters.shape[-1])
        sums[..., *at], sizes[..., *at] = terms.sum(-1), abs(terms).sum(-1)
    shift = precise(0 if bias is None else bias).reshape(-1, *[1] * count)
    result = near(sums + shift, x.dtype, filters.shape[-1], sizes + abs(shift))
    # A vendor's library rounds the sum before it adds the bias.
    return result._replace(allowed=result.allowed + tolerances.ulp(sums, x.dtype) * (shift != 0))


def _images(draw: Draw, channels: int, count: int) -> Any:
    batch = draw.pick((2,), (3,), (), (1,), (0,))
    return draw.main(draw.array((*batch, channels, *draw.pick((7, 6), (5, 9))[:count])))


def _sizes(draw: Draw, count: int, *options: int) -> Shape:
    return tuple([draw.pick(*options) for _ in range(count)])


def _convolution(draw: Draw, count: int) -> Call:
    groups, channels, outputs = draw.pick((1, 3, 2), (2, 2, 6), (3, 1, 3))
    weight = draw.other(draw.array((outputs, channels, *_sizes(draw, count, 1, 2, 3))))
    steps = _sizes(draw, count, 1, 2, 3), _sizes(draw, count, 0, 1, 3)
    stride, padding = draw.pick(steps, steps, ((1,) * count, "same"))
    x, dilation = _images(draw, groups * channels, count), _sizes(draw, count, 1, 2)
    return Call(x, weight, perhaps(draw, (outputs,)), stride, padding, dilation, groups)


def _convolution_errors(name: str, count: int) -> dict[str, Example]:
    x, weight = ones(2, *[3] * count), ones(4, 2, *[2] * count)

    def refused(text: str, *args: Any, **options: Any) -> Example:
        return refuses(Call(*args, **options), ValueError, f"{name}: {text}")

    return {
        "other-channels": refused(
            f"a weight of shape {weight.shape} with groups=2 needs 4 channels, got 2",
            x,
            weight,
            groups=2,
        ),
        "uneven-groups": refused(
            "groups must be a positive divisor of the 4 outputs, got 3", x, weight, groups=3
        ),
        "window-too-large": refused(
            f"a window that spans {(4,) * count} does not fit in {(3,) * count}, "
            f"the padded sizes of shape {x.shape}",
            x,
            weight,
            dilation=3,
        ),
        "same-with-a-stride": refused(
            f"padding 'same' needs stride 1, got {(2,) * count}",
            x,
            weight,
            stride=2,
            padding="same",
        ),
        "no-stride": refused(
            "stride must be one integer from 1 to 2**31 - 1, "
            f"or one for each of {count} axes, got (0,)",
            x,
            weight,
            stride=0,
        ),
        "short-bias": refused("bias must have shape (4,), got (1,)", x, weight, ones(1)),
        **needs_floats(name, weight),
    }


def _pools(x: Array, *settings: Any) -> tuple[Shape, Iterator[tuple[Any, Array, int]]]:
    """The result's shape, and each window's key, elements, and size with the padding."""
    *by_axis, ceil_mode = settings
    axes = []
    for length, size, stride, padding, gap in zip(x.shape[-2:], *by_axis):
        starts = _starts(length, (size - 1) * gap + 1, stride, padding, ceil_mode)
        places = [start + gap * np.arange(size) for start in starts]
        axes.append([(p[(p >= 0) & (p < length)], sum(p < length + padding)) for p in places])
    values = precise(x)
    windows = (
        ((..., i, j), values[..., rows[:, None], columns], height * width)
        for i, (rows, height) in enumerate(axes[0])
        for j, (columns, width) in enumerate(axes[1])
    )
    return (*x.shape[:-2], *map(len, axes)), windows


def _max_pool(x: Array, *settings: Any) -> Near:
    shape, windows = _pools(x, *settings)
    maxima = precise(np.zeros(shape))
    for key, seen, _ in windows:
        maxima[key] = seen.max((-2, -1), initial=-np.inf)
    return tolerances.either_zero(maxima, x.dtype)


def _avg_pool(
    x: Array,
    size: Shape,
    stride: Shape,
    padding: Shape,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Near:
    shape, windows = _pools(x, size, stride, padding, (1, 1), ceil_mode)
    means, sizes = precise(np.zeros((2, *shape)))
    for key, seen, padded in windows:
        count = divisor or (padded if counts_padding else math.prod(seen.shape[-2:]))
        means[key], sizes[key] = seen.sum((-2, -1)) / count, abs(seen).sum((-2, -1)) / count
    return near(means, x.dtype, math.prod(size), sizes)


def _pooling(draw: Draw, *options: Any) -> Call:
    size = _sizes(draw, 2, 1, 2, 3)
    padding = tuple([draw.pick(0, n // 2) for n in size])
    return Call(_images(draw, 2, 2), size, _sizes(draw, 2, 1, 2, 3), padding, *options)


def _pooling_errors(name: str) -> dict[str, Example]:
    return {
        "much-padding": refuses(
            Call(ones(1, 4, 4), 3, padding=2),
            ValueError,
            f"{name}: padding must be at most half of kernel_size (3, 3), got (2, 2)",
        ),
        "matrix": refuses(
            Call(ones(4, 4), 2),
            ValueError,
            f"{name}: x must have shape (batch, channels, height, width) or "
            "(channels, height, width), with only the batch empty, got (4, 4)",
        ),
        **needs_floats(name, 2),
    }


def _max_pool_slopes(x: tv.Tensor, *settings: Any) -> Any:
    return tv.grad(lambda x: tv.sum(tv.nn.max_pool2d(x, *settings)))(x)


def _slopes_with_huge_steps(x: tv.Tensor, weight: tv.Tensor) -> Any:
    huge = 2**31 - 1
    return tv.grad(lambda x: tv.sum(tv.nn.conv2d(x, weight, stride=huge, dilation=huge)))(x)


_FINE = 1 + 2**-20  # which TF32 would round to 1

SPECS = [
    spec(
        "linear",
        _linear,
        on_any_shape(_dense),
        {
            "bias-before-rounding": gives(
                Call(
                    tensor([[[2048, 1]]] * 2, FLOAT16),
                    ones(1, 2, dtype=FLOAT16),
                    tensor([-2048], FLOAT16),
                ),
                [[[1]]] * 2,
                FLOAT16,
            ),
            "other-inputs": refuses(
                Call(ones(2, 3), ones(3, 2)),
                ValueError,
                "linear: needs x of shape (..., inputs) and weight of shape (outputs, inputs), "
                "got (2, 3) and (3, 2)",
            ),
            "no-weight": refuses(
                Call(ones(2), None),
                TypeError,
                "linear: weight must be a Tensor, got NoneType; convert it with asarray",
            ),
            **needs_floats("linear", ones(1, 1)),
        },
    ),
    spec(
        "conv1d",
        _convolve,
        on_own_shapes(lambda draw: _convolution(draw, 1)),
        _convolution_errors("conv1d", 1),
        composite="conv2d",
    ),
    spec(
        "conv2d",
        _convolve,
        on_own_shapes(lambda draw: _convolution(draw, 2), 12),
        {
            "full-precision": gives(
                Call(tensor(np.full((8, 64, 16, 16), _FINE)), tensor(np.eye(64)[..., None, None])),
                np.full((8, 64, 16, 16), _FINE),
            ),
            "steps-never-taken": scenario(
                _slopes_with_huge_steps,
                np.array([[[2, 0], [0, 0]]], "float32"),
                ones(1, 2, 2),
                ones(2, 1, 1, 1),
            ),
            **_convolution_errors("conv2d", 2),
        },
    ),
    spec(
        "max_pool2d",
        _max_pool,
        on_own_shapes(
            lambda draw: _pooling(draw, _sizes(draw, 2, 1, 1, 2), draw.pick(False, True)),
            12,
            tuple(VALUES),
        ),
        {
            "first-of-ties": scenario(
                _max_pool_slopes,
                np.array([[[0, 1], [0, 0]]], "float32"),
                tensor([[[0, 1], [1, 1]]]),
                2,
            ),
            "padding-never-wins": scenario(
                _max_pool_slopes, np.array([[[4]]], "float32"), tensor([[[-math.inf]]]), 2, 1, 1
            ),
            "window-of-padding": gives(Call(ones(1, 2, 2), 2, 1, 1, 3), [[[-math.inf]]]),
            **_pooling_errors("max_pool2d"),
        },
    ),
    spec(
        "avg_pool2d",
        _avg_pool,
        on_own_shapes(
            lambda draw: _pooling(
                draw, draw.pick(False, True), draw.pick(False, True), draw.pick(None, None, 5)
            ),
            12,
            SUMMABLE,
        ),
        _pooling_errors("avg_pool2d"),
    ),
]
