"""Checks of the numbers that optimizers and schedules take."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_number, describe, show
from trivet.ops.creation.conversion import astype
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError

Schedule = Callable[[Tensor], Tensor | float]
"""The learning rate, given the number of steps before this one as a 0-d float tensor."""
Rate = float | Tensor | Schedule


def as_setting(operation: str, value: Any, name: str, below: float = math.inf) -> float:
    """A number that is not negative."""
    # Converting a float would hide from `compile` that it may change.
    number = value if value.__class__ is float else as_number(operation, value, name)
    if not 0 <= number < below:
        limit = "finite" if below == math.inf else f"less than {below}"
        raise TrivetValueError(
            f"{operation}: {name} must be 0 or more and {limit}, got {show(number)}"
        )
    return number


def as_rate(operation: str, value: Any, name: str) -> float | Tensor:
    """A tensor's value is not checked, since that would mean a wait for it."""
    if type(value) is not Tensor:
        return as_setting(operation, value, name)
    if value.ndim or not value.dtype.is_float:
        raise TrivetTypeError(
            f"{operation}: {name} must be a number or a 0-d float tensor, got {describe(value)}"
        )
    return value


def as_rate_or_schedule(operation: str, value: Any, name: str) -> Rate:
    return value if callable(value) else as_rate(operation, value, name)


def rate_at(operation: str, rate: Rate, step: Tensor) -> float | Tensor:
    """The rate as a number, or as a tensor of the dtype and device of `step`."""
    value = as_rate(operation, rate(step), "the schedule's result") if callable(rate) else rate
    return rate_as(value, step.dtype, step.device)


def rate_as(rate: float | Tensor, dtype: DType, device: Device | None = None) -> float | Tensor:
    """A number stays one, since it takes the dtype of the tensor that it meets."""
    return astype(rate, dtype, copy=False, device=device) if isinstance(rate, Tensor) else rate
