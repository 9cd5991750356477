"""Saying where two results differ, and how."""

from __future__ import annotations

from typing import Any

import numpy as np

from trivet_conformance.oracle import (
    BOOL,
    COMPLEXES,
    INEXACT,
    INTEGERS,
    Array,
    Shape,
    float_limits,
    precise,
)
from trivet_conformance.tolerances import ulp

_ELEMENTS_SHOWN = 5
_CHARACTERS_SHOWN = 200


@np.errstate(all="ignore")
def errors_in_ulps(actual: Array, expected: Array) -> Array:
    unit = ulp(precise(expected), actual.dtype) if actual.dtype in INEXACT else precise(1)
    return np.asarray(np.abs(precise(actual) - precise(expected)) / unit)


def worst_places(actual: Array, expected: Array, wrong: Array) -> list[Shape]:
    """Where a few of the wrong elements lie, with the worst first."""
    errors = np.nan_to_num(errors_in_ulps(actual[wrong], expected[wrong]), nan=np.inf)
    order = np.argsort(-errors, kind="stable")[:_ELEMENTS_SHOWN]
    return [tuple(place) for place in np.argwhere(wrong)[order].tolist()]


@np.errstate(all="ignore")
def wrong_elements(
    actual: Array, expected: Array, wrong: Array, allowed: Any, places: list[Shape] | None = None
) -> str:
    """A line for each of the worst elements, and one for where the others lie."""
    allowed = np.broadcast_to(allowed, wrong.shape)
    places = places or worst_places(actual, expected, wrong)
    lines = [
        f"{' also' if rank else 'worst'} at {at}: "
        + _element(_item(actual, at), _item(expected, at), allowed[at])
        for rank, at in enumerate(places)
    ]
    if more := np.count_nonzero(wrong) - len(places):
        box = ", ".join(f"{along.min()}:{along.max() + 1}" for along in np.nonzero(wrong))
        lines.append(f"  and {more} more; all lie within [{box}] of the shape {wrong.shape}")
    return "\n".join(lines)


def _item(array: Array, at: Shape) -> Array:
    """A view with no axes, which unlike a scalar keeps the very byte of a bool."""
    key: Any = (*at, ...)
    return np.asarray(array[key])


def _element(actual: Array, expected: Array, allowed: Any) -> str:
    if actual.dtype == BOOL:
        byte = int(actual.view(np.uint8))
        return f"expected {expected}, got {actual}" + f" stored as the byte {byte}" * (byte > 1)
    if actual.dtype in INTEGERS:
        # A host's widest float may not tell two integers of 64 bits apart.
        return f"expected {expected}, got {actual}, off by {abs(int(actual) - int(expected))}"
    wanted, got = str(expected.astype(actual.dtype)[()]), str(actual[()])
    if wanted == got:
        wanted = str(expected[()])  # with the digits that the result's dtype lacks
    if actual.dtype not in COMPLEXES:
        return f"expected {wanted}, got {got}, {_how(actual, expected, allowed)[1]}"
    limits = (allowed.real, allowed.imag) if np.iscomplexobj(allowed) else (allowed, allowed)
    real = _how(actual.real, expected.real, limits[0])
    imaginary = _how(actual.imag, expected.imag, limits[1])
    part, (_, how) = ("imaginary", imaginary) if imaginary[0] > real[0] else ("real", real)
    return f"expected {wanted}, got {got}; in the {part} part, {how}"


def _how(actual: Array, expected: Array, allowed: Any) -> tuple[int, str]:
    """How surely a real number is the wrong one of two parts, and what is wrong with it."""
    got, wanted = precise(actual), precise(expected)
    kinds = _kind(actual), _kind(expected.astype(actual.dtype))
    off = np.abs(got - wanted)
    if kinds[0] != kinds[1] and (not np.isfinite(off) or _INFINITY in kinds):
        return 4, f"{kinds[0]} in place of {kinds[1]}"
    if kinds[0] == kinds[1] == _INFINITY and np.signbit(got) != np.signbit(wanted):
        return 3, "an infinity of the wrong sign"
    if off > allowed and _INFINITY not in kinds:
        kind = f"; {kinds[0]} in place of {kinds[1]}" * (
            _SUBNORMAL in kinds and kinds[0] != kinds[1]
        )
        return 4, f"{_excess(off, allowed)}{kind}"
    if wanted == 0 and np.signbit(got) != np.signbit(wanted):
        return 2, "where the sign of a zero counts"
    return int(off > 0), "too far from the value in higher precision"


_INFINITY, _SUBNORMAL = "an infinity", "a subnormal number"


def _kind(number: Array) -> str:
    size = np.abs(precise(number))
    if not np.isfinite(size):
        return "NaN" if np.isnan(size) else _INFINITY
    if size == 0:
        return "zero"
    return _SUBNORMAL if size < precise(float_limits(number.dtype).smallest_normal) else "a number"


def _excess(off: Any, allowed: Any) -> str:
    """With enough digits to tell the two apart."""
    for digits in range(3, 21):
        texts = [_rounded(number, digits) for number in (off, allowed)]
        if texts[0] != texts[1]:
            break
    return f"off by {texts[0]} where {texts[1]} is allowed"


def _rounded(number: Any, digits: int) -> str:
    fits_a_float = number == 0 or 1e-300 < number < 1e300
    if fits_a_float and digits < 17:
        return f"{float(number):.{digits}g}"
    return np.format_float_scientific(np.longdouble(number), digits - 1, trim="-")


def first_difference(actual: Any, expected: Any) -> str:
    """For Python values that are too long to compare by eye, the first place where they differ."""
    if max(len(repr(actual)), len(repr(expected))) <= _CHARACTERS_SHOWN:
        return ""
    path = ""
    while type(actual) is type(expected) in (list, tuple) and len(actual) == len(expected):
        pairs = enumerate(zip(actual, expected))
        at = next((at for at, (got, wanted) in pairs if repr(got) != repr(wanted)), None)
        if at is None:
            return ""
        path, actual, expected = f"{path}[{at}]", actual[at], expected[at]
    texts = repr(expected), repr(actual)
    same = next((n for n, (a, b) in enumerate(zip(*texts)) if a != b), min(map(len, texts)))
    start = max(same - _CHARACTERS_SHOWN // 4, 0)
    wanted, got = [_excerpt(text, start) for text in texts]
    return f"the first difference{path and f' is at {path}'}: expected {wanted}, got {got}"


def _excerpt(text: str, start: int) -> str:
    end = start + _CHARACTERS_SHOWN
    return "..." * (start > 0) + text[start:end] + "..." * (end < len(text))
