"""Resizing images. The reference multiplies each axis by a dense matrix."""

from __future__ import annotations

import functools
import math
from fractions import Fraction
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.oracle import Array, precise
from trivet_conformance.spec import Sweep, gives, refuses, scenario
from trivet_conformance.specs._networks import (
    for_each_axis,
    near,
    on_own_shapes,
    ones,
    refuses_value,
    spec,
)

_COUNTS = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}
_HALF = Fraction(1, 2)


def _cubic(distance: Any, slope: Fraction) -> Any:
    if distance < 1:
        return (slope + 2) * distance**3 - (slope + 3) * distance**2 + 1
    return slope * (distance**3 - 5 * distance**2 + 8 * distance - 4) if distance < 2 else 0


def _row(length: int, sample: Fraction, step: Fraction, mode: str, antialias: bool) -> Array:
    """The weight of each element in one sample."""
    row, stretch = precise(np.zeros(length)), step if antialias and step > 1 else 1
    for place in range(length) if antialias else range(-2, length + 3):
        distance = abs(place - sample) / stretch
        slope = Fraction(-1, 2) if antialias else Fraction(-3, 4)
        weight = Fraction(
            _cubic(distance, slope) if mode == "bicubic" else 1 - distance if distance < 1 else 0
        )
        row[min(max(place, 0), length - 1)] += float(weight)
    weights: Array = row / row.sum()
    return weights


def _interpolate(
    x: Array, size: Any, factor: Any, mode: str, corners: Any, recomputes: Any, antialias: bool
) -> Near:
    values, magnitude, steps = precise(x), abs(precise(x)), 0
    for axis, length in enumerate(x.shape[2:], 2):
        count = size[axis - 2] if size else int(length * factor)
        step = Fraction(length, count) if size or recomputes else 1 / Fraction(factor)
        if corners:
            step = Fraction(length - 1, count - 1) if count > 1 else Fraction(0)
        offset = 0 if corners and not antialias else _HALF
        samples = [(i + offset) * step - offset for i in range(count)]
        matrix = np.array([_row(length, sample, step, mode, antialias) for sample in samples])
        values = np.moveaxis(np.moveaxis(values, axis, -1) @ matrix.T, -1, axis)
        # A library may round a position, by up to its size, and so weigh a neighbour a little.
        magnitude = magnitude.max(axis, keepdims=True) * abs(matrix).sum(1).max()
        steps += 4 * length
    return near(values, x.dtype, steps, magnitude)


def _nearest(x: Array, size: Any, mode: str) -> Array:
    for axis, count in enumerate(size, 2):
        samples = np.arange(count, dtype="float32") + np.float32(mode == "nearest-exact") / 2
        x = x.take((samples * np.float32(x.shape[axis] / count)).astype(int), axis)
    return x


def _images(draw: Draw, count: int) -> Any:
    lengths = draw.pick((4, 6, 3), (7, 5, 2), (1, 23, 2))[:count]
    return draw.main(draw.array((draw.pick(2, 1, 2, 0), 2, *lengths)))


def _resizing(draw: Draw) -> Call:
    mode = draw.pick(*_COUNTS)
    x, sizes = _images(draw, _COUNTS[mode]), for_each_axis(draw, _COUNTS[mode], 1, 3, 8)
    size, factor, recomputes = draw.pick(
        (sizes, None, None), (None, 2, None), (None, 1.3, False), (None, 1.3, True)
    )
    return Call(
        x, size, factor, mode, draw.pick(False, True), recomputes, draw.pick(False, False, True)
    )


def _picking(draw: Draw) -> Call:
    count = draw.pick(2, 1, 3)
    x = _images(draw, count)
    sizes = draw.pick(for_each_axis(draw, count, 1, 3, 12), tuple([2 * n for n in x.shape[2:]]))
    return Call(x, sizes, mode=draw.pick("nearest", "nearest-exact"))


_refused = functools.partial(refuses_value, "interpolate")
_LINE = ones(1, 1, 4)

SPECS = [
    spec(
        "interpolate",
        _interpolate,
        [
            *on_own_shapes(_resizing, 12),
            Sweep("nearest", _picking, 8, shapes=("odd",), reference=_nearest),
        ],
        {
            "area": gives(Call(tensor([[[1, 3, math.inf]]]), 2, mode="area"), [[[2, math.inf]]]),
            "factor-places-the-samples": gives(
                Call(tensor([[[0, 1, 2]]]), scale_factor=1.6), [[[0, 0, 1, 1]]]
            ),
            "complex-gradient": scenario(
                lambda x: tv.grad(lambda x: tv.real(tv.nn.interpolate(x, 8)).sum())(x),
                np.full((1, 1, 4), 2, "complex64"),
                ones(1, 1, 4, dtype="complex64"),
            ),
            "neither": _refused("needs exactly one of size and scale_factor", _LINE),
            "nothing-left": _refused(
                "scale_factor must be one number or one for each axis, and make sizes from 1 to "
                "2**31 - 1 of (4,), got (0.2,)",
                _LINE,
                scale_factor=0.2,
            ),
            "other-count": _refused(
                "mode 'bilinear' needs 4 dimensions, got shape (1, 1, 4)", _LINE, 2, mode="bilinear"
            ),
            "nearest-corners": _refused(
                "mode 'nearest' takes no align_corners or antialias", _LINE, 2, align_corners=False
            ),
            "recomputed-size": _refused(
                "recompute_scale_factor needs scale_factor, not size",
                _LINE,
                2,
                recompute_scale_factor=True,
            ),
            "matrix": _refused(
                "x must have batch and channel axes and one to three more, "
                "with only the batch empty, got shape (4, 4)",
                ones(4, 4),
                2,
            ),
            "integers": refuses(
                Call(ones(1, 1, 4, dtype="int32"), 2, mode="linear"),
                TypeError,
                "interpolate: x must have a float dtype, got int32; convert it with astype",
            ),
        },
        composite="resample",
    ),
]
