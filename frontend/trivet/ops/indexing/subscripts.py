"""`x[key]` and `x[key] = value`, by NumPy's rules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from trivet.core import primitives, views, writes
from trivet.core.bind import value_of
from trivet.core.primitives import Reduce
from trivet.core.tensor import Key, Operand, Tensor
from trivet.ops.checks.arguments import (
    check_broadcasts_to,
    check_tensor,
    possible_shape,
)
from trivet.ops.creation.conversion import beside
from trivet.ops.elementwise.arithmetic import add, maximum, minimum, multiply
from trivet.ops.indexing.gathers import put_slices, take_slices
from trivet.ops.indexing.indices import as_reduce, as_updates
from trivet.ops.indexing.keys import as_entry, parse, simplified
from trivet.ops.indexing.masked import counted_rows, write_masked
from trivet.ops.reduce.searching import count_true
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.keys import basic_selection, has_ellipsis, is_basic
from trivet.types.layout import WHOLE, Box, Shape, common_shape, other_axes, to_front
from trivet.types.scalars import is_number

__all__ = ["index_put"]


class SequenceAsElementError(TrivetTypeError, TrivetValueError):
    """NumPy raises either class for this, depending on the dtype."""


def _source(operation: str, x: Tensor, box: Box, shape: Shape) -> Tensor:
    is_whole = shape == x._shape and all(type(e) is slice and e.step != -1 for e in box)
    return x if is_whole else views.sliced(x, box, possible_shape(operation, shape))


def getitem(x: Tensor, key: Key | tuple[Key, ...], /) -> Tensor:
    if type(key) is Tensor and key._shape:
        return _looked_up(x, key)
    if is_basic(key):
        return _basic_read(x, key, *basic_selection("getitem", x._shape, key))
    view = _picked(x, key if type(key) is tuple else (key,))
    return _looked_up(x, key) if view is None else view


def _picked(x: Tensor, key: tuple[Any, ...]) -> Tensor | None:
    """The view for a key that is basic but for integer scalars, as NumPy's integers give one."""
    has_scalar = False
    for entry in key:
        if type(entry) is Tensor:
            if not (entry._is_scalar and entry._kind.dtype.is_integer):
                return None
            has_scalar = True
        elif not (type(entry) is slice or is_basic(entry)) or type(entry) is tuple:
            return None
    if not (has_scalar and x.size):
        return None
    key = tuple([as_entry("getitem", e, x) if type(e) is slice else e for e in key])
    if not (shape := views.Pick.selection(x._shape, key, lambda _: 0)[1]):
        return None
    key = tuple([primitives.copy(e) if type(e) is Tensor else e for e in key])
    view = views.picked(x, shape, _PICK, key)
    value_of(view)  # so that a bad index raises here
    return view


def _looked_up(x: Tensor, key: Any) -> Tensor:
    key = simplified("getitem", x, key)
    if type(key) is Tensor and key._kind.dtype.is_integer and x._shape:
        return take_slices("getitem", x, key, 0, 0)
    if type(key) is Tensor and key._kind.dtype.is_bool:
        if not key._shape:
            possible_shape("getitem", (1, *x._shape))
        return counted_rows(x, key)[0]
    box, shape, lookup = parse("getitem", x, key)
    if lookup is None:
        return _basic_read(x, key, box, shape)
    others = other_axes(lookup.axes, len(shape))
    order = others[: lookup.place] + lookup.axes + others[lookup.place :]
    source = primitives.permute(_source("getitem", x, box, shape), order)
    return primitives.gather(source, lookup.indices, lookup.place, lookup.checks)


def _basic_read(x: Tensor, key: Any, box: Box, shape: Shape) -> Tensor:
    if len(shape) > len(box) == box.count(WHOLE):
        return views.with_shape(x, possible_shape("getitem", shape))
    view = views.sliced(
        x, box, possible_shape("getitem", shape) if len(shape) > len(box) else shape
    )
    return view if shape or has_ellipsis(key) else primitives.copy(view)  # as NumPy's scalar is


def iterate(x: Tensor) -> Iterator[Tensor]:
    if not x._shape:
        raise TrivetTypeError("iter: a 0-d tensor has no axis to iterate over")
    return map(x.__getitem__, range(x._shape[0]))


def setitem(x: Tensor, key: Key | tuple[Key, ...], value: Operand, /) -> None:
    if x._view is not None:
        writes.check_writable("setitem", x)
    with x._kind.device.write_lock:
        if not is_basic(key):
            _assign("setitem", x, key, value, None)
        else:
            _basic_write("setitem", x, key, *basic_selection("setitem", x._shape, key), value)


def combine_at(operation: str, x: Tensor, key: Any, values: Operand, reduce: Reduce) -> None:
    """`index_put` with `reduce`, in place."""
    if x._view is not None:
        writes.check_writable(operation, x)
    with x._kind.device.write_lock:
        _assign(operation, x, key, values, as_reduce(operation, reduce, x))


_PICK = views.Pick(_looked_up, setitem)


def _basic_write(
    operation: str, x: Tensor, key: Any, box: Box, shape: Shape, value: Operand
) -> None:
    if type(value) is Tensor and writes.is_in_place(value, x, box, shape):
        return  # Python ends `x[box] += 1` by assigning the view to itself
    is_plain = type(value) is Tensor and _casts_plainly(value._kind, x._kind)
    values: Any = value if is_plain else beside(operation, value, x, x.dtype)
    own = primitives.sliced_type(x, box)[0]
    if own != shape or (values._shape != shape and common_shape(values._shape, shape) != shape):
        values = _as_written(operation, value, x, key, possible_shape(operation, shape), True)
    values = writes.detached(values, x)
    writes.write(x, box, values if own == shape else primitives.reshape(values, own), own)


def _casts_plainly(source: Kind, target: Kind) -> bool:
    """Whether libraries agree on this cast: it neither saturates nor drops an imaginary part."""
    if source is target:
        return True
    is_known = dtypes.bfloat16 not in (source.dtype, target.dtype)
    fits = is_known and dtypes.can_hold_kind(target.dtype, source.dtype)
    return fits and source.device is target.device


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
    operation: str, value: Operand, x: Tensor, key: Any, shape: Shape, is_direct: bool
) -> Tensor:
    """`as_updates`, but for the places where NumPy does not drop a value's leading unit axes."""
    values = beside(operation, value, x, x.dtype)
    if len(values._shape) > len(shape):
        if not shape and not has_ellipsis(key):
            raise SequenceAsElementError(
                f"{operation}: one element takes a single value, got shape {values.shape}"
            )
        if is_direct and isinstance(value, list | tuple):
            check_broadcasts_to(operation, values._shape, shape)
    return as_updates(operation, values, x, shape)


def _for_full_mask(operation: str, values: Tensor, x: Tensor, mask: Tensor) -> Tensor:
    if len(values._shape) > 1:
        raise TrivetTypeError(
            f"{operation}: a mask over every axis takes one value or a vector, "
            f"got shape {values.shape}"
        )
    return as_updates(operation, values, x, (count_true(mask),))


def _assign(operation: str, x: Tensor, key: Any, value: Operand, reduce: Reduce | None) -> None:
    key = simplified(operation, x, key)
    if type(key) is Tensor and key._kind.dtype.is_integer and key._shape and x._shape:
        return put_slices(operation, x, key, 0, value, reduce)
    if type(key) is Tensor and key._kind.dtype.is_bool and not reduce:
        if is_number(value):
            return write_masked(x, key, primitives.operand(operation, value, x._kind))
        value = beside(operation, value, x, x._kind.dtype)
        if not value._shape:
            return write_masked(x, key, value)  # which needs no count from the device
        if key._shape == x._shape:
            return write_masked(x, key, _for_full_mask(operation, value, x, key))
    box, shape, lookup = parse(operation, x, key)
    if lookup is None:
        if reduce:
            updates = _as_written(operation, value, x, key, possible_shape(operation, shape), True)
            value = _COMBINE[reduce](views.sliced(x, box, shape), updates)
        return _basic_write(operation, x, key, box, shape, value)
    updates = _as_written(operation, value, x, key, lookup.shape, not lookup.picked)
    picked = tuple(range(lookup.place, lookup.place + len(lookup.picked)))
    if lookup.place:
        updates = views.permuted(updates, to_front(picked, updates.ndim))
    axes = to_front(lookup.axes, len(shape))
    target = _source(operation, x, box, shape)
    return writes.write_at(target, axes, lookup.indices, updates, reduce, lookup.checks)
