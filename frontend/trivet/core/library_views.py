"""Reads and writes in a library's own arrays and views, which spare trivet all arithmetic.

Whatever the library refuses, or a mode must see, is left to the general way, which words errors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.core import primitives
from trivet.core.bind import Native, active_modes, plain_array, reraise
from trivet.core.op import OverrideTable
from trivet.core.tensor import Tensor, wrap
from trivet.core.views import forget_views, getitems, make_view
from trivet.core.writes import detached, prepare_write, replace
from trivet.types.keys import has_ellipsis, is_basic
from trivet.types.layout import MAX_DIMENSIONS

Getitem = Callable[[Tensor, Any], Tensor]
Setitem = Callable[[Tensor, Any, Any], None]

_NUMBERS = frozenset({float, int, bool})
_NO_KEY = object()
_SLICE = primitives.slice
_setitems = OverrideTable("setitem")


def reading(general: Getitem) -> Getitem:
    """`__getitem__`, by the library where it can be. An element comes as a scalar."""

    def otherwise(x: Tensor, key: Any) -> Tensor:
        result = general(x, key)
        result._is_scalar = not (result._shape or has_ellipsis(key))
        return result

    def getitem(x: Tensor, key: Any, /) -> Tensor:
        native = getitems[x._kind]
        if native is None or not x._shape:
            return otherwise(x, key)
        if not is_basic(key):
            if (basic := _with_scalars_read(x, key)) is _NO_KEY:
                return otherwise(x, key)
            key = basic
        if x._view is None:
            base = x
            array = source = x._array
        else:
            base, source, array = x._view.base, x._view.source, x._array
            if source is not base._array:
                return otherwise(x, key)
        try:
            data = native(array, key)
            shape = data.shape  # which NotImplemented lacks
        except Exception:
            pass
        else:
            if shape or (type(key) is tuple and len(key) > len(x._shape)):  # or it has a `...`
                if len(shape) <= MAX_DIMENSIONS:
                    return make_view(x, tuple(shape), _SLICE, key, data, source)
            elif base._node is None and not active_modes():
                return wrap(data, (), x._kind, True)
        return otherwise(x, key)

    return getitem


def writing(otherwise: Setitem) -> Setitem:
    """`__setitem__`, by the library for a number or a tensor of the same dtype."""

    def setitem(x: Tensor, key: Any, value: Any, /) -> None:
        kind = x._kind
        native = _setitems[kind]
        if native is None or not x._shape or active_modes():
            return otherwise(x, key, value)
        if type(value) is not Tensor:
            if type(value) not in _NUMBERS:
                return otherwise(x, key, value)
        elif value._view is not None and value._view.parent is x and _is_at(value, x, key):
            return None  # Python ends `x[key] += 1` by assigning the view to itself
        elif value._kind is not kind or (value._shape and _may_be_element(x, key)):
            return otherwise(x, key, value)
        if not is_basic(key):
            if (basic := _with_scalars_read(x, key)) is _NO_KEY:
                return otherwise(x, key, value)
            key = basic
        with kind.device.write_lock:
            if (base := _writable_base(x)) is not None:
                try:
                    if type(value) is Tensor:
                        array = _source_array(value, x)
                    else:
                        array = kind.scalar("setitem", value)
                    if array is not None and native(x._array, key, array) is not NotImplemented:
                        return forget_views(base) if base._views else None
                except Exception:
                    pass
        return otherwise(x, key, value)

    return setitem


def update(x: Tensor, native: Native, operand: Any) -> bool:
    """Let a backend's call in place consume the array of `x`, if no tape must see that.

    The operand is a tensor or the backend's scalar. For a view, the caller holds the write lock.
    """
    if (base := _writable_base(x)) is None:
        return False
    if type(operand) is Tensor:
        operand = x._array if operand is x else _source_array(operand, x)
        if operand is None:
            return False
    try:
        data = native(x._array, operand)
    except Exception as error:
        reraise(error, x.device)
    if data is NotImplemented:
        return False
    if data is not x._array:
        replace(x, wrap(data, x._shape, x._kind))
    elif base._views:
        forget_views(base)
    return True


def _source_array(value: Tensor, target: Tensor) -> Any:
    """The array from which to write `value` to `target`, or None if a tape tracks it."""
    if value._view is None and value._views is None and value is not target:
        return value._array if value._node is None else None  # no other tensor has this memory
    return plain_array(detached(value, target))


def _writable_base(x: Tensor) -> Tensor | None:
    """The base, ready for a write, if the array of `x` is in its memory and no tape tracks it."""
    base = x if x._view is None else x._view.base
    if base._views or base._keepers:
        prepare_write(base)
    if base._node is None and (x._view is None or x._view.source is base._array):
        return base
    return None


def _is_at(part: Tensor, x: Tensor, key: Any) -> bool:
    """Whether this view of `x` is the library's own `x[key]`."""
    view: Any = part._view
    if view.step is not _SLICE or part._array is None:
        return False
    if view.argument is key:
        return True
    key = key if is_basic(key) else _with_scalars_read(x, key)
    return type(key) is type(view.argument) and bool(key == view.argument)


def _may_be_element(x: Tensor, key: Any) -> bool:
    """Libraries disagree on whether one element takes a vector of one."""
    if type(key) is not tuple:
        return type(key) is not slice and key is not ... and len(x._shape) == 1
    for entry in key:
        if type(entry) is slice:
            return False
    return len(key) >= len(x._shape)


def _with_scalars_read(x: Tensor, key: Any) -> Any:
    """A basic key, if ints for its integer scalars make it one, and reading them needs no wait."""
    is_array = type(key) is Tensor and not key._is_scalar
    if is_array or active_modes() or x._kind.backend.defers_index_errors:
        return _NO_KEY
    key = tuple([_as_integer(x, e) for e in key]) if type(key) is tuple else _as_integer(x, key)
    return key if is_basic(key) else _NO_KEY


def _as_integer(x: Tensor, entry: Any) -> Any:
    if type(entry) is Tensor:
        kind = entry._kind
        if entry._is_scalar and kind.dtype.is_integer and kind.device is x._kind.device:
            return primitives.item(entry)
    elif type(entry) is slice:
        return slice(_as_integer(x, entry.start), _as_integer(x, entry.stop), entry.step)
    return entry
