"""Derivatives of reductions, scans and matrix products."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from trivet.core import primitives
from trivet.core.op import composite, define_rule
from trivet.core.primitives import transposed
from trivet.core.tensor import Tensor
from trivet.core.tracking import is_tracked
from trivet.linalg.matrices import conjugated
from trivet.linalg.norms import direction
from trivet.ops.creation.constructors import zeros_like
from trivet.ops.elementwise.arithmetic import maximum
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.scaling import frexp, ldexp, magnitude, nearest_whole
from trivet.ops.reduce import products, reductions
from trivet.ops.shape.manipulation import broadcast_to, concat, flip, permute_dims, reshape
from trivet.transforms.autodiff.conjugation import holomorphic
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.layout import Axes, Shape, box_along, inverse, with_ones, without

Operation = Callable[[Tensor, Tensor], Tensor]


def _kept(x: Tensor, shape: Shape, axes: Axes) -> Tensor:
    return reshape(x, with_ones(shape, axes))


define_rule("sum", x=lambda g, x_shape, axes: broadcast_to(_kept(g, x_shape, axes), x_shape))


def _extreme(g: Tensor, x: Tensor, axes: Axes, out: Tensor) -> Tensor:
    wins = (x == _kept(out, x.shape, axes)) | (x != x)

    share = g / reductions.sum(wins, axis=axes, dtype=dtypes.widened(g.dtype))
    return where(wins, _kept(share, x.shape, axes), 0)


define_rule("max", x=_extreme)
define_rule("min", x=_extreme)


def _std(g: Tensor, x: Tensor, axes: Axes, correction: float) -> Tensor:
    """Not through the variance, which leaves the range much sooner than `x` does."""
    count = math.prod([x.shape[axis] for axis in axes]) - correction
    factor = 1 / math.sqrt(count) if count > 0 else math.nan
    deviations = reductions.centred(primitives.wide(x), axes)
    return _kept(g * factor, x.shape, axes) * direction(deviations, axes)


define_rule("std", x=_std)


def _part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return x[box_along(axis, x.ndim, slice(start, stop))]


def _like_factors(g: Tensor, x: Tensor, _: object) -> tuple[Shape, Kind]:
    return x._shape, g._kind


def _products_before(x: Tensor, axis: int) -> Tensor:
    return _part(reductions.cumulative_prod(x, axis=axis, include_initial=True), axis, None, -1)


def _balanced(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """`x` scaled so that its running products stay near 1, and the exponents that these lose.

    There is one exponent more than there are factors: the first is that of the empty product.
    """
    sizes = reductions.cumulative_sum(magnitude(x), axis=axis, include_initial=True)
    exponents = nearest_whole(sizes)
    return ldexp(x, _part(exponents, axis, None, -1) - _part(exponents, axis, 1, None)), exponents


@composite(_like_factors)
def _prod_backward(g: Tensor, x: Tensor, axes: Axes) -> Tensor:
    """`g` times the product of the other factors, with no division, so that zeros are right."""
    order = without(tuple(range(x.ndim)), axes) + axes
    moved = permute_dims(primitives.cast(x, g.dtype), order)
    rows = reshape(moved, (*g.shape, math.prod(moved.shape[g.ndim :])))
    if x.size and is_tracked(g, x):  # as the last running product, whose next derivative is scaled
        flow = concat([zeros_like(rows[..., 1:]), g[..., None]], axis=-1)
        others = _cumprod_backward(flow, rows, g.ndim)
    else:
        rows, exponents = _balanced(rows, g.ndim)
        after = flip(_products_before(flip(rows, axis=-1), g.ndim), axis=-1)
        flow, exponent = frexp(g[..., None])
        others = ldexp(
            flow * _products_before(rows, g.ndim) * after,
            exponent + exponents[..., :-1] + (exponents[..., -1:] - exponents[..., 1:]),
        )
    return permute_dims(reshape(others, moved.shape), inverse(order))


define_rule("prod", x=holomorphic(lambda g, x, axes: _prod_backward(g, x, axes)))
define_rule(
    "cumsum",
    x=lambda g, axis: flip(reductions.cumulative_sum(flip(g, axis=axis), axis=axis), axis=axis),
)


def _from_the_end(
    terms: Tensor, links: Tensor, axis: int, add: Operation, multiply: Operation
) -> Tensor:
    """Solves `total[i] = terms[i] + links[i] * total[i + 1]` by doubling, with no division."""
    total, step = terms, 1
    while step < terms.shape[axis]:
        carried = multiply(links, _part(total, axis, step, None))
        joined = add(_part(total, axis, None, -step), carried)
        total = concat([joined, _part(total, axis, -step, None)], axis=axis)
        links = multiply(_part(links, axis, None, -step), _part(links, axis, step, None))
        step *= 2
    return total


def _scaled_totals(
    terms: Tensor, exponents: Tensor | int, links: Tensor, axis: int
) -> tuple[Tensor, Tensor]:
    """The totals `_from_the_end` of `terms * 2 ** exponents`, as mantissas and exponents."""
    # The same recurrence on logarithms finds each total's largest term, to scale it by.
    of_terms, of_links = [where(each == 0, -math.inf, magnitude(each)) for each in (terms, links)]
    largest = _from_the_end(of_terms + exponents, of_links, axis, maximum, operator.add)
    is_zero = largest == -math.inf
    sizes = where(is_zero, 0, nearest_whole(largest))
    links = ldexp(links, _part(sizes, axis, 1, None) - _part(sizes, axis, None, -1))
    if not is_tracked(terms, links):  # a link to zeros may overflow, and matters only if they vary
        links = where(_part(is_zero, axis, 1, None), 0, links)
    terms = ldexp(terms, exponents - sizes)
    return _from_the_end(terms, links, axis, operator.add, operator.mul), sizes


def _scaled_products_before(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    x, exponents = _balanced(x, axis)
    return _products_before(x, axis), _part(exponents, axis, None, -1)


@composite(_like_factors)
def _cumprod_backward(g: Tensor, x: Tensor, axis: int) -> Tensor:
    """That of `cumprod`, in the dtype of `g`: right at zeros, and with no overflow on the way."""
    before, of_before = _scaled_products_before(x, axis)
    after, of_after = _scaled_totals(g, 0, _part(x, axis, 1, None), axis)
    return ldexp(before * after, of_before + of_after)


def _of_cumprod_backward(outer: Tensor, g: Tensor, x: Tensor, axis: int) -> list[Tensor]:
    """A rule of its own, since the first derivative may be out of range where this is not."""
    links = _part(x, axis, 1, None)

    def zero(each: Tensor) -> Tensor:
        return zeros_like(_part(each, axis, None, 1))

    def previous(each: Tensor) -> Tensor:
        return concat([zero(each), _part(each, axis, None, -1)], axis=axis)

    def following(each: Tensor) -> Tensor:
        return concat([_part(each, axis, 1, None), zero(each)], axis=axis)

    before, of_before = _scaled_products_before(x, axis)
    after, of_after = _scaled_totals(g, 0, links, axis)
    # How `outer`, as a change of `x`, changes the running products, and then the totals after them.
    flipped = functools.partial(flip, axis=axis)
    totals = _scaled_totals(flipped(outer * before), flipped(of_before), flipped(links), axis)
    change, of_change = map(flipped, totals)
    later, of_later = _scaled_totals(following(outer * after), following(of_after), links, axis)
    return [
        ldexp(change, of_change),
        ldexp(previous(change) * after, previous(of_change) + of_after)
        + ldexp(before * later, of_before + of_later),
    ]


define_rule("cumprod", x=holomorphic(lambda g, x, axis: _cumprod_backward(g, x, axis)))
define_rule(_cumprod_backward, holomorphic(_of_cumprod_backward))


def _of_right_factor(g: Tensor, a: Tensor, b_shape: Shape) -> Tensor:
    if len(b_shape) == 2 < len(a._shape):  # one product over the batch, not one for each and a sum
        a, g = reshape(a, (-1, b_shape[0])), reshape(g, (-1, b_shape[1]))
    return transposed(conjugated(a)) @ g


define_rule("matmul", a=lambda g, b: g @ transposed(conjugated(b)), b=_of_right_factor)


def _of_left_by_vector(g: Tensor, b: Tensor) -> Tensor:
    """The cotangent of `a` in `a @ b`, where either is a vector."""
    if len(b._shape) == 1:
        return _column(g) * conjugated(b)
    if len(b._shape) == 2:
        return conjugated(b) @ g
    return (conjugated(b) @ _column(g))[..., 0]


def _of_right_by_vector(g: Tensor, a: Tensor, b_shape: Shape) -> Tensor:
    if len(b_shape) > 1:
        return _column(conjugated(a)) * g[..., None, :]
    if len(a._shape) == 1:
        return g * conjugated(a)
    return primitives.flattened(g) @ primitives.reshape(conjugated(a), (g.size, *b_shape))


def _column(x: Tensor) -> Tensor:
    return primitives.reshape(x, (*x._shape, 1)) if x._shape else x


define_rule(products.vector_matmul, a=_of_left_by_vector, b=_of_right_by_vector)
