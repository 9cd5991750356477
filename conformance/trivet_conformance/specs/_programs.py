"""Parts of scenarios that several families use."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.oracle import FLOAT32, Shape
from trivet_conformance.spec import Example, scenario

# Added one at a time, this many float32 tenths are off by 3 parts in 1000.
TENTHS = 300_000
SUM_OF_TENTHS = tolerances.long_sum(TENTHS * float(np.float32(0.1)), FLOAT32)


def stored(shape: int | Shape, value: float, dtype: str = "float32") -> tv.Tensor:
    """A constant in memory, which no backend can fold away."""
    return tv.asarray(np.full(shape, value, dtype), dtype=dtype)


def repeatable(function: Callable[[tv.Tensor], tv.Tensor], shape: int | Shape) -> Example:
    """Runs on the same random floats give the same bits."""

    def gives_one_result() -> bool:
        values = np.random.default_rng(0).standard_normal(shape, np.float32)
        return len({function(tv.asarray(values)).numpy().tobytes() for _ in range(3)}) == 1

    return scenario(gives_one_result, True)


def twin_device() -> tv.Device:
    """Another device, even on a machine that has only one."""
    device = tv.get_backend()
    return tv.Device("twin", device.name, device.backend)


class Foreign:
    """A tensor's memory, as another library would offer it."""

    def __init__(self, x: tv.Tensor) -> None:
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__
