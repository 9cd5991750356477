"""What a reference may answer, beside an array (a tensor with those very bits), a tuple of
answers, or a Python value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from trivet_conformance.oracle import Array, DType, cast, float_limits, narrowed


class Near(NamedTuple):
    """A float tensor close to values of a higher precision. `tolerances` makes these.

    Each part of a complex number is held to `allowed`, or to its own part of a complex `allowed`.
    """

    values: Array
    dtype: DType
    allowed: Array
    signed_zeros: bool
    unspecified: Array | bool = False
    """Where any result will do."""
    unsigned: Array | bool = False
    """Where a part of a complex number that is zero or infinite may have either sign."""
    referee: Callable[[Array, Array], Array] | None = None
    """From a result and where it seems wrong, where it is. For `values` as coarse as it."""


class OnHost(NamedTuple):
    """A NumPy array with these very bits."""

    values: Array


class Raises(NamedTuple):
    """A `TrivetError` that is also of this built-in class, with exactly this text."""

    kind: type[Exception]
    text: str
    may_wait: bool = False
    """Whether it may come as late as the read of the result, on a device that defers errors."""


def on_a_narrow_device(answer: Any) -> Any:
    """An answer in NumPy's default dtypes, in 32 bits if the device has no more."""
    if type(answer) is tuple:
        return tuple(map(on_a_narrow_device, answer))
    if not isinstance(answer, Near | np.ndarray | np.generic):
        return answer
    if (dtype := narrowed(answer.dtype)) == answer.dtype:
        return answer
    if not isinstance(answer, Near):
        return cast(answer, dtype)
    coarser = float_limits(dtype).eps / float_limits(answer.dtype).eps
    return answer._replace(dtype=dtype, allowed=answer.allowed * coarser, referee=None)


def out_of_range(operation: str, number: object, dtype: DType | str) -> Raises:
    """The refusal of a Python number that an integer dtype cannot hold."""
    if number != number:
        return Raises(ValueError, f"{operation}: nan cannot be held by {dtype}")
    return Raises(OverflowError, f"{operation}: {number} is out of range for {dtype}")


def bad_index(operation: str, index: int, axis: int, size: int, *, may_wait: bool) -> Raises:
    text = f"{operation}: index {index} is out of range for axis {axis} of size {size}"
    return Raises(IndexError, text, may_wait)
