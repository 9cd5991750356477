"""Reading and writing by position."""

from __future__ import annotations

import math
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.core.tracking import all_examples
from trivet.numpy._arguments import at_least, integers, one_of
from trivet.numpy._calls import ArrayLike, function, into, target, tensor, weak
from trivet.numpy._layouts import is_contiguous
from trivet.numpy._shapes import flat_or_along, resize, with_ndim
from trivet.types import layout
from trivet.types.errors import TrivetIndexError, TrivetTypeError, TrivetValueError

__all__ = [
    "argwhere", "choose", "flatnonzero", "ix_", "nonzero", "put", "put_along_axis",
    "ravel_multi_index", "take", "take_along_axis", "unravel_index",
]  # fmt: skip


def _by_mode(given: ArrayLike, size: int, mode: str) -> Tensor:
    """Positions, wrapped or clipped to an axis of this size if the mode says so."""
    index = tensor(given)
    if index.dtype.is_inexact and (index.size or hasattr(given, "dtype")):
        raise TrivetTypeError(f"indices must be integers, got {index.dtype}")
    if one_of(mode, "mode", ("raise", "wrap", "clip")) == "raise" or not size:
        return index if index.dtype.is_integer else tensor(index, int)
    index = tensor(index, int)
    return _divided(index, size)[1] if mode == "wrap" else tv.clip(index, 0, size - 1)


def _divided(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Quotient and remainder. Processors divide by a constant much faster than they take `%`."""
    quotient = index // size
    remainder = quotient * -size
    remainder += index
    return quotient, remainder


def _within(given: ArrayLike, size: int, mode: str = "raise") -> Tensor:
    """`_by_mode` as the default integer, where a negative position is out of range too."""
    index = _by_mode(tensor(given), size, mode)
    if all_examples(index).size and (mode == "raise" or not size):
        every = all_examples(index)
        for extreme in tv.stack([tv.min(every), tv.max(every)]).tolist():
            if not 0 <= extreme < size:
                raise TrivetValueError(f"index {extreme} is out of range for size {size}")
    return tensor(index, int)


def _indexable(shape: Any) -> layout.Shape:
    """A shape that no array need have, but whose positions the default integer can count."""
    sizes = integers(shape, "a size")
    if min(sizes, default=0) < 0 or math.prod(sizes) > tv.iinfo(int).max:
        raise TrivetValueError(f"the positions of shape {sizes} cannot be counted")
    return sizes


@function
def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: int | None = None,
    out: Tensor | None = None,
    mode: str = "raise",
) -> Tensor:
    """The slices along `axis`, or the elements, that `indices` names."""
    x, axis = flat_or_along(with_ndim(tensor(a), 1), axis)
    # Python's integers stay on the host, where every device checks them at the call.
    is_plain = set(map(type, indices if isinstance(indices, list) else [indices])) == {int}
    index: Any = indices if is_plain and mode == "raise" else _by_mode(indices, x.shape[axis], mode)
    return into(out, tv.take(x, index, axis=axis))


@function
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Tensor:
    """Single elements: `indices` gives the position along `axis`, and other axes broadcast."""
    x, axis = flat_or_along(arr, axis)
    return tv.take_along_axis(x, _paired(indices, x), axis=axis)


def _paired(indices: ArrayLike, x: Tensor) -> Tensor:
    index = tensor(indices)
    if not index.dtype.is_integer:
        raise TrivetIndexError(f"indices must be integers, got {index.dtype}")
    if index.ndim != x.ndim:
        raise TrivetValueError(f"indices need {x.ndim} dimensions, got shape {index.shape}")
    return index


def _write_flat(x: Tensor, index: Tensor, values: ArrayLike) -> None:
    flat = tv.reshape(x, -1)
    flat[index] = values
    if not is_contiguous(x):
        x[...] = tv.reshape(flat, x.shape)


@function
def put(a: Tensor, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Write `v`, over and over, at these positions of the flattened array."""
    index = tv.reshape(_by_mode(ind, target(a, "a").size, mode), -1)
    values = tensor(v, a.dtype)
    if values.size:
        _write_flat(a, index, cycled(values, index.shape))


def cycled(values: Tensor, shape: layout.Shape) -> Tensor:
    """`resize` for what is only read, so that it need not copy."""
    if values.size in (1, math.prod(shape)):
        return tv.reshape(values, () if values.size == 1 else shape)
    return resize(values, shape)


@function
def put_along_axis(arr: Tensor, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Write `values` where `take_along_axis` would read."""
    x, own_axis = flat_or_along(target(arr, "arr"), axis)
    index, values = _paired(indices, x), tensor(values, x.dtype)
    if axis is None:
        _write_flat(arr, index, values)
        return
    lines = ix_(*[tv.arange(size) for size in layout.with_ones(x.shape, (own_axis,))])
    x[(*lines[:own_axis], index, *lines[own_axis + 1 :])] = values


@function
def choose(a: ArrayLike, choices: Any, out: Tensor | None = None, mode: str = "raise") -> Tensor:
    """Each element from the one of `choices` that `a` names."""
    if isinstance(choices, list | tuple):
        if not choices:
            raise TrivetValueError("needs at least one choice")
        given = [weak(choice) for choice in choices]
        dtype = tv.result_type(*given)
        choices = tv.stack(tv.broadcast_arrays(*[tensor(choice, dtype) for choice in given]))
    options = tv.moveaxis(at_least(choices, 1), 0, -1)
    index = _within(a, options.shape[-1], mode)[..., None]
    ndim = len(tv.broadcast_shapes(index.shape, options.shape))
    chosen = tv.take_along_axis(with_ndim(options, ndim), with_ndim(index, ndim))
    return into(out, chosen[..., 0])


@function
def nonzero(a: ArrayLike) -> tuple[Tensor, ...]:
    """For each axis, the positions along it of the nonzero elements."""
    return tv.nonzero(tensor(a))


@function
def flatnonzero(a: ArrayLike) -> Tensor:
    """The positions of the nonzero elements in the flattened array."""
    return tv.nonzero(tv.reshape(tensor(a), -1))[0]


@function
def argwhere(a: ArrayLike) -> Tensor:
    """A row of coordinates for each nonzero element."""
    x = tensor(a)
    return tv.stack(tv.nonzero(with_ndim(x, 1)))[: x.ndim].T


@function
def ix_(*args: ArrayLike) -> tuple[Tensor, ...]:
    """An index for every combination of positions from these vectors."""
    lines = []
    for axis, given in enumerate(args):
        x = tensor(given)
        if x.ndim != 1:
            raise TrivetValueError(f"needs vectors, got shape {x.shape}")
        if x.dtype.is_bool or not (x.size or hasattr(given, "dtype")):
            x = flatnonzero(x)
        lines.append(tv.reshape(x, layout.along(axis, len(args), x.size)))
    return tuple(lines)


def _slowest_first(items: Any, order: Any) -> Any:
    return items if one_of(order, "order", "CF") == "C" else items[::-1]


@function
def unravel_index(indices: ArrayLike, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    """The coordinates that positions in a flattened array stand for."""
    sizes = _slowest_first(_indexable(shape), order)
    rest, coordinates = _within(indices, math.prod(sizes)), []
    if rest.ndim and not sizes:
        raise TrivetValueError(f"shape () takes a single index, got shape {rest.shape}")
    for size in sizes[:0:-1]:
        rest, coordinate = _divided(rest, size)
        coordinates.append(coordinate)
    if sizes:
        coordinates.append(rest if coordinates else rest.copy())
    return tuple(_slowest_first(coordinates[::-1], order))


@function
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Tensor:
    """The positions in a flattened array that coordinates stand for."""
    sizes = _indexable(dims)
    modes = mode if isinstance(mode, list | tuple) else [mode] * len(sizes)
    if not len(multi_index) == len(modes) == len(sizes):
        raise TrivetValueError(
            f"shape {sizes} needs an index and a mode for each axis, "
            f"got {len(multi_index)} and {len(modes)}"
        )
    coordinates = tv.broadcast_arrays(*map(_within, multi_index, sizes, modes))
    steps = _slowest_first(layout.row_major(_slowest_first(sizes, order)).strides, order)
    flat = coordinates[0] * steps[0] if sizes else tv.zeros((), dtype=int)
    for coordinate, step in zip(coordinates[1:], steps[1:]):
        flat += coordinate if step == 1 else coordinate * step
    return flat
