"""Basic subscripts, which are made of integers, slices, `None` and `...`, by NumPy's rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from trivet.types.errors import IndexCheck, TrivetIndexError, TrivetValueError
from trivet.types.layout import WHOLE, Box, Shape

_INTEGERS = frozenset({int, *[np.dtype(code).type for code in np.typecodes["AllInteger"]]})


def is_basic(key: Any) -> bool:
    """Whether a key is basic, and holds nothing that could change or would have to be read."""
    for entry in key if type(key) is tuple else (key,):
        if type(entry) is int:
            continue
        if type(entry) is slice:
            start, stop, step = entry.start, entry.stop, entry.step
            if (
                (start is not None and type(start) not in _INTEGERS)
                or (stop is not None and type(stop) not in _INTEGERS)
                or (step is not None and type(step) not in _INTEGERS)
            ):
                return False
        elif not (entry is None or entry is ... or type(entry) in _INTEGERS):
            return False
    return True


def has_ellipsis(key: Any) -> bool:
    return key is ... or (type(key) is tuple and any(entry is ... for entry in key))


def basic_selection(operation: str, sizes: Shape, key: Any) -> tuple[Box, Shape]:
    """The box that a basic key selects, and its shape with any new axes."""
    entries = key if type(key) is tuple else (key,)
    if len(entries) > len(sizes):
        _spanned(operation, sizes, entries)
    box: list[int | slice] = []
    shape: list[int] = []
    for entry in entries:
        axis = len(box)
        if type(entry) is slice:
            if entry.step == 0:
                raise TrivetValueError(f"{operation}: a slice's step cannot be zero")
            entry, count = _in_range(entry, sizes[axis])
            box.append(entry)
            shape.append(count)
        elif entry is None:
            shape.append(1)
        elif entry is ...:
            spanned = _spanned(operation, sizes, entries)
            box += (WHOLE,) * spanned
            shape += sizes[axis : axis + spanned]
        else:
            size, entry = sizes[axis], int(entry)
            if not -size <= entry < size:
                raise IndexCheck(operation, axis, size).error(entry)
            box.append(entry % size)
    rest = sizes[len(box) :]
    return (*box, *(WHOLE,) * len(rest)), (*shape, *rest)


def _spanned(operation: str, sizes: Shape, entries: tuple[Any, ...]) -> int:
    """How many axes `...` stands for."""
    if (ellipses := entries.count(...)) > 1:
        raise TrivetIndexError(f"{operation}: an index can have only one ellipsis")
    if (used := len(entries) - ellipses - entries.count(None)) > len(sizes):
        raise TrivetIndexError(f"{operation}: {used} indices are too many for shape {sizes}")
    return len(sizes) - used


def _in_range(entry: slice, size: int) -> tuple[slice, int]:
    """The slice with its bounds in range, and its length."""
    if entry.start is entry.stop is entry.step is None:
        return WHOLE, size
    start, stop, step = entry.indices(size)
    count = stop - start if step == 1 else len(range(start, stop, step))
    if count < 2:
        return (slice(start, start + 1, 1), 1) if count == 1 else (slice(0, 0, 1), 0)
    return slice(start, stop if stop >= 0 else None, step), count
