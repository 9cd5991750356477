"""Views and writes, for every backend.

A view is a layout over its base in logical row-major order, whatever order the backend's memory
has. A write gives the base a new value, and its views forget theirs and derive them anew when next
read. So backends need no aliasing of their own.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any

from trivet.core import primitives
from trivet.core.device import Kind
from trivet.core.dispatch import apply_to, call, find_override, reraise
from trivet.core.errors import TrivetValueError
from trivet.core.layout import (
    WHOLE,
    Axes,
    Box,
    Layout,
    Shape,
    common_shape,
    find_window,
    inverse,
    reorder,
    row_major,
)
from trivet.core.primitives import Checks, Reduce
from trivet.core.profiling import active_profiles
from trivet.core.tape import Trace, open_tapes, value_of
from trivet.core.tensor import Tensor, unwrap, wrap
from trivet.core.tracing import active_tracer


class Views(set["weakref.ref[View]"]):
    """The views of one base that a write must make forget their values."""

    is_shared = False
    """Whether another library has the base's memory. Then no view remembers its value, and every
    write must land in that memory."""


class View:
    """What ties a view to its base."""

    __slots__ = ("__weakref__", "base", "layout", "step", "value", "writable")

    def __init__(self, base: Tensor, layout: Layout, writable: bool) -> None:
        self.base = base
        self.layout = layout
        self.writable = writable
        self.value: Tensor | None = None
        # A parent's value and the one primitive from it, which is quicker than deriving.
        self.step: tuple[Tensor, str, object] | None = None

    def current(self) -> Tensor:
        if tracer := active_tracer.get():
            tracer.review(self)
        value = self.value
        if value is None:
            if step := self.step:
                parent, primitive, argument = step
                value = apply_to(primitive, self.layout.shape, parent._kind, parent, argument)
            else:
                value = _derive(self.base, self.layout)
            if self.follow_writes():
                self.value, self.step = value, None
        return value

    def is_at_hand(self, primitive: str) -> bool:
        """Whether a further view should start from this one's value, rather than from the base."""
        if self.step is None:
            return self.value is not None
        is_reversed = min(self.layout.strides, default=0) < 0
        may_copy = self.step[1] in ("reshape", "broadcast") or is_reversed
        # A trace that starts from the base would hold only for this place in it.
        return not (may_copy and primitive == "slice") or active_tracer.get() is not None

    def follow_writes(self) -> bool:
        """Ask to be told of the base's next write; False if that cannot be promised."""
        views = self.base._views
        if views is None:
            views = self.base._views = Views()
        views.add(weakref.ref(self, views.discard))
        return not views.is_shared


def base_of(x: Tensor) -> Tensor:
    return x if x._view is None else x._view.base


def layout_of(x: Tensor) -> Layout:
    return row_major(x._shape) if x._view is None else x._view.layout


def is_shared(x: Tensor) -> bool:
    views = base_of(x)._views
    return views is not None and views.is_shared


def mark_shared(base: Tensor) -> None:
    """From now on another library may read or write the base's memory at any time."""
    prepare_write(base)
    _forget_views(base)
    base._data = base._kind.backend.pin(base._data)
    base._views = Views()
    base._views.is_shared = True


def _forget_views(base: Tensor) -> None:
    views = base._views
    while views:
        if view := views.pop()():
            view.value = view.step = None


def _view(x: Tensor, layout: Layout, primitive: str, argument: object) -> Tensor:
    """The value is made on first use: a library may copy for it, and a write needs none."""
    parent = x._view
    if parent is None:
        view = View(x, layout, True)
        view.step = x, primitive, argument  # which no write outdates
    else:
        view = View(parent.base, layout, parent.writable)
        if parent.is_at_hand(primitive) and view.follow_writes():
            view.step = parent.current(), primitive, argument
    result = wrap(None, layout.shape, x._kind)
    result._view = view
    return result


def view_of(base: Tensor, layout: Layout, kind: Kind, writable: bool) -> Tensor:
    result = wrap(None, layout.shape, kind)
    result._view = View(base, layout, writable)
    return result


def sliced(x: Tensor, box: Box, layout: Layout | None = None) -> Tensor:
    """`x[box]`, whose layout the caller may know already."""
    return _view(x, layout or layout_of(x).sliced(box), "slice", box)


def permuted(x: Tensor, axes: Axes) -> Tensor:
    return _view(x, layout_of(x).permuted(axes), "permute", axes)


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    result = _view(x, layout_of(x).broadcast(shape), "broadcast", shape)
    assert result._view is not None
    result._view.writable = False
    return result


def reshaped(x: Tensor, shape: Shape) -> Tensor | None:
    """A view of `x` with this shape, where NumPy would give one."""
    layout = layout_of(x).reshaped(shape)
    return None if layout is None else _view(x, layout, "reshape", shape)


def with_unit_axes(x: Tensor, shape: Shape) -> Tensor:
    """A view of `x` whose shape differs only by axes of size 1."""
    view = reshaped(x, shape)
    assert view is not None
    return view


def padded(x: Tensor, ndim: int) -> Tensor:
    """`x` with leading axes of size 1 up to `ndim`."""
    missing = ndim - len(x._shape)
    return with_unit_axes(x, (1,) * missing + x._shape) if missing else x


def _derive(base: Tensor, layout: Layout) -> Tensor:
    if 0 in layout.shape:
        return primitives.zeros(layout.shape, base._kind)
    window = find_window(base._shape, layout)
    if window is None:
        value = primitives.gather(_flat(base), [_flat_positions(base, layout)], 0, (None,))
    else:
        value = primitives.slice(primitives.reshape(base, window.frame), window.box)
        value = primitives.permute(value, window.axes)
    unstretched = tuple(n if stride else 1 for n, stride in zip(layout.shape, layout.strides))
    return primitives.broadcast(primitives.reshape(value, unstretched), layout.shape)


def _flat(x: Tensor) -> Tensor:
    return x if len(x._shape) == 1 else primitives.reshape(x, (x.size,))


def _flat_positions(base: Tensor, layout: Layout) -> Tensor:
    kind = primitives.index_kind(base)
    flat = primitives.full((), layout.offset, kind)
    for axis, stride in enumerate(layout.strides):
        if stride:
            flat = flat + primitives.positions(layout.shape, axis, kind) * stride
    return _flat(flat)


def check_writable(operation: str, x: Tensor) -> None:
    if x._view is not None and not x._view.writable:
        raise TrivetValueError(f"{operation}: a broadcast view is read-only; write to a copy()")


def _set(base: Tensor, value: Tensor) -> None:
    if value._view is not None or value._shape != base._shape:
        value = value_of(primitives.reshape(value, base._shape))
    if base._views is not None and base._views.is_shared and base.size:
        value = primitives.write_slice(base, (WHOLE,) * base.ndim, value)
    if tracer := active_tracer.get():
        tracer.assign(base, value)
    rebind(base, value._data, value._trace)


def rebind(base: Tensor, data: Any, trace: Trace | None) -> None:
    """The last step of every write."""
    if base._views:
        _forget_views(base)
    base._data, base._trace = data, trace


def prepare_write(target: Tensor) -> None:
    """Move the base to new memory if a tape still needs what the old holds."""
    base = target if target._view is None else target._view.base
    if base._trace is not None and base._trace.storage.is_kept and not is_shared(base):
        _set(base, primitives.copy(base))


def detached(value: Tensor, target: Tensor) -> Tensor:
    """`value`, copied if a write to `target` could change it half way."""
    base = base_of(target)
    may_overlap = base_of(value) is base or (
        base._views is not None and is_shared(base) and is_shared(value)
    )
    if tracer := active_tracer.get():
        may_overlap |= tracer.are_twins(base, base_of(value))
    return primitives.copy(value) if may_overlap else value


def update(target: Tensor, name: str, native: Callable[..., Any], operand: Tensor) -> None:
    """Run a backend's in-place arithmetic, which consumes its first argument as a write does."""
    prepare_write(target)
    operands = target, detached(operand, target)
    replace(target, call(name, native, target._shape, target._kind, operands))


def replace(target: Tensor, result: Tensor) -> None:
    """`target[...] = result`, for a result of the same shape and dtype that nothing else holds."""
    if target._view is not None:
        with target._kind.device.write_lock:
            _write_layout(target._view.base, target._view.layout, result)
    elif target._views is None and result._view is None and not active_tracer.get():
        target._data, target._trace = result._data, result._trace  # all that `_set` would do
    else:
        _set(target, result)


def is_plain_target(x: Tensor) -> bool:
    """Whether `x` is a base whose writes concern no tape, trace, profile or other library."""
    if x._view is not None or x._trace is not None or open_tapes or active_profiles.get():
        return False
    return x._views is None or not x._views.is_shared


def write_plainly(x: Tensor, box: Box, shape: Shape, value: object) -> bool:
    """`x[box] = value` for a plain target, if it takes just one call of the backend."""
    kind = x._kind
    if type(value) is Tensor:
        view = value._view
        if value._kind is not kind or (value if view is None else view.base) is x:
            return False
        own = value._shape
    elif type(value) in (float, int, bool):
        own = None
    else:
        return False
    if own == shape:
        native: Any = kind.backend.write_slice
    elif own and common_shape(own, shape) != shape:
        return False
    else:
        native = find_override("write_broadcast", kind)
    if native is None or 0 in shape:
        return False
    try:
        array = kind.scalar("setitem", value) if own is None else unwrap(value)  # type: ignore[arg-type]
        rebind(x, native(x._data, box, array), None)
    except Exception as error:
        reraise(error, kind.device)
    return True


def write(target: Tensor, box: Box, layout: Layout, value: Tensor) -> None:
    """`target[box] = value`, for a value of the target's dtype and, unit axes apart, its shape."""
    base = base_of(target)
    if base_of(value) is base and layout_of(value) == layout:
        return  # Python ends `x[box] += 1` by assigning the view to itself
    value = detached(value, target)
    if target is not base:
        _write_layout(base, layout, value)
    elif 0 not in value._shape:
        prepare_write(base)
        _set(base, primitives.write_slice(base, box, primitives.reshape(value, layout.shape)))


def _write_layout(base: Tensor, layout: Layout, value: Tensor) -> None:
    if 0 in layout.shape:
        return
    prepare_write(base)
    window = find_window(base._shape, layout)
    if window is None:
        flat = _flat_positions(base, layout)
        _set(base, primitives.scatter(_flat(base), [flat], _flat(value), None, (None,)))
    else:
        if 1 in value._shape:
            value = primitives.reshape(value, tuple([size for size in layout.shape if size > 1]))
        value = primitives.permute(value, inverse(window.axes))
        frame = primitives.reshape(base, window.frame)
        _set(base, primitives.write_slice(frame, window.box, value))


def write_at(
    target: Tensor,
    axes: Axes,
    indices: list[Tensor],
    updates: Tensor,
    reduce: Reduce | None,
    checks: Checks,
) -> None:
    """`permute(target, axes)[*indices] = updates`, for updates of just that shape and dtype."""
    prepare_write(target)
    rest = reorder(target._shape, axes[len(indices) :])
    picked = updates._shape[: updates.ndim - len(rest)]
    count = math.prod(picked)
    if count:
        indices = [_flat(primitives.broadcast(detached(i, target), picked)) for i in indices]
    updates = primitives.reshape(detached(updates, target), (count, *rest))
    # Where the backend's views share memory the scatter lands in the base, and writing the
    # result back is an assignment to itself, which costs nothing.
    result = primitives.scatter(primitives.permute(target, axes), indices, updates, reduce, checks)
    replace(target, primitives.permute(result, inverse(axes)))
