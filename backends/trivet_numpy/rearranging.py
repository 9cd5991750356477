"""Native calls for rearrangements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import Axes, Scalar

Array = Any


def _roll(x: Array, shifts: tuple[int, ...], axes: Axes) -> Array:
    if len(axes) > 1:
        return np.roll(x, shifts, axes)
    (axis,), (shift,) = axes, shifts
    before, cut = (slice(None),) * axis, x.shape[axis] - shift
    return np.concatenate((x[*before, cut:], x[*before, :cut]), axis)


def _pad(
    x: Array, widths: tuple[tuple[int, int], ...], mode: Any, values: tuple[tuple[Scalar, ...], ...]
) -> Array:
    if mode == "constant":
        return np.pad(x, widths, constant_values=np.array(values, x.dtype))
    # Beyond one whole copy, NumPy pads piece by piece and need not keep the period.
    is_short = all(max(pair) < size for pair, size in zip(widths, x.shape))
    return np.pad(x, widths, mode) if is_short else NotImplemented


OVERRIDES: dict[str, Callable[..., Any]] = {
    "pad": _pad,
    "repeat": lambda x, counts, axis, total: x.repeat(counts, axis),
    "roll": _roll,
    "tile": lambda x, counts, shape: np.tile(x, counts),
}
