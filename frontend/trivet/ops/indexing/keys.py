"""What the key of a subscript selects, by NumPy's rules."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from trivet.core import views
from trivet.core.primitives import Checks
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import (
    describe,
    possible_shape,
)
from trivet.ops.creation.conversion import beside
from trivet.ops.indexing.indices import IndexArray, as_index_array, on_device
from trivet.ops.reduce.searching import true_coordinates
from trivet.types import dtypes
from trivet.types.errors import IndexCheck, TrivetIndexError, TrivetTypeError, TrivetValueError
from trivet.types.layout import WHOLE, Axes, Box, Layout, Shape, common_shape, without

_MASK_TYPES = frozenset({Tensor, np.ndarray, list, bool, np.bool})
_BASIC = frozenset({int, type(None), type(...)})
_BOUNDS = frozenset({int, type(None)})
_SELECTIONS_KEPT = 4096
_new_tuple = tuple.__new__  # twice as fast as calling a NamedTuple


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
            used += entry.ndim if is_mask(entry) else 1
        entries.append(entry)
    if ellipses > 1:
        raise TrivetIndexError(f"{operation}: an index can have only one ellipsis")
    if used > len(x._shape):
        raise TrivetIndexError(f"{operation}: {used} indices are too many for shape {x.shape}")
    return entries if ellipses else [*entries, ...], len(x._shape) - used


def is_mask(entry: Any) -> bool:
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


def parse(operation: str, x: Tensor, key: Any) -> tuple[Box, Shape, Lookup | None]:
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
        elif not is_mask(entry):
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


def simplest(operation: str, x: Tensor, key: Any) -> Any:
    """The key, as a tensor beside `x` if it is one mask of the leading axes' shape."""
    entry = key[0] if type(key) is tuple and len(key) == 1 else key
    if type(entry) not in _MASK_TYPES:
        return key
    entry = as_index_array(operation, entry, x, masks=True)
    if not is_mask(entry):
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
    ranked = [views.padded(index, len(picked)) for index in indices]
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


def basic_selection(operation: str, x: Tensor, key: Any) -> tuple[Box, Shape, Layout] | None:
    """`parse` and the box's layout, from a cache; None unless the key is plainly a basic one."""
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
    box, shape, _ = parse(operation, x, entries)
    sizes, strides, _ = views.layout_of(x)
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


def result_shape(operation: str, shape: Shape, lookup: Lookup) -> Shape:
    rest = without(shape, lookup.axes)
    return possible_shape(operation, rest[: lookup.place] + lookup.picked + rest[lookup.place :])


def has_ellipsis(key: Any) -> bool:
    return key is ... or (type(key) is tuple and any(entry is ... for entry in key))


def has_index_arrays(key: Any) -> bool:
    """Whether a key has tensors or lists of integers, and no mask."""
    found = False
    for entry in key if type(key) is tuple else (key,):
        own = type(entry)
        if (own is Tensor and entry._kind.dtype.is_integer) or (
            own is list and entry and type(entry[0]) is int
        ):
            found = True
        elif own in _MASK_TYPES:
            return False
    return found
