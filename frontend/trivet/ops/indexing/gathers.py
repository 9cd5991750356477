"""Gathers and scatters by name. Negative indices count from the end."""

from __future__ import annotations

from collections.abc import Iterable

from trivet.core import primitives, writes
from trivet.core.op import Type, composite
from trivet.core.primitives import Checks, Reduce
from trivet.core.tensor import Indices, Operand, Tensor
from trivet.ops.checks.arguments import (
    as_axis,
    as_int,
    as_only_axis,
    check_tensor,
    possible_shape,
)
from trivet.ops.indexing.indices import IndexArray, as_index_array, as_reduce, as_updates, on_device
from trivet.types.errors import IndexCheck, TrivetValueError
from trivet.types.layout import to_front

__all__ = [
    "gather", "index_select", "scatter", "scatter_along_axis", "select", "take", "take_along_axis",
]  # fmt: skip


def take(x: Tensor, indices: Indices, /, *, axis: int | None = None) -> Tensor:
    """The slices of `x` along `axis` that `indices` names. Only a vector may leave `axis` out.

    >>> tv.take(tv.asarray([10, 20, 30]), [2, -3]).tolist()
    [30, 10]
    """
    check_tensor("take", x)
    axis = as_only_axis("take", axis, x)
    return take_slices("take", x, as_index_array("take", indices, x), axis, 0)


def index_select(x: Tensor, indices: Indices, /, *, axis: int) -> Tensor:
    """The slices of `x` along `axis` that 1-D `indices` names, repeats allowed.

    >>> tv.index_select(tv.asarray([[1, 2, 3], [4, 5, 6]]), [2, 2, 0], axis=1).tolist()
    [[3, 3, 1], [6, 6, 4]]
    """
    check_tensor("index_select", x)
    axis = as_axis("index_select", axis, len(x._shape))
    picks = as_index_array("index_select", indices, x)
    if picks.ndim != 1:
        raise TrivetValueError(f"index_select: indices must be 1-D, got shape {picks.shape}")
    return take_slices("index_select", x, picks, axis, 0)


def gather(x: Tensor, indices: Indices, /, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    """Slices of `x` along `axis`, with the first `batch_dims` axes of both arguments paired.

    The shape is `x.shape[:axis] + indices.shape[batch_dims:] + x.shape[axis + 1:]`. This is the
    gather of ONNX and TensorFlow; PyTorch's is `take_along_axis`.

    >>> x = tv.asarray([[1, 2, 3], [4, 5, 6]])
    >>> tv.gather(x, [[2, 0], [1, 1]], axis=1, batch_dims=1).tolist()
    [[3, 1], [5, 5]]
    """
    check_tensor("gather", x)
    axis = as_axis("gather", axis, len(x._shape))
    picks = as_index_array("gather", indices, x)
    batch_dims = as_int("gather", batch_dims, "batch_dims")
    if not 0 <= batch_dims <= min(axis, picks.ndim):
        raise TrivetValueError(
            f"gather: batch_dims must be from 0 to {min(axis, picks.ndim)} for axis {axis} "
            f"and indices of shape {picks.shape}, got {batch_dims}"
        )
    return take_slices("gather", x, picks, axis, batch_dims)


def select(x: Tensor, indices: Indices, /) -> Tensor:
    """For each position in `indices`, the slice of `x` that it names on the next axis.

    >>> tv.select(tv.asarray([[1, 2, 3], [4, 5, 6]]), [1, 2]).tolist()
    [2, 6]
    """
    check_tensor("select", x)
    picks = as_index_array("select", indices, x)
    if picks.ndim >= x.ndim:
        raise TrivetValueError(
            f"select: indices need fewer dimensions than x: {_both_shapes(x, picks)}"
        )
    return take_slices("select", x, picks, picks.ndim, picks.ndim)


def _check_paired(operation: str, dimensions: Iterable[int], x: Tensor, picks: IndexArray) -> None:
    for dimension in dimensions:
        if x._shape[dimension] != picks.shape[dimension]:
            raise TrivetValueError(
                f"{operation}: dimension {dimension} differs: {_both_shapes(x, picks)}"
            )


def _both_shapes(x: Tensor, picks: IndexArray) -> str:
    return f"x has shape {x.shape}, indices have shape {picks.shape}"


def take_slices(operation: str, x: Tensor, picks: IndexArray, axis: int, batch_dims: int) -> Tensor:
    if batch_dims:
        _check_paired(operation, range(batch_dims), x, picks)
    leading, picked = x._shape[:axis], picks.shape[batch_dims:]
    possible_shape(operation, leading + picked + x._shape[axis + 1 :])
    index, check = on_device(picks, x, IndexCheck(operation, axis, x._shape[axis]))
    if not batch_dims:
        return primitives.gather(x, [index], axis, (check,))
    index = primitives.reshape(index, leading[:batch_dims] + (1,) * (axis - batch_dims) + picked)
    kind = primitives.index_kind(x)
    paired = [primitives.positions(leading + picked, a, kind) for a in range(axis)]
    return primitives.gather(x, [*paired, index], 0, (None,) * axis + (check,))


def take_along_axis(x: Tensor, indices: Indices, /, *, axis: int = -1) -> Tensor:
    """Single elements of `x`: `indices` gives the position along `axis`; other axes broadcast.

    >>> tv.take_along_axis(tv.asarray([[1, 2, 3], [4, 5, 6]]), [[2], [0]]).tolist()
    [[3], [4]]
    """
    index, axis, check = _along_axis("take_along_axis", x, indices, axis)
    return gather_along_axis(x, index, axis, check)


def _along_axis(
    operation: str, x: Tensor, indices: Indices, axis: int
) -> tuple[Tensor, int, IndexCheck | None]:
    check_tensor(operation, x)
    axis = as_axis(operation, axis, len(x._shape))
    picks = as_index_array(operation, indices, x)
    if picks.ndim != x.ndim:
        raise TrivetValueError(
            f"{operation}: the number of dimensions differs: {_both_shapes(x, picks)}"
        )
    pairs = enumerate(zip(x._shape, picks.shape))
    _check_paired(operation, [a for a, sizes in pairs if a != axis and 1 not in sizes], x, picks)
    index, check = on_device(picks, x, IndexCheck(operation, axis, x._shape[axis]))
    possible_shape(operation, _along_axis_type(x, index, axis)[0])
    return index, axis, check


def _along_axis_type(x: Tensor, index: Tensor, axis: int, *_: object) -> Type:
    pairs = enumerate(zip(x._shape, index._shape))
    return tuple([n if a == axis or own == 1 else own for a, (own, n) in pairs]), x._kind


def _every_axis(
    x: Tensor, index: Tensor, axis: int, check: IndexCheck | None
) -> tuple[list[Tensor], Checks]:
    kind = primitives.index_kind(x)
    axes = range(x.ndim)
    indices = [index if a == axis else primitives.positions(x._shape, a, kind) for a in axes]
    return indices, tuple([check if a == axis else None for a in axes])


@composite(_along_axis_type)
def gather_along_axis(x: Tensor, index: Tensor, axis: int, check: IndexCheck | None) -> Tensor:
    """`take_along_axis`, for an `index` of the rank of `x`. `check` is as for `gather`."""
    indices, checks = _every_axis(x, index, axis, check)
    return primitives.gather(x, indices, 0, checks)


def scatter(
    x: Tensor,
    indices: Indices,
    updates: Operand,
    /,
    *,
    axis: int = 0,
    reduce: Reduce | None = None,
) -> Tensor:
    """A copy of `x` with slice `indices[k]` along `axis` replaced by slice `k` of `updates`.

    Among repeated indices the last wins, unless `reduce` ("add", "mul", "min" or "max") combines
    them all with the old value.

    >>> tv.scatter(tv.zeros(3), [2, 0, 2], [1.0, 2.0, 3.0], reduce="add").tolist()
    [2.0, 0.0, 4.0]
    """
    check_tensor("scatter", x)
    axis = as_axis("scatter", axis, len(x._shape))
    reduce = as_reduce("scatter", reduce, x)
    picks, result = as_index_array("scatter", indices, x), primitives.copy(x)
    put_slices("scatter", result, picks, axis, updates, reduce)
    return result


def put_slices(
    operation: str, x: Tensor, picks: IndexArray, axis: int, updates: Operand, reduce: Reduce | None
) -> None:
    """Write to the slices of `x` that `take_slices` would read."""
    index, check = on_device(picks, x, IndexCheck(operation, axis, x._shape[axis]))
    shape = possible_shape(operation, x._shape[:axis] + index._shape + x._shape[axis + 1 :])
    values = as_updates(operation, updates, x, shape)
    if axis:
        picked = tuple(range(axis, axis + index.ndim))
        values = primitives.permute(values, to_front(picked, len(shape)))
    writes.write_at(x, to_front((axis,), len(x._shape)), [index], values, reduce, (check,))


def scatter_along_axis(
    x: Tensor,
    indices: Indices,
    updates: Operand,
    /,
    *,
    axis: int = -1,
    reduce: Reduce | None = None,
) -> Tensor:
    """`scatter` for single elements: the inverse of `take_along_axis`.

    >>> tv.scatter_along_axis(tv.zeros((2, 3), dtype=tv.int8), [[2], [0]], 1).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    index, axis, check = _along_axis("scatter_along_axis", x, indices, axis)
    reduce = as_reduce("scatter_along_axis", reduce, x)
    values = as_updates("scatter_along_axis", updates, x, _along_axis_type(x, index, axis)[0])
    every, checks = _every_axis(x, index, axis, check)
    result = primitives.copy(x)
    writes.write_at(result, tuple(range(x.ndim)), every, values, reduce, checks)
    return result
