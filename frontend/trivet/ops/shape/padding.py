"""Padding."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar, get_args

import numpy as np

from trivet.core import primitives
from trivet.core.op import composite
from trivet.core.tensor import Tensor
from trivet.core.tracking import TrackedExportError, refuse_tracked
from trivet.ops.checks.arguments import (
    as_axis,
    as_int,
    as_number,
    check_real,
    check_same_device,
    check_tensor,
    possible_shape,
    show,
)
from trivet.ops.elementwise.arithmetic import maximum, minimum
from trivet.ops.indexing.indices import counting_kind, pick
from trivet.ops.shape.manipulation import resized, swapaxes
from trivet.ops.shape.padding_borders import STATISTICS, Border, odd_reflection, ramp
from trivet.types.device import Kind
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Shape
from trivet.types.scalars import Scalar, exact_scalar

__all__ = ["pad"]

T = TypeVar("T")
Mode = Literal[
    "constant", "edge", "reflect", "symmetric", "wrap",
    "linear_ramp", "maximum", "mean", "median", "minimum", "empty",
]  # fmt: skip
Pairs = tuple[tuple[T, T], ...]

_MODES = get_args(Mode)


def pad(
    x: Tensor,
    /,
    pad_width: int | Sequence[Any] | Mapping[int, Any],
    mode: Mode = "constant",
    **options: Any,
) -> Tensor:
    """Extend each axis at both ends, with NumPy's arguments.

    `pad_width` is one width, one `(before, after)`, a pair for each axis, or a dictionary by axis.
    Mode "constant" fills with the option `constant_values` (0), a value or pairs of them; "edge"
    repeats the last element; "reflect" mirrors about it, and "symmetric" just beyond it; "wrap"
    goes on from the other end. The two that mirror also turn upside down with `reflect_type="odd"`.
    "linear_ramp" goes straight to `end_values` (0). "maximum", "mean", "median" and "minimum" are
    of the `stat_length` (all) nearest elements. "empty" promises no values.

    >>> tv.pad(tv.asarray([1, 2, 3]), (2, 1), "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    """
    check_tensor("pad", x)
    if not isinstance(mode, str) or mode not in _MODES:
        listed = ", ".join(map(repr, _MODES))
        raise TrivetValueError(f"pad: mode must be one of {listed}, got {show(mode)}")
    widths = _as_widths(pad_width, len(x._shape))
    border, values = _take_options(x, mode, options)
    for name, value in options.items():
        raise TrivetValueError(f"pad: mode {mode!r} does not take {name}={show(value)}")
    possible_shape("pad", _padded_type(x, widths)[0])
    if not any(map(any, widths)):
        return primitives.copy(x)
    mode = "constant" if mode == "empty" else mode
    for axis, size in enumerate(x._shape):
        if mode != "constant" and size == 0 and any(widths[axis]):
            raise TrivetValueError(
                f"pad: axis {axis} of shape {x.shape} is empty, so mode {mode!r} cannot extend it"
            )
    return _pad(x, widths, mode, values) if border is None else _bordered(x, widths, border, values)


def _take_options(
    x: Tensor, mode: Mode, options: dict[str, Any]
) -> tuple[Border | None, Pairs[Any]]:
    """What computes a mode's new values, if anything does, and its option for each end."""
    if mode in ("constant", "empty", "linear_ramp"):
        name = "end_values" if mode == "linear_ramp" else "constant_values"
        given = 0 if mode == "empty" else options.pop(name, 0)
        values = _as_pairs(name, given, x.ndim, lambda value: _as_value(value, x))
        return ramp if mode == "linear_ramp" else None, values
    if mode in STATISTICS:
        if mode != "mean":
            check_real("pad", x)
        lengths = _as_pairs("stat_length", options.pop("stat_length", None), x.ndim, _as_length)
        return STATISTICS[mode], lengths
    reflections = ("even",) if x.dtype.is_bool else ("even", "odd")
    chosen = options.get("reflect_type")
    is_given = (
        mode in ("reflect", "symmetric") and isinstance(chosen, str) and chosen in reflections
    )
    if is_given and options.pop("reflect_type") == "odd":
        return odd_reflection, ((mode == "reflect",) * 2,) * x.ndim
    return None, ()


def _as_length(given: object) -> int | None:
    length = None if given is None else as_int("pad", given, "stat_length")
    if length is not None and length < 1:
        raise TrivetValueError(f"pad: stat_length must be positive, got {length}")
    return length


def _bordered(x: Tensor, widths: Pairs[int], border: Border, options: Pairs[Any]) -> Tensor:
    # The borders are written into one copy, where joining them would make a copy for each axis.
    result = _pad(x, widths, "constant", ((exact_scalar("pad", 0, x.dtype),) * 2,) * x.ndim)
    inner = [slice(before, before + size) for (before, _), size in zip(widths, x._shape)]
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, options)):
        padded = swapaxes(result[(..., *inner[axis + 1 :])], 0, axis)
        rows = padded[inner[axis]]
        start = border(rows, before, first) if before else None
        if after:
            is_alike = border in STATISTICS.values() and first is None and last is None
            end = start[:1] if start is not None and is_alike else border(rows[::-1], after, last)
            padded[-after:] = end[::-1]
        if start is not None:
            padded[:before] = start
    return result


def _as_widths(given: Any, ndim: int) -> Pairs[int]:
    if not isinstance(given, dict):
        return _as_pairs("pad_width", given, ndim, _as_width)
    widths = [(0, 0)] * ndim
    for axis, pair in given.items():
        (widths[as_axis("pad", axis, ndim)],) = _as_pairs("pad_width", pair, 1, _as_width)
    return tuple(widths)


def _as_width(given: object) -> int:
    width = as_int("pad", given, "a width")
    if width < 0:
        raise TrivetValueError(f"pad: a width cannot be negative, got {width}")
    return width


def _as_value(given: Any, x: Tensor) -> Scalar:
    if isinstance(given, Tensor):
        check_same_device("pad", x, given)
    if isinstance(given, Tensor | np.ndarray | np.generic) and given.ndim == 0:
        refuse_tracked("pad", given)
        given = given.item()
    number = complex(given) if isinstance(given, complex) else as_number("pad", given, "a value")
    return exact_scalar("pad", number, x.dtype)


def _as_pairs(name: str, given: Any, ndim: int, check: Callable[[Any], T]) -> Pairs[T]:
    if isinstance(given, int | float) or (isinstance(given, Tensor) and not given.ndim):
        return ((check(given),) * 2,) * ndim
    try:
        pairs = np.empty((ndim, 2), object)
        pairs[...] = np.array(given, object)
    except ValueError:
        raise TrivetValueError(
            f"pad: {name} must be one value, one pair, or a pair for each of {ndim} axes"
        ) from None
    except TrackedExportError:
        raise TrivetTypeError(
            f"pad: a gradient cannot follow {name}; pass stop_gradient of it"
        ) from None
    return tuple([(check(before), check(after)) for before, after in pairs.tolist()])


def _padded_type(x: Tensor, widths: Pairs[int], *_: object) -> tuple[Shape, Kind]:
    return tuple([size + sum(pair) for size, pair in zip(x._shape, widths)]), x._kind


@composite(_padded_type)
def _pad(x: Tensor, widths: Pairs[int], mode: Mode, values: Pairs[Scalar]) -> Tensor:
    """With a pair of widths and of "constant" values for each axis. No `mode` computes a border."""
    for axis, pair in enumerate(widths):
        if not any(pair):
            continue
        if mode == "constant":
            before, after = [
                primitives.full(resized(x._shape, axis, width), value, x._kind)
                for width, value in zip(pair, values[axis])
            ]
            x = primitives.concat([before, x, after], axis)
        else:
            size = x._shape[axis]
            length = size + sum(pair)
            offsets = primitives.iota(length, counting_kind(x, length)) - pair[0]
            x = pick(x, _folded(offsets, size, mode), axis)
    return x


def _folded(offsets: Tensor, size: int, mode: Mode) -> Tensor:
    """The positions in `range(size)` that any offsets from the first element stand for."""
    if mode == "edge" or size == 1:
        return minimum(maximum(offsets, 0), size - 1)
    if mode == "wrap":
        return offsets % size
    period, mirror = (2 * size - 2,) * 2 if mode == "reflect" else (2 * size, 2 * size - 1)
    phase = offsets % period
    return minimum(phase, mirror - phase)
