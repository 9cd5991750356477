"""Writes, for every backend: an operation consumes a base's value and gives its next."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from trivet.core import primitives
from trivet.core.batches import Batch, check_write
from trivet.core.bind import active_modes, active_tracer, value_of
from trivet.core.op import composite, like_first
from trivet.core.primitives import Checks, Reduce, flattened
from trivet.core.tensor import Tensor
from trivet.core.views import (
    Pick,
    View,
    base_of,
    flat_positions,
    forget_views,
    is_shared,
    layout_of,
    views_of,
)
from trivet.types.errors import TrivetValueError
from trivet.types.layout import WHOLE, Axes, Box, Layout, Shape, find_window, inverse, reorder


def mark_shared(base: Tensor) -> None:
    """From now on another library may read or write the base's memory at any time."""
    backend = base._kind.backend
    with base._kind.device.write_lock:
        backend.raise_if_failed(base._array)
        if not is_shared(base):
            prepare_write(base)
        base._array = backend.pin(base._array)
        views_of(base).is_shared = True
        forget_views(base)


def check_writable(operation: str, x: Tensor) -> None:
    if x._view is not None and not x._view.writable:
        raise TrivetValueError(f"{operation}: {x._view.refusal}")


def prepare_write(target: Tensor) -> None:
    """Move the base to new memory if a tape still needs what the old holds."""
    base = target if target._view is None else target._view.base
    if base._views:  # now too, since Ctrl-C may come between the write and its `rebind`
        forget_views(base)
    if base._keepers:
        if all(tape.is_spent for tape in base._keepers.copy()):
            base._keepers = None
        elif not is_shared(base):
            _set(base, primitives.copy(base))


def detached(value: Tensor, target: Tensor) -> Tensor:
    """`value`, copied if a write to `target` could change it half way."""
    own = value if value._view is None else value._view.base
    base = target if target._view is None else target._view.base
    if own is base or (own._views is not None and own._views.is_shared and is_shared(base)):
        return primitives.copy(value)
    return value


def is_in_place(value: Tensor, target: Tensor, box: Box, shape: Shape) -> bool:
    """Whether `value` is the view `target[box]` itself."""
    view = value._view
    if view is None or view.base is not base_of(target) or value._shape != shape:
        return False
    if view.parent is target and view.step is primitives.slice and view.box == box:
        is_same = True
    elif view.is_picked or (target._view is not None and target._view.has_varying_pick):
        return False  # a needless write costs less than a read of its scalars
    else:
        is_same = view.layout == layout_of(target).sliced(box)
    if is_same and (tracer := active_tracer()):
        tracer.fix_views_of(view.base)
    return is_same


def _set(base: Tensor, value: Tensor) -> None:
    value = primitives.reshape(value, base._shape)
    if type(value._array) is Batch:
        check_write(base, value)
    if base._views is not None and base._views.is_shared and base.size:
        value = primitives.write_slice(base, (WHOLE,) * base.ndim, value)
    if active_modes() and (tracer := active_tracer()):
        tracer.assign(base, value)
    rebind(base, value._array, value._node, value._keepers)


def rebind(base: Tensor, data: Any, node: Any = None, keepers: Any = None) -> None:
    """The last step of every write."""
    if base._views is not None:
        if data is not base._array:
            base._views.has_moved, base._views.lease = True, None
        forget_views(base)
    base._array, base._node, base._keepers = data, node, keepers
    if base._views:  # which another thread has just read
        forget_views(base)


def replace(target: Tensor, result: Tensor) -> None:
    """`target[...] = result`, for a result of the same shape and dtype that nothing else holds."""
    view = target._view
    if view is None and target._views is None and not active_modes():
        # This is all that `_set` would do.
        target._array, target._node, target._keepers = result._array, result._node, result._keepers
    elif view is None:
        _set(target, result)
    elif result._array is target._array and result._node is None and value_of(target) is target:
        if view.base._views:  # the library has written through its own view
            forget_views(view.base)
    else:
        with target._kind.device.write_lock:
            if view.parent is view.base and view.step is primitives.slice:
                shape = primitives.sliced_type(view.base, box := view.box)[0]
                write(view.base, box, primitives.reshape(result, shape), shape)
            elif type(view.step) is Pick and view.parent is not None:
                view.step.put(view.parent, view.argument, result)
            elif view.is_picked and view.has_varying_pick:
                _replace_in_parent(view, result)
            else:
                _write_layout(view.base, view.layout, result)


def _replace_in_parent(view: View, result: Tensor) -> None:
    parent = view.parent
    assert parent is not None
    if view.step is primitives.slice:
        shape = primitives.sliced_type(parent, view.box)[0]
        write(parent, view.box, primitives.reshape(result, shape), shape)
    elif view.step is primitives.permute:
        replace(parent, primitives.permute(result, inverse(view.argument)))
    else:
        replace(parent, primitives.reshape(result, parent._shape))


def update(op: Callable[[Tensor, Any], Tensor], target: Tensor, operand: Any) -> None:
    """`target = op(target, operand)`, by an operation that consumes its first operand."""
    if type(operand) is Tensor and operand is not target:
        operand = detached(operand, target)
    if target._view is None:
        prepare_write(target)
        return _set(target, op(target, operand))
    with target._kind.device.write_lock:
        prepare_write(target)
        return replace(target, op(target, operand))


@composite(like_first, consumes=True)
def _write_broadcast(x: Tensor, box: Box, value: Tensor) -> Tensor:
    """`write_slice` for a value that is yet to be broadcast, or cast within its kind or upward."""
    value = primitives.cast(value, x._kind.dtype)
    shape = primitives.sliced_type(x, box)[0]
    return primitives.write_slice(x, box, primitives.broadcast(value, shape))


def write(target: Tensor, box: Box, value: Tensor, shape: Shape) -> None:
    """`target[box] = value`, for a value that `write_broadcast` takes and that is `detached`.

    `shape` is that of the box. The caller holds the device's write lock.
    """
    if 0 in shape:
        return
    prepare_write(target)
    view = target._view
    if view is None or (view.source is view.base._array and not active_modes()):
        fits = value._shape == shape and value._kind is target._kind
        result = (primitives.write_slice if fits else _write_broadcast)(target, box, value)
        (_set if view is None else replace)(target, result)
    elif view.is_picked and view.has_varying_pick:
        replace(target, _write_broadcast(primitives.copy(target), box, value))
    else:
        value = primitives.broadcast(primitives.cast(value, target._kind.dtype), shape)
        _write_layout(view.base, layout_of(target).sliced(box), value)


def _write_layout(base: Tensor, layout: Layout, value: Tensor) -> None:
    if 0 in layout.shape:
        return
    prepare_write(base)
    window = find_window(base._shape, layout)
    if window is None:
        flat = flat_positions(base, layout)
        _set(base, primitives.scatter(flattened(base), [flat], flattened(value), None, (None,)))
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
        indices = [flattened(primitives.broadcast(detached(i, target), picked)) for i in indices]
    updates = primitives.reshape(detached(updates, target), (count, *rest))
    # Where the backend's views share memory the scatter lands in the base, and writing the
    # result back is an assignment to itself, which costs nothing.
    result = primitives.scatter(primitives.permute(target, axes), indices, updates, reduce, checks)
    if result is not target:
        (_set if target._view is None else replace)(
            target, primitives.permute(result, inverse(axes))
        )
