"""The primitives on tensors: each states its result's shape and dtype, and calls the backend.

Arguments are already checked and canonical; `Backend` gives each contract. Empty tensors are
settled here wherever libraries disagree about them.

`reshape`, `permute`, `broadcast` and `slice` may share memory with their input without being
views of it, and they and `cast` return the input itself when there is nothing to do. So an
operation hands such a result to its caller only if it made the input itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from trivet.core.dispatch import apply, apply_to, reraise
from trivet.core.rehearsal import Held
from trivet.core.tape import as_one_node, is_tracked
from trivet.core.tensor import Tensor, unwrap
from trivet.core.tracing import active_tracer, opaque
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.dtypes import DType
from trivet.types.errors import IndexCheck
from trivet.types.layout import Axes, Box, Shape, along, common_shape, is_identity, reorder, without
from trivet.types.scalars import Scalar, exact_scalar

Reduce = Literal["add", "mul", "min", "max"]
Checks = tuple[IndexCheck | None, ...]

R = TypeVar("R")


def kind_of(x: Tensor, dtype: DType) -> Kind:
    """The kind of a tensor of `dtype` on the device of `x`."""
    return x._kind.device.kind("astype", dtype)


def index_kind(x: Tensor) -> Kind:
    return x._kind.device.index_kind


def from_host(array: NDArray[Any], kind: Kind, *, donate: bool) -> Tensor:
    return apply("from_host", array.shape, kind, array, donate)


def to_host(x: Tensor) -> NDArray[Any]:
    return _read(x, x._kind.backend.to_host)


def item(x: Tensor) -> Scalar:
    """The only element."""
    return _read(x, x._kind.backend.item)  # type: ignore[no-any-return]


def _read(x: Tensor, read: Callable[[Any], R]) -> R:
    if tracer := active_tracer.get():
        tracer.refuse_read()
    array = unwrap(x)
    if type(array) is Held:
        array.rehearsal.is_repeatable, array = False, array.array
    try:
        return read(array)
    except Exception as error:
        reraise(error, x.device)


def satisfies(x: Tensor, condition: Callable[[Any], bool]) -> bool:
    """A condition on the only element, which a routine can check, unlike one on `item(x)`."""
    if type(held := unwrap(x)) is not Held:
        return condition(item(x))
    read = x._kind.backend.item
    try:
        return held.rehearsal.ask(lambda array: condition(read(array)), held)
    except Exception as error:
        reraise(error, x.device)


def full(shape: Shape, value: Scalar, kind: Kind) -> Tensor:
    return apply("full", shape, kind, shape, value, kind.dtype)


def zeros(shape: Shape, kind: Kind) -> Tensor:
    return full(shape, exact_scalar("zeros", 0, kind.dtype), kind)


def iota(size: int, kind: Kind) -> Tensor:
    return apply("iota", (size,), kind, size, kind.dtype)


def positions(shape: Shape, axis: int, kind: Kind) -> Tensor:
    """Each element's position along `axis`, in a form that broadcasts to `shape`."""
    return reshape(iota(shape[axis], kind), along(axis, len(shape), shape[axis]))


def copy(x: Tensor) -> Tensor:
    return apply("copy", x._shape, x._kind, x)


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x._kind.dtype is dtype:
        return x
    if x._kind.dtype.is_complex and not dtype.is_complex:
        assert dtype.is_bool
        return cast(real(x), dtype) | cast(imag(x), dtype)
    if dtype is dtypes.bfloat16 and x._kind.dtype.is_integer and x._kind.dtype.bits > 16:
        x = _rounded_to_odd(x)
    return apply_to("cast", x._shape, kind_of(x, dtype), x, dtype)


def wide(x: Tensor) -> Tensor:
    """`x`, in float32 if it has a half type."""
    return cast(x, dtypes.float32) if x._kind.dtype.is_half else x


def _rounded_to_odd(x: Tensor) -> Tensor:
    """Integers as float32s that round again as they would have rounded directly."""
    nearest = cast(x, dtypes.float32)
    back = cast(nearest, x.dtype)
    is_inexact = back != x
    went_outwards = is_inexact & ((back > x) == (x > 0))
    bits = bitcast(nearest, dtypes.int32) - went_outwards
    return bitcast(bits | is_inexact, dtypes.float32)


def real(x: Tensor) -> Tensor:
    return apply("real", x._shape, kind_of(x, dtypes.part_of(x.dtype)), x)


def imag(x: Tensor) -> Tensor:
    return apply("imag", x._shape, kind_of(x, dtypes.part_of(x.dtype)), x)


def make_complex(real: Tensor, imag: Tensor) -> Tensor:
    shape = common_shape(real._shape, imag._shape)
    assert shape is not None
    return apply("make_complex", shape, kind_of(real, dtypes.complex_for(real.dtype)), real, imag)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    return apply_to("bitcast", x._shape, kind_of(x, dtype), x, dtype)


def reshape(x: Tensor, shape: Shape) -> Tensor:
    return x if shape == x._shape else apply_to("reshape", shape, x._kind, x, shape)


def flattened(x: Tensor) -> Tensor:
    """The elements as a vector, to be read only: like `reshape`, it is no view."""
    return x if len(x._shape) == 1 else reshape(x, (x.size,))


def permute(x: Tensor, axes: Axes) -> Tensor:
    if is_identity(axes):
        return x
    return apply_to("permute", reorder(x._shape, axes), x._kind, x, axes)


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    return x if shape == x._shape else apply_to("broadcast", shape, x._kind, x, shape)


def slice(x: Tensor, box: Box) -> Tensor:
    shape = [len(range(n)[entry]) for entry, n in zip(box, x._shape) if not isinstance(entry, int)]
    return apply_to("slice", tuple(shape), x._kind, x, box)


def write_slice(x: Tensor, box: Box, value: Tensor) -> Tensor:
    return apply("write_slice", x._shape, x._kind, x, box, value)


def concat(parts: list[Tensor], axis: int) -> Tensor:
    first = parts[0]
    length = sum([part._shape[axis] for part in parts])
    shape = (*first._shape[:axis], length, *first._shape[axis + 1 :])
    if 0 in shape:
        return zeros(shape, first._kind)
    return apply("concat", shape, first._kind, [part for part in parts if part._shape[axis]], axis)


def gather(x: Tensor, indices: list[Tensor], axis: int, checks: Checks) -> Tensor:
    picked = common_shape(*[index._shape for index in indices])
    assert picked is not None
    shape = x._shape[:axis] + picked + x._shape[axis + len(indices) :]
    if 0 in shape or 0 in x._shape:
        _check_on_host(indices, checks)
        return zeros(shape, x._kind)
    return apply("gather", shape, x._kind, x, indices, axis, checks)


def scatter(
    x: Tensor, indices: list[Tensor], updates: Tensor, reduce: Reduce | None, checks: Checks
) -> Tensor:
    if 0 in updates._shape or 0 in x._shape:
        _check_on_host(indices, checks)
        return x
    args = x, indices, updates, reduce, checks
    if reduce not in (None, "add") and is_tracked(x, updates):
        # These derivatives need the old values, so the scatter gets a copy to consume.
        return as_one_node(f"scatter_{reduce}", lambda x, *rest: scatter(copy(x), *rest), *args)
    return apply("scatter", x._shape, x._kind, *args)


def _check_on_host(indices: list[Tensor], checks: Checks) -> None:
    for index, check in zip(indices, checks):
        if check:
            opaque(lambda i, c: check_host_indices(to_host(i), c), index, check, may_raise=True)


def check_host_indices(indices: NDArray[Any], check: IndexCheck) -> None:
    """Raise for the first index that is out of range."""
    if indices.size and not -check.size <= int(indices.min()) <= int(indices.max()) < check.size:
        bad = (indices < -check.size) | (indices >= check.size)
        raise check.error(int(indices.flat[np.argmax(bad)]))


def accumulate(name: Literal["sum", "prod"], x: Tensor, axes: Axes, dtype: DType) -> Tensor:
    shape, kind = without(x._shape, axes), kind_of(x, dtype)
    if 0 in x._shape:
        return full(shape, exact_scalar(name, name == "prod", dtype), kind)
    if not axes:
        return copy(x) if x.dtype is dtype else cast(x, dtype)
    return apply(name, shape, kind, x, axes, dtype)


def extreme(name: Literal["max", "min"], x: Tensor, axes: Axes) -> Tensor:
    shape = without(x._shape, axes)
    if 0 in shape:
        return zeros(shape, x._kind)
    return apply(name, shape, x._kind, x, axes) if axes else copy(x)


def argmax(x: Tensor, axis: int) -> Tensor:
    shape = without(x._shape, (axis,))
    if 0 in shape:
        return zeros(shape, index_kind(x))
    return apply("argmax", shape, index_kind(x), _ordered(x), axis)


def scan(name: Literal["cumsum", "cumprod"], x: Tensor, axis: int) -> Tensor:
    return copy(x) if 0 in x._shape else apply(name, x._shape, x._kind, x, axis)


def argsort(x: Tensor, axis: int) -> Tensor:
    if 0 in x._shape:
        return zeros(x._shape, index_kind(x))
    return apply("argsort", x._shape, index_kind(x), _ordered(x), axis)


def _ordered(x: Tensor) -> Tensor:
    return cast(x, dtypes.uint8) if x.dtype.is_bool else x


def matmul(a: Tensor, b: Tensor) -> Tensor:
    batch = common_shape(a._shape[:-2], b._shape[:-2])
    assert batch is not None
    shape = (*batch, a._shape[-2], b._shape[-1])
    if math.prod(shape) * a._shape[-1] == 0:
        return zeros(shape, a._kind)
    return apply("matmul", shape, a._kind, a, b)
