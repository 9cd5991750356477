"""`x[key]` and `x[key] = value`, by NumPy's rules."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from trivet.core import aliasing, dtypes, primitives
from trivet.core.errors import IndexCheck, TrivetIndexError, TrivetTypeError, TrivetValueError
from trivet.core.layout import WHOLE, Axes, Box, Layout, Shape, common_shape, without
from trivet.core.primitives import Checks, Reduce
from trivet.core.routines import routine
from trivet.core.tensor import Key, Operand, Tensor
from trivet.ops.arguments import (
    check_broadcasts_to,
    check_same_device,
    check_tensor,
    describe,
    possible_shape,
)
from trivet.ops.arithmetic import add, maximum, minimum, multiply
from trivet.ops.conversion import beside
from trivet.ops.indexing import take_slices
from trivet.ops.indices import IndexArray, as_index_array, as_reduce, as_updates, on_device
from trivet.ops.masked import read_masked, write_masked
from trivet.ops.searching import count_true, true_coordinates

__all__ = ["index_put"]

_MASK_TYPES = frozenset({Tensor, np.ndarray, list, bool, np.bool})
_BASIC = frozenset({int, type(None), type(...)})
_BOUNDS = frozenset({int, type(None)})
_SELECTIONS_KEPT = 4096
_new_tuple = tuple.__new__  # twice as fast as calling a NamedTuple


class SequenceAsElementError(TrivetTypeError, TrivetValueError):
    """NumPy raises either class for this, depending on the dtype."""


class Lookup(NamedTuple):
    """The index arrays of a key, applied to what its basic part selects."""

    axes: Axes
    indices: list[Tensor]
    checks: Checks
    picked: Shape
    place: int
    """Where the picked dimensions stand in the result."""


# An index array, its axis in what the basic part selects, and its check unless it came from a mask.
_Placed = tuple[int, IndexArray, IndexCheck | None]


def _entries(operation: str, x: Tensor, key: tuple[Any, ...]) -> tuple[list[Any], int]:
    """The key's entries as ints, slices, None, `...` and arrays, and how many axes `...` takes."""
    entries, used, ellipses = [], 0, 0
    for entry in key:
        if type(entry) is int or type(entry) is slice:
            used += 1
        elif entry is Ellipsis:
            ellipses += 1
        elif entry is not None:
            if isinstance(entry, int | np.integer) and not isinstance(entry, bool):
                entry = operator.index(entry)
            else:
                entry = as_index_array(operation, entry, x, masks=True)
            used += entry.ndim if _is_mask(entry) else 1
        entries.append(entry)
    if ellipses > 1:
        raise TrivetIndexError(f"{operation}: an index can have only one ellipsis")
    if used > len(x._shape):
        raise TrivetIndexError(f"{operation}: {used} indices are too many for shape {x.shape}")
    return entries if ellipses else [*entries, ...], len(x._shape) - used


def _is_mask(entry: Any) -> bool:
    if type(entry) is Tensor:
        return entry._kind.dtype is dtypes.bool
    return not isinstance(entry, int) and entry.dtype.kind == "b"


def _as_slice(operation: str, entry: slice, size: int) -> tuple[slice, int]:
    """The slice with its bounds in range, and its length."""
    if entry.start is entry.stop is entry.step is None:
        return WHOLE, size
    try:
        picked = range(size)[entry]
    except TypeError:
        bounds = ", ".join(describe(bound) for bound in (entry.start, entry.stop, entry.step))
        raise TrivetTypeError(
            f"{operation}: a slice takes integers or None, got {bounds}"
        ) from None
    except ValueError:
        raise TrivetValueError(f"{operation}: a slice's step cannot be zero") from None
    count = len(picked)
    if count < 2:
        start = picked.start if count else 0
        return slice(start, start + count, 1), count
    return slice(picked.start, picked.stop if picked.stop >= 0 else None, picked.step), count


def _parse(operation: str, x: Tensor, key: Any) -> tuple[Box, Shape, Lookup | None]:
    """The box that a key selects, its shape with any new axes, and the lookup in that."""
    entries, spanned = _entries(operation, x, key if type(key) is tuple else (key,))
    sizes = x._shape
    box: list[int | slice] = []
    shape: list[int] = []
    arrays: list[_Placed] = []
    for entry in entries:
        axis = len(box)
        if type(entry) is int:
            if not -sizes[axis] <= entry < sizes[axis]:
                raise IndexCheck(operation, axis, sizes[axis]).error(entry)
            box.append(entry % sizes[axis])
        elif type(entry) is slice:
            entry, count = _as_slice(operation, entry, sizes[axis])
            box.append(entry)
            shape.append(count)
        elif entry is Ellipsis:
            box += (WHOLE,) * spanned
            shape += sizes[axis : axis + spanned]
        elif entry is None:
            shape.append(1)
        elif not _is_mask(entry):
            arrays.append((len(shape), entry, IndexCheck(operation, axis, sizes[axis])))
            shape.append(sizes[axis])
            box.append(WHOLE)
        else:
            _check_mask(operation, x, entry, axis)
            arrays += [(a, part, None) for a, part in enumerate(_coordinates(entry), len(shape))]
            shape += sizes[axis : axis + entry.ndim] or (1,)
            box += (WHOLE,) * entry.ndim
    lookup = _lookup(operation, x, entries, arrays) if arrays else None
    return tuple(box), tuple(shape), lookup


def _check_mask(operation: str, x: Tensor, mask: IndexArray, axis: int) -> None:
    for dimension, size in enumerate(mask.shape, axis):
        if size not in (x._shape[dimension], 0):
            raise TrivetIndexError(
                f"{operation}: dimension {dimension} differs: "
                f"x has shape {x.shape}, the mask has shape {mask.shape}"
            )


def _coordinates(mask: IndexArray) -> tuple[IndexArray, ...]:
    return true_coordinates(mask) if isinstance(mask, Tensor) else np.nonzero(np.atleast_1d(mask))


def _simplest(operation: str, x: Tensor, key: Any) -> Any:
    """The key, as a tensor beside `x` if it is one mask of the leading axes' shape."""
    entry = key[0] if type(key) is tuple and len(key) == 1 else key
    if type(entry) not in _MASK_TYPES:
        return key
    entry = as_index_array(operation, entry, x, masks=True)
    if not _is_mask(entry):
        return entry
    shape = entry.shape
    if shape != x._shape[: len(shape)]:
        return (entry,)  # an error, unless it is empty
    return entry if type(entry) is Tensor else beside(operation, entry, x)


def _lookup(operation: str, x: Tensor, entries: list[Any], arrays: list[_Placed]) -> Lookup:
    picked = common_shape(*[array.shape for _, array, _ in arrays])
    if picked is None:
        shapes = " and ".join(str(array.shape) for _, array, _ in arrays)
        raise TrivetIndexError(f"{operation}: indices of shapes {shapes} do not broadcast together")
    if 0 in picked:  # as in NumPy, an index that is broadcast away is never used, and may be bad
        arrays = [(axis, array, None if array.ndim else check) for axis, array, check in arrays]
    indices, checks = zip(*[on_device(array, x, check) for _, array, check in arrays])
    ranked = [aliasing.padded(index, len(picked)) for index in indices]
    # Beside an array, an integer counts as one. Arrays that stand apart put their result first.
    at = [i for i, e in enumerate(entries) if not (e is None or e is ... or type(e) is slice)]
    place = arrays[0][0] if at[-1] - at[0] == len(at) - 1 else 0
    return Lookup(tuple([axis for axis, _, _ in arrays]), ranked, checks, picked, place)


class _Selection(NamedTuple):
    """What a key of slices, `None`, `...` and integers selects, were each integer 0."""

    box: Box
    shape: Shape
    """With the new axes, which the layout lacks."""
    layout: Layout
    """Relative to the place where the subscripted tensor starts."""
    integers: list[tuple[int, int, int, int]]
    """Each one's position in the key, and its axis with the size and stride of that."""


_selections: dict[tuple[Any, ...], _Selection] = {}


def _select(operation: str, x: Tensor, key: Any) -> tuple[Box, Shape, Layout] | None:
    """`_parse` and the box's layout, from a cache; None unless the key is plainly a basic one."""
    view, entries = x._view, key if type(key) is tuple else (key,)
    pattern: list[Any] = [x._shape, view and view.layout.strides]
    for entry in entries:
        own = type(entry)
        if own is slice:
            bounds = start, stop, step = entry.start, entry.stop, entry.step
            if not (type(start) in _BOUNDS and type(stop) in _BOUNDS and type(step) in _BOUNDS):
                return None
            pattern.append(bounds)
        elif own in _BASIC:
            pattern.append(own)
        else:
            return None
    known = tuple(pattern)
    box, shape, layout, integers = _selections.get(known) or _learn(operation, x, entries, known)
    if view is None and not integers:
        return box, shape, layout
    offset = layout.offset if view is None else layout.offset + view.layout.offset
    filled = list(box)
    for position, axis, size, stride in integers:
        index = entries[position]
        if not -size <= index < size:
            raise IndexCheck(operation, axis, size).error(index)
        filled[axis] = index = index % size
        offset += index * stride
    return tuple(filled), shape, _new_tuple(Layout, (layout.shape, layout.strides, offset))


def _learn(
    operation: str, x: Tensor, entries: tuple[Any, ...], pattern: tuple[Any, ...]
) -> _Selection:
    box, shape, _ = _parse(operation, x, entries)
    sizes, strides, _ = aliasing.layout_of(x)
    integers = []
    if int in pattern:
        positions = [at for at, entry in enumerate(entries) if type(entry) is int]
        axes = [axis for axis, entry in enumerate(box) if type(entry) is int]
        integers = [(at, axis, sizes[axis], strides[axis]) for at, axis in zip(positions, axes)]
        box = tuple([0 if type(entry) is int else entry for entry in box])
    layout = Layout(sizes, strides, 0).sliced(box)
    if shape != layout.shape:
        possible_shape(operation, shape)
    if len(_selections) >= _SELECTIONS_KEPT:
        _selections.clear()
    selection = _selections[pattern] = _Selection(box, shape, layout, integers)
    return selection


def _basic_view(
    operation: str, x: Tensor, box: Box, shape: Shape, layout: Layout | None = None
) -> Tensor:
    if len(shape) > len(box) == box.count(WHOLE):
        return aliasing.with_unit_axes(x, possible_shape(operation, shape))
    view = aliasing.sliced(x, box, layout)
    if view._shape == shape:
        return view
    return aliasing.with_unit_axes(view, possible_shape(operation, shape))


def _source(operation: str, x: Tensor, box: Box, shape: Shape) -> Tensor:
    is_whole = shape == x._shape and all(type(e) is slice and e.step != -1 for e in box)
    return x if is_whole else _basic_view(operation, x, box, shape)


def _result_shape(operation: str, shape: Shape, lookup: Lookup) -> Shape:
    rest = without(shape, lookup.axes)
    return possible_shape(operation, rest[: lookup.place] + lookup.picked + rest[lookup.place :])


def _has_ellipsis(key: Any) -> bool:
    return key is ... or (type(key) is tuple and any(entry is ... for entry in key))


def getitem(x: Tensor, key: Key | tuple[Key, ...], /) -> Tensor:
    if type(key) is Tensor:
        if key._kind.dtype.is_integer and x._shape:
            return _rows(x, key)
    elif selected := _select("getitem", x, key):
        return _basic_read(x, key, *selected)
    elif _has_index_tensors(key) and (x._view is None or x._view.is_at_hand("slice")):
        return _looked_up(x, key)
    key = _simplest("getitem", x, key)
    if type(key) is Tensor and _is_mask(key):
        if not key._shape:
            possible_shape("getitem", (1, *x._shape))
        return read_masked(x, key)
    return _read(x, key)


def _has_index_tensors(key: Any) -> bool:
    """Whether a tuple has tensors of integers, and no mask."""
    found = False
    for entry in key if type(key) is tuple else ():
        if type(entry) is Tensor and entry._kind.dtype.is_integer:
            found = True
        elif type(entry) in _MASK_TYPES:
            return False
    return found


@routine
def _rows(x: Tensor, indices: Tensor) -> Tensor:
    check_same_device("getitem", x, indices)
    return take_slices("getitem", x, indices, 0, 0)


def _basic_read(x: Tensor, key: Any, box: Box, shape: Shape, layout: Layout | None) -> Tensor:
    if shape or _has_ellipsis(key):
        return _basic_view("getitem", x, box, shape, layout)
    element = primitives.slice(x, box) if x._view is None else aliasing.sliced(x, box, layout)
    return primitives.copy(element)  # as NumPy's scalar is


def _read(x: Tensor, key: Any) -> Tensor:
    box, shape, lookup = _parse("getitem", x, key)
    if lookup is None:
        return _basic_read(x, key, box, shape, None)
    _result_shape("getitem", shape, lookup)
    others = without(tuple(range(len(shape))), lookup.axes)
    order = others[: lookup.place] + lookup.axes + others[lookup.place :]
    source = primitives.permute(_source("getitem", x, box, shape), order)
    return primitives.gather(source, lookup.indices, lookup.place, lookup.checks)


_looked_up = routine(_read)


def setitem(x: Tensor, key: Key | tuple[Key, ...], value: Operand, /) -> None:
    if not (is_plain := aliasing.is_plain_target(x)):
        aliasing.check_writable("setitem", x)
    with x._kind.device.write_lock:
        if selected := _select("setitem", x, key):
            box, shape, layout = selected
            if not (
                is_plain and shape == layout.shape and aliasing.write_plainly(x, box, shape, value)
            ):
                updates = _as_written("setitem", value, x, key, shape, is_basic=True)
                aliasing.write(x, box, layout, updates)
        elif is_plain and _suits_a_routine(x, key, value):
            _assign_as_routine(x, key, value)
        else:
            _assign("setitem", x, key, value, None)


def _suits_a_routine(base: Tensor, key: Any, value: Operand) -> bool:
    """Whether no operand overlaps `base`, and no mask is known to need counting."""
    if type(key) is type(value) is Tensor and value._shape and _is_mask(key):
        return False
    for operand in (*key, value) if type(key) is tuple else (key, value):
        if type(operand) is Tensor and aliasing.base_of(operand) is base:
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
        if not shape and not _has_ellipsis(key):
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
    shape = (count_true(mask),)
    return values if values._shape == shape else as_updates(operation, values, x, shape)


def _assign(operation: str, x: Tensor, key: Any, value: Operand, reduce: Reduce | None) -> None:
    key = _simplest(operation, x, key)
    if type(key) is Tensor and _is_mask(key) and not reduce:
        value = beside(operation, value, x, x.dtype)
        if not value._shape:
            return write_masked(x, key, value)  # which needs no count from the device
        if key._shape == x._shape:
            return write_masked(x, key, _for_full_mask(operation, value, x, key))
    box, shape, lookup = _parse(operation, x, key)
    if lookup is None:
        possible_shape(operation, shape)
        updates = _as_written(operation, value, x, key, shape, is_basic=True)
        if reduce:
            updates = _COMBINE[reduce](_basic_view(operation, x, box, shape), updates)
        return aliasing.write(x, box, aliasing.layout_of(x).sliced(box), updates)
    selected = _result_shape(operation, shape, lookup)
    updates = _as_written(operation, value, x, key, selected, is_basic=not lookup.picked)
    picked = tuple(range(lookup.place, lookup.place + len(lookup.picked)))
    if lookup.place:
        updates = aliasing.permuted(updates, picked + without(tuple(range(updates.ndim)), picked))
    axes = lookup.axes + without(tuple(range(len(shape))), lookup.axes)
    target = _source(operation, x, box, shape)
    return aliasing.write_at(target, axes, lookup.indices, updates, reduce, lookup.checks)
