"""Pooling. The references visit one window at a time."""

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
from trivet_conformance.oracle import INTEGERS, Array, Shape, integer_limits, precise
from trivet_conformance.spec import Example, Sampler, Spec, Sweep, gives, refuses, scenario
from trivet_conformance.specs._networks import (
    for_each_axis,
    images,
    near,
    needs_floats,
    on_own_shapes,
    ones,
    refuses_value,
    spec,
    window_starts,
)
from trivet_conformance.values import SUMMABLE, VALUES

Windows = list[list[tuple[Array, int]]]
"""For each axis and window along it, the elements that it sees, and its size with the padding."""


def _sliding(x: Array, *settings: Any) -> Windows:
    *by_axis, ceil_mode = settings
    axes = []
    for length, size, stride, padding, gap in zip(x.shape[-len(by_axis[0]) :], *by_axis):
        starts = window_starts(length, (size - 1) * gap + 1, stride, padding, ceil_mode)
        places = [start + gap * np.arange(size) for start in starts]
        axes.append([(p[(p >= 0) & (p < length)], int(sum(p < length + padding))) for p in places])
    return axes


def _adaptive(x: Array, sizes: Shape) -> Windows:
    return [
        [(np.arange(i * n // size, math.ceil((i + 1) * n / size)), 0) for i in range(size)]
        for n, size in zip(x.shape[-len(sizes) :], sizes)
    ]


def _pooled_shape(x: Array, axes: Windows) -> Shape:
    return (*x.shape[: -len(axes)], *map(len, axes))


def _visit(x: Array, axes: Windows) -> Iterator[tuple[Any, Array, int]]:
    """Each window's key in the result, its elements along the last axis, and its padded size."""
    for at in np.ndindex(*map(len, axes)):
        places, padded = zip(*[own[i] for own, i in zip(axes, at)])
        shape = (*x.shape[: -len(axes)], math.prod(map(len, places)))
        yield (..., *at), x[..., *np.ix_(*places)].reshape(shape), math.prod(padded)


def _maxima(x: Array, axes: Windows) -> Near | Array:
    is_whole = x.dtype in INTEGERS
    values, least = (x, integer_limits(x.dtype)[0]) if is_whole else (precise(x), -np.inf)
    maxima = np.zeros(_pooled_shape(x, axes), values.dtype)
    for key, seen, _ in _visit(values, axes):
        maxima[key] = seen.max(-1, initial=least)
    return maxima if is_whole else tolerances.either_zero(maxima, x.dtype)


def _means(x: Array, axes: Windows, counts_padding: bool, divisor: int | None) -> Near | Array:
    is_whole = x.dtype in INTEGERS
    values = x.astype(object) if is_whole else precise(x)
    (sums, sizes, counts), most = np.zeros((3, *_pooled_shape(x, axes)), values.dtype), 0
    for key, seen, padded in _visit(values, axes):
        sums[key], sizes[key], most = seen.sum(-1), abs(seen).sum(-1), max(most, seen.shape[-1])
        counts[key] = divisor or (padded if counts_padding else seen.shape[-1])
    if is_whole:
        return np.array(np.where(sums < 0, -(-sums // counts), sums // counts), x.dtype)
    return near(sums / counts, x.dtype, most, sizes / counts)


def _avg_pool(
    x: Array, size: Shape, stride: Shape, padding: Shape, ceil_mode: bool, counts_padding: bool,
    divisor: int | None = None,
) -> Near | Array:  # fmt: skip
    axes = _sliding(x, size, stride, padding, (1,) * len(size), ceil_mode)
    return _means(x, axes, counts_padding, divisor)


def _pooling(draw: Draw, count: int, *options: Any) -> Call:
    size = for_each_axis(draw, count, 1, 2, 3)
    padding = tuple([draw.pick(0, n // 2) for n in size])
    steps = for_each_axis(draw, count, 1, 2, 3), padding
    return Call(
        images(draw, 2, count), size, *draw.pick(steps, steps, (size, (0,) * count)), *options
    )


def _sweeps(sample: Sampler, count: int, values: Any, of_integers: Any = ()) -> list[Sweep]:
    """Backends pool two axes, so the other counts need fewer cases."""
    sweeps = on_own_shapes(sample, 12 if count == 2 else 4, values)
    whole = Sweep("integers", sample, 2, INTEGERS, ("odd",), values=of_integers, smooth=False)
    return [*sweeps, whole] if of_integers else sweeps


def _operand_errors(name: str, count: int) -> dict[str, Example]:
    axes = ", ".join(["length"] if count == 1 else ["depth", "height", "width"][-count:])
    return {
        "no-channels": refuses_value(
            name,
            f"x must have shape (batch, channels, {axes}) or (channels, {axes}), "
            f"with only the batch empty, got {(4,) * count}",
            ones(*[4] * count),
            2,
        ),
        "not-a-tensor": needs_floats(name, 2)["not-a-tensor"],
        "flags": refuses(
            Call(ones(1, dtype="bool"), 2),
            TypeError,
            f"{name}: x must have a float or integer dtype, got bool; convert it with astype",
        ),
    }


def _window_errors(name: str, count: int) -> dict[str, Example]:
    text = f"padding must be at most half of kernel_size {(3,) * count}, got {(2,) * count}"
    much_padding = refuses_value(name, text, ones(1, *[4] * count), 3, padding=2)
    return {"much-padding": much_padding, **_operand_errors(name, count)}


def _slopes(name: str, x: tv.Tensor, *settings: Any) -> Any:
    return tv.grad(lambda x: tv.sum(getattr(tv.nn, name)(x, *settings)))(x)


def _routes(name: str, expected: Any, x: Any, *settings: Any) -> Example:
    return scenario(_slopes, np.array(expected, "float32"), name, tensor(x), *settings)


_EXAMPLES = {
    "max_pool1d": {
        "first-of-many-ties": _routes("max_pool1d", [[0, 1] + [0] * 9], [[0] + [1] * 10], 10),
    },
    "max_pool2d": {
        "first-of-ties": _routes("max_pool2d", [[[0, 1], [0, 0]]], [[[0, 1], [1, 1]]], 2),
        "padding-never-wins": _routes("max_pool2d", [[[4]]], [[[-math.inf]]], 2, 1, 1),
        "window-of-padding": gives(Call(ones(1, 2, 2), 2, 1, 1, 3), [[[-math.inf]]]),
    },
    "avg_pool2d": {
        "sum-past-uint8": gives(
            Call(tensor([[[255, 255], [255, 254]]], "uint8"), 2), [[[254]]], "uint8"
        ),
    },
}
_EVERY_KIND = tuple(VALUES)


def _specs(count: int) -> Iterator[Spec]:
    def with_dilation(draw: Draw) -> Call:
        return _pooling(draw, count, for_each_axis(draw, count, 1, 1, 2), draw.pick(False, True))

    def with_counting(draw: Draw) -> Call:
        divisor = [draw.pick(None, None, 5)] if count > 1 else []
        return _pooling(draw, count, draw.pick(False, True), draw.pick(False, True), *divisor)

    def with_sizes(draw: Draw) -> Call:
        return Call(images(draw, 2, count), for_each_axis(draw, count, 1, 3, 4, 10))

    def pooling(kind: str, reference: Any, sweeps: Any, errors: Any, composite: str) -> Spec:
        name = f"{kind}_pool{count}d"
        examples = _EXAMPLES.get(name, {}) | errors(name, count)
        return spec(name, reference, sweeps, examples, composite=composite, is_thin=count != 2)

    yield pooling(
        "max", lambda x, *settings: _maxima(x, _sliding(x, *settings)),
        _sweeps(with_dilation, count, _EVERY_KIND, _EVERY_KIND), _window_errors, "max_pool2d",
    )  # fmt: skip
    yield pooling(
        "avg", _avg_pool, _sweeps(with_counting, count, SUMMABLE, ["ordinary"]), _window_errors,
        "avg_pool2d",
    )  # fmt: skip
    yield pooling(
        "adaptive_max", lambda x, sizes: _maxima(x, _adaptive(x, sizes)),
        _sweeps(with_sizes, count, _EVERY_KIND, _EVERY_KIND), _operand_errors, "max_pool2d",
    )  # fmt: skip
    yield pooling(
        "adaptive_avg", lambda x, sizes: _means(x, _adaptive(x, sizes), False, None),
        _sweeps(with_sizes, count, SUMMABLE), lambda name, _: needs_floats(name, 2), "resample",
    )  # fmt: skip


SPECS = [each for count in (1, 2, 3) for each in _specs(count)]
