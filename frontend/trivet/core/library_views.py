"""Basic subscripts by a backend's own `getitem` and `setitem`, which spare trivet all arithmetic.

Whatever they refuse is left to the general way, which also words the errors.
"""

from __future__ import annotations

from typing import Any

from trivet.core import primitives
from trivet.core.bind import active_modes
from trivet.core.op import overrides
from trivet.core.tensor import Tensor, wrap
from trivet.core.views import forget_views, make_view, views_of
from trivet.types.keys import has_ellipsis
from trivet.types.layout import MAX_DIMENSIONS

_NUMBERS = (float, int, bool)


def read(x: Tensor, key: Any) -> Tensor | None:
    """`x[key]`, if the library gives it."""
    kind, above = x._kind, x._view
    base = x if above is None else above.base
    source, getitem = base._data, kind.backend.overrides.get("getitem")
    if not (getitem and x._shape and overrides.are_on and (base is x or above.source is source)):  # type: ignore[union-attr]
        return None
    try:
        data = getitem(x._data, key)
        shape = tuple(data.shape)
    except Exception:
        return None
    if not shape and not has_ellipsis(key):
        is_unseen = base._node is None and not active_modes()
        return wrap(data, shape, kind) if is_unseen else None
    if len(shape) > MAX_DIMENSIONS:
        return None
    if base._views is None:
        views_of(base)
    result = make_view(x, shape, primitives.slice, key)
    result._data, result._view.source = data, source  # type: ignore[union-attr]
    return result


def write(x: Tensor, key: Any, value: Any) -> bool:
    """`x[key] = value`, under the write lock, if it is one value that no mode has to see."""
    kind, above = x._kind, x._view
    base = x if above is None else above.base
    setitem = kind.backend.overrides.get("setitem")
    if not (setitem and x._shape and overrides.are_on) or active_modes():
        return False
    if base._node or base._keepers or (above and above.source is not base._data):
        return False
    try:
        if type(value) is Tensor:
            if value._view is not None:
                view = value._view
                return view.argument is key and view.parent is x and view.source is base._data
            if value._shape or value._kind is not kind or value._node or value._views is not None:
                return False
            array = value._data
        elif type(value) in _NUMBERS:
            array = kind.scalar("setitem", value)
        else:
            return False
        if setitem(x._data, key, array) is NotImplemented:
            return False
    except Exception:
        return False
    if base._views:
        forget_views(base)
    return True
