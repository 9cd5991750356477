"""Views and writes, for every backend.

A view is a layout over its base in logical row-major order, whatever order the backend's memory
has. A write gives the base a new value and a new version; a view derives its value anew when it
finds the version changed. So backends need no aliasing of their own.
"""

from __future__ import annotations

import math

from trivet.core import primitives
from trivet.core.dispatch import apply
from trivet.core.errors import TrivetValueError
from trivet.core.layout import (
    Axes,
    Box,
    Layout,
    Shape,
    find_window,
    inverse,
    reorder,
    row_major,
)
from trivet.core.primitives import Checks, Reduce
from trivet.core.tensor import Tensor, unwrap, wrap


class View:
    """What ties a view to its base."""

    __slots__ = ("base", "layout", "value", "version", "writable")

    def __init__(self, base: Tensor, layout: Layout, value: Tensor | None, writable: bool) -> None:
        self.base = base
        self.layout = layout
        self.value = value
        self.version = base._version
        self.writable = writable

    def current(self) -> Tensor:
        if self.value is None or self.version != self.base._version:
            self.value = _derive(self.base, self.layout)
            self.version = self.base._version
        return self.value


def base_of(x: Tensor) -> Tensor:
    return x if x._view is None else x._view.base


def layout_of(x: Tensor) -> Layout:
    return row_major(x._shape) if x._view is None else x._view.layout


def _view(x: Tensor, layout: Layout, primitive: str, argument: object) -> Tensor:
    parent = x._view
    # A stale parent stays stale: deriving it could cost far more than this view is worth.
    is_fresh = parent is None or (
        parent.value is not None and parent.version == parent.base._version
    )
    value = apply(primitive, layout.shape, x._kind, x, argument) if is_fresh else None
    writable = primitive != "broadcast" and (parent is None or parent.writable)
    result = wrap(None, layout.shape, x._kind)
    result._view = View(x if parent is None else parent.base, layout, value, writable)
    return result


def sliced(x: Tensor, box: Box) -> Tensor:
    return _view(x, layout_of(x).sliced(box), "slice", box)


def permuted(x: Tensor, axes: Axes) -> Tensor:
    return _view(x, layout_of(x).permuted(axes), "permute", axes)


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    return _view(x, layout_of(x).broadcast(shape), "broadcast", shape)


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
    return primitives.reshape(x, (x.size,))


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
    base._data = unwrap(primitives.reshape(value, base._shape))
    base._version += 1


def _detached(value: Tensor, target: Tensor) -> Tensor:
    """`value`, copied if a write to `target` could change it half way."""
    return primitives.copy(value) if base_of(value) is base_of(target) else value


def replace(target: Tensor, result: Tensor) -> None:
    """`target[...] = result`, for a result of the same shape and dtype that nothing else holds."""
    if target._view is None:
        _set(target, result)
    else:
        _write_layout(target._view.base, target._view.layout, result)


def write(target: Tensor, box: Box, value: Tensor) -> None:
    """`target[box] = value`, for a value of the target's dtype and, unit axes apart, that shape."""
    base = base_of(target)
    layout = layout_of(target).sliced(box)
    if base_of(value) is base:
        if layout_of(value) == layout:
            return  # Python ends `x[box] += 1` by assigning the view to itself
        value = primitives.copy(value)
    if target is not base:
        _write_layout(base, layout, value)
    elif 0 not in value._shape:
        _set(base, primitives.write_slice(base, box, primitives.reshape(value, layout.shape)))


def _write_layout(base: Tensor, layout: Layout, value: Tensor) -> None:
    if 0 in layout.shape:
        return
    window = find_window(base._shape, layout)
    if window is None:
        flat = _flat_positions(base, layout)
        _set(base, primitives.scatter(_flat(base), [flat], _flat(value), None, (None,)))
    else:
        value = primitives.reshape(value, tuple(size for size in layout.shape if size > 1))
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
    rest = reorder(target._shape, axes)[len(indices) :]
    picked = updates._shape[: updates.ndim - len(rest)]
    count = math.prod(picked)
    if count:
        indices = [_flat(primitives.broadcast(_detached(i, target), picked)) for i in indices]
    updates = primitives.reshape(_detached(updates, target), (count, *rest))
    # Where the backend's views share memory the scatter lands in the base, and writing the
    # result back is an assignment to itself, which costs nothing.
    result = primitives.scatter(primitives.permute(target, axes), indices, updates, reduce, checks)
    replace(target, primitives.permute(result, inverse(axes)))
