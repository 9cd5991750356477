"""One call differentiated on the current device, against differences of its reference."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.comparison import Mismatch, compare, compare_form, is_off
from trivet_conformance.differences import Loss, NotSmoothError, flattened, uniform_like
from trivet_conformance.display import wrong_elements
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, show, uploaded
from trivet_conformance.oracle import (
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INEXACT,
    Array,
    DType,
    float_limits,
    part_dtype,
)
from trivet_conformance.spec import Function, Sampler
from trivet_conformance.trial import Reader, no_warnings, reader_of

Point = dict[int, tv.Tensor]
"""The storage of the tensors that are differentiated, by their place among all."""

_ATTEMPTS = 200
_MOST_ELEMENTS_TO_DIFFERENCE = 64  # one at a time, to explain a failure
# The sampler's own values, and then ranges within the domains of `asin`, and of `log` and `acosh`.
_RANGES = (None, (-0.9, 0.9), (1.1, 3.0))


def _as_precise(base: Array, dtype: DType) -> Array:
    """The base, real or complex as it is, in the precision of `dtype`."""
    if base.dtype.kind != "c":
        return base.astype(part_dtype(dtype))
    return base.astype(COMPLEX128 if part_dtype(dtype) == FLOAT64 else COMPLEX64)


def as_reals(result: Any) -> Any:
    is_complex = isinstance(result, tv.Tensor) and result.dtype.is_complex
    return tv.stack([tv.real(result), tv.imag(result)]) if is_complex else result


def smooth_loss(
    sample: Sampler, reference: Function, draw: Callable[[int], Draw], dtype: DType
) -> tuple[Call, Loss]:
    """The first call drawn around which the reference is smooth. Its floats fit `dtype`."""
    problems = set()
    for attempt in range(_ATTEMPTS):
        choices = draw(attempt)
        call = sample(choices)
        for bounds in _RANGES:
            bases = call.on_host().bases
            for at, base in enumerate(bases):
                if base.dtype in INEXACT:
                    values = uniform_like(choices.rng, base, *bounds) if bounds else base
                    bases[at] = _as_precise(_as_precise(np.asarray(values), dtype), FLOAT64)
            try:
                loss = Loss(reference, call, bases, choices.rng)
                if part_dtype(dtype) != FLOAT64 and loss.cancels(choices.rng):
                    raise NotSmoothError("its gradient is lost to cancellation")
            except NotSmoothError as error:
                problems.add(str(error))
                continue
            if loss.largest_result < float(float_limits(dtype).max) ** 0.5:
                return call, loss
            problems.add(f"a result is near the end of {dtype}")
    raise NotSmoothError(f"give the spec a Gradient with a sampler: {'; '.join(sorted(problems))}")


@contextlib.contextmanager
def missing_rules_fail() -> Iterator[None]:
    """A missing rule is a fault, unlike what the device lacks."""
    try:
        yield
    except tv.UnsupportedError as error:
        if str(error).startswith("grad:"):
            raise Mismatch(str(error)) from error
        raise


@dataclass(frozen=True)
class GradientTrial:
    function: Function
    call: Call
    loss: Loss
    dtype: DType
    order: int

    def dtypes(self) -> set[DType]:
        """Those that the device must have. The call's floats were drawn in float64."""
        stored = self.call.stored_dtypes() - {FLOAT64, COMPLEX128}
        return stored | self.call.named_dtypes() | {self.dtype}

    def check(self) -> None:
        """Raise `Mismatch`, or whatever the backend raises, unless the gradients are right."""
        varied = self.loss.varied
        host = self._point()
        with no_warnings():
            bases = list(map(uploaded, host))
            with missing_rules_fail():
                orders = self._gradients(bases)
            tv.evaluate(*tv.tree_leaves(orders))
            for order, gradients in zip(("first", "second"), orders):
                for at in varied:
                    self._compare(order, at, gradients[at], host[at])
            for number, pair in enumerate(zip(bases, host), 1):
                compare(f"the storage of tensor {number} after the gradient", *pair)

    def run_on_other_values(self) -> Reader:
        """Take the same derivatives elsewhere, and give a function that reads them."""
        return reader_of(self._gradients([uploaded(np.roll(base, 1)) for base in self._point()]))

    def _point(self) -> list[Array]:
        bases, varied = enumerate(self.loss.bases), self.loss.varied
        return [_as_precise(base, self.dtype) if at in varied else base for at, base in bases]

    def _constant(self, values: Array) -> tv.Tensor:
        dtype = FLOAT64 if part_dtype(self.dtype) == FLOAT64 else FLOAT32
        return tv.asarray(_as_precise(np.asarray(values), dtype))

    def _results(self, bases: list[tv.Tensor], varied: Point) -> list[Any]:
        call = self.call.on_device([varied.get(at, base) for at, base in enumerate(bases)])
        return list(flattened(call.pass_to(self.function)))

    def _loss(self, bases: list[tv.Tensor], varied: Point) -> Any:
        results = self._results(bases, varied)
        terms = [
            as_reals(results[place]) * self._constant(weight) + self._constant(offset)
            for place, (weight, offset) in self.loss.terms.items()
        ]
        return sum(tv.sum(tv.square(term)) for term in terms) / 2

    def _first(self, bases: list[tv.Tensor], varied: Point) -> Any:
        return tv.grad(self._loss, 1)(bases, varied)

    def _gradients(self, bases: list[tv.Tensor]) -> list[Point]:
        def slope(varied: Point) -> Any:
            first = self._first(bases, varied)
            bends = self.loss.bend.items()
            along = [as_reals(first[at]) * as_reals(self._constant(bend)) for at, bend in bends]
            return sum(map(tv.sum, along)), first

        point = {at: bases[at] for at in self.loss.varied}
        if self.order == 1:
            return [self._first(bases, point)]
        return list(tv.grad(slope, has_aux=True)(point)[::-1])

    def _compare(self, order: str, at: int, gradient: tv.Tensor, base: Array) -> None:
        what = f"the {order} derivative by the storage of tensor {at + 1}"
        compare_form(what, gradient, base.shape, base.dtype)
        slopes, values = self.loss.slopes[at], gradient.numpy()
        terms = np.real(_as_precise(values, FLOAT64) * slopes.direction.conj())
        expected, allowed = getattr(slopes, order), tolerances.slope(terms, part_dtype(self.dtype))
        if is_off(what, terms.sum() if np.isfinite(terms).all() else np.nan, expected, allowed):
            raise Mismatch(
                f"{what} is wrong along a random direction: expected {expected}, "
                f"got {terms.sum()}, where {allowed:.3g} is allowed\n"
                f"{self._by_element(order, at, values) or f'actual values {show(values)}'}\n"
                f"at the values {show(base)}"
            )

    def _by_element(self, order: str, at: int, actual: Array) -> str:
        if not 0 < actual.size <= _MOST_ELEMENTS_TO_DIFFERENCE:
            return ""
        try:
            units = np.eye(actual.size).reshape(-1, *actual.shape)
            slopes = sum(
                way * np.array([getattr(self.loss.slopes_along(at, way * u), order) for u in units])
                for way in ((1, 1j) if actual.dtype.kind == "c" else (1,))
            )
        except NotSmoothError:
            return ""
        expected = np.reshape(slopes, actual.shape)
        distance = np.abs(_as_precise(actual, FLOAT64) - expected)
        # Only the product with a direction has a tolerance, so this is each element's share of it.
        allowed = tolerances.slope(np.abs(expected), part_dtype(self.dtype)) / actual.size
        return wrong_elements(actual, expected, np.asarray(~(distance <= allowed)), allowed)
