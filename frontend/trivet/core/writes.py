"""Writes, for every backend: a primitive consumes a base's value and gives its next."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, cast

from trivet.core import primitives
from trivet.core.dispatch import call, reraise
from trivet.core.overrides import find_override
from trivet.core.primitives import Checks, Reduce, flattened
from trivet.core.profiling import active_profiles
from trivet.core.tape import Trace, open_tapes, value_of
from trivet.core.tensor import Tensor, unwrap
from trivet.core.tracing import active_tracer
from trivet.core.views import (
    base_of,
    flat_positions,
    forget_views,
    is_shared,
    layout_of,
    views_of,
)
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetValueError
from trivet.types.layout import (
    WHOLE,
    Axes,
    Box,
    Layout,
    common_shape,
    find_window,
    inverse,
    reorder,
)


def mark_shared(base: Tensor) -> None:
    """From now on another library may read or write the base's memory at any time."""
    backend = base._kind.backend
    with base._kind.device.write_lock:
        backend.raise_if_failed(base._data)
        prepare_write(base)
        base._data = backend.pin(base._data)
        views_of(base).is_shared = True
        forget_views(base)


def check_writable(operation: str, x: Tensor) -> None:
    if x._view is not None and not x._view.writable:
        raise TrivetValueError(f"{operation}: a broadcast view is read-only; write to a copy()")


def _set(base: Tensor, value: Tensor) -> None:
    if value._view is not None or value._shape != base._shape:
        value = value_of(primitives.reshape(value, base._shape))
    if is_shared(base) and base.size:
        value = primitives.write_slice(base, (WHOLE,) * base.ndim, value)
    if tracer := active_tracer.get():
        tracer.assign(base, value)
    rebind(base, value._data, value._trace)


def rebind(base: Tensor, data: Any, trace: Trace | None) -> None:
    """The last step of every write."""
    if base._views:
        forget_views(base)
    base._data, base._trace = data, trace
    if base._views:  # which another thread has just read
        forget_views(base)


def prepare_write(target: Tensor) -> None:
    """Move the base to new memory if a tape still needs what the old holds."""
    base = base_of(target)
    if base._trace is not None and base._trace.storage.is_kept and not is_shared(base):
        _set(base, primitives.copy(base))


def detached(value: Tensor, target: Tensor) -> Tensor:
    """`value`, copied if a write to `target` could change it half way."""
    base = base_of(target)
    may_overlap = base_of(value) is base or (is_shared(base) and is_shared(value))
    return primitives.copy(value) if may_overlap else value


def update(name: str, target: Tensor, native: Callable[..., Any], operand: Tensor) -> None:
    """Run a backend's in-place arithmetic, which consumes its first argument as a write does."""
    with target._kind.device.write_lock:
        prepare_write(target)
        operands = target, operand if operand is target else detached(operand, target)
        replace(target, call(name, native, target._shape, target._kind, operands))


def update_plainly(name: str, target: Tensor, native: Callable[..., Any], operand: Any) -> bool:
    """`update`, for a plain target or a slice of one, unless the operand overlaps it in part."""
    view, kind = target._view, target._kind
    base = target if view is None else view.base
    if not is_plain_target(base):
        return False
    try:
        if type(operand) is not Tensor:
            array = kind.scalar(name, operand)
        elif operand._view is None and (operand is not base or view is None):
            array = operand._data
        elif base_of(operand) is base:
            return False
        else:
            array = unwrap(operand)
        if view is None:
            rebind(base, native(base._data, array), None)
        elif (step := view.step) and step[0] is base and step[1] == "slice":
            backend, box = kind.backend, cast(Box, step[2])
            with kind.device.write_lock:
                part = native(backend.slice(base._data, box), array)
                rebind(base, backend.write_slice(base._data, box, part), None)
        else:
            return False
    except Exception as error:
        reraise(error, kind.device)
    return True


def replace(target: Tensor, result: Tensor) -> None:
    """`target[...] = result`, for a result of the same shape and dtype that nothing else holds."""
    if target._view is not None:
        with target._kind.device.write_lock:
            _write_layout(target._view.base, target._view.layout, result)
    elif not active_tracer.get() and target._views is None and result._view is None:
        target._data, target._trace = result._data, result._trace  # all that `_set` would do
    else:
        _set(target, result)


def is_plain_target(x: Tensor) -> bool:
    """Whether `x` is a base whose writes concern no tape, trace, profile or other library."""
    if x._view is not None or x._trace is not None or open_tapes or active_profiles.get():
        return False
    return x._views is None or not x._views.is_shared


@functools.cache
def _casts_plainly(source: Kind, target: Kind) -> bool:
    """Whether libraries agree on this cast: it neither saturates nor drops an imaginary part."""
    is_known = dtypes.bfloat16 not in (source.dtype, target.dtype)
    fits = is_known and dtypes.can_hold_kind(target.dtype, source.dtype)
    return fits and source.device is target.device


def write_plainly(x: Tensor, box: Box, layout: Layout, value: object) -> bool:
    """`x[box] = value` for a plain target, if it takes just one call of the backend."""
    kind, shape = x._kind, layout.shape
    if type(value) is Tensor:
        view = value._view
        if view is not None and view.base is x:
            return view.layout == layout  # the end of `x[box] += 1`, which has nothing to write
        if value is x or (value._kind is not kind and not _casts_plainly(value._kind, kind)):
            return False
        own, source = value._shape, value._kind
    elif type(value) in (float, int, bool):
        own, source = None, kind
    else:
        return False
    if own == shape and source is kind:
        native: Any = kind.backend.write_slice
    elif own and own != shape and common_shape(own, shape) != shape:
        return False
    else:
        native = find_override("write_broadcast" if source is kind else "write_converted", kind)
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
        if tracer := active_tracer.get():
            tracer.fix_views_of(base)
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
    replace(target, primitives.permute(result, inverse(axes)))
