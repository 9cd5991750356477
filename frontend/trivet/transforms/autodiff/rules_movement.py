"""Derivatives of views, writes, gathers and scatters."""

from __future__ import annotations

import itertools
import math

from trivet.core import primitives, views, writes
from trivet.core.op import define_rule
from trivet.core.primitives import Checks, Reduce
from trivet.core.tensor import Tensor
from trivet.ops.creation.conversion import transfer
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.scaling import frexp, ldexp, magnitude, nearest_whole
from trivet.ops.reduce import reductions
from trivet.ops.shape.manipulation import permute_dims, reshape
from trivet.transforms.autodiff.conjugation import holomorphic
from trivet.transforms.autodiff.cotangents import Patch, Picks
from trivet.transforms.autodiff.refusals import refuse_where
from trivet.transforms.autodiff.tape import tapes_of
from trivet.types.device import Kind
from trivet.types.layout import Box, Shape, box_along, inverse

# Factors of a scatter are scaled in steps of this many binary places, so ordinary ones are not.
_EXPONENT_STEP = 16

define_rule("reshape", x=lambda g, x_shape: reshape(g, x_shape))
define_rule("permute", x=lambda g, axes: permute_dims(g, inverse(axes)))
define_rule("broadcast", x=lambda g: g)
define_rule("slice", x=lambda g, box: Patch(g, box))
define_rule(transfer, x=lambda g, source: g.to_device(source))
define_rule("gather", x=lambda g, indices, axis, checks: Picks(g, indices, axis, checks))


def _concat(g: Tensor, parts_shape: list[Shape], axis: int) -> list[list[Tensor]]:
    edges = itertools.accumulate((shape[axis] for shape in parts_shape), initial=0)
    boxes = [box_along(axis, g.ndim, slice(*ends)) for ends in itertools.pairwise(edges)]
    return [[views.sliced(g, box) for box in boxes]]


define_rule("concat", _concat)


def _write_slice(g: Tensor, box: Box, wanted: tuple[bool, ...]) -> list[Tensor | None]:
    window = views.sliced(g, box)
    written = primitives.copy(window) if wanted[2] else None
    if wanted[0]:
        window[...] = 0
    return [g, None, written]


define_rule("write_slice", _write_slice, consumes=True)


class _Places:
    """Where a scatter wrote."""

    def __init__(self, indices: list[Tensor], checks: Checks) -> None:
        self.indices, self.checks = indices, checks

    def read(self, x: Tensor) -> Tensor:
        return primitives.gather(x, self.indices, 0, self.checks)

    def write(self, x: Tensor, updates: Tensor, reduce: Reduce | None) -> Tensor:
        """Changes `x`, and returns it."""
        updates = primitives.broadcast(
            updates, (len(self.indices[0]), *x.shape[len(self.indices) :])
        )
        writes.write_at(x, tuple(range(x.ndim)), self.indices, updates, reduce, self.checks)
        return x

    def are_last(self, sizes: Shape, kind: Kind) -> Tensor:
        """For each place, whether no later one repeats it."""
        order = primitives.iota(len(self.indices[0]), kind)
        if len(order) ** 2 > math.prod(sizes):
            return self.read(self.write(primitives.zeros(sizes, kind), order, None)) == order
        # Comparing a few places in pairs costs less than a table of all.
        repeats = order[:, None] < order
        for index, size in zip(self.indices, sizes):
            position = primitives.cast(index, kind.dtype) % size
            repeats = repeats & (position[:, None] == position)
        return ~reductions.any(repeats, axis=1)


def _scatter(
    g: Tensor,
    indices: list[Tensor],
    reduce: Reduce | None,
    checks: Checks,
    wanted: tuple[bool, ...],
) -> list[Tensor | None]:
    places = _Places(indices, checks)
    written = places.read(g) if wanted[2] else None
    if reduce is None:
        if written is not None and len(written) > 1:
            wins = places.are_last(g.shape[: len(indices)], primitives.index_kind(g))
            written = where(reshape(wins, wins.shape + (1,) * (written.ndim - 1)), written, 0)
        if wanted[0]:
            places.write(g, primitives.zeros((), g._kind), None)
    return [g, None, written]


define_rule("scatter", _scatter, consumes=True)


def _scatter_extreme(
    g: Tensor, x: Tensor, indices: list[Tensor], updates: Tensor, checks: Checks, out: Tensor
) -> list[Tensor | None]:
    places = _Places(indices, checks)
    old_wins = (x == out) | (x != x)
    new_wins = (updates == places.read(out)) | (updates != updates)
    kind = primitives.index_kind(g)
    winners = primitives.cast(old_wins, kind.dtype)
    share = primitives.wide(g) / places.write(winners, primitives.cast(new_wins, kind.dtype), "add")
    return [where(old_wins, share, 0), None, where(new_wins, places.read(share), 0)]


def _scatter_product(
    g: Tensor, x: Tensor, indices: list[Tensor], updates: Tensor, checks: Checks
) -> list[Tensor | None]:
    """Each factor gets the product of the others, so zeros are kept out of the division."""
    places, counter = _Places(indices, checks), primitives.index_kind(g).dtype

    def split(factors: Tensor) -> tuple[Tensor, ...]:
        factors = primitives.wide(factors)
        is_zero = factors == 0
        counts = primitives.cast(is_zero, counter)
        exponents = nearest_whole(magnitude(factors) / _EXPONENT_STEP) * _EXPONENT_STEP
        mantissas = ldexp(where(is_zero, 1, factors), -exponents)
        return mantissas, counts, where(is_zero, factors, 0), exponents

    def of_others(flow: Tensor, own: tuple[Tensor, ...], everyone: list[Tensor]) -> Tensor:
        zeros = everyone[1] - own[1]
        # A lone zero among the others stays a variable, for the second derivative.
        vanishing = where(zeros == 0, 1, where(zeros == 1, everyone[2] - own[2], 0))
        flow, exponent = frexp(primitives.wide(flow))
        return ldexp(flow * (everyone[0] / own[0]) * vanishing, exponent + everyone[3] - own[3])

    old, new = split(x), split(updates)
    reduces: tuple[Reduce, ...] = ("mul", "add", "add", "add")
    totals = [places.write(a.copy(), b, reduce) for a, b, reduce in zip(old, new, reduces)]
    if max(len(tapes_of(x)), len(tapes_of(updates))) > 1:
        refuse_where(totals[1] > 2, "scatter has no third derivative for a product of three zeros")
    picked = list(map(places.read, totals))
    return [of_others(g, old, totals), None, of_others(places.read(g), new, picked)]


define_rule(primitives.SCATTERS_ON_COPY["min"], _scatter_extreme)
define_rule(primitives.SCATTERS_ON_COPY["max"], _scatter_extreme)
define_rule(primitives.SCATTERS_ON_COPY["mul"], holomorphic(_scatter_product))
