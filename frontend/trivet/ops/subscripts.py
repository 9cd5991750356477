"""`x[key]` and `x[key] = value`, by NumPy's rules."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from trivet.core import aliasing, dtypes, primitives
from trivet.core.errors import IndexCheck, TrivetIndexError, TrivetTypeError, TrivetValueError
from trivet.core.layout import WHOLE, Axes, Box, Shape, common_shape, without
from trivet.core.primitives import Checks, Reduce
from trivet.core.tensor import Key, Operand, Tensor
from trivet.ops.arguments import check_tensor, describe, possible_shape
from trivet.ops.arithmetic import add, maximum, minimum, multiply
from trivet.ops.conversion import beside, host_array
from trivet.ops.indices import IndexArray, as_index_array, as_reduce, as_updates, on_device
from trivet.ops.logic import where

__all__ = ["index_put"]


class Lookup(NamedTuple):
    """The index arrays of a key, applied to what its basic part selects."""

    axes: Axes
    indices: list[Tensor]
    checks: Checks
    picked: Shape
    place: int
    """Where the picked dimensions stand in the result."""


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
    return not isinstance(entry, int) and (entry.dtype is dtypes.bool or entry.dtype == np.bool)


def _as_slice(operation: str, entry: slice, size: int) -> tuple[slice, int]:
    """The slice with its bounds in range, and its length."""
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
    arrays: list[tuple[int, IndexArray, IndexCheck]] = []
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
        else:
            parts = _true_positions(operation, x, entry, axis) if _is_mask(entry) else [entry]
            is_new_axis = entry.ndim == 0 and _is_mask(entry)
            for part in parts:
                size = 1 if is_new_axis else sizes[len(box)]
                arrays.append((len(shape), part, IndexCheck(operation, len(box), size)))
                shape.append(size)
                box += () if is_new_axis else (WHOLE,)
    lookup = _lookup(operation, x, entries, arrays) if arrays else None
    return tuple(box), tuple(shape), lookup


def _check_mask(operation: str, x: Tensor, mask: IndexArray, axis: int) -> None:
    for dimension, size in enumerate(mask.shape, axis):
        if size != x._shape[dimension]:
            raise TrivetIndexError(
                f"{operation}: dimension {dimension} differs: "
                f"x has shape {x.shape}, the mask has shape {mask.shape}"
            )


def _true_positions(operation: str, x: Tensor, mask: IndexArray, axis: int) -> list[IndexArray]:
    _check_mask(operation, x, mask, axis)
    return list(np.nonzero(np.atleast_1d(host_array(operation, mask))))


def _lookup(
    operation: str, x: Tensor, entries: list[Any], arrays: list[tuple[int, IndexArray, IndexCheck]]
) -> Lookup:
    picked = common_shape(*[array.shape for _, array, _ in arrays])
    if picked is None:
        shapes = " and ".join(str(array.shape) for _, array, _ in arrays)
        raise TrivetIndexError(f"{operation}: indices of shapes {shapes} do not broadcast together")
    indices, checks = zip(*[on_device(array, x, check) for _, array, check in arrays])
    ranked = [aliasing.padded(index, len(picked)) for index in indices]
    # Beside an array, an integer counts as one. Arrays that stand apart put their result first.
    at = [i for i, e in enumerate(entries) if not (e is None or e is ... or type(e) is slice)]
    place = arrays[0][0] if at[-1] - at[0] == len(at) - 1 else 0
    return Lookup(tuple([axis for axis, _, _ in arrays]), ranked, checks, picked, place)


def _basic_view(operation: str, x: Tensor, box: Box, shape: Shape) -> Tensor:
    view = aliasing.sliced(x, box)
    if view._shape == shape:
        return view
    return aliasing.with_unit_axes(view, possible_shape(operation, shape))


def _source(operation: str, x: Tensor, box: Box, shape: Shape) -> Tensor:
    is_whole = shape == x._shape and all(type(e) is slice and e.step != -1 for e in box)
    return x if is_whole else _basic_view(operation, x, box, shape)


def _result_shape(operation: str, shape: Shape, lookup: Lookup) -> Shape:
    rest = without(shape, lookup.axes)
    return possible_shape(operation, rest[: lookup.place] + lookup.picked + rest[lookup.place :])


def getitem(x: Tensor, key: Key | tuple[Key, ...], /) -> Tensor:
    box, shape, lookup = _parse("getitem", x, key)
    if lookup is None:
        if shape or key is ... or (type(key) is tuple and any(entry is ... for entry in key)):
            return _basic_view("getitem", x, box, shape)
        return primitives.copy(primitives.slice(x, box))  # a copy, as NumPy's scalar is
    _result_shape("getitem", shape, lookup)
    others = without(tuple(range(len(shape))), lookup.axes)
    order = others[: lookup.place] + lookup.axes + others[lookup.place :]
    source = primitives.permute(_source("getitem", x, box, shape), order)
    return primitives.gather(source, lookup.indices, lookup.place, lookup.checks)


def setitem(x: Tensor, key: Key | tuple[Key, ...], value: Operand, /) -> None:
    aliasing.check_writable("setitem", x)
    _assign("setitem", x, key, value, None)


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


def _assign(operation: str, x: Tensor, key: Any, value: Operand, reduce: Reduce | None) -> None:
    if type(key) is Tensor and _is_mask(key) and not reduce:
        value = beside(operation, value, x, x.dtype)
        if not value.shape:
            return _fill_where(operation, x, key, value)
    box, shape, lookup = _parse(operation, x, key)
    if lookup is None:
        updates = as_updates(operation, value, x, possible_shape(operation, shape))
        if reduce:
            updates = _COMBINE[reduce](_basic_view(operation, x, box, shape), updates)
        return aliasing.write(x, box, updates)
    updates = as_updates(operation, value, x, _result_shape(operation, shape, lookup))
    picked = tuple(range(lookup.place, lookup.place + len(lookup.picked)))
    if lookup.place:
        updates = aliasing.permuted(updates, picked + without(tuple(range(updates.ndim)), picked))
    axes = lookup.axes + without(tuple(range(len(shape))), lookup.axes)
    target = _source(operation, x, box, shape)
    return aliasing.write_at(target, axes, lookup.indices, updates, reduce, lookup.checks)


def _fill_where(operation: str, x: Tensor, mask: Tensor, value: Tensor) -> None:
    """`x[mask] = value` for a single value, which needs no count of the mask from the device."""
    _entries(operation, x, (mask,))
    _check_mask(operation, x, mask, 0)
    mask = primitives.reshape(mask, mask._shape + (1,) * (x.ndim - mask.ndim))
    aliasing.replace(x, where(mask, value, x))
