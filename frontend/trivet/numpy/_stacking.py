"""Joining and splitting."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.numpy._arguments import at_least, axis_of, check_casting, integer, own_dtype
from trivet.numpy._calls import ArrayLike, alias, function, into, target, tensor
from trivet.numpy._shapes import atleast_3d, with_ndim
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Shape, without
from trivet.types.scalars import is_number

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "dsplit", "dstack",
    "hsplit", "hstack", "row_stack", "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip

Arrays = Iterable[ArrayLike]


def _each(arrays: Arrays) -> list[Tensor]:
    if not hasattr(arrays, "__getitem__") or getattr(arrays, "ndim", 1) == 0:
        raise TrivetTypeError(f"needs a sequence of arrays, got {type(arrays).__name__}")
    parts = [tensor(x) for x in arrays]
    if not parts:
        raise TrivetValueError("needs at least one array")
    return parts


def _cast(parts: list[Tensor], out: Tensor | None, dtype: Any, casting: str) -> list[Tensor]:
    if out is not None and dtype is not None:
        raise TrivetTypeError("takes out or dtype, got both")
    if out is None and dtype is None and casting == "same_kind":
        return parts
    dtype = own_dtype(dtype) if out is None else target(out).dtype
    dtype = tv.result_type(*parts) if dtype is None else dtype
    for part in parts:
        check_casting(part, dtype, casting)
    return [tensor(part, dtype) for part in parts]


@function
def concatenate(
    arrays: Arrays,
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Tensor:
    """Join arrays along an axis that they have."""
    parts = _each(arrays)
    if axis is None and any(map(is_number, arrays)):  # Only then can Python numbers take part.
        common = tv.result_type(*[x if is_number(x) else part for x, part in zip(arrays, parts)])
        parts = [tensor(x, common) if is_number(x) else part for x, part in zip(arrays, parts)]
    return into(out, tv.concat(_cast(parts, out, dtype, casting), axis=axis))


@function
def stack(
    arrays: Arrays,
    axis: int = 0,
    out: Tensor | None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Tensor:
    """Join arrays of one shape along a new axis."""
    return into(out, tv.stack(_cast(_each(arrays), out, dtype, casting), axis=axis))


@function
def hstack(tup: Arrays, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    """Join arrays along their second axis, or vectors along their only one."""
    parts = [with_ndim(x, 1) for x in _each(tup)]
    return concatenate(parts, 1 if parts[0].ndim > 1 else 0, dtype=dtype, casting=casting)


@function
def vstack(tup: Arrays, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    """Join arrays along their first axis, with vectors as rows."""
    return concatenate([with_ndim(x, 2) for x in _each(tup)], dtype=dtype, casting=casting)


concat = concatenate
row_stack = alias("row_stack", vstack)


@function
def dstack(tup: Arrays) -> Tensor:
    """Join arrays along their third axis."""
    return tv.concat([atleast_3d(x) for x in _each(tup)], axis=2)


@function
def column_stack(tup: Arrays) -> Tensor:
    """Join arrays along their second axis, with vectors as columns."""
    return tv.concat([x if x.ndim > 1 else x.reshape(-1, 1) for x in _each(tup)], axis=1)


@function
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Tensor:
    """A copy with `values` at the end."""
    return tv.concat([tensor(arr), tensor(values)], axis=axis)


class _Arranged(NamedTuple):
    """Nested lists of blocks: their whole shape, how deep they go, and each block's corner."""

    shape: Shape
    depth: int
    corners: list[tuple[Tensor, Shape]]


def _arranged(blocks: Any) -> _Arranged:
    if type(blocks) is tuple:
        raise TrivetTypeError("blocks are arranged by lists, got a tuple")
    if type(blocks) is not list:
        x = tensor(blocks)
        return _Arranged(x.shape, 0, [(x, ())])
    parts = [_arranged(part) for part in blocks]
    depths = {part.depth for part in parts}
    if len(depths) != 1:
        raise TrivetValueError(f"a list needs blocks of one depth, got depths {sorted(depths)}")
    depth = depths.pop() + 1
    ndim = max(depth, *[len(part.shape) for part in parts])
    shapes = [(1,) * (ndim - len(part.shape)) + part.shape for part in parts]
    axis = ndim - depth
    if len({without(shape, (axis,)) for shape in shapes}) > 1:
        raise TrivetValueError(f"blocks of shapes {shapes} cannot be joined along axis {-depth}")
    *starts, total = itertools.accumulate([shape[axis] for shape in shapes], initial=0)
    corners = [(x, (start, *at)) for part, start in zip(parts, starts) for x, at in part.corners]
    return _Arranged((*shapes[0][:axis], total, *shapes[0][axis + 1 :]), depth, corners)


@function
def block(arrays: Any) -> Tensor:
    """An array from nested lists of blocks, of which the innermost join along the last axis."""
    shape, depth, corners = _arranged(arrays)
    # Joining level by level would copy each element once for every level.
    result = tv.empty(shape, dtype=tv.result_type(*[x for x, _ in corners]))
    for x, corner in corners:
        sizes = with_ndim(x, len(shape)).shape[len(shape) - depth :]
        result[(..., *[slice(start, start + size) for start, size in zip(corner, sizes)])] = x
    return result


@function
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Views of each position along `axis`."""
    return tv.unstack(tensor(x), axis=axis)


@function
def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Views of this many equal parts, or of the parts between these positions."""
    given = indices_or_sections
    is_whole_float = isinstance(given, float | np.floating) and given.is_integer()
    return tv.split(tensor(ary), int(given) if is_whole_float else given, axis)


@function
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """`split`, where the first parts are one longer if the number does not divide the axis."""
    x, given = tensor(ary), indices_or_sections
    if isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) > 0:
        return tv.split(x, given, axis)
    count = integer(int(given) if isinstance(given, float | np.floating) else given, "sections")
    if count < 1:
        raise TrivetValueError(f"needs one section or more, got {count}")
    each, longer = divmod(x.shape[axis_of(axis, x.ndim)], count)
    cuts = itertools.accumulate(each + (part < longer) for part in range(count - 1))
    return tv.split(x, list(cuts), axis)


@function
def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the second axis, or along a vector's only one."""
    x = at_least(ary, 1)
    return split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


@function
def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the first axis."""
    return split(at_least(ary, 2), indices_or_sections, 0)


@function
def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the third axis."""
    return split(at_least(ary, 3), indices_or_sections, 2)
