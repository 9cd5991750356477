"""Learning rates as functions of the step. They are tensor work, so a step never waits for one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from trivet.core.tensor import Tensor
from trivet.ops.capabilities import inexact_dtype
from trivet.ops.checks.arguments import as_int, as_number
from trivet.ops.creation.conversion import asarray
from trivet.ops.elementwise.arithmetic import maximum, minimum
from trivet.ops.elementwise.trigonometry import sin
from trivet.optim.settings import Rate, as_rate_or_schedule, as_setting, rate_at
from trivet.types.errors import TrivetValueError


def cosine(peak: float, steps: int, *, end: float = 0.0) -> Callable[[Tensor | int], Tensor]:
    """A rate that falls from `peak` to `end` along half a cosine in `steps` steps, and stays there.

    >>> schedule = tv.optim.cosine(0.4, 100, end=0.2)
    >>> [round(schedule(step).item(), 6) for step in (0, 50, 100, 150)]
    [0.4, 0.3, 0.2, 0.2]
    """
    peak, end = as_setting("cosine", peak, "peak"), as_setting("cosine", end, "end")
    return functools.partial(_cosine, peak, _as_steps("cosine", steps, 1), end)


def _cosine(peak: float, steps: int, end: float, step: Tensor | int) -> Tensor:
    # Unlike 1 + cos(x), the square of a sine keeps its digits as it nears zero.
    sine = sin(maximum(steps - _as_float("cosine", step), 0) * (math.pi / 2 / steps))
    return end + (peak - end) * (sine * sine)


def warm_up(rate: Rate, steps: int) -> Callable[[Tensor | int], Tensor]:
    """A rate that rises to `rate` in `steps` equal steps. If that is a schedule, it then begins.

    >>> schedule = tv.optim.warm_up(tv.optim.cosine(1.0, 2), 4)
    >>> [round(schedule(step).item(), 6) for step in range(7)]
    [0.25, 0.5, 0.75, 1.0, 1.0, 0.5, 0.0]
    """
    checked = as_rate_or_schedule("warm_up", rate, "rate")
    return functools.partial(_warm_up, checked, _as_steps("warm_up", steps, 0))


def _warm_up(rate: Rate, steps: int, step: Tensor | int) -> Tensor:
    step = _as_float("warm_up", step)
    share = minimum((step + 1) / max(steps, 1), 1)
    return share * rate_at("warm_up", rate, maximum(step - steps, 0))


def _as_steps(operation: str, value: object, least: int) -> int:
    if (steps := as_int(operation, value, "steps")) < least:
        raise TrivetValueError(f"{operation}: steps must be {least} or more, got {steps}")
    return steps


def _as_float(operation: str, step: Tensor | int) -> Tensor:
    count = step if type(step) is Tensor else asarray(as_number(operation, step, "step"))
    return asarray(count, dtype=inexact_dtype(count))
