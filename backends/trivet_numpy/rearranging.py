"""Native calls for rearrangements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import Axes, Scalar
from trivet_numpy.probes import greatest_as_unsigned

Array = Any


def _roll(x: Array, shifts: tuple[int, ...], axes: Axes) -> Array:
    if len(axes) > 1:
        return np.roll(x, shifts, axes)
    (axis,), (shift,) = axes, shifts
    before, cut = (slice(None),) * axis, x.shape[axis] - shift
    return np.concatenate((x[*before, cut:], x[*before, :cut]), axis)


def _pad_with(
    x: Array, widths: tuple[tuple[int, int], ...], values: tuple[tuple[Scalar, ...], ...]
) -> Array:
    """NumPy's own spends ten microseconds on its arguments."""
    inner = [slice(before, before + size) for (before, _), size in zip(widths, x.shape)]
    shape = [run.stop + after for run, (_, after) in zip(inner, widths)]
    result = np.empty(shape, x.dtype, "F" if x.flags.fnc else "C")
    result[tuple(inner)] = x
    for axis, (run, (first, last)) in enumerate(zip(inner, values)):
        leading = (slice(None),) * axis
        result[*leading, : run.start], result[*leading, run.stop :] = first, last
    return result


def _pad(
    x: Array, widths: tuple[tuple[int, int], ...], mode: Any, values: tuple[tuple[Scalar, ...], ...]
) -> Array:
    if mode == "constant":
        return _pad_with(x, widths, values)
    # Beyond one whole copy, NumPy pads piece by piece and need not keep the period.
    is_short = all(max(pair) < size for pair, size in zip(widths, x.shape))
    return np.pad(x, widths, mode) if is_short else NotImplemented


def is_plain_repeat(counts: Array, size: int) -> bool:
    """Whether int64 counts can repeat `size` elements, and give some."""
    return 0 < greatest_as_unsigned(counts) * size < 2**48


def _counted_repeat(x: Array, counts: Array, axis: int) -> Any:
    if counts.dtype != np.int64 or not is_plain_repeat(counts, x.size):
        return NotImplemented
    result = x.repeat(counts, axis)
    return result.shape[axis], result


OVERRIDES: dict[str, Callable[..., Any]] = {
    "counted_repeat": _counted_repeat,
    "pad": _pad,
    "repeat": lambda x, counts, axis, total: x.repeat(counts, axis),
    "roll": _roll,
    "tile": lambda x, counts, shape: np.tile(x, counts),
}
