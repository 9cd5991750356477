"""Shapes and the order of elements. All but `concat` and `stack` give views where NumPy does."""

from __future__ import annotations

import math
from collections.abc import Sequence

from trivet.core import primitives, views
from trivet.core.op import composite
from trivet.core.primitives import flattened
from trivet.core.tensor import AxisLike, ShapeLike, Tensor
from trivet.ops.checks.arguments import (
    as_axes,
    as_axis,
    as_flag,
    as_ints,
    as_ordered_axes,
    as_shape,
    as_tensors,
    broadcast_together,
    check_broadcasts_to,
    check_ndim,
    check_tensor,
    possible_shape,
)
from trivet.ops.checks.operands import promoted
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetValueError
from trivet.types.layout import MAX_DIMENSIONS, WHOLE, Shape, without

__all__ = [
    "broadcast_arrays", "broadcast_to", "concat", "expand_dims", "flip", "matrix_transpose",
    "moveaxis", "permute_dims", "reshape", "squeeze", "stack", "swapaxes", "unstack",
]  # fmt: skip

_BACKWARDS = slice(None, None, -1)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def reshape(x: Tensor, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """The same elements in row-major order under a new shape, where one size may be -1.

    >>> tv.reshape(tv.arange(6), (2, -1)).tolist()
    [[0, 1, 2], [3, 4, 5]]
    """
    copy = None if copy is None else as_flag("reshape", copy, "copy")
    check_tensor("reshape", x)
    sizes = _filled_in(x._shape, as_ints("reshape", shape, "a size"))
    view = None if copy else views.reshaped(x, sizes)
    if view is not None:
        return view
    if copy is False:
        raise TrivetValueError(f"reshape: copy=False, but this view needs a copy to become {sizes}")
    return primitives.reshape(primitives.copy(x), sizes)


def _filled_in(shape: Shape, given: Shape) -> Shape:
    size, sizes = math.prod(shape), given
    if -1 in given and (known := -math.prod(given)) > 0:
        sizes = resized(given, given.index(-1), size // known)
    count = 1  # of elements, or -1 once a size is negative
    for length in sizes:
        count = count * length if length >= 0 and count >= 0 else -1
    if count != size:
        raise TrivetValueError(
            f"reshape: shape {shape} has {size} elements and cannot become {given}"
        )
    return sizes if size and len(sizes) <= MAX_DIMENSIONS else possible_shape("reshape", sizes)


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    """A view whose axis `k` is axis `axes[k]` of `x`.

    >>> tv.permute_dims(tv.zeros((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    check_tensor("permute_dims", x)
    order = as_ordered_axes("permute_dims", axes, len(x._shape))
    if len(order) != len(x._shape):
        raise TrivetValueError(f"permute_dims: shape {x.shape} needs {x.ndim} axes, got {order}")
    return views.permuted(x, order)


def moveaxis(x: Tensor, source: ShapeLike, destination: ShapeLike, /) -> Tensor:
    """A view with some axes moved, and the others in their old order.

    >>> tv.moveaxis(tv.zeros((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    check_tensor("moveaxis", x)
    sources = as_ordered_axes("moveaxis", source, x.ndim)
    places = as_ordered_axes("moveaxis", destination, x.ndim)
    if len(sources) != len(places):
        raise TrivetValueError(f"moveaxis: axes {sources} and destinations {places} must pair up")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources)):
        order.insert(place, axis)
    return views.permuted(x, tuple(order))


def swapaxes(x: Tensor, /, axis1: int, axis2: int) -> Tensor:
    """A view with two axes exchanged.

    >>> tv.swapaxes(tv.zeros((2, 3, 4)), 0, 2).shape
    (4, 3, 2)
    """
    check_tensor("swapaxes", x)
    order = list(range(len(x._shape)))
    first, second = as_axis("swapaxes", axis1, len(order)), as_axis("swapaxes", axis2, len(order))
    order[first], order[second] = second, first
    return views.permuted(x, tuple(order))


def matrix_transpose(x: Tensor, /) -> Tensor:
    """A view with the last two axes exchanged: `x.mT`.

    >>> tv.matrix_transpose(tv.zeros((2, 3, 4))).shape
    (2, 4, 3)
    """
    check_ndim("matrix_transpose", x, 2)
    return swapaxes(x, -2, -1)


def last_two_swapped(x: Tensor) -> Tensor:
    """A view with the last two axes exchanged."""
    check_ndim("mT", x, 2)
    return swapaxes(x, -2, -1)


def transpose(x: Tensor) -> Tensor:
    """A view with the axes in reverse order."""
    ndim = len(x._shape)
    return views.permuted(x, (1, 0) if ndim == 2 else tuple(range(ndim))[::-1])


def expand_dims(x: Tensor, /, axis: ShapeLike = 0) -> Tensor:
    """A view with new axes of size 1, at these positions of the result.

    >>> tv.expand_dims(tv.zeros((2, 3)), axis=(0, -1)).shape
    (1, 2, 3, 1)
    """
    check_tensor("expand_dims", x)
    added, shape = as_ints("expand_dims", axis, "axis"), list(x._shape)
    for position in as_axes("expand_dims", added, len(shape) + len(added)):
        shape.insert(position, 1)
    return views.with_shape(x, possible_shape("expand_dims", tuple(shape)))


def squeeze(x: Tensor, /, axis: AxisLike = None) -> Tensor:
    """A view without these axes of size 1, or without all such axes.

    >>> tv.squeeze(tv.zeros((1, 3, 1)), axis=0).shape
    (3, 1)
    """
    check_tensor("squeeze", x)
    if axis is None:
        axis = [position for position, size in enumerate(x._shape) if size == 1]
    axes = as_axes("squeeze", axis, x.ndim)
    for position in axes:
        if x._shape[position] != 1:
            raise TrivetValueError(f"squeeze: axis {position} of shape {x.shape} must have size 1")
    return views.with_shape(x, without(x._shape, axes))


def flip(x: Tensor, /, *, axis: AxisLike = None) -> Tensor:
    """A view with these axes, or all axes, reversed.

    >>> tv.flip(tv.asarray([[1, 2], [3, 4]]), axis=1).tolist()
    [[2, 1], [4, 3]]
    """
    check_tensor("flip", x)
    key = [WHOLE] * len(x._shape)
    for each in as_axes("flip", axis, len(key)):
        key[each] = _BACKWARDS
    return x[(*key, ...)]


def broadcast_to(x: Tensor, /, shape: ShapeLike) -> Tensor:
    """A read-only view of `x` repeated to fill `shape`.

    >>> tv.broadcast_to(tv.asarray([1, 2]), (2, 2)).tolist()
    [[1, 2], [1, 2]]
    """
    check_tensor("broadcast_to", x)
    shape = as_shape("broadcast_to", shape)
    check_broadcasts_to("broadcast_to", x._shape, shape)
    return views.broadcast(x, shape)


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    """Read-only views of the tensors in their common shape.

    >>> [x.shape for x in tv.broadcast_arrays(tv.zeros((2, 1)), tv.zeros(3))]
    [(2, 3), (2, 3)]
    """
    tensors = as_tensors("broadcast_arrays", arrays) if arrays else []
    shape = broadcast_together("broadcast_arrays", *[x._shape for x in tensors])
    return tuple(views.broadcast(x, shape) for x in tensors)


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    """Join tensors along an axis that they have, or flattened if `axis` is None.

    >>> tv.concat([tv.asarray([1, 2]), tv.asarray([3])]).tolist()
    [1, 2, 3]
    """
    parts = as_tensors("concat", arrays)
    if axis is None:
        parts, axis = [flattened(part) for part in parts], 0
    axis = as_axis("concat", axis, len(parts[0]._shape))
    _check_alike("concat", parts, axis)
    possible_shape("concat", primitives.joined_type(parts, axis)[0])
    return _join(parts, axis)


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis.

    >>> tv.stack([tv.asarray([1, 2]), tv.asarray([3, 4])], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    parts = as_tensors("stack", arrays)
    shape = parts[0]._shape
    axis = as_axis("stack", axis, len(shape) + 1)
    _check_alike("stack", parts, None)
    stacked = possible_shape("stack", (*shape[:axis], len(parts), *shape[axis:]))
    if axis == len(shape):
        parts = [primitives.reshape(part, (*shape, 1)) for part in parts]
    # Joined along the axis that follows the new one, the parts are in the right order already.
    return primitives.reshape(_join(parts, axis), stacked)


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Views of each position along `axis`, with that axis removed.

    >>> [row.tolist() for row in tv.unstack(tv.asarray([[1, 2], [3, 4]]))]
    [[1, 2], [3, 4]]
    """
    check_tensor("unstack", x)
    axis = as_axis("unstack", axis, x.ndim)
    return tuple([x[(*(WHOLE,) * axis, position)] for position in range(x._shape[axis])])


def _check_alike(operation: str, parts: list[Tensor], free_axis: int | None) -> None:
    first = parts[0]._shape
    for position, part in enumerate(parts):
        if part._shape == first:
            continue
        shapes = f"item 0 has shape {first}, item {position} has shape {part.shape}"
        if part.ndim != len(first):
            raise TrivetValueError(f"{operation}: the number of dimensions differs: {shapes}")
        for axis, size in enumerate(part._shape):
            if axis != free_axis and size != first[axis]:
                raise TrivetValueError(f"{operation}: dimension {axis} differs: {shapes}")


def _join(parts: list[Tensor], axis: int) -> Tensor:
    for part in parts:
        if part._kind is not parts[0]._kind:
            shape, _ = primitives.joined_type(parts, axis)
            kind = primitives.kind_of(part, promoted(parts, part.device))
            is_offered = kind.dtype is not dtypes.bfloat16 and 0 not in shape
            return (_concat_mixed if is_offered else _concat_mixed.definition)(parts, axis, kind)
    return primitives.concat(parts, axis)


@composite(primitives.joined_type)
def _concat_mixed(parts: list[Tensor], axis: int, kind: Kind) -> Tensor:
    """`concat` of parts that are yet to be cast to their common dtype, which is not bfloat16."""
    return primitives.concat([primitives.cast(part, kind.dtype) for part in parts], axis)
