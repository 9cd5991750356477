"""Resizing images, one axis at a time. Both a result and a gradient are sums of gathers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np

from trivet.core import primitives
from trivet.core.op import Type, composite, define_rule
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor
from trivet.nn.operands import as_choice, as_finite, check_float
from trivet.nn.rules import backward_of
from trivet.nn.stencils import Array, Resizing, Stencil, stencil_of
from trivet.nn.windows import MOST_TAPS, Sizes, SizesLike, Window, as_sizes, repeated, split
from trivet.ops.checks.arguments import as_flag, check_tensor, possible_shape
from trivet.ops.elementwise.choice import where
from trivet.ops.indexing.indices import pick
from trivet.ops.reduce import reductions
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Shape

Mode = Literal["nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "area"]
Factors = Sequence[float]
Settings = tuple[Sizes, tuple[float | None, ...], str, bool, bool]
"""The sizes, the scales or None for each, the mode, `align_corners` and `antialias`."""

_MODES = get_args(Mode)
# Each of these modes is a kernel along a number of axes.
_KERNELS = {
    "linear": ("linear", 1), "bilinear": ("linear", 2), "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
}  # fmt: skip


def interpolate(
    x: Tensor,
    /,
    size: SizesLike | None = None,
    scale_factor: float | Factors | None = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the one to three axes that follow batch and channels, to `size` or by `scale_factor`.

    A factor rounds the size down, and spaces the samples itself unless `recompute_scale_factor`
    is set. With `align_corners` the first and last samples lie on the first and last elements.
    `antialias` widens the kernel when shrinking, as Pillow does. The nearest modes take any dtype.

    Unlike in PyTorch, `antialias` works with every linear and cubic mode, the gradient is
    repeatable on every device, and a factor that gives no whole size always places the samples.

    On `torch:cpu` the linear and cubic modes round a sample's position to the dtype that they
    compute in, so the error grows with the length of the axis. There an element that is not finite
    also spoils the samples that give it a weight of 0.

    >>> x = tv.asarray([[[0.0, 4.0]]])
    >>> tv.nn.interpolate(x, scale_factor=2).tolist()
    [[[0.0, 0.0, 4.0, 4.0]]]
    >>> tv.nn.interpolate(x, 4, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    check_tensor("interpolate", x)
    lengths = x._shape[2:]
    if not 1 <= len(lengths) <= 3 or 0 in x._shape[1:]:
        raise TrivetValueError(
            "interpolate: x must have batch and channel axes and one to three more, "
            f"with only the batch empty, got shape {x.shape}"
        )
    kernel, corners, antialias = _as_method(x, mode, align_corners, antialias)
    recomputes = _is_set(recompute_scale_factor, "recompute_scale_factor")
    if (size is None) == (scale_factor is None):
        raise TrivetValueError("interpolate: needs exactly one of size and scale_factor")
    scales: tuple[float | None, ...] = (None,) * len(lengths)
    if size is None:
        factors = _as_factors(scale_factor, lengths)
        size = [int(length * factor) for length, factor in zip(lengths, factors)]
        if not (recomputes or corners or kernel == "area"):
            scales = tuple([None if n * f == m else f for n, f, m in zip(lengths, factors, size)])
    elif recomputes:
        raise TrivetValueError("interpolate: recompute_scale_factor needs scale_factor, not size")
    sizes = as_sizes("interpolate", size, "size", len(lengths), 1)
    possible_shape("interpolate", x._shape[:2] + sizes)
    return resample(x, (sizes, scales, kernel, corners, antialias))


def _is_set(flag: object, name: str) -> bool:
    return flag is not None and as_flag("interpolate", flag, name)


def _as_method(x: Tensor, mode: str, corners: object, antialias: object) -> tuple[str, bool, bool]:
    as_choice("interpolate", mode, "mode", _MODES)
    antialias = as_flag("interpolate", antialias, "antialias")
    if not mode.startswith("nearest"):
        check_float("interpolate", x)
    kernel, count = _KERNELS.get(mode, (mode, x.ndim - 2))
    if count != x.ndim - 2:
        raise TrivetValueError(
            f"interpolate: mode {mode!r} needs {count + 2} dimensions, got shape {x.shape}"
        )
    if mode not in _KERNELS and (corners is not None or antialias):
        raise TrivetValueError(f"interpolate: mode {mode!r} takes no align_corners or antialias")
    return kernel, _is_set(corners, "align_corners"), antialias


def _as_factors(given: Any, lengths: Shape) -> list[float]:
    listed = given if isinstance(given, tuple | list) else [given] * len(lengths)
    factors = [as_finite("interpolate", factor, "scale_factor") for factor in listed]
    if len(factors) != len(lengths) or not all(
        1 <= n * f < 2**31 for n, f in zip(lengths, factors)
    ):
        raise TrivetValueError(
            "interpolate: scale_factor must be one number or one for each axis, and make "
            f"sizes from 1 to 2**31 - 1 of {lengths}, got {tuple(factors)}"
        )
    return factors


def table(values: Array, kind: Kind) -> Tensor:
    """A host array on the device, in the kind's dtype."""
    return primitives.from_host(values.astype(kind.dtype.name, order="C"), kind, donate=True)


def _terms(x: Tensor, axis: int, places: Array, weights: Array) -> Tensor:
    """`x` at the places along an axis, times their weights."""
    terms = pick(x, table(places, primitives.index_kind(x)), axis)
    weights = weights.reshape(weights.shape + (1,) * (x.ndim - 1 - axis))
    if not np.isin(weights, (0, 1)).all():
        terms = terms * table(weights, x._kind)
    if weights.all():
        return terms
    return where(table(weights != 0, primitives.kind_of(x, dtypes.bool)), terms, 0)


def _applied(x: Tensor, axis: int, stencil: Stencil) -> Tensor:
    if len(stencil.places) > MOST_TAPS:
        return reductions.sum(_terms(x, axis, stencil.places.T, stencil.weights.T), axis=axis + 1)
    return functools.reduce(operator.add, [_terms(x, axis, *tap) for tap in zip(*stencil)])


def _repeats(resizing: Resizing) -> bool:
    """Whether each element is only repeated, or runs of equal length are averaged."""
    length, size, _, mode, *_ = resizing
    if mode == "area":
        return not (length % size and size % length)
    if not mode.startswith("nearest") or size % length:
        return False
    return np.array_equal(
        stencil_of(resizing, False).places[0], np.arange(size) // (size // length)
    )


def _in_runs(x: Tensor, resizings: dict[int, Resizing], is_transposed: bool) -> Tensor:
    """Resize the axes that `_repeats` holds for, with no table."""
    targets = {axis: own.length if is_transposed else own.size for axis, own in resizings.items()}
    runs = {axis: x._shape[axis] // n for axis, n in targets.items() if n < x._shape[axis]}
    if math.prod(runs.values()) > MOST_TAPS:
        parted, inner = split(x, runs)
        x = reductions.sum(parted, axis=inner)
    else:
        for axis, run in runs.items():
            window = Window(axis, x._shape[axis], run, run, 0, 1, False)
            x = functools.reduce(operator.add, window.taps(x))
    if (count := math.prod([max(own.length // own.size, 1) for own in resizings.values()])) > 1:
        x = x / count
    copies = {axis: n // x._shape[axis] for axis, n in targets.items() if n > x._shape[axis]}
    return repeated(x, copies) if copies else x


def _resized(x: Tensor, shape: Shape, settings: Settings, is_transposed: bool) -> Tensor:
    """Resample images of this shape, or take `x` back to that shape by the transpose."""
    sizes, scales, mode, *flags = settings
    if not x.size:  # which needs no tables, whatever the sizes
        return primitives.zeros(shape if is_transposed else shape[:2] + sizes, x._kind)
    resizings = {
        axis: Resizing(shape[axis], size, scale, mode, *flags)
        for axis, (size, scale) in enumerate(zip(sizes, scales), len(shape) - len(sizes))
        if size != shape[axis] or scale
    }
    plain = {axis: own for axis, own in resizings.items() if _repeats(own)}
    result = _in_runs(
        x if mode.startswith("nearest") and not is_transposed else wide(x), plain, is_transposed
    )
    # A gather along the last axis costs the most, so it is done while there are fewest rows.
    grows = (math.prod(sizes) > math.prod(shape[-len(sizes) :])) != is_transposed
    for axis in sorted(resizings.keys() - plain, reverse=grows):
        result = _applied(result, axis, stencil_of(resizings[axis], is_transposed))
    return primitives.copy(x) if result is x else primitives.cast(result, x.dtype)


def _resampled_type(x: Tensor, settings: Settings) -> Type:
    return x._shape[: -len(settings[0])] + settings[0], x._kind


@composite(_resampled_type)
def resample(x: Tensor, settings: Settings) -> Tensor:
    """`nn.interpolate` of all axes of `x` but two, and `nn.adaptive_avg_pool2d` as mode "area".

    `settings` are the sizes, for each a scale factor or None, the mode, `align_corners` and
    `antialias`. The mode is "nearest", "nearest-exact", "linear", "cubic" or "area".
    """
    return _resized(x, x._shape, settings, False)


@backward_of("resample", lambda g, x_shape, _: (x_shape, g._kind))
def _resample_backward(g: Tensor, x_shape: Shape, settings: Settings) -> Tensor:
    """The cotangent of an `x` of this shape."""
    return _resized(g, x_shape, settings, True)


define_rule(_resample_backward, g=lambda g, settings: resample(g, settings))
