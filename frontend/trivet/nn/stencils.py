"""Which elements of an axis make each element of a resampled one, and with what weights.

The tables depend on sizes alone, so they are made on the host.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# The slope at 1 of Keys' cubic kernel. OpenCV's is used for sampling, and Pillow's for smoothing.
_SAMPLING_SLOPE, _SMOOTHING_SLOPE = -0.75, -0.5
_RADII = {"linear": 1, "cubic": 2}
_FLOAT32_HALVES = 2**23  # below this, float32 holds the centre of every element


class Resizing(NamedTuple):
    """How one axis of `length` elements becomes one of `size`."""

    length: int
    size: int
    scale: float | None
    """What stands for `size / length` in placing the samples, if anything does."""
    mode: str
    align_corners: bool
    antialias: bool

    @property
    def step(self) -> float:
        """The distance between samples, in elements."""
        if self.align_corners:
            return (self.length - 1) / (self.size - 1) if self.size > 1 else 0.0
        return 1 / self.scale if self.scale else self.length / self.size


class Stencil(NamedTuple):
    """Element `i` of the result is the sum of `x[places[:, i]] * weights[:, i]`.

    A weight of 0 only fills the table, and what it multiplies is to be left out.
    """

    places: Array
    weights: Array


def bins(length: int, size: int) -> tuple[Array, Array]:
    """Adaptive pooling's windows as columns of places, the last one repeated, and their sizes."""
    edges = np.arange(size + 1) * length
    starts, stops = edges[:-1] // size, -(-edges[1:] // size)
    counts = stops - starts
    return np.minimum(starts + np.arange(counts.max())[:, None], stops - 1), counts


def _area(resizing: Resizing) -> Stencil:
    places, counts = bins(resizing.length, resizing.size)
    return Stencil(places, (np.arange(len(places))[:, None] < counts) / counts)


def _nearest(resizing: Resizing) -> Stencil:
    # Where a sample lies between two elements rounding decides, so it is float32's, as in torch.
    real: Any = np.float32 if max(resizing[:2]) < _FLOAT32_HALVES else np.float64
    step = real(resizing.step if resizing.scale else real(resizing.length) / real(resizing.size))
    samples = np.arange(resizing.size, dtype=real) + real(0.5 * (resizing.mode != "nearest"))
    places = np.minimum((samples * step).astype(np.int64), resizing.length - 1)
    return Stencil(places[None], np.ones((1, resizing.size)))


def _kernel(distance: Array, mode: str, slope: float) -> Array:
    if mode == "linear":
        return np.where(distance < 1, 1 - distance, 0)
    near = ((slope + 2) * distance - (slope + 3)) * distance**2 + 1
    far = slope * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _sampling(resizing: Resizing) -> Stencil:
    """The elements at the ends go on beyond them."""
    radius, offset = _RADII[resizing.mode], 0 if resizing.align_corners else 0.5
    samples = (np.arange(resizing.size) + offset) * resizing.step - offset
    if resizing.mode == "linear":
        samples = samples.clip(0, resizing.length - 1)
    places = np.floor(samples).astype(np.int64) + np.arange(1 - radius, 1 + radius)[:, None]
    weights = _kernel(abs(places - samples), resizing.mode, _SAMPLING_SLOPE)
    return Stencil(places.clip(0, resizing.length - 1), weights)


def _smoothing(resizing: Resizing) -> Stencil:
    """The kernel is stretched to the step, and what is left of it at the ends sums to 1."""
    stretch = max(resizing.step, 1)
    radius = _RADII[resizing.mode] * stretch
    samples = (np.arange(resizing.size) + 0.5) * resizing.step - 0.5
    firsts = np.maximum(np.floor(samples - radius).astype(np.int64) + 1, 0)
    places = firsts + np.arange(min(int(np.ceil(2 * radius)), resizing.length))[:, None]
    weights = _kernel(abs(places - samples) / stretch, resizing.mode, _SMOOTHING_SLOPE)
    weights[places >= resizing.length] = 0
    return Stencil(np.minimum(places, resizing.length - 1), weights / weights.sum(0))


def _transposed(stencil: Stencil, length: int) -> Stencil:
    """For each of the `length` elements, the results that it is part of."""
    results, rows = np.nonzero(stencil.weights.T)
    order = np.argsort(stencil.places[rows, results], kind="stable")
    rows, results = rows[order], results[order]
    sources = stencil.places[rows, results]
    ranks = np.arange(len(sources)) - np.searchsorted(sources, sources)
    shape = (ranks.max() + 1, length)
    places, weights = np.zeros(shape, np.int64), np.zeros(shape)
    places[ranks, sources], weights[ranks, sources] = results, stencil.weights[rows, results]
    return Stencil(places, weights)


@functools.lru_cache(32)
def stencil_of(resizing: Resizing, is_transposed: bool) -> Stencil:
    if is_transposed:
        return _transposed(stencil_of(resizing, False), resizing.length)
    if resizing.mode in _RADII:
        return _smoothing(resizing) if resizing.antialias else _sampling(resizing)
    return _area(resizing) if resizing.mode == "area" else _nearest(resizing)
