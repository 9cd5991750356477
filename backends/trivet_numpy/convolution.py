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
    def __init__(self, x: Array, weight: Array, settings: tuple[Any, ...]) -> None:
        self.stride, self.padding, self.dilation, self.groups = settings
        self.batch, self.channels, *sizes = x.shape
        self.size = weight.shape[2:]
        self.padded = [n + 2 * width for n, width in zip(sizes, self.padding)]
        self.inside = (slice(None), *[slice(w, w + n) for n, w in zip(sizes, self.padding)])
        axes = zip(self.padded, self.size, self.dilation, self.stride)
        self.stops = [(n - (size - 1) * gap - 1) // step + 1 for n, size, gap, step in axes]
        self.filters = weight.reshape(self.groups, len(weight) // self.groups, -1)

    def blocks(self) -> Iterator[slice]:
        step = max(_BLOCK // math.prod((self.channels, *self.size, *self.stops)), 1)
        return (slice(start, start + step) for start in range(0, self.batch, step))

    def canvas(self, images: Array) -> Array:
        """Zeros for these images with their padding, as (channels, height, width, batch)."""
        return np.zeros((self.channels, *self.padded, len(images)), images.dtype)

    def windows(self, canvas: Array) -> Array:
        """A view as (channels, row and column in the window, row and column of it, batch)."""
        channel, row, column, image = canvas.strides
        steps = [
            n * own for ns in (self.dilation, self.stride) for n, own in zip(ns, (row, column))
        ]
        shape = (self.channels, *self.size, *self.stops, canvas.shape[-1])
        return as_strided(canvas, shape, (channel, *steps, image))

    def unfolded(self, images: Array) -> Array:
        canvas = self.canvas(images)
        canvas[self.inside] = images.transpose(1, 2, 3, 0)
        patches = np.ascontiguousarray(self.windows(canvas))
        return patches.reshape(self.groups, self.filters.shape[2], -1)

    def fold_into(self, images: Array, patches: Array) -> None:
        canvas = self.canvas(images)
        windows = self.windows(canvas)
        patches = patches.reshape(windows.shape)
        for row, column in np.ndindex(self.size):  # no two windows share one place's element
            windows[:, row, column] += patches[:, row, column]
        images[...] = canvas[self.inside].transpose(3, 0, 1, 2)


def _conv2d(x: Array, weight: Array, bias: Array | None, settings: tuple[Any, ...]) -> Array:
    geometry = _Geometry(x, weight, settings)
    result = np.empty((len(x), len(weight), *geometry.stops), x.dtype)
    for block in geometry.blocks():
        product = (geometry.filters @ geometry.unfolded(x[block])).reshape(len(weight), -1)
        if bias is not None:
            product += bias[:, None]
        result[block] = product.reshape(*result.shape[1:], -1).transpose(3, 0, 1, 2)
    return result


def _conv2d_backward(
    g: Array, shapes: tuple[Shape | None, ...], x: Array, weight: Array, settings: tuple[Any, ...]
) -> tuple[Array, ...]:
    geometry = _Geometry(x, weight, settings)
    to_x, to_weight, to_bias = results = [
        None if shape is None else np.zeros(shape, g.dtype) for shape in shapes
    ]
    for block in geometry.blocks():
        flow = np.ascontiguousarray(g[block].transpose(1, 2, 3, 0))
        flow = flow.reshape(*geometry.filters.shape[:2], -1)
        if to_x is not None:
            geometry.fold_into(to_x[block], geometry.filters.mT @ flow)
        if to_weight is not None:
            to_weight += (flow @ geometry.unfolded(x[block]).mT).reshape(weight.shape)
        if to_bias is not None:
            to_bias += flow.sum(-1).ravel()
    return tuple([result for result in results if result is not None])


def _for_wide_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args: quiet().run(function, x, *args) if x.itemsize > 2 else NotImplemented


OVERRIDES = {
    "conv2d": _for_wide_floats(_conv2d),
    "conv2d_backward": _for_wide_floats(_conv2d_backward),
}
