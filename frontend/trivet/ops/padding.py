"""Padding."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar, get_args

import numpy as np

from trivet.core import primitives
from trivet.core.device import Kind
from trivet.core.dispatch import composite
from trivet.core.errors import TrivetValueError
from trivet.core.layout import Shape
from trivet.core.scalars import Scalar, exact_scalar
from trivet.core.tensor import Tensor
from trivet.ops.arguments import as_axis, as_int, as_number, check_tensor, possible_shape
from trivet.ops.arithmetic import maximum, minimum
from trivet.ops.indices import counting_kind, pick
from trivet.ops.manipulation import resized

__all__ = ["pad"]

T = TypeVar("T")
Mode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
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
    goes on from the other end.

    >>> tv.pad(tv.asarray([1, 2, 3]), (2, 1), "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    """
    check_tensor("pad", x)
    if not isinstance(mode, str) or mode not in _MODES:
        listed = ", ".join(map(repr, _MODES))
        raise TrivetValueError(f"pad: mode must be one of {listed}, got {mode!r}")
    widths = _as_widths(pad_width, len(x._shape))
    values: Pairs[Scalar] = ()
    if mode == "constant":
        given = options.pop("constant_values", 0)
        values = _as_pairs("constant_values", given, len(widths), lambda v: _as_value(v, x))
    elif mode in ("reflect", "symmetric") and str(options.get("reflect_type")) == "even":
        del options["reflect_type"]
    for name, value in options.items():
        raise TrivetValueError(f"pad: mode {mode!r} does not take {name}={value!r}")
    possible_shape("pad", _padded_type(x, widths)[0])
    if not any(map(any, widths)):
        return primitives.copy(x)
    for axis, size in enumerate(x._shape):
        if mode != "constant" and size == 0 and any(widths[axis]):
            raise TrivetValueError(
                f"pad: axis {axis} of shape {x.shape} is empty, so mode {mode!r} cannot extend it"
            )
    return _pad(x, widths, mode, values)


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
    if isinstance(given, Tensor | np.ndarray | np.generic) and given.ndim == 0:
        given = given.item()
    number = complex(given) if isinstance(given, complex) else as_number("pad", given, "a value")
    return exact_scalar("pad", number, x.dtype)


def _as_pairs(name: str, given: Any, ndim: int, check: Callable[[Any], T]) -> Pairs[T]:
    if isinstance(given, int | float):
        return ((check(given),) * 2,) * ndim
    try:
        pairs = np.empty((ndim, 2), object)
        pairs[...] = np.array(given, object)
    except ValueError:
        raise TrivetValueError(
            f"pad: {name} must be one value, one pair, or a pair for each of {ndim} axes"
        ) from None
    return tuple([(check(before), check(after)) for before, after in pairs.tolist()])


def _padded_type(x: Tensor, widths: Pairs[int], *_: object) -> tuple[Shape, Kind]:
    return tuple([size + sum(pair) for size, pair in zip(x._shape, widths)]), x._kind


@composite(_padded_type)
def _pad(x: Tensor, widths: Pairs[int], mode: Mode, values: Pairs[Scalar]) -> Tensor:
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
