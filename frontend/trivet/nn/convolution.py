"""Convolutions, defined as one matrix product with the unfolded windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from trivet.core import primitives
from trivet.core.op import Type, composite
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor
from trivet.nn.operands import as_choice, as_floats, check_shape
from trivet.nn.rules import Shapes, joint_backward_of
from trivet.nn.windows import Sizes, SizesLike, Window, as_sizes, check_images, fitted, windows
from trivet.ops.checks.arguments import as_int, possible_shape
from trivet.ops.reduce import reductions
from trivet.ops.shape.padding import pad
from trivet.types.errors import TrivetValueError

Padding = SizesLike | Literal["valid", "same"]
Settings = tuple[Sizes, Sizes, Sizes, int]
"""Stride, padding, dilation and groups."""


def conv1d(
    x: Tensor,
    /,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: SizesLike = 1,
    padding: Padding = 0,
    dilation: SizesLike = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d` along one axis: `x` is (batch, channels, length).

    >>> tv.nn.conv1d(tv.asarray([[1.0, 4.0, 9.0]]), tv.asarray([[[-1.0, 1.0]]])).tolist()
    [[3.0, 5.0]]
    """
    return _convolve("conv1d", 1, x, weight, bias, stride, padding, dilation, groups)


def conv2d(
    x: Tensor,
    /,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: SizesLike = 1,
    padding: Padding = 0,
    dilation: SizesLike = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate `x`, (batch, channels, height, width), with filters. The batch is optional.

    `weight` is (outputs, channels // groups, height, width). The padding is zeros: a width for
    both ends of each axis, "valid" for none, or "same" to keep the sizes at stride 1.

    >>> tv.nn.conv2d(tv.ones((1, 2, 3)), tv.ones((1, 1, 3, 3)), padding="same").tolist()
    [[[4.0, 6.0, 4.0], [4.0, 6.0, 4.0]]]
    """
    return _convolve("conv2d", 2, x, weight, bias, stride, padding, dilation, groups)


def _convolve(
    operation: str,
    count: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: SizesLike,
    padding: Padding,
    dilation: SizesLike,
    groups: int,
) -> Tensor:
    x, weight, bias = as_floats(operation, ("x", "weight", "bias"), 2, x, weight, bias)
    check_images(operation, x, count)
    groups = as_int(operation, groups, "groups")
    _check_filters(operation, weight, x._shape[-count - 1], groups, count)
    check_shape(operation, "bias", bias, weight._shape[:1])
    size = weight._shape[2:]
    stride = as_sizes(operation, stride, "stride", count, 1)
    dilation = as_sizes(operation, dilation, "dilation", count, 1)
    if isinstance(padding, str):
        keeps_sizes = as_choice(operation, padding, "padding", ("valid", "same")) == "same"
        if keeps_sizes and max(stride) > 1:
            raise TrivetValueError(f"{operation}: padding 'same' needs stride 1, got {stride}")
        lost = [(n - 1) * step * keeps_sizes for n, step in zip(size, dilation)]
        if odd := {axis: (0, 1) for axis, n in enumerate(lost, -count) if n % 2}:
            x = pad(x, odd)
        padding = [n // 2 for n in lost]
    padding = as_sizes(operation, padding, "padding", count, 0)
    sliding = windows(x._shape, size, stride, padding, dilation, False)
    stride, dilation = fitted(operation, x._shape, sliding)
    batch = x._shape[: -count - 1]
    shape = possible_shape(operation, (*batch, weight._shape[0], *[w.stops for w in sliding]))
    flat = (1,) * (2 - count)
    channels, *sizes = x._shape[-count - 1 :]
    images = primitives.reshape(x, (math.prod(batch), channels, *flat, *sizes))
    filters = primitives.reshape(weight, weight._shape[:2] + flat + size)
    settings = flat + stride, (0,) * len(flat) + padding, flat + dilation, groups
    return primitives.reshape(_conv2d(images, filters, bias, settings), shape)


def _check_filters(operation: str, weight: Tensor, channels: int, groups: int, count: int) -> None:
    if weight.ndim != count + 2 or 0 in weight._shape:
        raise TrivetValueError(
            f"{operation}: weight must have {count + 2} dimensions, none empty, "
            f"got shape {weight.shape}"
        )
    if groups < 1 or weight._shape[0] % groups:
        raise TrivetValueError(
            f"{operation}: groups must be a positive divisor of the {weight.shape[0]} outputs, "
            f"got {groups}"
        )
    if weight._shape[1] * groups != channels:
        raise TrivetValueError(
            f"{operation}: a weight of shape {weight.shape} with groups={groups} needs "
            f"{weight.shape[1] * groups} channels, got {channels}"
        )


def _windows(x: Tensor, weight: Tensor, settings: Settings) -> Sequence[Window]:
    return windows(x._shape, weight._shape[2:], *settings[:3], False)


def _convolved_type(x: Tensor, weight: Tensor, _: object, settings: Settings) -> Type:
    rows, columns = _windows(x, weight, settings)
    return (x._shape[0], weight._shape[0], rows.stops, columns.stops), x._kind


def _grouped(x: Tensor, groups: int) -> Tensor:
    """(batch, channels, height, width) as a matrix of channels by positions for each group."""
    batch, channels, height, width = x._shape
    return primitives.reshape(x, (batch, groups, channels // groups, height * width))


def _filter_matrices(weight: Tensor, groups: int) -> Tensor:
    return primitives.reshape(
        wide(weight), (groups, len(weight) // groups, weight.size // len(weight))
    )


def _unfolded(x: Tensor, sliding: Sequence[Window]) -> Tensor:
    """Images with a channel for each channel of `x` and place in the window."""
    for window in reversed(sliding):
        batch, channels = x._shape[:2]
        taps = window.taps(x)
        sizes = taps[0]._shape[2:]
        # The places along the rows go before those along the columns, as in a filter.
        inner = 1 if window is sliding[-1] else sliding[-1].size
        parts = [primitives.reshape(t, (batch, channels // inner, inner, *sizes)) for t in taps]
        x = primitives.reshape(primitives.concat(parts, 2), (batch, channels * window.size, *sizes))
    return x


def _folded(x: Tensor, sliding: Sequence[Window]) -> Tensor:
    """The transpose of `_unfolded`."""
    for window in sliding:
        batch, channels, *sizes = x._shape
        channels //= window.size
        inner = 1 if window is sliding[-1] else sliding[-1].size
        places = primitives.reshape(x, (batch, channels // inner, window.size, inner, *sizes))
        shape = (batch, channels, *sizes)
        x = window.spread(
            [primitives.reshape(places[:, :, at], shape) for at in range(window.size)]
        )
    return x


@composite(_convolved_type)
def _conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings) -> Tensor:
    """`x` has four axes. `settings` are pairs of stride, padding and dilation, then `groups`."""
    groups = settings[-1]
    patches = _grouped(_unfolded(wide(x), _windows(x, weight, settings)), groups)
    shape = _convolved_type(x, weight, bias, settings)[0]
    result = primitives.reshape(_filter_matrices(weight, groups) @ patches, shape)
    if bias is not None:
        result = result + primitives.reshape(wide(bias), (len(bias), 1, 1))
    return primitives.cast(result, x.dtype)


@joint_backward_of("conv2d", 3)
def _conv2d_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor, settings: Settings
) -> list[Tensor | None]:
    """The cotangents of `x`, `weight` and the bias."""
    sliding, groups = _windows(x, weight, settings), settings[-1]
    flow, results = _grouped(wide(g), groups), list[Tensor | None]([None] * 3)
    if shapes[0] is not None:
        shape = (len(x), x._shape[1] * math.prod(weight._shape[2:]), *g._shape[2:])
        patches = primitives.reshape(_filter_matrices(weight, groups).mT @ flow, shape)
        results[0] = _folded(patches, sliding)
    if shapes[1] is not None:
        products = flow @ _grouped(_unfolded(wide(x), sliding), groups).mT
        results[1] = primitives.reshape(reductions.sum(products, axis=0), weight._shape)
    if shapes[2] is not None:
        results[2] = reductions.sum(g, axis=(0, 2, 3))
    return [None if result is None else primitives.cast(result, g.dtype) for result in results]
