"""Convolution as one matrix product for each group, with the windows copied out by strides.

The batch is moved to the last axis, so that every copy and sum has long runs even on small images.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from trivet.backend import Shape, quiet

Array = NDArray[Any]

_BLOCK = 2**20  # elements of unfolded windows at a time, if one image has no more


class _Geometry:
    def __init__(self, shape: Shape, weight: Array, settings: tuple[Any, ...]) -> None:
        self.stride, self.padding, self.dilation, self.groups = settings
        self.batch, self.channels, *sizes = shape
        self.size = weight.shape[2:]
        self.padded = [n + 2 * width for n, width in zip(sizes, self.padding)]
        self.inside = (slice(None), *[slice(w, w + n) for n, w in zip(sizes, self.padding)])
        axes = zip(self.padded, self.size, self.dilation, self.stride)
        self.stops = [(n - (size - 1) * gap - 1) // step + 1 for n, size, gap, step in axes]
        self.filters = weight.reshape(self.groups, len(weight) // self.groups, -1)

    def blocks(self) -> Iterator[slice]:
        step = max(_BLOCK // math.prod((self.channels, *self.size, *self.stops)), 1)
        return (slice(start, start + step) for start in range(0, self.batch, step))

    def canvas(self, count: int, like: Array) -> Array:
        """Zeros for so many images with their padding, as (channels, ..., batch)."""
        return np.zeros((self.channels, *self.padded, count), like.dtype)

    def windows(self, canvas: Array) -> Array:
        """A view as (channels, place in the window, position of the window, batch)."""
        channel, *strides, image = canvas.strides
        steps = [n * own for ns in (self.dilation, self.stride) for n, own in zip(ns, strides)]
        shape = (self.channels, *self.size, *self.stops, canvas.shape[-1])
        return as_strided(canvas, shape, (channel, *steps, image))

    def unfolded(self, images: Array) -> Array:
        canvas = self.canvas(len(images), images)
        canvas[self.inside] = _batch_last(images)
        patches = np.ascontiguousarray(self.windows(canvas))
        return patches.reshape(self.groups, self.filters.shape[2], -1)

    def folded(self, flow: Array) -> Array:
        """The transpose of the convolution, from the `rows` of some results to their images."""
        patches = (self.filters.mT @ flow).reshape(self.channels, *self.size, *self.stops, -1)
        canvas = self.canvas(patches.shape[-1], flow)
        windows = self.windows(canvas)
        for place in np.ndindex(self.size):  # no two windows share one place's element
            windows[:, *place] += patches[:, *place]
        return _batch_first(canvas[self.inside])

    def rows(self, results: Array) -> Array:
        """These as a matrix of channels by positions and images for each group."""
        return np.ascontiguousarray(_batch_last(results)).reshape(*self.filters.shape[:2], -1)


def _batch_last(images: Array) -> Array:
    return images.transpose(*range(1, images.ndim), 0)


def _batch_first(images: Array) -> Array:
    return images.transpose(-1, *range(images.ndim - 1))


def _conv(x: Array, weight: Array, bias: Array | None, settings: tuple[Any, ...]) -> Array:
    geometry = _Geometry(x.shape, weight, settings)
    result = np.empty((len(x), len(weight), *geometry.stops), x.dtype)
    for block in geometry.blocks():
        product = (geometry.filters @ geometry.unfolded(x[block])).reshape(len(weight), -1)
        if bias is not None:
            product += bias[:, None]
        result[block] = _batch_first(product.reshape(*result.shape[1:], -1))
    return result


def _conv_transpose(
    x: Array, weight: Array, bias: Array | None, settings: tuple[Any, ...], sizes: Shape
) -> Array:
    result = np.empty((len(x), weight.shape[1] * settings[-1], *sizes), x.dtype)
    geometry = _Geometry(result.shape, weight, settings)
    for block in geometry.blocks():
        result[block] = geometry.folded(geometry.rows(x[block]))
    if bias is not None:
        result += bias.reshape(-1, *[1] * len(sizes))
    return result


def _conv_backward(
    g: Array, shapes: tuple[Shape | None, ...], x: Array, weight: Array, settings: tuple[Any, ...]
) -> tuple[Array, ...]:
    geometry = _Geometry(x.shape, weight, settings)
    to_x, to_weight, to_bias = results = [
        None if shape is None else np.zeros(shape, g.dtype) for shape in shapes
    ]
    for block in geometry.blocks():
        flow = geometry.rows(g[block])
        if to_x is not None:
            to_x[block] = geometry.folded(flow)
        if to_weight is not None:
            to_weight += (flow @ geometry.unfolded(x[block]).mT).reshape(weight.shape)
        if to_bias is not None:
            to_bias += flow.sum(-1).ravel()
    return tuple([result for result in results if result is not None])


def _for_wide_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args: quiet().run(function, x, *args) if x.itemsize > 2 else NotImplemented


OVERRIDES = {
    "conv2d": _for_wide_floats(_conv),
    "conv2d_backward": _for_wide_floats(_conv_backward),
    "conv3d": _for_wide_floats(_conv),
    "conv3d_backward": _for_wide_floats(_conv_backward),
    "conv_transpose": _for_wide_floats(_conv_transpose),
}
