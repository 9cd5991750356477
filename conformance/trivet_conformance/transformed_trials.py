"""A gradient case's call under `jvp`, and under `vmap` with a gradient inside or outside it."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.comparison import Mismatch, compare_form, is_off
from trivet_conformance.gradient_trial import GradientTrial, Point, as_reals, missing_rules_fail
from trivet_conformance.inputs import uploaded
from trivet_conformance.oracle import FLOAT64, part_dtype
from trivet_conformance.trial import no_warnings

_DECOY = 1.001  # Another example must stay in the function's domain.


class TangentTrial(GradientTrial):
    """The first derivative is the results' tangent, and the second that of the gradient."""

    def check(self) -> None:
        host = self._point()
        with no_warnings(), missing_rules_fail():
            bases = list(map(uploaded, host))
            point = {at: bases[at] for at in self.loss.varied}
            for at in point:
                self._check_tangents(bases, point, at)
            if self.order > 1:
                bend = {at: self._constant(own) for at, own in self.loss.bend.items()}
                gradient = tv.grad(lambda varied: self._loss(bases, varied))
                for at, second in tv.jvp(gradient, (point,), (bend,))[1].items():
                    self._compare("second", at, second, host[at])

    def _check_tangents(self, bases: list[tv.Tensor], point: Point, at: int) -> None:
        what, slopes = f"the tangent by the storage of tensor {at + 1}", self.loss.slopes[at]
        direction = {**dict.fromkeys(point), at: self._constant(slopes.direction)}
        results, tangents = tv.jvp(
            lambda varied: self._results(bases, varied), (point,), (direction,)
        )
        parts = []
        for place, (weight, offset) in self.loss.terms.items():
            y, tangent = results[place], tangents[place]
            compare_form(what, tangent, y.shape, y.dtype.numpy)
            value, change = [as_reals(x).numpy().astype(FLOAT64) for x in (y, tangent)]
            parts.append(np.ravel((value * weight + offset) * weight * change))
        terms = np.concat(parts)
        allowed = tolerances.slope(terms, part_dtype(self.dtype))
        if is_off(what, terms.sum(), slopes.first, allowed):
            raise Mismatch(
                f"{what} is wrong: expected a slope of {slopes.first}, got {terms.sum()}, "
                f"where {allowed:.3g} is allowed"
            )


class GradientOfMapTrial(GradientTrial):
    """The loss is that of the second of two examples, which share some of the inputs."""

    def _loss(self, bases: list[tv.Tensor], varied: Point) -> Any:
        return self._of_example(super()._loss, bases, varied)

    def _of_example(
        self, function: Callable[..., Any], bases: list[tv.Tensor], varied: Point
    ) -> Any:
        tensors = [varied.get(at, base) for at, base in enumerate(bases)]
        rng = np.random.default_rng(zlib.crc32(str(self.call).encode()))
        # A mask would give each example another shape.
        axes = [0 if rng.random() < 0.5 and not x.dtype.is_bool else None for x in tensors]
        axes[rng.choice(list(varied))] = 0

        def of_one(*given: tv.Tensor) -> Any:
            own = [x.copy() for x in given]  # which the call may write to
            return function(own, {at: own[at] for at in varied})

        stacked = [
            x if axis is None else tv.stack([x * _DECOY if at in varied else x, x])
            for at, (x, axis) in enumerate(zip(tensors, axes))
        ]
        return tv.tree_map(lambda y: y[1], tv.vmap(of_one, axes)(*stacked))


class MapOfGradientTrial(GradientOfMapTrial):
    """The gradient is that of the second example."""

    _loss = GradientTrial._loss

    def _first(self, bases: list[tv.Tensor], varied: Point) -> Any:
        return self._of_example(super()._first, bases, varied)
