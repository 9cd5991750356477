"""Quick looks at all of an array's values, which decide whether NumPy's answer is trivet's."""

from __future__ import annotations

import cmath
from typing import Any

import numpy as np

from trivet.backend import quiet

Array = Any

_FEW = 1024  # elements, on which a call costs more than its work


# `argmin` and `argmax` start four times sooner than a reduction, but copy what is not contiguous.
def least(x: Array) -> Any:
    """As a Python number, which is NaN if any element is."""
    return x.item(x.argmin()) if x.flags.c_contiguous else np.minimum.reduce(x, None).item()


def greatest(x: Array) -> Any:
    return x.item(x.argmax()) if x.flags.c_contiguous else np.maximum.reduce(x, None).item()


def greatest_as_unsigned(x: Array) -> int:
    """One pass over int64s that finds both a number that is too large and one that is negative."""
    return greatest(x.view(np.uint64))  # type: ignore[no-any-return]


def surely_finite(x: Array) -> bool:
    """One pass, which is wrong only in doubting numbers whose sum or squares overflow."""
    if x.flags.c_contiguous and x.dtype.char in "fdFD":
        return cmath.isfinite(quiet().run(np.vdot, x, x))
    return cmath.isfinite(quiet().run(np.add.reduce, x, None))


def are_sound_squares(means: Array) -> bool:
    """Whether no mean of squares has overflowed, or is small enough to miss subnormal terms."""
    return bool(least(means) >= np.finfo(means.dtype).smallest_normal and greatest(means) < np.inf)


def has_zero(x: Array) -> bool:
    if x.size <= _FEW:
        return bool(np.count_nonzero(x) < x.size)
    return not least(x) > 0 and not x.all()  # a search for the least is several times as fast
