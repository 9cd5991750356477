"""What the key of a subscript selects, by NumPy's rules."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from trivet.core import primitives, views
from trivet.core.primitives import Checks
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import describe, possible_shape
from trivet.ops.creation.conversion import beside
from trivet.ops.indexing.indices import IndexArray, as_index_array, on_device
from trivet.ops.reduce.searching import nonzero
from trivet.types.errors import IndexCheck, TrivetIndexError, TrivetTypeError
from trivet.types.keys import basic_selection
from trivet.types.layout import WHOLE, Axes, Box, Shape, common_shape, without

_ARRAY_TYPES = frozenset({Tensor, np.ndarray, list, bool, np.bool})


class Lookup(NamedTuple):
    """The index arrays of a key, applied to what its basic part selects."""

    axes: Axes
    indices: list[Tensor]
    checks: Checks
    picked: Shape
    place: int
    """Where the picked dimensions stand in the result."""
    shape: Shape


# An index array, its axis in what the basic part selects, and its check unless it came from a mask.
_Placed = tuple[int, IndexArray, IndexCheck | None]


def as_entry(operation: str, entry: Any, x: Tensor) -> Any:
    """An entry of a key, as a basic one or an index array."""
    if type(entry) is slice:
        bounds = entry.start, entry.stop, entry.step
        try:
            return slice(*[bound if bound is None else operator.index(bound) for bound in bounds])
        except TypeError:
            got = ", ".join(map(describe, bounds))
            raise TrivetTypeError(
                f"{operation}: a slice takes integers or None, got {got}"
            ) from None
    if entry is None or entry is ...:
        return entry
    if isinstance(entry, (int, np.integer)) and not isinstance(entry, bool):
        return operator.index(entry)
    return as_index_array(operation, entry, x, masks=True)


def _is_mask(array: IndexArray) -> bool:
    return array._kind.dtype.is_bool if isinstance(array, Tensor) else array.dtype.kind == "b"


def parse(operation: str, x: Tensor, key: Any) -> tuple[Box, Shape, Lookup | None]:
    """The box that a key selects, its shape with any new axes, and the lookup in that."""
    entries = [as_entry(operation, e, x) for e in (key if type(key) is tuple else (key,))]
    # Each array stands for whole axes, or a 0-d mask for a new one.
    basic: list[Any] = []
    placed: list[tuple[int, IndexArray]] = []
    for entry in entries:
        if isinstance(entry, (Tensor, np.ndarray)):
            placed.append((len(basic), entry))
            basic += ((WHOLE,) * entry.ndim or (None,)) if _is_mask(entry) else (WHOLE,)
        else:
            basic.append(entry)
    box, shape = basic_selection(operation, x._shape, tuple(basic))
    arrays: list[_Placed] = []
    for position, array in placed:
        before = basic[:position]
        axis = position - before.count(None)
        if ... in before:
            axis = len(box) - (len(basic) - basic.count(None) - axis)
        place = axis + before.count(None) - list(map(type, before)).count(int)
        if _is_mask(array):
            _check_mask(operation, x, array, axis)
            arrays += [(a, part, None) for a, part in enumerate(_coordinates(array), place)]
        else:
            arrays.append((place, array, IndexCheck(operation, axis, x._shape[axis])))
    return box, shape, _lookup(operation, x, shape, entries, arrays) if arrays else None


def _check_mask(operation: str, x: Tensor, mask: IndexArray, axis: int) -> None:
    for dimension, size in enumerate(mask.shape, axis):
        if size not in (x._shape[dimension], 0):
            raise TrivetIndexError(
                f"{operation}: dimension {dimension} differs: "
                f"x has shape {x.shape}, the mask has shape {mask.shape}"
            )


def _coordinates(mask: IndexArray) -> tuple[IndexArray, ...]:
    if isinstance(mask, Tensor):
        return nonzero(primitives.reshape(mask, mask._shape or (1,)))
    return np.nonzero(np.atleast_1d(mask))


def simplified(operation: str, x: Tensor, key: Any) -> Any:
    """The key, bare if it is one index array. A bare mask is a tensor that fits leading axes."""
    entry = key[0] if type(key) is tuple and len(key) == 1 else key
    if type(entry) not in _ARRAY_TYPES:
        return key
    entry = as_index_array(operation, entry, x, masks=True)
    if not _is_mask(entry):
        return entry
    shape = entry.shape
    if shape != x._shape[: len(shape)]:
        return (entry,)  # an error, unless it is empty
    return entry if type(entry) is Tensor else beside(operation, entry, x)


def _lookup(
    operation: str, x: Tensor, shape: Shape, entries: list[Any], arrays: list[_Placed]
) -> Lookup:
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
    axes = tuple([axis for axis, _, _ in arrays])
    rest = without(shape, axes)
    shape = possible_shape(operation, rest[:place] + picked + rest[place:])
    return Lookup(axes, ranked, checks, picked, place, shape)
