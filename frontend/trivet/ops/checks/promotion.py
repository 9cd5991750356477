"""The common dtype of several operands."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from trivet.types import dtypes
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.scalars import Scalar


def promote_all(given: Iterable[DType], numbers: Iterable[Scalar], device: Device) -> DType:
    """A Python number counts only where it is of a higher kind than the dtypes."""
    # Floats first: int8 and uint8 each fit float16, but their common int16 does not.
    ordered = sorted(given, key=lambda dtype: not dtype.is_inexact)
    dtype = functools.reduce(dtypes.promote, ordered, dtypes.bool)
    for number in numbers:
        if isinstance(number, complex) and dtype.is_inexact:
            dtype = dtypes.complex_for(dtype)
        elif not dtype.is_inexact:
            own = device.scalar_dtype(number)
            dtype = own if own.is_inexact or dtype.is_bool else dtype
    return device.narrow(dtype)
