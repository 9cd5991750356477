"""The primitives on tensors: each is declared with the shape and dtype of its result.

Arguments are already checked and canonical; `Backend` gives each contract. Empty tensors are
settled here wherever libraries disagree about them.

`reshape`, `permute`, `broadcast` and `slice` may share memory with their input without being
views of it, and they and `cast` return the input itself when there is nothing to do. So an
operation hands such a result to its caller only if it made the input itself.
"""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from trivet.core.batches import Batch
from trivet.core.bind import Native, active_modes, active_tracer, reraise, unwrap
from trivet.core.op import OPS, Primitive, Type, like_first, on_all_examples, operation, primitive
from trivet.core.tensor import Tensor, wrap
from trivet.core.tracking import is_tracked
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.dtypes import DType
from trivet.types.errors import IndexCheck
from trivet.types.layout import (
    WHOLE,
    Axes,
    Box,
    Shape,
    along,
    common_shape,
    is_identity,
    reorder,
    with_ones,
    without,
)
from trivet.types.scalars import Scalar, exact_scalar

Reduce = Literal["add", "mul", "min", "max"]
Checks = tuple[IndexCheck | None, ...]

R = TypeVar("R")


def kind_of(x: Tensor, dtype: DType) -> Kind:
    """The kind of a tensor of `dtype` on the device of `x`."""
    return x._kind.device.kind("astype", dtype)


def index_kind(x: Tensor) -> Kind:
    return x._kind.device.index_kind


# Type rules


def _broadcast_shape(*tensors: Tensor) -> Shape:
    shape = common_shape(*[x._shape for x in tensors])
    assert shape is not None
    return shape


def _elementwise_type(*operands: Tensor) -> Type:
    return _broadcast_shape(*operands), operands[-1]._kind


def _comparison_type(a: Tensor, b: Tensor) -> Type:
    return _broadcast_shape(a, b), kind_of(a, dtypes.bool)


def _converted_type(x: Tensor, kind: Kind) -> Type:
    return x._shape, kind


def _part_type(x: Tensor) -> Type:
    return x._shape, kind_of(x, dtypes.part_of(x.dtype))


def _complex_type(real: Tensor, imag: Tensor) -> Type:
    return _broadcast_shape(real, imag), kind_of(real, dtypes.complex_for(real.dtype))


def sliced_type(x: Tensor, box: Box) -> Type:
    shape, axis = [], 0
    for entry in box:
        if entry is WHOLE:
            shape.append(x._shape[axis])
        elif type(entry) is builtins.slice:
            shape.append(len(range(x._shape[axis])[entry]))
        axis += 1  # noqa: SIM113  (`enumerate` costs as much as all the rest)
    return tuple(shape), x._kind


def joined_type(parts: list[Tensor], axis: int, kind: Kind | None = None) -> Type:
    shape = list(parts[0]._shape)
    for part in parts[1:]:
        shape[axis] += part._shape[axis]
    return tuple(shape), kind or parts[0]._kind


def _gathered_type(x: Tensor, indices: list[Tensor], axis: int, _: Checks) -> Type:
    picked = indices[0]._shape if len(indices) == 1 else _broadcast_shape(*indices)
    return x._shape[:axis] + picked + x._shape[axis + len(indices) :], x._kind


def _reduced_type(x: Tensor, axes: Axes, kind: Kind | None = None) -> Type:
    return () if len(axes) == len(x._shape) else without(x._shape, axes), kind or x._kind


def _product_type(a: Tensor, b: Tensor) -> Type:
    left, right = a._shape, b._shape
    batch: Any = () if len(left) == len(right) == 2 else common_shape(left[:-2], right[:-2])
    return (*batch, left[-2], right[-1]), a._kind


class _Upload(Primitive):
    def native(self, backend: Any) -> Native:
        return lambda array, donate, dtype: backend.from_host(array, donate)


# Declarations

WRITE_PRIMITIVES = ("write_slice", "scatter")
ELEMENTWISE = (
    "negative", "abs", "add", "subtract", "multiply", "floor_divide", "remainder", "pow", "maximum",
    "minimum", "divide", "atan2", "floor", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos",
    "tanh", "erf", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift",
    "bitwise_right_shift", "where",
)  # fmt: skip
COMPARISONS = ("equal", "less", "less_equal")

for _name in ELEMENTWISE:
    primitive(_name, _elementwise_type)
for _name in COMPARISONS:
    primitive(_name, _comparison_type)
for _name in ("sum", "prod", "max", "min"):
    primitive(_name, _reduced_type)
for _name in ("cumsum", "cumprod"):
    primitive(_name, like_first)

upload = OPS["from_host"] = _Upload("from_host", lambda array, _, kind: (array.shape, kind))
scalar = Primitive("scalar", lambda _, kind: ((), kind))
full = primitive("full", lambda shape, _, kind: (shape, kind))
iota = primitive("iota", lambda size, kind: ((size,), kind))
copy = primitive("copy", like_first)
real = primitive("real", _part_type)
imag = primitive("imag", _part_type)
make_complex = primitive("make_complex", _complex_type)
slice = primitive("slice", sliced_type, is_view=True)
write_slice = primitive("write_slice", like_first, consumes=True)
_cast = primitive("cast", _converted_type)
_bitcast = primitive("bitcast", _converted_type)
_reshape = primitive("reshape", lambda x, shape: (shape, x._kind), is_view=True)
_permute = primitive("permute", lambda x, axes: (reorder(x._shape, axes), x._kind), is_view=True)
_broadcast = primitive("broadcast", lambda x, shape: (shape, x._kind), is_view=True)
_concat = primitive("concat", joined_type)
_gather = primitive("gather", _gathered_type)
_scatter = primitive("scatter", like_first, consumes=True)
_argmax = primitive("argmax", lambda x, axis: (without(x._shape, (axis,)), index_kind(x)))
_argsort = primitive("argsort", lambda x, _: (x._shape, index_kind(x)))
_matmul = primitive("matmul", _product_type)


# The primitives with their trivial and empty cases


def from_host(array: NDArray[Any], kind: Kind, *, donate: bool) -> Tensor:
    return upload(array, donate, kind)  # type: ignore[no-any-return]


def to_host(x: Tensor) -> NDArray[Any]:
    return _read(x, x._kind.backend.to_host)


def item(x: Tensor) -> Scalar:
    """The only element."""
    return _read(x, x._kind.backend.item)  # type: ignore[no-any-return]


def _read(x: Tensor, read: Callable[[Any], R]) -> R:
    if x._node is not None or x._view is not None or active_modes():
        refuse_trace(x)
    try:
        if type(array := unwrap(x)) is Batch:
            raise array.refusal_to_read()
        return read(array)
    except Exception as error:
        reraise(error, x.device)


def refuse_trace(x: Tensor) -> None:
    """Values are about to leave trivet, which neither a replay nor a `scan` could repeat."""
    node = x._node if x._view is None else x._view.base._node
    while node is not None:
        if node.tape.repeats and (error := node.tape.absence()):
            raise error
        node = node.below
    if active_modes() and (tracer := active_tracer()):
        tracer.refuse_read()


def operand(operation: str, value: Scalar, kind: Kind) -> Tensor:
    """A Python number as an operand of an elementwise primitive, and of nothing else."""
    if active_modes() and (tracer := active_tracer()):
        return tracer.scalar(operation, value, kind)
    return wrap(kind.scalar(operation, value), (), kind)


def elementwise(name: str, a: Tensor, b: Tensor | int) -> Tensor:
    """An elementwise primitive, on operands of one dtype."""
    return OPS[name](a, b if type(b) is Tensor else operand(name, b, a._kind))  # type: ignore[no-any-return,arg-type]


def zeros(shape: Shape, kind: Kind) -> Tensor:
    return full(shape, exact_scalar("zeros", 0, kind.dtype), kind)


def positions(shape: Shape, axis: int, kind: Kind) -> Tensor:
    """Each element's position along `axis`, in a form that broadcasts to `shape`."""
    return reshape(iota(shape[axis], kind), along(axis, len(shape), shape[axis]))


def cast(x: Tensor, dtype: DType) -> Tensor:
    source = x._kind.dtype
    if source is dtype:
        return x
    if source.is_complex and not dtype.is_complex:
        assert dtype.is_bool
        return elementwise("bitwise_or", cast(real(x), dtype), cast(imag(x), dtype))
    if dtype is dtypes.bfloat16 and source.is_integer and source.bits > 16:
        x = _rounded_to_odd(x)
    return _cast(x, x._kind.device.kind("astype", dtype))


def wide(x: Tensor) -> Tensor:
    """`x`, in float32 if it has a half type."""
    return cast(x, dtypes.float32) if x._kind.dtype.is_half else x


def _rounded_to_odd(x: Tensor) -> Tensor:
    """Integers as float32s that round again as they would have rounded directly."""
    nearest = cast(x, dtypes.float32)
    back = cast(nearest, x.dtype)
    is_inexact = elementwise("bitwise_xor", elementwise("equal", back, x), True)
    is_outwards = elementwise(
        "equal", elementwise("less_equal", back, x), elementwise("less", x, 1)
    )
    went_outwards = cast(elementwise("bitwise_and", is_inexact, is_outwards), dtypes.int32)
    bits = elementwise("subtract", bitcast(nearest, dtypes.int32), went_outwards)
    return bitcast(elementwise("bitwise_or", bits, cast(is_inexact, dtypes.int32)), dtypes.float32)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    return _bitcast(x, kind_of(x, dtype))


def reshape(x: Tensor, shape: Shape) -> Tensor:
    return x if shape == x._shape else _reshape(x, shape)


def flattened(x: Tensor) -> Tensor:
    """The elements as a vector, to be read only: like `reshape`, it is no view."""
    return x if len(x._shape) == 1 else reshape(x, (math.prod(x._shape),))


def with_kept_axes(reduced: Tensor, shape: Shape, axes: Axes) -> Tensor:
    """A reduction of `shape`, as `keepdims` would have left it."""
    return reshape(reduced, with_ones(shape, axes))


def permute(x: Tensor, axes: Axes) -> Tensor:
    return x if is_identity(axes) else _permute(x, axes)


def transposed(x: Tensor) -> Tensor:
    """`permute` of the last two axes."""
    ndim = len(x._shape)
    return permute(x, (*range(ndim - 2), ndim - 1, ndim - 2))


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    return x if shape == x._shape else _broadcast(x, shape)


def concat(parts: list[Tensor], axis: int) -> Tensor:
    filled = [part for part in parts if 0 not in part._shape]
    return _concat(filled, axis) if filled else zeros(*joined_type(parts, axis))


def gather(x: Tensor, indices: list[Tensor], axis: int, checks: Checks) -> Tensor:
    is_empty = 0 in x._shape
    for index in indices:
        is_empty |= 0 in index._shape
    if is_empty:
        _check_on_host(indices, checks)
        return zeros(*_gathered_type(x, indices, axis, checks))
    return _gather(x, indices, axis, checks)


def scatter(
    x: Tensor, indices: list[Tensor], updates: Tensor, reduce: Reduce | None, checks: Checks
) -> Tensor:
    if 0 in updates._shape or 0 in x._shape:
        _check_on_host(indices, checks)
        return x
    is_nonlinear = reduce in SCATTERS_ON_COPY and is_tracked(x, updates)
    return (SCATTERS_ON_COPY[reduce] if is_nonlinear else _scatter)(
        x, indices, updates, reduce, checks
    )


def _scatter_on_copy(
    x: Tensor, indices: list[Tensor], updates: Tensor, reduce: Reduce, checks: Checks
) -> Tensor:
    return _scatter(copy(x), indices, updates, reduce, checks)


# Their derivatives need the old values, so the scatter gets a copy to consume.
SCATTERS_ON_COPY: dict[str | None, Callable[..., Tensor]] = {
    reduce: operation(f"scatter_{reduce}")(_scatter_on_copy) for reduce in ("mul", "min", "max")
}


def _check_on_host(indices: list[Tensor], checks: Checks) -> None:
    for index, check in zip(indices, checks):
        if check:
            _check_indices(index, check)


@operation("check_indices", reads_values=True, batching=on_all_examples)
def _check_indices(indices: Tensor, check: IndexCheck) -> None:
    check_host_indices(to_host(indices), check)


def check_host_indices(indices: NDArray[Any], check: IndexCheck) -> None:
    """Raise for the first index that is out of range."""
    if indices.size and not -check.size <= int(indices.min()) <= int(indices.max()) < check.size:
        bad = (indices < -check.size) | (indices >= check.size)
        raise check.error(int(indices.flat[np.argmax(bad)]))


def accumulate(name: Literal["sum", "prod"], x: Tensor, axes: Axes, dtype: DType) -> Tensor:
    kind = x._kind if x._kind.dtype is dtype else kind_of(x, dtype)
    if 0 in x._shape:
        return full(without(x._shape, axes), exact_scalar(name, name == "prod", dtype), kind)
    if not axes:
        return copy(x) if x._kind is kind else cast(x, dtype)
    return OPS[name](x, axes, kind)  # type: ignore[no-any-return]


def extreme(name: Literal["max", "min"], x: Tensor, axes: Axes) -> Tensor:
    """Over axes that are not empty."""
    if 0 in x._shape:
        return zeros(*_reduced_type(x, axes))
    return OPS[name](x, axes) if axes else copy(x)


def argmax(x: Tensor, axis: int) -> Tensor:
    if 0 in x._shape:
        return zeros(without(x._shape, (axis,)), index_kind(x))
    return _argmax(_ordered(x), axis)


def scan(name: Literal["cumsum", "cumprod"], x: Tensor, axis: int) -> Tensor:
    return copy(x) if 0 in x._shape else OPS[name](x, axis)


def argsort(x: Tensor, axis: int) -> Tensor:
    return zeros(x._shape, index_kind(x)) if 0 in x._shape else _argsort(_ordered(x), axis)


def _ordered(x: Tensor) -> Tensor:
    return cast(x, dtypes.uint8) if x._kind.dtype.is_bool else x


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return zeros(*_product_type(a, b)) if 0 in a._shape or 0 in b._shape else _matmul(a, b)
