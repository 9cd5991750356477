"""Pooling. A rectangle's maximum or sum is that of its rows', so the axes are taken in turn."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from trivet.core import primitives
from trivet.core.op import Type, Types, composite, like_first
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor
from trivet.core.tracking import alias
from trivet.nn.rules import backward_of
from trivet.nn.windows import (
    MOST_TAPS,
    Sizes,
    SizesLike,
    Window,
    as_sizes,
    check_images,
    fitted,
    repeated,
    split,
    windows,
)
from trivet.ops.checks.arguments import as_flag, check_tensor
from trivet.ops.elementwise.arithmetic import maximum, minimum
from trivet.ops.elementwise.choice import where
from trivet.ops.reduce import reductions
from trivet.ops.shape.padding import pad
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Shape, along

Settings = tuple[Sizes, Sizes, Sizes, Sizes, bool]
"""The window's size, stride, padding and dilation, and `ceil_mode`."""


def _as_settings(
    operation: str, count: int, x: Tensor, size: SizesLike, stride: SizesLike | None,
    padding: SizesLike, dilation: SizesLike, ceil_mode: bool,
) -> Settings:  # fmt: skip
    check_pooled(operation, x, count)
    size = as_sizes(operation, size, "kernel_size", count, 1)
    stride = size if stride is None else as_sizes(operation, stride, "stride", count, 1)
    padding = as_sizes(operation, padding, "padding", count, 0)
    if any(2 * width > n for width, n in zip(padding, size)):
        raise TrivetValueError(
            f"{operation}: padding must be at most half of kernel_size {size}, got {padding}"
        )
    dilation = as_sizes(operation, dilation, "dilation", count, 1)
    ceil_mode = as_flag(operation, ceil_mode, "ceil_mode")
    sliding = windows(x._shape, size, stride, padding, dilation, ceil_mode)
    stride, dilation = fitted(operation, x._shape, sliding)
    return size, stride, padding, dilation, ceil_mode


def check_pooled(operation: str, x: Tensor, count: int) -> None:
    check_tensor(operation, x)
    if not (x.dtype.is_float or x.dtype.is_integer):
        raise TrivetTypeError(
            f"{operation}: x must have a float or integer dtype, got {x.dtype}; "
            "convert it with astype"
        )
    check_images(operation, x, count)


def _by_planes(pool: Callable[[Tensor, Settings], Tensor], x: Tensor, settings: Settings) -> Tensor:
    """Pool one to three axes by a function that pools two, which is all that a backend needs."""
    if len(settings[0]) == 2:
        return pool(x, settings)
    by_axis, ceil_mode = settings[:4], settings[4]
    first, *others = windows(x._shape, *settings)
    leading, stops = x._shape[: first.axis], [window.stops for window in others]
    images = math.prod(leading)
    if others:
        planes = primitives.reshape(x, (images, first.length, *x._shape[-2:]))
        later: Any = (*[own[1:] for own in by_axis], ceil_mode)
        x = pool(planes, later)
    plane = (first.length, math.prod(stops)) if others else (1, first.length)
    # The other axis of these planes has a window of one element.
    pairs = [(own[0], n) if others else (n, own[0]) for own, n in zip(by_axis, (1, 1, 0, 1))]
    across: Any = (*pairs, ceil_mode)
    result = pool(primitives.reshape(x, (images, 1, *plane)), across)
    return primitives.reshape(result, (*leading, first.stops, *stops))


def _pooled_type(x: Tensor, settings: Settings, *_: object) -> Type:
    rows, columns = windows(x._shape, *settings)
    return (*x._shape[:-2], rows.stops, columns.stops), x._kind


def max_pool1d(
    x: Tensor, /, kernel_size: SizesLike, stride: SizesLike | None = None, padding: SizesLike = 0,
    dilation: SizesLike = 1, ceil_mode: bool = False,
) -> Tensor:  # fmt: skip
    """`max_pool2d` along one axis: `x` is (batch, channels, length).

    >>> tv.nn.max_pool1d(tv.asarray([[1, 5, 2, 0]]), 2).tolist()
    [[5, 2]]
    """
    options = kernel_size, stride, padding, dilation, ceil_mode
    return maxima(x, _as_settings("max_pool1d", 1, x, *options))


def max_pool2d(
    x: Tensor, /, kernel_size: SizesLike, stride: SizesLike | None = None, padding: SizesLike = 0,
    dilation: SizesLike = 1, ceil_mode: bool = False,
) -> Tensor:  # fmt: skip
    """The maximum of each window of `x`, (batch, channels, height, width); the batch is optional.

    `stride` defaults to `kernel_size`. Of equal maxima, the first gets all the gradient. Of several
    NaNs, any one may get it.

    >>> tv.nn.max_pool2d(tv.asarray([[[1.0, 2.0, 0.0, 7.0], [4.0, 3.0, 5.0, 6.0]]]), 2).tolist()
    [[[4.0, 7.0]]]
    """
    options = kernel_size, stride, padding, dilation, ceil_mode
    return maxima(x, _as_settings("max_pool2d", 2, x, *options))


def max_pool3d(
    x: Tensor, /, kernel_size: SizesLike, stride: SizesLike | None = None, padding: SizesLike = 0,
    dilation: SizesLike = 1, ceil_mode: bool = False,
) -> Tensor:  # fmt: skip
    """`max_pool2d` along three axes: `x` is (batch, channels, depth, height, width).

    >>> tv.nn.max_pool3d(tv.arange(16).reshape((1, 2, 2, 4)), 2).tolist()
    [[[[13, 15]]]]
    """
    options = kernel_size, stride, padding, dilation, ceil_mode
    return maxima(x, _as_settings("max_pool3d", 3, x, *options))


def maxima(x: Tensor, settings: Settings) -> Tensor:
    if x.dtype.is_integer:
        return _maxima_over(x, settings)
    return _by_planes(lambda planes, own: _max_pool2d(planes, own)[0], x, settings)


def _with_winners(x: Tensor, settings: Settings) -> Types:
    shape, kind = _pooled_type(x, settings)
    return [(shape, kind), (shape, primitives.index_kind(x))]


def _is_reduction(window: Window) -> bool:
    return window.is_tiling and window.size > MOST_TAPS


def _maxima(x: Tensor, window: Window) -> Tensor:
    if _is_reduction(window):
        return reductions.max(window.tiles(x), axis=window.axis + 1)
    taps = window.taps(x, x.dtype.limits[0] if x.dtype.is_integer else -math.inf)
    return functools.reduce(maximum, taps) if len(taps) > 1 else primitives.copy(taps[0])


def _maxima_over(x: Tensor, settings: Settings) -> Tensor:
    return functools.reduce(_maxima, reversed(windows(x._shape, *settings)), x)


@composite(_with_winners, residuals=("winners",))
def _max_pool2d(x: Tensor, settings: Settings) -> tuple[Tensor]:
    """`settings` are pairs of size, stride, padding and dilation, then `ceil_mode`.

    `x` has three or four axes. The residual is each maximum's row-major position in its image.
    """
    return (_maxima_over(x, settings),)


def _to_first_maxima(g: Tensor, x: Tensor, window: Window) -> Tensor:
    if _is_reduction(window):
        tiles, inner = window.tiles(x), window.axis + 1
        places = primitives.positions(tiles._shape, inner, primitives.index_kind(x))
        wins = places == split(primitives.argmax(tiles, inner), {window.axis: 1})[0]
        return window.untiled(where(wins, split(g, {window.axis: 1})[0], 0))
    best, parts = _maxima(x, window), []
    candidates = [(tap == best) | (tap != tap) for tap in window.taps(x)]
    if any(window.margins):
        flags = primitives.kind_of(x, dtypes.bool)
        inside = primitives.full(along(window.axis, x.ndim, window.length), True, flags)
        candidates = list(map(operator.and_, candidates, window.taps(inside, False)))
    is_taken = None
    for is_best in candidates:
        parts.append(where(is_best if is_taken is None else is_best & ~is_taken, g, 0))
        is_taken = is_best if is_taken is None else is_taken | is_best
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


def avg_pool1d(
    x: Tensor, /, kernel_size: SizesLike, stride: SizesLike | None = None, padding: SizesLike = 0,
    ceil_mode: bool = False, count_include_pad: bool = True,
) -> Tensor:  # fmt: skip
    """`avg_pool2d` along one axis: `x` is (batch, channels, length).

    >>> tv.nn.avg_pool1d(tv.asarray([[1.0, 5.0, 2.0, 0.0]]), 2).tolist()
    [[3.0, 1.0]]
    """
    settings = _as_settings("avg_pool1d", 1, x, kernel_size, stride, padding, 1, ceil_mode)
    return _means("avg_pool1d", x, settings, count_include_pad, None)


def avg_pool2d(
    x: Tensor, /, kernel_size: SizesLike, stride: SizesLike | None = None, padding: SizesLike = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> Tensor:  # fmt: skip
    """The mean of each window of `x`, (batch, channels, height, width); the batch is optional.

    `stride` defaults to `kernel_size`. The padding counts as zeros unless `count_include_pad` is
    False, and `divisor_override` replaces the count. A mean of integers is rounded toward zero.

    >>> tv.nn.avg_pool2d(tv.asarray([[[1.0, 2.0, 0.0, 7.0], [4.0, 3.0, 5.0, 6.0]]]), 2).tolist()
    [[[2.5, 4.5]]]
    """
    settings = _as_settings("avg_pool2d", 2, x, kernel_size, stride, padding, 1, ceil_mode)
    return _means("avg_pool2d", x, settings, count_include_pad, divisor_override)


def avg_pool3d(
    x: Tensor, /, kernel_size: SizesLike, stride: SizesLike | None = None, padding: SizesLike = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> Tensor:  # fmt: skip
    """`avg_pool2d` along three axes: `x` is (batch, channels, depth, height, width).

    >>> tv.nn.avg_pool3d(tv.arange(16.0).reshape((1, 2, 2, 4)), 2).tolist()
    [[[[6.5, 8.5]]]]
    """
    settings = _as_settings("avg_pool3d", 3, x, kernel_size, stride, padding, 1, ceil_mode)
    return _means("avg_pool3d", x, settings, count_include_pad, divisor_override)


def _means(
    operation: str, x: Tensor, settings: Settings, counts_padding: bool, divisor: int | None
) -> Tensor:
    counts_padding = as_flag(operation, counts_padding, "count_include_pad")
    if divisor is not None:
        (divisor,) = as_sizes(operation, divisor, "divisor_override", 1, 1)
    if x.dtype.is_integer:
        return _whole_means(x, windows(x._shape, *settings), counts_padding, divisor)
    if len(settings[0]) < 3:
        return _by_planes(lambda x, own: _avg_pool2d(x, own, counts_padding, divisor), x, settings)
    # Of the two passes, neither may round to a half type or take the divisor.
    means = _by_planes(
        lambda x, own: _avg_pool2d(x, own, counts_padding, divisor and 1), wide(x), settings
    )
    return primitives.cast(means / divisor if divisor else means, x.dtype)


def _whole_means(
    x: Tensor, sliding: Sequence[Window], counts_padding: bool, divisor: int | None
) -> Tensor:
    # `sum` chooses the integers that are wide enough to add these in.
    totals = functools.reduce(_totals, sliding, reductions.sum(x, axis=()))
    counts = divisor or _divisors(totals, sliding, counts_padding)
    quotients = totals // counts
    is_too_low = (totals < 0) & (quotients * counts != totals)
    return primitives.cast(where(is_too_low, quotients + 1, quotients), x.dtype)


def _totals(x: Tensor, window: Window) -> Tensor:
    if _is_reduction(window):
        return reductions.sum(window.tiles(x), axis=window.axis + 1)
    return functools.reduce(operator.add, window.taps(x))


def _counts(window: Window, counts_padding: bool, like: Tensor) -> Tensor | int:
    margin = window.padding if counts_padding else 0
    if margin == window.padding and not window.ceil_mode:
        return window.size
    shape = along(window.axis, like.ndim, window.stops)
    starts = primitives.positions(shape, window.axis, primitives.index_kind(like))
    starts = starts * window.stride - window.padding
    counts = minimum(starts + window.size, window.length + margin) - maximum(starts, -margin)
    return primitives.cast(counts, like.dtype)


def _divisors(x: Tensor, sliding: Sequence[Window], counts_padding: bool) -> Any:
    return functools.reduce(operator.mul, [_counts(each, counts_padding, x) for each in sliding])


def _averaged(
    x: Tensor, sliding: Sequence[Window], counts_padding: bool, divisor: int | None
) -> Tensor:
    return x / (divisor or _divisors(x, sliding, counts_padding))


@composite(_pooled_type)
def _avg_pool2d(x: Tensor, settings: Settings, counts_padding: bool, divisor: int | None) -> Tensor:
    """`settings` are as for `max_pool2d`, and `counts_padding` is `count_include_pad`."""
    sliding = windows(x._shape, *settings)
    total = functools.reduce(_totals, sliding, wide(x))
    return primitives.cast(_averaged(total, sliding, counts_padding, divisor), x.dtype)


@backward_of("avg_pool2d", lambda g, x_shape, *_: (x_shape, g._kind))
def _avg_pool2d_backward(
    g: Tensor, x_shape: Shape, settings: Settings, counts_padding: bool, divisor: int | None
) -> Tensor:
    """The cotangent of an `x` of this shape."""
    sliding = windows(x_shape, *settings)
    flow = _averaged(wide(g), sliding, counts_padding, divisor)
    if all(window.is_tiling for window in sliding):
        flow = repeated(flow, {window.axis: window.size for window in sliding})
        rest = {window.axis: (0, window.length % window.size) for window in sliding}
        return primitives.cast(flow if flow._shape == x_shape else pad(flow, rest), g.dtype)
    for window in reversed(sliding):
        flow = window.spread([flow] * window.size)
    return primitives.cast(flow, g.dtype)
