"""Index arrays: reading them from what users pass, and writing through them."""

from __future__ import annotations

from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from trivet.core import primitives, views
from trivet.core.primitives import Reduce
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import (
    check_broadcasts_to,
    check_real,
    check_same_device,
    describe,
    show,
)
from trivet.ops.creation.conversion import beside, host_array
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import IndexCheck, TrivetIndexError, TrivetValueError
from trivet.types.layout import Shape

IndexArray = Tensor | NDArray[Any]

_REDUCES = get_args(Reduce)
_ON_BOOLS = {"add": "max", "mul": "min"}


def counting_kind(x: Tensor, greatest: int) -> Kind:
    """The kind for index arithmetic beside `x`: int32 where twice `greatest` fits it."""
    return primitives.kind_of(x, dtypes.int32) if greatest < 2**30 else primitives.index_kind(x)


def pick(x: Tensor, positions: Tensor, axis: int = 0) -> Tensor:
    """The slices of `x` at positions that are known to be in range and not negative."""
    return primitives.gather(x, [positions], axis, (None,))


def extremes(x: Tensor) -> Tensor:
    """The least and the greatest of a vector of integers, together so that one read gets both."""
    both = [primitives.extreme(name, x, (0,)) for name in ("min", "max")]
    return primitives.concat([primitives.reshape(one, (1,)) for one in both], 0)


def as_index_array(
    operation: str, indices: object, x: Tensor, *, masks: bool = False
) -> IndexArray:
    """Integers, or with `masks` also bools, left on the host if they came from there."""
    if isinstance(indices, Tensor):
        check_same_device(operation, x, indices)
        if (dtype := indices._kind.dtype).is_integer or (masks and dtype.is_bool):
            return indices
        got = f"a tensor of {dtype}"
    else:
        host = host_array(operation, indices)
        if host.size == 0 and not isinstance(indices, np.ndarray):
            return host.astype(np.int64)
        if host.dtype.kind in ("iub" if masks else "iu"):
            return host
        if host.dtype == object and all(type(value) is int for value in host.flat):
            return host  # too large for any axis, which the range check will say
        got = f"{describe(indices)} of {host.dtype}" if host.ndim else describe(indices)
    raise TrivetIndexError(f"{operation}: indices must be integers, got {got}")


def on_device(
    indices: IndexArray, x: Tensor, check: IndexCheck | None
) -> tuple[Tensor, IndexCheck | None]:
    """The indices as a tensor beside `x`, and the check that the backend must still make."""
    if isinstance(indices, Tensor):
        return indices, check
    if check:
        primitives.check_host_indices(indices, check)
    elif indices.dtype == object:
        indices = np.zeros(indices.shape, np.int8)  # too large to convert, and never used
    kind = primitives.index_kind(x)
    wrapped = indices.astype(kind.dtype.numpy)
    if check:
        np.add(wrapped, check.size, out=wrapped, where=wrapped < 0)
    return primitives.from_host(wrapped, kind, donate=True), None


def as_updates(operation: str, values: object, x: Tensor, shape: Shape) -> Tensor:
    """What is to be written to `x`, in its dtype and broadcast to `shape`."""
    updates = beside(operation, values, x, x.dtype)
    if updates._shape == shape:
        return updates
    extra = updates.ndim - len(shape)
    if extra > 0 and updates._shape[:extra] == (1,) * extra:
        updates = views.with_shape(updates, updates._shape[extra:])
    check_broadcasts_to(operation, updates._shape, shape)
    return views.broadcast(updates, shape)


def as_reduce(operation: str, reduce: Any, x: Tensor) -> Reduce | None:
    if reduce is None:
        return None
    if not isinstance(reduce, str) or reduce not in _REDUCES:
        raise TrivetValueError(
            f"{operation}: reduce must be None, 'add', 'mul', 'min' or 'max', got {show(reduce)}"
        )
    if reduce in ("min", "max"):
        check_real(operation, x)
    return cast(Reduce, _ON_BOOLS.get(reduce, reduce) if x.dtype.is_bool else reduce)
