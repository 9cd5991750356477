"""Copies that have more or fewer elements."""

from __future__ import annotations

from typing import Any

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.numpy._arguments import axis_of, integer, integers, one_of
from trivet.numpy._calls import ArrayLike, function, tensor, users
from trivet.numpy._indexing import flatnonzero
from trivet.numpy._shapes import along, flat_or_along, with_ndim
from trivet.types.errors import TrivetIndexError, TrivetTypeError, TrivetValueError
from trivet.types.layout import other_axes

__all__ = ["delete", "insert", "packbits", "pad", "trim_zeros", "unpackbits"]


def _places(obj: Any, size: int) -> Tensor:
    """Integers or bools, from those or from a slice of an axis of this size."""
    if isinstance(obj, slice):
        return tv.arange(*obj.indices(size))
    places = tensor(obj)
    if places.dtype.is_inexact and (places.size or hasattr(obj, "dtype")):
        raise TrivetIndexError(f"positions must be integers or bools, got {places.dtype}")
    return places if places.dtype.is_bool else tensor(places, int)


def _from_front(position: int, size: int, last: int) -> int:
    if not -size <= position <= last:
        raise TrivetIndexError(f"index {position} is out of range for an axis of size {size}")
    return position + size if position < 0 else position


def _spliced(x: Tensor, axis: int, start: int, stop: int, *new: Tensor) -> Tensor:
    """A copy with `new` in place of a run of slices."""
    before, after = x[along(axis, slice(start))], x[along(axis, slice(stop, None))]
    return tv.concat([before, *new, after], axis=axis)


@function
def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Tensor:
    """A copy without these slices along `axis`, or without these elements."""
    x, axis = flat_or_along(arr, axis)
    size = x.shape[axis]
    if type(obj) is int:
        start = _from_front(obj, size, size - 1)
        return _spliced(x, axis, start, start + 1)
    if isinstance(obj, slice) and (run := range(size)[obj]).step == 1:
        return _spliced(x, axis, run.start, run.start + len(run))
    key = obj if isinstance(obj, slice) else _places(obj, size)
    if isinstance(key, Tensor) and key.dtype.is_bool and key.shape != (size,):
        raise TrivetValueError(f"a mask must have shape ({size},), got {key.shape}")
    keep = tv.ones(size, dtype=bool)
    keep[key] = False
    return x[along(axis, keep)]


@function
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Tensor:
    """A copy with `values` before these positions along `axis`."""
    x, axis = flat_or_along(arr, axis)
    size, new = x.shape[axis], tensor(values, x.dtype)
    places = _places(obj, size)
    if places.ndim > 1 or (places.dtype.is_bool and not places.ndim):
        raise TrivetValueError(f"needs one position or a vector of them, got shape {places.shape}")
    places = flatnonzero(places) if places.dtype.is_bool else places
    shape = list(x.shape)
    if places.size == 1:
        start = _from_front(places.item(), size, size)
        new = (
            with_ndim(new, x.ndim) if places.ndim else tv.moveaxis(with_ndim(new, x.ndim), 0, axis)
        )
        shape[axis] = new.shape[axis]
        return _spliced(x, axis, start, start, tv.broadcast_to(new, shape))
    for extreme in (tv.min(places), tv.max(places)) if places.size else ():
        _from_front(int(extreme), size, size)
    # Each new slice moves up by the number of new ones that come before it.
    places = tv.where(places < 0, places + size, places)
    places[tv.argsort(places)] += tv.arange(places.size)
    shape[axis] += places.size
    result, is_old = tv.empty(shape, dtype=x.dtype), tv.ones(shape[axis], dtype=bool)
    is_old[places] = False
    result[along(axis, places)] = new
    result[along(axis, is_old)] = x
    return result


@function
def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Any = None) -> Any:
    """A view without the slices of zeros at the front and at the back. A list stays a list."""
    x = tensor(filt)
    ends = one_of(str(trim).lower(), "trim", ("fb", "bf", "f", "b"))
    given = range(x.ndim) if axis is None else integers(axis, "axis")
    box, is_set = [slice(None)] * x.ndim, tensor(x, bool)
    for one in [axis_of(one, x.ndim) for one in given]:
        used = tv.any(is_set, axis=other_axes((one,), x.ndim))
        start = int(tv.argmax(used)) if used.size and "f" in ends else 0
        stop = used.size - (int(tv.argmax(used[::-1])) if used.size and "b" in ends else 0)
        box[one] = slice(start, stop) if tv.any(used) else slice(0)
    return filt[box[0]] if isinstance(filt, list | tuple) and x.ndim == 1 else x[(*box, ...)]


@function
def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Tensor:
    """Extend each axis at both ends. A function as `mode` is called for every line."""
    x = tensor(array)
    if not callable(mode):
        return tv.pad(x, pad_width, mode, **kwargs)
    result = tv.pad(x, pad_width)
    if isinstance(pad_width, dict):
        by_axis = {axis_of(axis, x.ndim): widths for axis, widths in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(x.ndim)]
    for axis, widths in enumerate(np.broadcast_to(pad_width, (x.ndim, 2)).tolist()):
        lines = tv.moveaxis(result, axis, -1)
        for index in np.ndindex(lines.shape[:-1]):
            users(mode)(lines[index], tuple(widths), axis, kwargs)
    return result


def _bit_values(bitorder: str) -> Tensor:
    values = [1 << bit for bit in range(8)]
    is_big = one_of(bitorder, "bitorder", ("big", "little")) == "big"
    return tv.asarray(values[::-1] if is_big else values, dtype=tv.uint8)


@function
def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Tensor:
    """Each eight truth values along `axis` as the bits of a byte."""
    x, axis = flat_or_along(with_ndim(tensor(a), 1), axis)
    if x.dtype.is_inexact:
        raise TrivetTypeError(f"needs integers or bools, got {x.dtype}")
    bits = tensor(x, bool)
    if missing := -x.shape[axis] % 8:
        bits = tv.pad(bits, {axis: (0, missing)})
    values = _bit_values(bitorder)
    packed = bits[along(axis, slice(0, None, 8))] * values[0]
    for bit in range(1, 8):
        packed |= bits[along(axis, slice(bit, None, 8))] * values[bit]
    return packed


@function
def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Tensor:
    """The bits of each byte along `axis`, cut or padded to `count`."""
    x, axis = flat_or_along(with_ndim(tensor(a), 1), axis)
    if x.dtype is not tv.uint8:
        raise TrivetTypeError(f"needs uint8, got {x.dtype}")
    table = tensor(tv.arange(256, dtype=tv.uint8)[:, None] & _bit_values(bitorder) != 0, tv.uint8)
    size = 8 * x.shape[axis]
    bits = tv.moveaxis(tv.take(table, x, axis=0), -1, axis + 1)
    bits = tv.reshape(bits, (*x.shape[:axis], size, *x.shape[axis + 1 :]))
    count = size if count is None else integer(count, "count")
    if count < -size:
        raise TrivetValueError(f"cannot drop {-count} of {size} bits")
    return (
        tv.pad(bits, {axis: (0, count - size)}) if count > size else bits[along(axis, slice(count))]
    )
