"""Basic subscripts by a backend's own `getitem` and `setitem`, which spare trivet all arithmetic.

Whatever they refuse is left to the general way, which also words the errors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.core import primitives
from trivet.core.bind import active_modes, unwrap
from trivet.core.op import overrides
from trivet.core.tensor import Tensor, wrap
from trivet.core.views import forget_views, make_view, views_of
from trivet.types.keys import has_ellipsis, is_basic
from trivet.types.layout import MAX_DIMENSIONS

Getitem = Callable[[Tensor, Any], Tensor]
Setitem = Callable[[Tensor, Any, Any], None]

_NUMBERS = (float, int, bool)


def reading(general: Getitem) -> Getitem:
    """`__getitem__`, by the library where it can be. An element comes as a scalar."""

    def otherwise(x: Tensor, key: Any) -> Tensor:
        result = general(x, key)
        result._is_scalar = not (result._shape or has_ellipsis(key))
        return result

    def getitem(x: Tensor, key: Any, /) -> Tensor:
        kind, above, is_integers = x._kind, x._view, True
        for entry in key if type(key) is tuple else (key,):
            if type(entry) is not int:
                if not is_basic(key):
                    return otherwise(x, key)
                is_integers = False
                break
        base = x if above is None else above.base
        source = base._array
        is_current = above is None or above.source is source
        native = kind.backend.overrides.get("getitem")
        if not (native and is_current and x._shape and overrides.are_on):
            return otherwise(x, key)
        try:
            data = native(x._array, key)
            shape = data.shape  # which NotImplemented lacks
        except Exception:
            shape = None
        if shape is None:
            return otherwise(x, key)
        if not shape and (is_integers or not has_ellipsis(key)):
            if base._node is None and not active_modes():
                return wrap(data, (), kind, True)
            return otherwise(x, key)
        views = views_of(base) if base._views is None else base._views
        if views.has_moved or len(shape) > MAX_DIMENSIONS:
            return otherwise(x, key)
        result = make_view(x, tuple(shape), primitives.slice, key)
        result._array, result._view.source = data, source  # type: ignore[union-attr]
        return result

    return getitem


def writing(otherwise: Setitem) -> Setitem:
    """`__setitem__`, by the library for a value of the same dtype that no mode or tape must see."""

    def setitem(x: Tensor, key: Any, value: Any, /) -> None:
        kind, above = x._kind, x._view
        base = x if above is None else above.base
        native = kind.backend.overrides.get("setitem")
        if not (native and x._shape and overrides.are_on) or active_modes():
            return otherwise(x, key, value)
        entries = key if type(key) is tuple else (key,)
        for entry in entries:
            if type(entry) is not int:
                if not is_basic(key):
                    return otherwise(x, key, value)
                break
        if not (is_tensor := type(value) is Tensor):
            is_plain = type(value) in _NUMBERS
        else:
            view = value._view
            if view and view.source is base._array:
                if view.parent is x and type(view.argument) is type(key) and view.argument == key:
                    return None  # Python ends `x[key] += 1` by assigning the view to itself
                value, view = primitives.copy(value), None  # as `detached` would
            own = value if view is None else view.base
            is_plain = (
                value._kind is kind
                and own is not base
                and own._node is None
                and (own._views is None or not own._views.is_shared)
            )
            if value._shape and len(entries) >= len(x._shape):
                is_plain &= slice in map(type, entries)  # libraries disagree on one element
        with kind.device.write_lock:
            is_current = above is None or above.source is base._array
            if is_plain and is_current and base._node is None and not base._keepers:
                if base._views:  # as `prepare_write` does
                    forget_views(base)
                try:
                    if not is_tensor:
                        array = kind.scalar("setitem", value)
                    else:
                        array = value._array if view is None else unwrap(value)
                    is_written = native(x._array, key, array) is not NotImplemented
                except Exception:
                    is_written = False
                if is_written:
                    return forget_views(base) if base._views else None
        return otherwise(x, key, value)

    return setitem
