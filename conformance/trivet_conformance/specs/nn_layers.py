"""Linear layers and convolutions. The references visit one window or element at a time."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.oracle import FLOAT16, Array, Shape, precise
from trivet_conformance.spec import Example, Gradient, Spec, gives, refuses, scenario
from trivet_conformance.specs._networks import (
    for_each_axis,
    images,
    near,
    needs_floats,
    on_any_shape,
    on_own_shapes,
    ones,
    perhaps,
    refuses_value,
    spec,
    window_starts,
)


def _linear(x: Array, weight: Array, bias: Array | None) -> Near:
    a, b, c = precise(x), precise(weight).T, precise(0 if bias is None else bias)
    return near(a @ b + c, x.dtype, len(b), abs(a) @ abs(b) + abs(c))


def _dense(draw: Draw) -> Call:
    x, outputs = draw.tensor(1), draw.pick(1, 3, 19)
    return Call(x, draw.other(draw.array((outputs, x.shape[-1]))), perhaps(draw, (outputs,)))


def _convolve(
    x: Array, weight: Array, bias: Any, stride: Shape, padding: Any, dilation: Shape, groups: int
) -> Near:
    count, (outputs, channels, *size) = weight.ndim - 2, weight.shape
    reach = [(n - 1) * gap + 1 for n, gap in zip(size, dilation)]
    widths = (
        [((n - 1) // 2, n // 2) for n in reach] if padding == "same" else [(n, n) for n in padding]
    )
    padded = np.pad(precise(x), [(0, 0)] * (x.ndim - count) + widths)
    starts = [window_starts(*own, 0) for own in zip(padded.shape[-count:], reach, stride)]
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
    return _with_bias(sums, sizes, bias, weight, filters.shape[-1])


def _convolve_transposed(
    x: Array, weight: Array, bias: Any, stride: Shape, padding: Shape, extra: Shape, groups: int,
    dilation: Shape,
) -> Near:  # fmt: skip
    count, (channels, each, *size) = weight.ndim - 2, weight.shape
    batch, lengths = x.shape[: -count - 1], x.shape[-count:]
    reach = [(n - 1) * gap + 1 for n, gap in zip(size, dilation)]
    whole = [
        (n - 1) * step + own + more for n, step, own, more in zip(lengths, stride, reach, extra)
    ]
    sums, sizes = precise(np.zeros((2, *batch, groups * each, *whole)))
    filters = precise(weight).reshape(groups, channels // groups, -1)
    for at in np.ndindex(lengths):
        box: list[Any] = [
            slice(i * step, i * step + n, gap)
            for i, step, n, gap in zip(at, stride, reach, dilation)
        ]
        terms = precise(x[..., *at]).reshape(*batch, *filters.shape[:2], 1) * filters
        for total, own in ((sums, terms), (sizes, abs(terms))):
            total[..., *box] += own.sum(-2).reshape(*batch, groups * each, *size)
    kept = (..., *[slice(cut, n - cut) for n, cut in zip(whole, padding)])
    return _with_bias(sums[kept], sizes[kept], bias, weight, channels * math.prod(size))


def _with_bias(sums: Array, sizes: Array, bias: Any, weight: Array, terms: int) -> Near:
    shift = precise(0 if bias is None else bias).reshape(-1, *[1] * (weight.ndim - 2))
    result = near(sums + shift, weight.dtype, terms, sizes + abs(shift))
    # A vendor's library rounds the sum before it adds the bias.
    rounding = tolerances.ulp(sums, weight.dtype) * (shift != 0)
    return result._replace(allowed=result.allowed + rounding)


def _transposition(draw: Draw, count: int) -> Call:
    groups, channels, outputs = draw.pick((1, 3, 2), (2, 2, 6), (3, 1, 3))
    size, stride = for_each_axis(draw, count, 1, 2, 3), for_each_axis(draw, count, 1, 2, 3)
    weight = draw.other(draw.array((groups * channels, outputs // groups, *size)))
    padding, dilation = for_each_axis(draw, count, 0, 1, 2), for_each_axis(draw, count, 1, 2)
    extra = tuple([draw.pick(0, max(own) - 1) for own in zip(stride, dilation)])
    x, bias = images(draw, groups * channels, count), perhaps(draw, (outputs,))
    return Call(x, weight, bias, stride, padding, extra, groups, dilation)


def _transposed_spec(count: int) -> Spec:
    name, x, weight = f"conv_transpose{count}d", ones(2, *[1] * count), ones(2, 3, *[2] * count)
    refused = functools.partial(refuses_value, name)
    examples = {
        "other-channels": refused(
            f"a weight of shape {weight.shape} needs 2 channels, got 1",
            ones(*[1] * (count + 1)),
            weight,
        ),
        "uneven-groups": refused(
            "groups must be a positive divisor of the 2 channels, got 3", x, weight, groups=3
        ),
        "much-output-padding": refused(
            f"output_padding must be less than stride {(2,) * count} or dilation {(1,) * count} "
            f"on each axis, got {(2,) * count}",
            x,
            weight,
            stride=2,
            output_padding=2,
        ),
        "much-padding": refused(
            f"padding {(1,) * count} leaves nothing of the result, "
            f"whose sizes would be {(0,) * count}",
            x,
            weight,
            padding=1,
        ),
        "steps-never-taken": scenario(
            lambda x, weight: getattr(tv.nn, name)(x, weight, stride=2**31 - 1),
            np.full((3, *[2] * count), 2, "float32"),
            x,
            weight,
        ),
        **needs_floats(name, weight),
    }
    sweeps = on_own_shapes(lambda draw: _transposition(draw, count), 8 if count == 2 else 4)
    return spec(
        name, _convolve_transposed, sweeps, examples, composite="conv_transpose", is_thin=count != 2
    )


def _convolution(draw: Draw, count: int) -> Call:
    groups, channels, outputs = draw.pick((1, 3, 2), (2, 2, 6), (3, 1, 3))
    weight = draw.other(draw.array((outputs, channels, *for_each_axis(draw, count, 1, 2, 3))))
    steps = for_each_axis(draw, count, 1, 2, 3), for_each_axis(draw, count, 0, 1, 3)
    stride, padding = draw.pick(steps, steps, ((1,) * count, "same"))
    x, dilation = images(draw, groups * channels, count), for_each_axis(draw, count, 1, 2)
    return Call(x, weight, perhaps(draw, (outputs,)), stride, padding, dilation, groups)


def _convolution_errors(name: str, count: int) -> dict[str, Example]:
    x, weight = ones(2, *[3] * count), ones(4, 2, *[2] * count)
    refused = functools.partial(refuses_value, name)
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
        "conv3d",
        _convolve,
        on_own_shapes(lambda draw: _convolution(draw, 3), 4),
        _convolution_errors("conv3d", 3),
        gradient=Gradient(),
    ),
    *map(_transposed_spec, (1, 2, 3)),
]
