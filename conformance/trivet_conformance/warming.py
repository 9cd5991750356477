"""One trial made again and again, since caches and compilers take other paths for a warm call.

Nothing here knows of any cache. Every second call has other values of the same shapes and dtypes,
so whatever is kept from one call and wrongly serves the next gives a wrong result. Those calls may
be outside the reference's domain, so they are held to the first of them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.comparison import Mismatch, compare_arrays
from trivet_conformance.gradient_trial import GradientTrial
from trivet_conformance.oracle import Array
from trivet_conformance.primitive_trial import PrimitiveTrial
from trivet_conformance.trial import Reader, Trial

AnyTrial = Trial | GradientTrial | PrimitiveTrial

CALLS = 21


def check_warm(trial: AnyTrial) -> None:
    """Raise unless the calls after the cold one, which has been checked, are right too."""
    first: list[Array] = []
    for number in range(2, CALLS, 2):
        with _as_call(number):
            read, values = _run_on_other_values(trial)
            first = values if number == 2 else first
            if len(values) != len(first):
                raise Mismatch("on other values, just one of call 2 and this call was refused")
            for now, before in zip(values, first):
                what = "on other values, and beside call 2, the result"
                compare_arrays(what, now, tolerances.repeated(before))
        with _as_call(number + 1):
            trial.check()
            for now, before in zip(read(), values):
                compare_arrays("the result of the call before, read again,", now, before)


@contextlib.contextmanager
def _as_call(number: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"This was call {number} of one kind, and the first was right.")
        raise


def _run_on_other_values(trial: AnyTrial) -> tuple[Reader, list[Array]]:
    """They may be refused, as a matrix that is no longer positive definite is."""
    with contextlib.suppress(tv.TrivetError):
        read = trial.run_on_other_values()
        return read, read()
    return list, []
