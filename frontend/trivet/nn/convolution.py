"""Convolutions, defined as one matrix product with the unfolded windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from trivet.core import primitives
from trivet.core.op import Type, composite, define_rule
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor
from trivet.nn.operands import as_choice, as_floats, check_shape
from trivet.nn.rules import Shapes, joint_backward_of
from trivet.nn.windows import Sizes, SizesLike, Window, as_sizes, check_images, fitted, windows
from trivet.ops.checks.arguments import as_int, possible_shape
from trivet.ops.reduce import reductions
from trivet.ops.shape.padding import pad
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Shape, along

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


def conv3d(
    x: Tensor,
    /,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: SizesLike = 1,
    padding: Padding = 0,
    dilation: SizesLike = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d` along three axes: `x` is (batch, channels, depth, height, width).

    >>> tv.nn.conv3d(tv.ones((1, 2, 2, 3)), tv.ones((1, 1, 2, 2, 2))).tolist()
    [[[[8.0, 8.0]]]]
    """
    return _convolve("conv3d", 3, x, weight, bias, stride, padding, dilation, groups)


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
    images, filters, settings = with_batch_and_rows(x, weight, (stride, padding, dilation, groups))
    return primitives.reshape(_FORWARD[images.ndim](images, filters, bias, settings), shape)


def with_batch_and_rows(
    x: Tensor, weight: Tensor, settings: Settings
) -> tuple[Tensor, Tensor, Settings]:
    """The operands with four or five axes: a lone image is a batch, and a line is one row."""
    stride, padding, dilation, groups = settings
    count = len(stride)
    flat = (1,) * (count == 1)
    batch, (channels, *sizes) = x._shape[: -count - 1], x._shape[-count - 1 :]
    images = primitives.reshape(x, (math.prod(batch), channels, *flat, *sizes))
    filters = primitives.reshape(weight, weight._shape[:2] + flat + weight._shape[2:])
    return images, filters, (flat + stride, (0,) * len(flat) + padding, flat + dilation, groups)


def check_weight(operation: str, weight: Tensor, count: int) -> None:
    if weight.ndim != count + 2 or 0 in weight._shape:
        raise TrivetValueError(
            f"{operation}: weight must have {count + 2} dimensions, none empty, "
            f"got shape {weight.shape}"
        )


def _check_filters(operation: str, weight: Tensor, channels: int, groups: int, count: int) -> None:
    check_weight(operation, weight, count)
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


def _windows(shape: Shape, weight: Tensor, settings: Settings) -> Sequence[Window]:
    return windows(shape, weight._shape[2:], *settings[:3], False)


def _convolved_type(x: Tensor, weight: Tensor, _: object, settings: Settings) -> Type:
    stops = [window.stops for window in _windows(x._shape, weight, settings)]
    return (x._shape[0], weight._shape[0], *stops), x._kind


def _grouped(x: Tensor, groups: int) -> Tensor:
    """(batch, channels, ...) as a matrix of channels by positions for each group."""
    batch, channels, *sizes = x._shape
    return primitives.reshape(x, (batch, groups, channels // groups, math.prod(sizes)))


def _filter_matrices(weight: Tensor, groups: int) -> Tensor:
    return primitives.reshape(
        wide(weight), (groups, len(weight) // groups, weight.size // len(weight))
    )


def _unfolded(x: Tensor, sliding: Sequence[Window]) -> Tensor:
    """Images with a channel for each channel of `x` and place in the window."""
    batch, channels = x._shape[:2]
    for window in reversed(sliding):
        taps, places = window.taps(x), x._shape[1] // channels
        sizes = taps[0]._shape[2:]
        # The places along this axis go before those along the later ones, as in a filter.
        parts = [primitives.reshape(tap, (batch, channels, places, *sizes)) for tap in taps]
        shape = (batch, channels * window.size * places, *sizes)
        x = primitives.reshape(primitives.concat(parts, 2), shape)
    return x


def _folded(x: Tensor, sliding: Sequence[Window]) -> Tensor:
    """The transpose of `_unfolded`."""
    places = math.prod([window.size for window in sliding])
    batch, channels = x._shape[0], x._shape[1] // places
    for window in sliding:
        places //= window.size
        sizes = x._shape[2:]
        parted = primitives.reshape(x, (batch, channels, window.size, places, *sizes))
        shape = (batch, channels * places, *sizes)
        x = window.spread(
            [primitives.reshape(parted[:, :, at], shape) for at in range(window.size)]
        )
    return x


def _with_bias(sums: Tensor, bias: Tensor | None, like: Tensor) -> Tensor:
    if bias is not None:
        sums = sums + primitives.reshape(wide(bias), along(1, sums.ndim, len(bias)))
    return primitives.cast(sums, like.dtype)


def _for_each_channel(g: Tensor) -> Tensor:
    return reductions.sum(g, axis=(0, *range(2, g.ndim)))


def _convolved(x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings) -> Tensor:
    groups = settings[-1]
    patches = _grouped(_unfolded(wide(x), _windows(x._shape, weight, settings)), groups)
    shape = _convolved_type(x, weight, bias, settings)[0]
    sums = primitives.reshape(_filter_matrices(weight, groups) @ patches, shape)
    return _with_bias(sums, bias, x)


def _spread(g: Tensor, weight: Tensor, settings: Settings, shape: Shape) -> Tensor:
    """The transpose of a convolution of images of this shape, in float32 for a half type."""
    groups = settings[-1]
    patches = _filter_matrices(weight, groups).mT @ _grouped(wide(g), groups)
    unfolded = (shape[0], shape[1] * math.prod(weight._shape[2:]), *g._shape[2:])
    return _folded(primitives.reshape(patches, unfolded), _windows(shape, weight, settings))


def _cotangents(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor, settings: Settings
) -> list[Tensor | None]:
    groups, results = settings[-1], list[Tensor | None]([None] * 3)
    if shapes[0] is not None:
        results[0] = _spread(g, weight, settings, x._shape)
    if shapes[1] is not None:
        patches = _unfolded(wide(x), _windows(x._shape, weight, settings))
        products = _grouped(wide(g), groups) @ _grouped(patches, groups).mT
        results[1] = primitives.reshape(reductions.sum(products, axis=0), weight._shape)
    if shapes[2] is not None:
        results[2] = _for_each_channel(g)
    return [None if result is None else primitives.cast(result, g.dtype) for result in results]


@composite(_convolved_type)
def _conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings) -> Tensor:
    """`x` has four axes. `settings` are pairs of stride, padding and dilation, then `groups`."""
    return _convolved(x, weight, bias, settings)


@joint_backward_of("conv2d", 3)
def _conv2d_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor, settings: Settings
) -> list[Tensor | None]:
    """The cotangents of `x`, `weight` and the bias."""
    return _cotangents(g, shapes, x, weight, settings)


@composite(_convolved_type)
def _conv3d(x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings) -> Tensor:
    """`x` has five axes. `settings` are triples of stride, padding and dilation, then `groups`."""
    return _convolved(x, weight, bias, settings)


@joint_backward_of("conv3d", 3)
def _conv3d_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor, settings: Settings
) -> list[Tensor | None]:
    """The cotangents of `x`, `weight` and the bias."""
    return _cotangents(g, shapes, x, weight, settings)


# These go by the number of axes.
_FORWARD = {4: _conv2d, 5: _conv3d}
_BACKWARD = {4: _conv2d_backward, 5: _conv3d_backward}


def _transposed_type(
    x: Tensor, weight: Tensor, _: object, settings: Settings, sizes: Sizes
) -> Type:
    return (x._shape[0], weight._shape[1] * settings[-1], *sizes), x._kind


@composite(_transposed_type)
def conv_transpose(
    x: Tensor, weight: Tensor, bias: Tensor | None, settings: Settings, sizes: Sizes
) -> Tensor:
    """The transpose of the `conv2d` or `conv3d` that takes images of `sizes` to those of `x`.

    `weight` and `settings` are that convolution's. The bias is added to the result.
    """
    shape = _transposed_type(x, weight, bias, settings, sizes)[0]
    return _with_bias(_spread(x, weight, settings, shape), bias, x)


def _to_filters(g: Tensor, x: Tensor, weight: Tensor, settings: Settings) -> Tensor | None:
    return _BACKWARD[g.ndim](x, (None, weight._shape, None), g, weight, settings)[1]


define_rule(
    conv_transpose,
    x=lambda g, weight, settings: _FORWARD[g.ndim](g, weight, None, settings),
    weight=_to_filters,
    bias=_for_each_channel,
)
