"""Layer, RMS, group and batch normalisation."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

from trivet.core import primitives, writes
from trivet.core.op import Types, composite, like_first
from trivet.core.primitives import wide
from trivet.core.tensor import ShapeLike, Tensor
from trivet.core.tracking import untracked
from trivet.nn.exponentials import total_over
from trivet.nn.operands import as_floats, as_fraction, check_float, check_shape, wide_kind
from trivet.nn.rules import Shapes, joint_backward_of
from trivet.ops.checks.arguments import (
    as_flag,
    as_int,
    as_ints,
    as_number,
    check_ndim,
    check_same_device,
)
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.mathematics import sqrt
from trivet.ops.inspection import finfo
from trivet.ops.reduce import reductions
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError, show_number
from trivet.types.layout import Axes, Shape, along

Cotangents = Sequence[Tensor | None]

_NAMES = ("x", "weight", "bias")


def _as_eps(operation: str, eps: object) -> float:
    number = eps if type(eps) is float else as_number(operation, eps, "eps")
    if not 0 <= number <= sys.float_info.max:
        raise TrivetValueError(
            f"{operation}: eps must be finite and not negative, got {show_number(number)}"
        )
    return float(number)


def _trailing_axes(
    operation: str, x: Tensor, given: ShapeLike, weight: Tensor | None, bias: Tensor | None
) -> Axes:
    shape = as_ints(operation, given, "normalized_shape")
    ndim, count = len(x._shape), len(shape)
    if not count or x._shape[-count:] != shape:
        raise TrivetValueError(
            f"{operation}: normalized_shape must be the last sizes of shape {x.shape}, got {shape}"
        )
    check_shape(operation, "weight", weight, shape)
    check_shape(operation, "bias", bias, shape)
    return (ndim - 1,) if count == 1 else tuple(range(ndim - count, ndim))


def _mean(x: Tensor, axes: Axes) -> Tensor:
    return reductions.mean(x, axis=axes, keepdims=True)


def _count(x: Tensor, axes: Axes) -> int:
    return math.prod([x._shape[axis] for axis in axes]) or 1


def _sum_of_squares(x: Tensor, axes: Axes, eps: float) -> Tensor:
    """NaN where it has overflowed, or has lost digits as subnormals that `eps` does not hide."""
    total, least = total_over(x * x, axes), finfo(x).smallest_normal
    is_lost = total == math.inf
    if eps < least:
        is_lost = is_lost | (total < least * _count(x, axes))
    return where(is_lost, math.nan, total)


def _deviations(x: Tensor, axes: Axes, eps: float) -> tuple[Tensor, Tensor]:
    """`x` less its mean, and their `_sum_of_squares`, with no digits lost to an offset."""
    if axes[0] + len(axes) < x.ndim:
        deviations = reductions.centred(x, axes)
        return deviations, _sum_of_squares(deviations, axes, eps)
    # A row fuses with the work that makes it, unless a first element has to be picked from it. So
    # the pass that sums its squares also finds what rounding left of the mean.
    deviations = x - _mean(untracked(x), axes)
    excess = total_over(deviations, axes)
    rest = excess / _count(x, axes)
    squares = _sum_of_squares(deviations, axes, eps) - excess * rest
    deviations -= rest
    return deviations, squares


def _rescaled(x: Tensor, axes: Axes, eps: float, *, centred: bool) -> tuple[Tensor, Tensor]:
    """`x` with a mean square of 1, and the factor that it took."""
    x, squares = _deviations(x, axes, eps) if centred else (x, _sum_of_squares(x, axes, eps))
    factor = 1 / sqrt(squares * (1 / _count(x, axes)) + eps)
    return x * factor, factor


def _affine(unit: Tensor, weight: Tensor | None, bias: Tensor | None, like: Tensor) -> Tensor:
    if weight is not None:
        unit = unit * wide(weight)
    return primitives.cast(unit if bias is None else unit + wide(bias), like.dtype)


def _cotangents(
    g: Tensor,
    shapes: Shapes,
    x: Tensor,
    weight: Tensor | None,
    axes: Axes,
    shared: Axes,
    eps: float,
    *,
    centred: bool,
) -> Cotangents:
    """Those of x, weight and bias, when `axes` are normalised and `shared` ones share a weight."""
    unit, factor = _rescaled(wide(x), axes, eps, centred=centred)
    flow, results = wide(g), list[Tensor | None]([None] * 3)
    if shapes[0] is not None:
        inner = flow if weight is None else flow * wide(weight)
        across = inner - unit * _mean(inner * unit, axes)
        results[0] = factor * (across - _mean(inner, axes) if centred else across)
    if shapes[1] is not None:
        results[1] = reductions.sum(flow * unit, axis=shared)
    if shapes[2] is not None:
        results[2] = reductions.sum(flow, axis=shared)
    return [None if result is None else primitives.cast(result, g.dtype) for result in results]


def _with_statistics(x: Tensor, shape: Shape) -> Types:
    statistic = shape, wide_kind(x)
    return [(x._shape, x._kind), statistic, statistic]


def layer_norm(
    x: Tensor,
    /,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last axes, of `normalized_shape`, mean 0 and variance 1, then scale and shift.

    >>> tv.nn.layer_norm(tv.asarray([[1.0, 3.0], [9.0, 5.0]]), 2, eps=0).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """
    x, weight, bias = as_floats("layer_norm", _NAMES, 1, x, weight, bias)
    axes = _trailing_axes("layer_norm", x, normalized_shape, weight, bias)
    return _layer_norm(x, weight, bias, axes, _as_eps("layer_norm", eps))[0]


@composite(
    lambda x, weight, bias, axes, eps: _with_statistics(x, x._shape[: axes[0]] + (1,) * len(axes)),
    residuals=("mean", "rstd"),
)
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axes: Axes, eps: float
) -> tuple[Tensor]:
    """Over the last `axes`. Residuals: the mean and `1 / sqrt(var + eps)`, with those axes kept."""
    return (_affine(_rescaled(wide(x), axes, eps, centred=True)[0], weight, bias, x),)


@joint_backward_of("layer_norm", 3)
def _layer_norm_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor | None, axes: Axes, eps: float,
    mean: Tensor | None, rstd: Tensor | None,
) -> Cotangents:  # fmt: skip
    """The cotangents of `x`, `weight` and the bias."""
    return _cotangents(g, shapes, x, weight, axes, tuple(range(axes[0])), eps, centred=True)


def rms_norm(
    x: Tensor,
    /,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Give the last axes, of `normalized_shape`, a mean square of 1, then scale.

    The default `eps` is the machine epsilon of float64 for float64, and otherwise of float32.

    >>> tv.nn.rms_norm(tv.asarray([4.0, -4.0]), 2, eps=0).tolist()
    [1.0, -1.0]
    """
    x, weight = as_floats("rms_norm", _NAMES, 1, x, weight)
    axes = _trailing_axes("rms_norm", x, normalized_shape, weight, None)
    if eps is None:
        eps = 2.0**-52 if x.dtype is dtypes.float64 else 2.0**-23
    return _rms_norm(x, weight, axes, _as_eps("rms_norm", eps))


@composite(like_first)
def _rms_norm(x: Tensor, weight: Tensor | None, axes: Axes, eps: float) -> Tensor:
    """Over `axes`, which are the last ones."""
    return _affine(_rescaled(wide(x), axes, eps, centred=False)[0], weight, None, x)


@joint_backward_of("rms_norm", 2)
def _rms_norm_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor | None, axes: Axes, eps: float
) -> Cotangents:
    """The cotangents of `x` and `weight`."""
    shared = tuple(range(axes[0]))
    return _cotangents(g, (*shapes, None), x, weight, axes, shared, eps, centred=False)[:2]


def group_norm(
    x: Tensor,
    /,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give each example's runs of channels mean 0 and variance 1, then scale and shift.

    `x` is (batch, channels, ...), and `weight` and `bias` have an element for each channel.

    >>> tv.nn.group_norm(tv.asarray([[1.0, 3.0, 9.0, 5.0]]), 2, eps=0).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """
    x, weight, bias = as_floats("group_norm", _NAMES, 1, x, weight, bias)
    check_ndim("group_norm", x, 2)
    (batch, channels), groups = x._shape[:2], as_int("group_norm", num_groups, "num_groups")
    if not 1 <= groups <= max(channels, 1) or channels % groups:
        raise TrivetValueError(
            f"group_norm: num_groups must be a positive divisor of the {channels} channels, "
            f"got {show_number(groups)}"
        )
    check_shape("group_norm", "weight", weight, (channels,))
    check_shape("group_norm", "bias", bias, (channels,))
    grouped = primitives.reshape(x, (batch, groups, channels // groups, math.prod(x._shape[2:])))
    result = _group_norm(grouped, weight, bias, _as_eps("group_norm", eps))[0]
    return primitives.reshape(result, x._shape)


def _by_group(vector: Tensor | None, x: Tensor) -> Tensor | None:
    return None if vector is None else primitives.reshape(vector, (*x._shape[1:3], 1))


@composite(lambda x, *_: _with_statistics(x, x._shape[:2]), residuals=("mean", "rstd"))
def _group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> tuple[Tensor]:
    """`x` is (batch, groups, channels of a group, positions), and the parameters are vectors.

    The residuals are the mean and `1 / sqrt(var + eps)`, of shape (batch, groups).
    """
    unit = _rescaled(wide(x), (2, 3), eps, centred=True)[0]
    return (_affine(unit, _by_group(weight, x), _by_group(bias, x), x),)


@joint_backward_of("group_norm", 3)
def _group_norm_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor | None, eps: float,
    mean: Tensor | None, rstd: Tensor | None,
) -> Cotangents:  # fmt: skip
    """The cotangents of `x`, `weight` and the bias."""
    parts = _cotangents(g, shapes, x, _by_group(weight, x), (2, 3), (0, 3), eps, centred=True)
    return [parts[0], *[None if part is None else primitives.flattened(part) for part in parts[1:]]]


def batch_norm(
    x: Tensor,
    /,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel, on axis 1, by the running statistics, then scale and shift.

    In training it uses the batch's statistics instead, and moves the running ones towards them, in
    place, by the fraction `momentum`. The running variance takes the unbiased estimate.

    >>> mean, var = tv.zeros(1), tv.ones(1)
    >>> x = tv.asarray([[1.0], [3.0]])
    >>> tv.nn.batch_norm(x, mean, var, training=True, momentum=0.5, eps=0).tolist()
    [[-1.0], [1.0]]
    >>> mean.tolist(), var.tolist()
    ([1.0], [1.5])
    """
    training = as_flag("batch_norm", training, "training")
    x, weight, bias = as_floats("batch_norm", _NAMES, 1, x, weight, bias)
    check_ndim("batch_norm", x, 2)
    for name, running in (("running_mean", running_mean), ("running_var", running_var)):
        if running is not None:
            check_float("batch_norm", running, name)
            check_same_device("batch_norm", x, running)
        check_shape("batch_norm", name, running, x._shape[1:2])
    check_shape("batch_norm", "weight", weight, x._shape[1:2])
    check_shape("batch_norm", "bias", bias, x._shape[1:2])
    momentum, eps = as_fraction("batch_norm", momentum, "momentum"), _as_eps("batch_norm", eps)
    given = [running for running in (running_mean, running_var) if running is not None]
    if len(given) != 2 and (given or not training):
        raise TrivetValueError(
            "batch_norm: needs both running_mean and running_var, or in training neither"
        )
    if not training:
        mean, var = [primitives.cast(running, dtypes.widened(x.dtype)) for running in given]
        return _frozen_batch_norm(x, mean, var, weight, bias, eps)
    if x._shape[0] * math.prod(x._shape[2:]) == 1:
        raise TrivetValueError(
            f"batch_norm: training needs more than one value for each channel, got shape {x.shape}"
        )
    for running in given:
        writes.check_writable("batch_norm", running)
    results: tuple[Tensor, ...] = _batch_norm(x, weight, bias, eps)
    for running, batch in zip(given, results[1:]):
        if x.size:
            running[...] = (1 - momentum) * wide(running) + momentum * batch
    return results[0]


def _by_channel(vector: Tensor | None, x: Tensor) -> Tensor | None:
    return None if vector is None else primitives.reshape(vector, along(1, x.ndim, x._shape[1]))


@composite(like_first)
def _frozen_batch_norm(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    """`nn.batch_norm` by given statistics, which are float32 for an `x` of a half type."""
    factor = (1 if weight is None else wide(weight)) / sqrt(var + eps)
    centred = wide(x) - primitives.reshape(mean, along(1, x.ndim, x._shape[1]))
    return _affine(centred, _by_channel(factor, x), _by_channel(bias, x), x)


@composite(lambda x, *_: _with_statistics(x, x._shape[1:2]), residuals=("mean", "var"))
def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, ...]:
    """By the batch's statistics. Its residuals are each channel's mean and unbiased variance."""
    values, axes = wide(x), (0, *range(2, x.ndim))
    count = _count(x, axes)
    centred, squares = _deviations(values, axes, eps)
    mean = reductions.first_along(values, axes) - reductions.first_along(centred, axes)
    unit = centred * (1 / sqrt(squares * (1 / count) + eps))
    result = _affine(unit, _by_channel(weight, x), _by_channel(bias, x), x)
    return result, *[primitives.reshape(v, x._shape[1:2]) for v in (mean, squares / (count - 1))]


@joint_backward_of("batch_norm", 3)
def _batch_norm_backward(
    g: Tensor, shapes: Shapes, x: Tensor, weight: Tensor | None, eps: float,
    mean: Tensor | None, var: Tensor | None,
) -> Cotangents:  # fmt: skip
    """The cotangents of `x`, `weight` and the bias."""
    axes = (0, *range(2, x.ndim))
    return _cotangents(g, shapes, x, _by_channel(weight, x), axes, axes, eps, centred=True)
