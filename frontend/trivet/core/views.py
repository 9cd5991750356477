"""Views, for every backend.

A view is a layout over its base in logical row-major order, whatever order the backend's memory
has. A write gives the base a new value, and its views forget theirs and derive them anew when next
read. So backends need no aliasing of their own.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator

from trivet.core import primitives
from trivet.core.dispatch import apply_to
from trivet.core.primitives import flattened
from trivet.core.tensor import Tensor, wrap
from trivet.core.tracing import active_tracer
from trivet.types.device import Kind
from trivet.types.forking import fork_safe_lock
from trivet.types.layout import (
    WHOLE,
    Axes,
    Box,
    Layout,
    Shape,
    find_window,
    row_major,
    without,
)

Step = tuple[Tensor, str, object]

_first_view_lock = fork_safe_lock()


class Views(set["weakref.ref[View]"]):
    """The views of one base that a write must make forget their values."""

    is_shared = False
    """Whether another library has the base's memory. Then no view remembers its value, and every
    write must land in that memory."""


class View:
    """What ties a view to its base."""

    __slots__ = ("__weakref__", "age", "base", "layout", "step", "value", "writable")

    def __init__(self, base: Tensor, layout: Layout, writable: bool) -> None:
        self.base = base
        self.layout = layout
        self.writable = writable
        self.age = 0  # how often a write has made it forget
        self.value: Tensor | None = None
        # A parent's value and the one primitive from it, which is quicker than deriving.
        self.step: Step | None = None

    def current(self) -> Tensor:
        if tracer := active_tracer.get():
            tracer.review(self)
        value = self.value
        if value is None:
            age, is_followed = self.age, self.follow_writes()
            if step := self.step:
                parent, primitive, argument = step
                value = apply_to(primitive, self.layout.shape, parent._kind, parent, argument)
            else:
                value = _derive(self.base, self.layout)
            if is_followed:
                self.remember(value, None, age)
        return value

    def remember(self, value: Tensor | None, step: Step | None, age: int) -> None:
        """Keep what was worked out at this age, unless another thread has written since."""
        self.value, self.step = value, step
        if self.age != age:
            self.value = self.step = None

    def is_at_hand(self, primitive: str) -> bool:
        """Whether a further view should start from this one's value, rather than from the base."""
        if (step := self.step) is None:
            return self.value is not None
        is_reversed = min(self.layout.strides, default=0) < 0
        may_copy = step[1] in ("reshape", "broadcast") or is_reversed
        # A trace that starts from the base would hold only for this place in it.
        return not (may_copy and primitive == "slice") or active_tracer.get() is not None

    def follow_writes(self) -> bool:
        """Ask to be told of the base's next write; False if that cannot be promised."""
        views = self.base._views
        if views is None:
            views = views_of(self.base)
        views.add(weakref.ref(self, views.discard))
        return not views.is_shared


def views_of(base: Tensor) -> Views:
    with _first_view_lock:
        if base._views is None:
            base._views = Views()
        return base._views


def base_of(x: Tensor) -> Tensor:
    return x if x._view is None else x._view.base


def layout_of(x: Tensor) -> Layout:
    return row_major(x._shape) if x._view is None else x._view.layout


def is_shared(x: Tensor) -> bool:
    views = x._views if x._view is None else x._view.base._views
    return views is not None and views.is_shared


def forget_views(base: Tensor) -> None:
    views = base._views
    while views:
        if view := views.pop()():
            view.age += 1
            view.value = view.step = None


def _view(
    x: Tensor, layout: Layout, primitive: str, argument: object, writable: bool = True
) -> Tensor:
    """The value is made on first use: a library may copy for it, and a write needs none."""
    parent = x._view
    if parent is None:
        view = View(x, layout, writable)
        view.step = x, primitive, argument  # which no write outdates
    else:
        view = View(parent.base, layout, writable and parent.writable)
        if parent.is_at_hand(primitive) and view.follow_writes():
            view.remember(None, (parent.current(), primitive, argument), 0)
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


def slices_along(x: Tensor, axis: int) -> Iterator[Tensor]:
    """The views at each position of `axis`."""
    sizes, strides, start = layout_of(x)
    before, after = (WHOLE,) * axis, (WHOLE,) * (len(sizes) - axis - 1)
    shape, steps = without(sizes, (axis,)), without(strides, (axis,))
    for position in range(sizes[axis]):
        layout = tuple.__new__(Layout, (shape, steps, start + position * strides[axis]))
        yield _view(x, layout, "slice", (*before, position, *after))


def permuted(x: Tensor, axes: Axes) -> Tensor:
    return _view(x, layout_of(x).permuted(axes), "permute", axes)


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    return _view(x, layout_of(x).broadcast(shape), "broadcast", shape, writable=False)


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
        value = primitives.gather(flattened(base), [flat_positions(base, layout)], 0, (None,))
    else:
        value = primitives.slice(primitives.reshape(base, window.frame), window.box)
        value = primitives.permute(value, window.axes)
    unstretched = tuple(n if stride else 1 for n, stride in zip(layout.shape, layout.strides))
    return primitives.broadcast(primitives.reshape(value, unstretched), layout.shape)


def flat_positions(base: Tensor, layout: Layout) -> Tensor:
    kind = primitives.index_kind(base)
    flat = primitives.full((), layout.offset, kind)
    for axis, stride in enumerate(layout.strides):
        if stride:
            flat = flat + primitives.positions(layout.shape, axis, kind) * stride
    return flattened(flat)
