"""Holding a result against its expectation, and saying how they differ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.display import (
    errors_in_ulps,
    first_difference,
    worst_places,
    wrong_elements,
)
from trivet_conformance.expectations import Near, OnHost, Raises
from trivet_conformance.findings import still_wrong
from trivet_conformance.inputs import show
from trivet_conformance.oracle import (
    COMPLEXES,
    FLOAT64,
    FLOATS,
    INEXACT,
    Array,
    DType,
    Shape,
    float_limits,
    precise,
)
from trivet_conformance.tolerances import ulp


class Mismatch(AssertionError):
    """A backend did something other than what the spec says."""

    shape: Shape = ()
    places: Sequence[Shape] = ()
    """Where the worst elements lie in an array of that `shape`."""
    ulps: float | None = None


def compare(what: str, actual: Any, expected: Any) -> float:
    """Raise `Mismatch` unless `actual` is as expected, with any tensors on the current device.

    It returns the worst error in ulps.
    """
    if isinstance(expected, Near | np.ndarray | np.generic):
        values = expected.values if isinstance(expected, Near) else expected
        compare_form(what, actual, values.shape, expected.dtype)
        return compare_arrays(what, actual.numpy(), expected)
    if isinstance(expected, OnHost):
        return compare_arrays(what, actual, expected.values)
    if type(expected) is tuple:
        _require(what, "type", type(actual), tuple)
        _require(what, "length", len(actual), len(expected))
        pairs = enumerate(zip(actual, expected))
        return max([compare(f"item {at} of {what}", *pair) for at, pair in pairs], default=0.0)
    # Unlike ==, repr tells 1 from 1.0 and from True, and 0.0 from -0.0, and matches NaN.
    try:
        _require(what, "value", repr(actual), repr(expected))
    except Mismatch:
        if difference := first_difference(actual, expected):
            raise Mismatch(f"{what} has the wrong value; {difference}") from None
        raise
    return 0.0


def compare_form(what: str, actual: Any, shape: Shape, dtype: DType) -> None:
    _require(what, "type", type(actual), tv.Tensor)
    _require(what, "device", actual.device, tv.get_backend())
    _require(what, "dtype", actual.dtype.name, dtype.name)
    _require(what, "shape", actual.shape, shape)


def compare_error(error: Exception, expected: Raises) -> None:
    is_right_class = isinstance(error, expected.kind) and isinstance(error, tv.TrivetError)
    if not is_right_class or str(error) != expected.text:
        raise Mismatch(
            f"expected a TrivetError and {expected.kind.__name__}: {expected.text}\n"
            f"got {type(error).__name__}: {error}"
        ) from error


def _require(what: str, quality: str, actual: object, expected: object) -> None:
    wrong = np.asarray(actual != expected)
    if quality in ("shape", "value"):  # which may depend on a comparison of floats
        wrong = still_wrong(f"the {quality} of {what}", actual, None, wrong)
    if wrong:
        raise Mismatch(f"{what} has the wrong {quality}: expected {expected}, got {actual}")


def compare_arrays(what: str, actual: Array, expected: Any) -> float:
    values = np.asarray(expected.values if isinstance(expected, Near) else expected)
    on_host = f"{what}, on the host,"
    _require(on_host, "type", type(actual), np.ndarray)
    _require(on_host, "dtype", actual.dtype, expected.dtype)
    _require(on_host, "shape", actual.shape, values.shape)
    if actual.shape != values.shape:  # A deviation explains that, and must explain the values too.
        if still_wrong(what, actual, None, np.asarray(True)):
            raise Mismatch(f"{what} has the wrong values for its shape: got values {show(actual)}")
        return 0.0
    with np.errstate(all="ignore"):
        is_near = isinstance(expected, Near)
        wrong = still_wrong(what, actual, expected, differing(actual, expected))
        if wrong.any():
            allowed = expected.allowed if is_near else precise(0)
            raise _mismatch(what, actual, values, wrong, allowed)
        return _worst_ulps(actual, expected) if is_near else 0.0


def differing(actual: Array, expected: Any) -> Array:
    """The elements that miss their expectation."""
    if isinstance(expected, Near):
        return np.asarray(_too_far(actual, expected))
    return np.asarray(_bits_differ(actual, np.asarray(expected)))


def is_off(what: str, actual: float, expected: float, allowed: float) -> bool:
    """Whether a figure that is computed on the host from a device's results is wrong."""
    near = Near(precise(expected), FLOAT64, precise(allowed), False)
    wrong = np.asarray(not abs(actual - expected) <= allowed)
    return bool(still_wrong(what, np.asarray(actual, float), near, wrong))


def _worst_ulps(actual: Array, expected: Near) -> float:
    """Of each value for an elementwise function, and else of the largest, as terms may cancel."""
    sizes = np.abs(expected.values)
    counts = np.isfinite(sizes) & np.isfinite(actual) & np.logical_not(expected.unspecified)
    if not expected.signed_zeros:
        sizes = sizes.max(initial=0, where=counts)
    counts &= sizes > np.abs(expected.allowed)  # or no digit is promised
    errors = np.abs(precise(actual) - expected.values) / ulp(sizes, expected.dtype)
    return float(errors.max(initial=0, where=counts))


def _bits_differ(actual: Array, expected: Array) -> Array:
    if actual.dtype in COMPLEXES:
        either: Array = _bits_differ(actual.real, expected.real)
        return either | _bits_differ(actual.imag, expected.imag)
    bits = f"u{actual.itemsize}"
    differ: Array = actual.view(bits) != expected.view(bits)
    return differ & ~(np.isnan(actual) & np.isnan(expected)) if actual.dtype in FLOATS else differ


def _too_far(result: Array, expected: Near) -> Array:
    parts = (np.real, np.imag) if expected.dtype in COMPLEXES else (np.real,)
    wrong: Array = np.any([_part_too_far(part, result, expected) for part in parts], axis=0)
    if expected.referee:
        wrong = expected.referee(result, wrong)
    return wrong & np.logical_not(expected.unspecified)


def _part_too_far(part: Callable[[Array], Array], result: Array, expected: Near) -> Array:
    actual, values = part(precise(result)), part(expected.values)
    allowed = part(expected.allowed) if np.iscomplexobj(expected.allowed) else expected.allowed
    has_no_sign = expected.unsigned & ((values == 0) | np.isinf(values))
    actual = np.where(has_no_sign, np.copysign(actual, values), actual)
    # Near the end of the range, infinity counts as the float after the greatest.
    greatest = precise(float_limits(expected.dtype).max)
    beyond = greatest + ulp(greatest, expected.dtype)
    distance = np.abs(np.clip(actual, -beyond, beyond) - np.clip(values, -beyond, beyond))
    overflows = np.abs(values) / 2 > greatest
    right = np.where(overflows, actual == values * np.inf, distance <= allowed)
    if expected.signed_zeros:
        right &= (values != 0) | (np.signbit(actual) == np.signbit(values))
    wrong: Array = ~(right | np.isnan(actual) & np.isnan(values))
    return wrong


def _mismatch(what: str, actual: Array, expected: Array, wrong: Array, allowed: Array) -> Mismatch:
    places = worst_places(actual, expected, wrong)
    mismatch = Mismatch(
        f"{what} is wrong in {np.count_nonzero(wrong)} of {wrong.size} elements of {actual.dtype}\n"
        + wrong_elements(actual, expected, wrong, allowed, places)
    )
    mismatch.shape, mismatch.places = wrong.shape, places
    ulps = float(errors_in_ulps(actual[places[0]], expected[places[0]]))
    if actual.dtype in INEXACT and np.isfinite(ulps):
        mismatch.ulps = ulps
    return mismatch
