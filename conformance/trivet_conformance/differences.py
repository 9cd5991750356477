"""Derivatives of a spec's reference by finite differences, on the host."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from trivet_conformance import tolerances
from trivet_conformance.expectations import Near
from trivet_conformance.inputs import Call, Input
from trivet_conformance.oracle import COMPLEX128, DTYPES, FLOAT64, INEXACT, Array, holding
from trivet_conformance.spec import Function

# Not 2: the jumps of a fine staircase can halve with the step, and pass for a slope.
_RATIO = 2.1
_STEPS = [0.01 / _RATIO**n for n in range(10)]
_NUDGE = 1e-6
_MOST_CANCELLATION = 16
_WIDEST = (FLOAT64, COMPLEX128)


class NotSmoothError(Exception):
    """The reference has no derivative at this point, or none that differences can find."""


def flattened(result: Any) -> Iterator[Any]:
    if type(result) is Near or not isinstance(result, tuple | list):
        yield result
    else:
        for item in result:
            yield from flattened(item)


def float_results(answer: Any) -> dict[int, Any]:
    """The float and complex tensors of a reference's answer, by their place in it."""
    items = flattened(answer) if type(answer) in (tuple, list) else [answer]
    return {
        place: item
        for place, item in enumerate(items)
        if isinstance(item, Near | np.ndarray | np.generic) and item.dtype in INEXACT
    }


def uniform_like(rng: np.random.Generator, base: Array, low: float, high: float) -> Array:
    """Random numbers in double precision. Each part of a complex one lies within the bounds."""
    values = rng.uniform(low, high, base.shape)
    is_complex = base.dtype.kind == "c"
    return np.asarray(values + 1j * rng.uniform(low, high, base.shape) if is_complex else values)


def _as_reals(result: Any) -> Array:
    values = np.asarray(getattr(result, "values", result), result.dtype)
    return np.stack([values.real, values.imag]) if values.dtype.kind == "c" else values


def _plain_view(x: Input, base: Array) -> Any:
    return x.view(np, base)


class Slopes(NamedTuple):
    """The derivatives of a loss as one argument moves in a `direction`."""

    direction: Array
    first: float
    second: float
    """Of the loss's slope along `Loss.bend`."""


class Loss:
    """A random quadratic of a call's float results, as a function of its float tensors' storage.

    Being curved, it makes the second derivative go through the first's rule even for a linear
    function. Along a random direction, a fault in any one element of a gradient shows. A complex
    result counts as its real and its imaginary part, stacked.
    """

    def __init__(
        self, reference: Function, call: Call, bases: list[Array], rng: np.random.Generator
    ) -> None:
        self._reference, self._call, self.bases = reference, call, bases
        self.varied = [at for at, base in enumerate(bases) if base.dtype in _WIDEST]
        results = self._results({})
        if not (results and self.varied):
            raise NotSmoothError("it does not take floats to floats")
        self.largest_result = max(np.abs(y).max(initial=0) for y in results.values())
        self.terms = {
            place: (rng.uniform(0.5, 1, y.shape) / (1 + abs(y)), rng.uniform(-2, 2, y.shape))
            for place, y in results.items()
        }
        """The weight and the offset of each result's elements, which are then squared."""
        self.bend = {at: uniform_like(rng, bases[at], -1, 1) for at in self.varied}
        self.slopes = {
            at: self.slopes_along(at, uniform_like(rng, bases[at], -1, 1)) for at in self.varied
        }

    def cancels(self, rng: np.random.Generator) -> bool:
        """Whether the copies in a broadcast input have large gradients that sum to a small one.

        So it is for a batch of equal rows that is normalised. Narrow floats keep no digit of it.
        """

        def nudged(x: Input, base: Array) -> Any:
            view = x.view(np, base)
            is_repeated = base.dtype in _WIDEST and base.size < view.size
            return view + rng.uniform(-_NUDGE, _NUDGE, x.shape) if is_repeated else view

        def change(results: dict[int, Array]) -> float:
            gaps = [results[at] - y for at, y in still.items() if results[at].shape == y.shape]
            return float(max([np.abs(gap).max(initial=0) for gap in gaps], default=0))

        still = self._results({})
        together = self._results({at: bend * _NUDGE for at, bend in self.bend.items()})
        apart = self._results({}, nudged)
        return change(apart) > _MOST_CANCELLATION * (_NUDGE + change(together))

    def _results(
        self, moves: dict[int, Array], view: Callable[[Input, Array], Any] = _plain_view
    ) -> dict[int, Array]:
        bases = (np.array(b + moves[at] if at in moves else b) for at, b in enumerate(self.bases))
        with holding(DTYPES):  # differences need float64, whatever the device has
            arguments = self._call.made(lambda _: next(bases), view, lambda dtype: dtype)
            results = float_results(arguments.ask(self._reference))
        if any(y.dtype not in _WIDEST for y in results.values()):
            raise NotSmoothError("a result is not float64")
        values = {at: _as_reals(y) for at, y in results.items()}
        if not all(np.isfinite(y).all() for y in values.values()):
            raise NotSmoothError("a result is not finite")
        return values

    def _value(self, moves: dict[int, Array]) -> float:
        results = self._results(moves)
        if {at: y.shape for at, y in results.items()} != {
            at: np.shape(weight) for at, (weight, _) in self.terms.items()
        }:
            raise NotSmoothError("the results change shape")
        squares = [np.sum((results[at] * w + c) ** 2) for at, (w, c) in self.terms.items()]
        return float(sum(squares)) / 2

    def slopes_along(self, at: int, direction: Array) -> Slopes:
        def moved(along: float, across: float) -> float:
            moves = {other: bend * across for other, bend in self.bend.items()}
            return self._value(moves | {at: moves[at] + direction * along})

        def mixed(h: float) -> float:
            return (moved(h, h) - moved(h, -h) - moved(-h, h) + moved(-h, -h)) / (4 * h * h)

        # The second derivative is always taken, since it alone shows a point right on a kink.
        first = _limit(lambda h: (moved(h, 0) - moved(-h, 0)) / (2 * h))
        return Slopes(direction, first, _limit(mixed))


def _limit(quotient: Callable[[float], float]) -> float:
    """Richardson's extrapolation of a central difference, once two in a row agree."""
    quotients: list[float] = []
    for step in _STEPS:
        quotients.append(quotient(step))
        if len(quotients) > 2:
            coarse, middle, fine = quotients[-3:]
            before = middle + (middle - coarse) / (_RATIO**2 - 1)
            now = fine + (fine - middle) / (_RATIO**2 - 1)
            if abs(now - before) <= tolerances.DIFFERENCES_AGREE * (1 + abs(now)):
                return now
    raise NotSmoothError("its differences do not settle")
