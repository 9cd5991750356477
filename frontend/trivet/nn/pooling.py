"""Pooling. A rectangle's maximum or sum is that of its rows', so the axes are taken in turn."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from trivet.core import primitives
from trivet.core.op import Type, Types, composite, like_first
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor
from trivet.core.tracking import alias
from trivet.nn.operands import check_float
from trivet.nn.rules import backward_of
from trivet.nn.windows import Sizes, SizesLike, Window, as_sizes, check_images, fitted, windows
from trivet.ops.checks.arguments import as_flag
from trivet.ops.elementwise.arithmetic import maximum, minimum
from trivet.ops.elementwise.choice import where
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Shape, along

Settings = tuple[Sizes, Sizes, Sizes, Sizes, bool]
"""The window's size, stride, padding and dilation, and `ceil_mode`."""


def _as_settings(
    operation: str,
    x: Tensor,
    size: SizesLike,
    stride: SizesLike | None,
    padding: SizesLike,
    dilation: SizesLike,
    ceil_mode: bool,
) -> Settings:
    check_float(operation, x)
    check_images(operation, x, 2)
    size = as_sizes(operation, size, "kernel_size", 2, 1)
    stride = size if stride is None else as_sizes(operation, stride, "stride", 2, 1)
    padding = as_sizes(operation, padding, "padding", 2, 0)
    if 2 * padding[0] > size[0] or 2 * padding[1] > size[1]:
        raise TrivetValueError(
            f"{operation}: padding must be at most half of kernel_size {size}, got {padding}"
        )
    dilation = as_sizes(operation, dilation, "dilation", 2, 1)
    ceil_mode = as_flag(operation, ceil_mode, "ceil_mode")
    sliding = windows(x._shape, size, stride, padding, dilation, ceil_mode)
    stride, dilation = fitted(operation, x._shape, sliding)
    return size, stride, padding, dilation, ceil_mode


def _pooled_type(x: Tensor, settings: Settings, *_: object) -> Type:
    rows, columns = windows(x._shape, *settings)
    return (*x._shape[:-2], rows.stops, columns.stops), x._kind


def max_pool2d(
    x: Tensor,
    /,
    kernel_size: SizesLike,
    stride: SizesLike | None = None,
    padding: SizesLike = 0,
    dilation: SizesLike = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The maximum of each window of `x`, (batch, channels, height, width); the batch is optional.

    `stride` defaults to `kernel_size`. Of equal maxima, the first gets all the gradient.

    >>> tv.nn.max_pool2d(tv.asarray([[[1.0, 2.0, 0.0, 7.0], [4.0, 3.0, 5.0, 6.0]]]), 2).tolist()
    [[[4.0, 7.0]]]
    """
    settings = _as_settings("max_pool2d", x, kernel_size, stride, padding, dilation, ceil_mode)
    return _max_pool2d(x, settings)[0]


def _with_winners(x: Tensor, settings: Settings) -> Types:
    shape, kind = _pooled_type(x, settings)
    return [(shape, kind), (shape, primitives.index_kind(x))]


def _maxima(x: Tensor, window: Window) -> Tensor:
    taps = window.taps(x, -math.inf)
    return functools.reduce(maximum, taps) if len(taps) > 1 else primitives.copy(taps[0])


@composite(_with_winners, residuals=("winners",))
def _max_pool2d(x: Tensor, settings: Settings) -> tuple[Tensor]:
    """`settings` are pairs of size, stride, padding and dilation, then `ceil_mode`.

    `x` has three or four axes. The residual is each maximum's row-major position in its image.
    """
    rows, columns = windows(x._shape, *settings)
    return (_maxima(_maxima(x, columns), rows),)


def _to_first_maxima(g: Tensor, x: Tensor, window: Window) -> Tensor:
    best, parts = _maxima(x, window), []
    flags = primitives.kind_of(x, dtypes.bool)
    inside = primitives.full(along(window.axis, x.ndim, window.length), True, flags)
    is_open = primitives.full((), True, flags)
    for tap, is_inside in zip(window.taps(x), window.taps(inside, False)):
        wins = is_open & is_inside & ((tap == best) | (tap != tap))
        is_open = is_open ^ wins
        parts.append(where(wins, g, 0))
    return window.spread(parts)


@backward_of("max_pool2d", lambda g, x, *_: like_first(x))
def _max_pool2d_backward(
    g: Tensor, x: Tensor, settings: Settings, winners: Tensor | None
) -> Tensor:
    """Each element of `g` goes to its window's first NaN, or else its first maximum."""
    rows, columns = windows(x._shape, *settings)
    x = alias(x)  # it only chooses, so no derivative passes through it
    to_rows = _to_first_maxima(wide(g), _maxima(x, columns), rows)
    return primitives.cast(_to_first_maxima(to_rows, x, columns), g.dtype)


def avg_pool2d(
    x: Tensor,
    /,
    kernel_size: SizesLike,
    stride: SizesLike | None = None,
    padding: SizesLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of `x`, (batch, channels, height, width); the batch is optional.

    `stride` defaults to `kernel_size`. The padding counts as zeros unless `count_include_pad` is
    False, and `divisor_override` replaces the count.

    >>> tv.nn.avg_pool2d(tv.asarray([[[1.0, 2.0, 0.0, 7.0], [4.0, 3.0, 5.0, 6.0]]]), 2).tolist()
    [[[2.5, 4.5]]]
    """
    count_include_pad = as_flag("avg_pool2d", count_include_pad, "count_include_pad")
    settings = _as_settings("avg_pool2d", x, kernel_size, stride, padding, 1, ceil_mode)
    if divisor_override is not None:
        (divisor_override,) = as_sizes("avg_pool2d", divisor_override, "divisor_override", 1, 1)
    return _avg_pool2d(x, settings, count_include_pad, divisor_override)


def _counts(window: Window, counts_padding: bool, like: Tensor) -> Tensor | int:
    margin = window.padding if counts_padding else 0
    if margin == window.padding and not window.ceil_mode:
        return window.size
    shape = along(window.axis, like.ndim, window.stops)
    starts = primitives.positions(shape, window.axis, primitives.index_kind(like))
    starts = starts * window.stride - window.padding
    counts = minimum(starts + window.size, window.length + margin) - maximum(starts, -margin)
    return primitives.cast(counts, like.dtype)


def _averaged(
    x: Tensor, sliding: Sequence[Window], counts_padding: bool, divisor: int | None
) -> Tensor:
    rows, columns = sliding
    return x / (divisor or _counts(rows, counts_padding, x) * _counts(columns, counts_padding, x))


@composite(_pooled_type)
def _avg_pool2d(x: Tensor, settings: Settings, counts_padding: bool, divisor: int | None) -> Tensor:
    """`settings` are as for `max_pool2d`, and `counts_padding` is `count_include_pad`."""
    total, sliding = wide(x), windows(x._shape, *settings)
    for window in sliding:
        total = functools.reduce(operator.add, window.taps(total))
    return primitives.cast(_averaged(total, sliding, counts_padding, divisor), x.dtype)


@backward_of("avg_pool2d", lambda g, x_shape, *_: (x_shape, g._kind))
def _avg_pool2d_backward(
    g: Tensor, x_shape: Shape, settings: Settings, counts_padding: bool, divisor: int | None
) -> Tensor:
    """The cotangent of an `x` of this shape."""
    sliding = windows(x_shape, *settings)
    flow = _averaged(wide(g), sliding, counts_padding, divisor)
    for window in reversed(sliding):
        flow = window.spread([flow] * window.size)
    return primitives.cast(flow, g.dtype)
