"""The same elements in another shape or order."""

from __future__ import annotations

import math
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.numpy._arguments import at_least, axis_of, integer, integers, one_of
from trivet.numpy._calls import ArrayLike, function, tensor
from trivet.numpy._layouts import is_contiguous, isfortran, layout_of
from trivet.types.errors import TrivetAxisError, TrivetValueError

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_to", "expand_dims",
    "flip", "fliplr", "flipud", "matrix_transpose", "moveaxis", "permute_dims", "ravel", "repeat",
    "reshape", "resize", "roll", "rollaxis", "rot90", "squeeze", "swapaxes", "tile", "transpose",
]  # fmt: skip


def with_ndim(x: Tensor, ndim: int) -> Tensor:
    """`x` with leading axes of size 1, if it has fewer than `ndim`."""
    return x if x.ndim >= ndim else tv.expand_dims(x, tuple(range(ndim - x.ndim)))


def flat_or_along(a: ArrayLike, axis: int | None) -> tuple[Tensor, int]:
    """An array and the axis to work along, where None stands for the array flattened."""
    x = tensor(a)
    return (tv.reshape(x, -1), 0) if axis is None else (x, axis_of(axis, x.ndim))


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to one axis."""
    return (*[slice(None)] * axis, key)


def _order(x: Tensor, order: Any, choices: str) -> str:
    letter: str = one_of(
        order.upper() if isinstance(order, str) else order or "C", "order", choices
    )
    return ("F" if isfortran(x) else "C") if letter == "A" else letter


@function
def reshape(a: ArrayLike, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Tensor:
    """The same elements under a new shape."""
    x = tensor(a)
    if order == "C" or _order(x, order, "CFA") == "C":
        return tv.reshape(x, shape, copy=copy)
    return transpose(tv.reshape(transpose(x), integers(shape, "a size")[::-1], copy=copy))


@function
def ravel(a: ArrayLike, order: Any = "C") -> Tensor:
    """The elements as a vector, which is a view if they follow one another."""
    x = tensor(a)
    order = _order(x, order, "CFAK")
    if order == "F":
        x = transpose(x)
    elif order == "K" and 0 not in (strides := layout_of(x).strides):
        x = transpose(x, sorted(range(x.ndim), key=lambda axis: -abs(strides[axis])))
    return tv.reshape(x, -1, copy=not is_contiguous(x))


@function
def transpose(a: ArrayLike, axes: Any = None) -> Tensor:
    """A view with the axes in this order, or reversed."""
    x = tensor(a)
    return tv.permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


permute_dims = transpose


@function
def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """A view with the last two axes exchanged."""
    return tv.matrix_transpose(tensor(x))


@function
def moveaxis(a: ArrayLike, source: Any, destination: Any) -> Tensor:
    """A view with some axes moved."""
    return tv.moveaxis(tensor(a), source, destination)


@function
def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Tensor:
    """A view with `axis` moved to just before the one that is now at `start`."""
    x, start = tensor(a), integer(start, "start")
    axis, place = axis_of(axis, x.ndim), start + x.ndim if start < 0 else start
    if not 0 <= place <= x.ndim:
        raise TrivetAxisError(f"start {start} is out of range for {x.ndim} dimensions")
    return tv.moveaxis(x, axis, place - (axis < place))


@function
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Tensor:
    """A view with two axes exchanged."""
    return tv.swapaxes(tensor(a), axis1, axis2)


@function
def squeeze(a: ArrayLike, axis: Any = None) -> Tensor:
    """A view without these axes of size 1, or without all such axes."""
    return tv.squeeze(tensor(a), axis)


@function
def expand_dims(a: ArrayLike, axis: Any) -> Tensor:
    """A view with new axes of size 1."""
    return tv.expand_dims(tensor(a), axis)


def _one_or_all(results: list[Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


@function
def atleast_1d(*arys: ArrayLike) -> Any:
    """Each array with one axis or more."""
    return _one_or_all([with_ndim(tensor(x), 1) for x in arys])


@function
def atleast_2d(*arys: ArrayLike) -> Any:
    """Each array with two axes or more. A vector becomes a row."""
    return _one_or_all([with_ndim(tensor(x), 2) for x in arys])


@function
def atleast_3d(*arys: ArrayLike) -> Any:
    """Each array with three axes or more. A matrix gets its new axis last."""
    return _one_or_all([x[..., None] if x.ndim == 2 else x for x in map(atleast_2d, arys)])


@function
def broadcast_to(array: ArrayLike, shape: Any, subok: bool = False) -> Tensor:
    """A read-only view of the array repeated to fill `shape`."""
    return tv.broadcast_to(tensor(array), shape)


@function
def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Tensor, ...]:
    """The arrays in their common shape. Those that had to change are read-only."""
    arrays = [tensor(x) for x in args]
    shape = tv.broadcast_shapes(*[x.shape for x in arrays])
    return tuple(x if x.shape == shape else tv.broadcast_to(x, shape) for x in arrays)


@function
def flip(m: ArrayLike, axis: Any = None) -> Tensor:
    """A view with these axes, or all axes, reversed."""
    return tv.flip(tensor(m), axis=axis)


@function
def fliplr(m: ArrayLike) -> Tensor:
    """A view with the columns reversed."""
    return at_least(m, 2)[:, ::-1]


@function
def flipud(m: ArrayLike) -> Tensor:
    """A view with the rows reversed."""
    return at_least(m, 1)[::-1]


@function
def rot90(m: ArrayLike, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    """A view turned `k` quarters, from the first of `axes` towards the second."""
    x = tensor(m)
    plane = [axis_of(axis, x.ndim) for axis in integers(axes, "axis")]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise TrivetValueError(f"needs two different axes, got {axes}")
    turns = integer(k, "k") % 4
    flipped = tv.flip(x, axis=([], plane[1:], plane, plane[:1])[turns])
    return tv.swapaxes(flipped, *plane) if turns % 2 else flipped


@function
def roll(a: ArrayLike, shift: Any, axis: Any = None) -> Tensor:
    """Shift elements along `axis`; those that fall off come round again."""
    return tv.roll(tensor(a), shift, axis=axis)


@function
def tile(A: ArrayLike, reps: Any) -> Tensor:
    """Copies of `A` side by side."""
    return tv.tile(tensor(A), reps)


@function
def repeat(a: ArrayLike, repeats: Any, axis: int | None = None) -> Tensor:
    """Each slice along `axis`, or each element, `repeats` times."""
    counts = tensor(repeats) if isinstance(repeats, list | tuple) else repeats
    return tv.repeat(with_ndim(tensor(a), 1), counts, axis=axis)


@function
def resize(a: ArrayLike, new_shape: Any) -> Tensor:
    """A new array of this shape, filled with the elements of `a` over and over."""
    flat, shape = tv.reshape(tensor(a), -1), tv.broadcast_shapes(new_shape)
    size = math.prod(shape)
    if not flat.size:
        return tv.zeros(shape, dtype=flat.dtype)
    return tv.reshape(tv.tile(flat[:size], -(-size // flat.size))[:size], shape)
