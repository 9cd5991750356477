"""Derivatives of reductions, scans and matrix products."""

from __future__ import annotations

import math

from trivet.core import dtypes, primitives
from trivet.core.layout import Axes, Shape, box_along, inverse, with_ones, without
from trivet.core.tape import define_rule
from trivet.core.tensor import Tensor
from trivet.ops import reductions
from trivet.ops.logic import where
from trivet.ops.manipulation import broadcast_to, concat, flip, permute_dims, reshape


def _kept(x: Tensor, shape: Shape, axes: Axes) -> Tensor:
    return reshape(x, with_ones(shape, axes))


define_rule(
    "sum", "x axes", x=lambda g, x_shape, axes: broadcast_to(_kept(g, x_shape, axes), x_shape)
)


def _extreme(g: Tensor, x: Tensor, axes: Axes, out: Tensor) -> Tensor:
    wins = (x == _kept(out, x.shape, axes)) | (x != x)

    share = g / reductions.sum(wins, axis=axes, dtype=dtypes.widened(g.dtype))
    return where(wins, _kept(share, x.shape, axes), 0)


define_rule("max", "x axes", x=_extreme)
define_rule("min", "x axes", x=_extreme)


def _part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return x[box_along(axis, x.ndim, slice(start, stop))]


def _products_before(x: Tensor, axis: int) -> Tensor:
    return _part(reductions.cumulative_prod(x, axis=axis, include_initial=True), axis, None, -1)


def _prod(g: Tensor, x: Tensor, axes: Axes) -> Tensor:
    """The product of the others, with no division, so that zeros are right to any order."""
    order = without(tuple(range(x.ndim)), axes) + axes
    moved = permute_dims(primitives.cast(x, g.dtype), order)
    rows = reshape(moved, (*g.shape, math.prod(moved.shape[g.ndim :])))
    after = flip(_products_before(flip(rows, axis=-1), g.ndim), axis=-1)
    others = g[..., None] * _products_before(rows, g.ndim) * after
    return permute_dims(reshape(others, moved.shape), inverse(order))


define_rule("prod", "x axes", x=_prod)
define_rule(
    "cumsum",
    "x axis",
    x=lambda g, axis: flip(reductions.cumulative_sum(flip(g, axis=axis), axis=axis), axis=axis),
)


def _cumprod(g: Tensor, x: Tensor, axis: int) -> Tensor:
    """Solves `total[i] = g[i] + x[i + 1] * total[i + 1]` by doubling, which needs no division."""
    total, links, step = g, _part(x, axis, 1, None), 1
    while step < x.shape[axis]:
        joined = _part(total, axis, None, -step) + links * _part(total, axis, step, None)
        total = concat([joined, _part(total, axis, -step, None)], axis=axis)
        links = _part(links, axis, None, -step) * _part(links, axis, step, None)
        step *= 2
    return _products_before(x, axis) * total


define_rule("cumprod", "x axis", x=_cumprod)


def _of_right_factor(g: Tensor, a: Tensor, b_shape: Shape) -> Tensor:
    if len(b_shape) == 2:  # one product over the whole batch, not one for each and then a sum
        a, g = reshape(a, (-1, b_shape[0])), reshape(g, (-1, b_shape[1]))
    return a.mT @ g


define_rule("matmul", "a b", a=lambda g, b: g @ b.mT, b=_of_right_factor)
