"""Softmax and its relatives. Each subtracts the maximum first, so that `exp` cannot overflow."""

from __future__ import annotations

import math

from trivet.core import primitives
from trivet.core.op import composite, like_first
from trivet.core.primitives import wide, with_kept_axes
from trivet.core.tensor import AxisLike, Tensor
from trivet.core.tracking import untracked
from trivet.nn.operands import check_float
from trivet.nn.rules import backward_of
from trivet.ops.checks.arguments import as_axes, as_axis, as_flag
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.mathematics import exp, log
from trivet.ops.reduce import reductions
from trivet.types.layout import Axes, without


def _peak(x: Tensor, axes: Axes) -> Tensor:
    """The maximum, as a constant: no result depends on what is subtracted."""
    return reductions.max(untracked(x), axis=axes, keepdims=True)


def total_over(x: Tensor, axes: Axes) -> Tensor:
    return reductions.sum(x, axis=axes, keepdims=True)


def softmax(x: Tensor, /, axis: int = -1) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`. A row that is all `-inf` gives NaN.

    >>> tv.nn.softmax(tv.asarray([1000.0, 1000.0, -tv.inf])).tolist()
    [0.5, 0.5, 0.0]
    """
    check_float("softmax", x)
    axis = as_axis("softmax", axis, len(x._shape))
    return primitives.copy(x) if 0 in x._shape else _softmax(x, axis)


@composite(like_first)
def _softmax(x: Tensor, axis: int) -> Tensor:
    """`exp(x)` over its sum along `axis`, without overflow."""
    values = wide(x)
    powers = exp(values - _peak(values, (axis,)))
    return primitives.cast(powers / total_over(powers, (axis,)), x.dtype)


@backward_of("softmax")
def softmax_backward(g: Tensor, out: Tensor, axis: int) -> Tensor:
    """`out * (g - sum(g * out, axis))`."""
    flow, out = wide(g), wide(out)
    return primitives.cast(out * (flow - total_over(flow * out, (axis,))), g.dtype)


def log_softmax(x: Tensor, /, axis: int = -1) -> Tensor:
    """`log(softmax(x))`, accurate also where the softmax underflows.

    >>> tv.nn.log_softmax(tv.asarray([0.0, -1000.0])).tolist()
    [0.0, -1000.0]
    """
    check_float("log_softmax", x)
    axis = as_axis("log_softmax", axis, len(x._shape))
    return primitives.copy(x) if 0 in x._shape else _log_softmax(x, axis)


def shifted_and_log_total(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Two terms whose difference is `log_softmax(x)`."""
    shifted = x - _peak(x, (axis,))
    return shifted, log(total_over(exp(shifted), (axis,)))


@composite(like_first)
def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """`x` less its `logsumexp` along `axis`."""
    shifted, log_total = shifted_and_log_total(wide(x), axis)
    return primitives.cast(shifted - log_total, x.dtype)


@backward_of("log_softmax")
def _log_softmax_backward(g: Tensor, out: Tensor, axis: int) -> Tensor:
    """`g - exp(out) * sum(g, axis)`."""
    flow = wide(g)
    return primitives.cast(flow - exp(wide(out)) * total_over(flow, (axis,)), g.dtype)


def logsumexp(x: Tensor, /, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))` without overflow. No terms, or only `-inf`, give `-inf`.

    Where all terms are `-inf`, the gradient is 0, and not NaN as in PyTorch.

    >>> tv.nn.logsumexp(tv.asarray([[1000.0, -tv.inf], [-tv.inf, -tv.inf]]), axis=1).tolist()
    [1000.0, -inf]
    """
    keepdims = as_flag("logsumexp", keepdims, "keepdims")
    check_float("logsumexp", x)
    axes = as_axes("logsumexp", axis, len(x._shape))
    result = _logsumexp(x, axes) if x.size else log(reductions.sum(x, axis=axes))
    return with_kept_axes(result, x._shape, axes) if keepdims else result


@composite(lambda x, axes: (without(x._shape, axes), x._kind))
def _logsumexp(x: Tensor, axes: Axes) -> Tensor:
    """`log(sum(exp(x), axes))`, without overflow."""
    values = wide(x)
    peak = _peak(values, axes)
    peak = where(abs(peak) == math.inf, 0, peak)
    result = peak + log(total_over(exp(values - peak), axes))
    return primitives.reshape(primitives.cast(result, x.dtype), without(x._shape, axes))


def shares(x: Tensor, axes: Axes) -> Tensor:
    """A softmax that is 0, with all its derivatives, for a row that is all `-inf`."""
    peak = _peak(x, axes)
    is_void = peak == -math.inf
    powers = exp(x - where(is_void, 0, peak))
    return powers / where(is_void, 1, total_over(powers, axes))


@backward_of("logsumexp", lambda g, x, axes: like_first(x))
def _logsumexp_backward(g: Tensor, x: Tensor, axes: Axes) -> Tensor:
    """`g` times the softmax of `x` over `axes`, which is 0 where all are -inf."""
    flow = with_kept_axes(wide(g), x._shape, axes)
    return primitives.cast(flow * shares(wide(x), axes), x.dtype)
