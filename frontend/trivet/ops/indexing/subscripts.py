"""`x[key]` and `x[key] = value`, by NumPy's rules."""

from __future__ import annotations

from typing import Any

from trivet.core import primitives, views, writes
from trivet.core.primitives import Reduce
from trivet.core.routines import routine
from trivet.core.tensor import Key, Operand, Tensor
from trivet.ops.checks.arguments import (
    check_broadcasts_to,
    check_same_device,
    check_tensor,
    possible_shape,
)
from trivet.ops.creation.conversion import beside
from trivet.ops.elementwise.arithmetic import add, maximum, minimum, multiply
from trivet.ops.indexing.gathers import take_slices
from trivet.ops.indexing.indices import as_reduce, as_updates
from trivet.ops.indexing.keys import (
    basic_selection,
    has_ellipsis,
    has_index_arrays,
    is_mask,
    parse,
    result_shape,
    simplest,
)
from trivet.ops.indexing.masked import read_masked, write_masked
from trivet.ops.reduce.searching import count_true, has_count
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import WHOLE, Box, Layout, Shape, without

__all__ = ["index_put"]


class SequenceAsElementError(TrivetTypeError, TrivetValueError):
    """NumPy raises either class for this, depending on the dtype."""


def _basic_view(
    operation: str, x: Tensor, box: Box, shape: Shape, layout: Layout | None = None
) -> Tensor:
    if len(shape) > len(box) == box.count(WHOLE):
        return views.with_unit_axes(x, possible_shape(operation, shape))
    view = views.sliced(x, box, layout)
    if view._shape == shape:
        return view
    return views.with_unit_axes(view, possible_shape(operation, shape))


def _source(operation: str, x: Tensor, box: Box, shape: Shape) -> Tensor:
    is_whole = shape == x._shape and all(type(e) is slice and e.step != -1 for e in box)
    return x if is_whole else _basic_view(operation, x, box, shape)


def getitem(x: Tensor, key: Key | tuple[Key, ...], /) -> Tensor:
    if type(key) is Tensor:
        if key._kind.dtype.is_integer and x._shape:
            return _rows(x, key)
    elif selected := basic_selection("getitem", x, key):
        return _basic_read(x, key, *selected)
    elif has_index_arrays(key) and (x._view is None or x._view.is_at_hand("slice")):
        return _looked_up(x, key)
    key = simplest("getitem", x, key)
    if type(key) is Tensor and is_mask(key):
        if not key._shape:
            possible_shape("getitem", (1, *x._shape))
        return read_masked(x, key)
    return _read(x, key)


@routine
def _rows(x: Tensor, indices: Tensor) -> Tensor:
    check_same_device("getitem", x, indices)
    return take_slices("getitem", x, indices, 0, 0)


def _basic_read(x: Tensor, key: Any, box: Box, shape: Shape, layout: Layout | None) -> Tensor:
    if shape or has_ellipsis(key):
        return _basic_view("getitem", x, box, shape, layout)
    element = primitives.slice(x, box) if x._view is None else views.sliced(x, box, layout)
    return primitives.copy(element)  # as NumPy's scalar is


def _read(x: Tensor, key: Any) -> Tensor:
    box, shape, lookup = parse("getitem", x, key)
    if lookup is None:
        return _basic_read(x, key, box, shape, None)
    result_shape("getitem", shape, lookup)
    others = without(tuple(range(len(shape))), lookup.axes)
    order = others[: lookup.place] + lookup.axes + others[lookup.place :]
    source = primitives.permute(_source("getitem", x, box, shape), order)
    return primitives.gather(source, lookup.indices, lookup.place, lookup.checks)


_looked_up = routine(_read)


def setitem(x: Tensor, key: Key | tuple[Key, ...], value: Operand, /) -> None:
    if not (is_plain := writes.is_plain_target(x)):
        writes.check_writable("setitem", x)
    with x._kind.device.write_lock:
        if type(key) is not Tensor and (selected := basic_selection("setitem", x, key)):
            box, shape, layout = selected
            if not (
                is_plain and shape == layout.shape and writes.write_plainly(x, box, layout, value)
            ):
                updates = _as_written("setitem", value, x, key, shape, is_basic=True)
                writes.write(x, box, layout, updates)
        elif is_plain and _are_apart(x, key, value):
            _assign_as_routine(x, key, value)
        else:
            _assign("setitem", x, key, value, None)


def _are_apart(base: Tensor, key: Any, value: Operand) -> bool:
    """Whether no operand overlaps `base`."""
    for operand in (*key, value) if type(key) is tuple else (key, value):
        if type(operand) is Tensor and views.base_of(operand) is base:
            return False
    return True


@routine
def _assign_as_routine(x: Tensor, key: Any, value: Operand) -> None:
    _assign("setitem", x, key, value, None)


@routine
def index_put(
    x: Tensor, index: Key | tuple[Key, ...], values: Operand, /, *, reduce: Reduce | None = None
) -> Tensor:
    """A copy of `x` after `x[index] = values`. `reduce` is as for `scatter`.

    >>> tv.index_put(tv.zeros((2, 2)), ([0, 0, 1], [1, 1, 0]), 1.0, reduce="add").tolist()
    [[0.0, 2.0], [1.0, 0.0]]
    """
    check_tensor("index_put", x)
    reduce = as_reduce("index_put", reduce, x)
    result = primitives.copy(x)
    _assign("index_put", result, index, values, reduce)
    return result


_COMBINE = {"add": add, "mul": multiply, "min": minimum, "max": maximum}


def _as_written(
    operation: str, value: Operand, x: Tensor, key: Any, shape: Shape, *, is_basic: bool
) -> Tensor:
    """`as_updates`, but for the places where NumPy does not drop a value's leading unit axes."""
    values = beside(operation, value, x, x.dtype)
    if len(values._shape) > len(shape):
        if not shape and not has_ellipsis(key):
            raise SequenceAsElementError(
                f"{operation}: one element takes a single value, got shape {values.shape}"
            )
        if is_basic and isinstance(value, list | tuple):
            check_broadcasts_to(operation, values._shape, shape)
    return as_updates(operation, values, x, shape)


def _for_full_mask(operation: str, values: Tensor, x: Tensor, mask: Tensor) -> Tensor:
    if len(values._shape) > 1:
        raise TrivetTypeError(
            f"{operation}: a mask over every axis takes one value or a vector, "
            f"got shape {values.shape}"
        )
    if values._shape != (1,) and has_count(mask, values._shape[0]):  # one value broadcasts
        return values
    return as_updates(operation, values, x, (count_true(mask),))


def _assign(operation: str, x: Tensor, key: Any, value: Operand, reduce: Reduce | None) -> None:
    key = simplest(operation, x, key)
    if type(key) is Tensor and is_mask(key) and not reduce:
        value = beside(operation, value, x, x.dtype)
        if not value._shape:
            return write_masked(x, key, value)  # which needs no count from the device
        if key._shape == x._shape:
            return write_masked(x, key, _for_full_mask(operation, value, x, key))
    box, shape, lookup = parse(operation, x, key)
    if lookup is None:
        possible_shape(operation, shape)
        updates = _as_written(operation, value, x, key, shape, is_basic=True)
        if reduce:
            updates = _COMBINE[reduce](_basic_view(operation, x, box, shape), updates)
        return writes.write(x, box, views.layout_of(x).sliced(box), updates)
    selected = result_shape(operation, shape, lookup)
    updates = _as_written(operation, value, x, key, selected, is_basic=not lookup.picked)
    picked = tuple(range(lookup.place, lookup.place + len(lookup.picked)))
    if lookup.place:
        updates = views.permuted(updates, picked + without(tuple(range(updates.ndim)), picked))
    axes = lookup.axes + without(tuple(range(len(shape))), lookup.axes)
    target = _source(operation, x, box, shape)
    return writes.write_at(target, axes, lookup.indices, updates, reduce, lookup.checks)
