"""A base class for backends over an array library."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from trivet.backend.protocol import Backend
from trivet.core.primitives import Checks, check_host_indices
from trivet.types.dtypes import DType, default_int, float32
from trivet.types.errors import IndexCheck
from trivet.types.layout import WHOLE, Axes, Box, Shape
from trivet.types.scalars import Scalar

# A library may add floats one after another, so it gets no more than this many at a time.
_BLOCK = 256


def _unary(name: str) -> Any:
    return lambda self, x: getattr(self.xp, name)(x)


def _binary(name: str) -> Any:
    return lambda self, a, b: getattr(self.xp, name)(a, b)


class LibraryBackend(Backend[Any]):
    """The primitives in terms of `xp`, a namespace in the style of the array API standard.

    It settles what the standard leaves open and trivet does not: casts out of range, division by
    zero, negative powers, wide shifts, long sums and bad indices. A subclass sets `xp` and
    `device`, maps the dtypes, and writes `from_host`, `to_host`, `bitcast`, `erf` and `scatter`.
    Over a library whose arrays never change, it also sets `mutable` to False.
    """

    xp: Any
    device: Any = None
    mutable: bool = True
    """Whether the library's arrays take `x[box] = value`. If not, a write makes a new array."""

    @abstractmethod
    def native_dtype(self, dtype: DType) -> Any:
        """The library's object for a dtype."""

    @abstractmethod
    def dtype_of(self, x: Any) -> DType: ...

    def convert(self, x: Any, dtype: DType) -> Any:
        """The library's own cast, into new memory. It meets no float that is out of range."""
        return self.xp.astype(x, self.native_dtype(dtype))

    def full(self, shape: Shape, value: Scalar, dtype: DType) -> Any:
        return self.xp.full(shape, value, dtype=self.native_dtype(dtype), device=self.device)

    def iota(self, size: int, dtype: DType) -> Any:
        return self.xp.arange(size, dtype=self.native_dtype(dtype), device=self.device)

    def copy(self, x: Any) -> Any:
        return self.xp.asarray(x, copy=True) if self.mutable else x

    def cast(self, x: Any, dtype: DType) -> Any:
        source = self.dtype_of(x)
        if not (source.is_float and dtype.is_integer):
            return self.convert(x, dtype)
        if source.is_half:
            x = self.convert(x, float32)
        # Both bounds are zero or powers of two, so every float compares with them exactly.
        least, greatest = dtype.limits
        low, high = float(least), float(greatest + 1)
        inside = self.convert(self.xp.where((x >= low) & (x < high), x, 0.0), dtype)
        inside = self.where(x < low, self.scalar(least, dtype), inside)
        return self.where(x >= high, self.scalar(greatest, dtype), inside)

    negative = _unary("negative")
    abs = _unary("abs")
    floor = _unary("floor")
    sqrt = _unary("sqrt")
    exp = _unary("exp")
    expm1 = _unary("expm1")
    log = _unary("log")
    log1p = _unary("log1p")
    sin = _unary("sin")
    cos = _unary("cos")
    tanh = _unary("tanh")
    add = _binary("add")
    subtract = _binary("subtract")
    multiply = _binary("multiply")
    divide = _binary("divide")
    atan2 = _binary("atan2")
    maximum = _binary("maximum")
    minimum = _binary("minimum")
    equal = _binary("equal")
    less = _binary("less")
    less_equal = _binary("less_equal")
    bitwise_and = _binary("bitwise_and")
    bitwise_or = _binary("bitwise_or")
    bitwise_xor = _binary("bitwise_xor")
    matmul = _binary("matmul")

    def real(self, x: Any) -> Any:
        return self.copy(self.xp.real(x))

    def imag(self, x: Any) -> Any:
        return self.copy(self.xp.imag(x))

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return self.xp.where(condition, a, b)

    def floor_divide(self, a: Any, b: Any) -> Any:
        xp = self.xp
        if self.dtype_of(a).is_float:
            return xp.where(xp.isinf(a) | xp.isinf(b), xp.divide(a, b), xp.floor_divide(a, b))
        quotient = xp.floor_divide(a, self._safe_divisor(b))
        if self.dtype_of(a).category == "signed":
            quotient = xp.where(b == -1, xp.negative(a), quotient)
        return xp.where(b == 0, 0, quotient)

    def remainder(self, a: Any, b: Any) -> Any:
        if self.dtype_of(a).is_float:
            return self.xp.copysign(self.xp.remainder(a, b), b)
        return self.xp.remainder(a, self._safe_divisor(b))

    def _safe_divisor(self, b: Any) -> Any:
        # Processors trap on the least integer over -1, as they do on 0.
        traps = (b == 0) | (b == -1) if self.dtype_of(b).category == "signed" else b == 0
        return self.xp.where(traps, 1, b)

    def pow(self, a: Any, b: Any) -> Any:
        xp = self.xp
        if self.dtype_of(a).category != "signed":
            return xp.pow(a, b)
        negative = b < 0
        power = xp.pow(a, xp.where(negative, b & 1, b))
        return xp.where(negative & (a != 1) & (a != -1), 0, power)

    def bitwise_left_shift(self, a: Any, b: Any) -> Any:
        inside = (b >= 0) & (b < self.dtype_of(a).bits)
        return self.xp.where(inside, self.xp.bitwise_left_shift(a, self.xp.where(inside, b, 0)), 0)

    def bitwise_right_shift(self, a: Any, b: Any) -> Any:
        dtype = self.dtype_of(a)
        inside = (b >= 0) & (b < dtype.bits)
        shifted = self.xp.bitwise_right_shift(a, self.xp.where(inside, b, dtype.bits - 1))
        return shifted if dtype.category == "signed" else self.xp.where(inside, shifted, 0)

    def reshape(self, x: Any, shape: Shape) -> Any:
        return self.xp.reshape(x, shape)

    def permute(self, x: Any, axes: Axes) -> Any:
        return self.xp.permute_dims(x, axes)

    def broadcast(self, x: Any, shape: Shape) -> Any:
        return self.xp.broadcast_to(x, shape)

    def slice(self, x: Any, box: Box) -> Any:
        # The standard defines no slice but the whole of an empty axis.
        return x[tuple([entry if size else WHOLE for entry, size in zip(box, x.shape)])]

    def write_slice(self, x: Any, box: Box, value: Any) -> Any:
        if not self.mutable:
            return self._with_box_replaced(x, box, value)
        try:
            x[box] = value
        except (TypeError, NotImplementedError) as error:
            error.add_note("If this library's arrays are immutable, set `mutable = False`.")
            raise
        return x

    def _with_box_replaced(self, x: Any, box: Box, value: Any) -> Any:
        """A write by reads alone: each position takes its element of `value`, or keeps its own."""
        spans = [
            range(entry, entry + 1) if isinstance(entry, int) else range(size)[entry]
            for entry, size in zip(box, x.shape)
        ]
        value = self.reshape(value, tuple(map(len, spans)))
        inside = None
        for axis, (span, size) in enumerate(zip(spans, x.shape)):
            if span == range(size):
                continue
            step = span.step if len(span) > 1 else 1
            offset = self.iota(size, self._index_dtype) - span.start
            place = offset // step
            is_hit = (place * step == offset) & (place >= 0) & (place < len(span))
            value = self.xp.take(value, self.xp.where(is_hit, place, 0), axis=axis)
            is_hit = self.reshape(is_hit, (size, *[1] * (len(spans) - axis - 1)))
            inside = is_hit if inside is None else inside & is_hit
        return value if inside is None else self.where(inside, value, x)

    def concat(self, parts: Sequence[Any], axis: int) -> Any:
        return self.xp.concat(parts, axis=axis)

    @property
    def _index_dtype(self) -> DType:
        return default_int(self.dtypes)

    def _as_positions(self, x: Any) -> Any:
        """A library may count in a wider integer than its device declares."""
        is_default = x.dtype == self.native_dtype(self._index_dtype)
        return x if is_default else self.convert(x, self._index_dtype)

    def checked_index(self, index: Any, check: IndexCheck | None) -> Any:
        """`index` in the default integer and in `range(check.size)`; it raises for a bad one."""
        if check is None:
            return index
        check_host_indices(self.to_host(index), check)
        index = self.convert(index, self._index_dtype)
        return self.xp.where(index < 0, index + check.size, index)

    def flat_index(self, indices: Sequence[Any], checks: Checks, sizes: Shape) -> Any:
        """The checked indices of the first axes of these sizes, as one row-major position."""
        flat = None
        for index, check, size in zip(indices, checks, sizes):
            index = self.convert(self.checked_index(index, check), self._index_dtype)
            flat = index if flat is None else flat * size + index
        return flat

    def gather(self, x: Any, indices: Sequence[Any], axis: int, checks: Checks) -> Any:
        # The standard cannot mix slices with index arrays, so the indexed axes become one.
        end = axis + len(indices)
        flat = self.flat_index(indices, checks, x.shape[axis:end])
        before, after = tuple(x.shape[:axis]), tuple(x.shape[end:])
        rows = self.reshape(x, (*before, math.prod(x.shape[axis:end]), *after))
        picked = self.xp.take(rows, self.reshape(flat, (math.prod(flat.shape),)), axis=axis)
        return self.reshape(picked, (*before, *flat.shape, *after))

    def _number(self, x: Any, dtype: DType) -> Any:
        """The standard adds and multiplies no bools."""
        return self.convert(x, dtype) if self.dtype_of(x).is_bool else x

    def _in_blocks(self, x: Any, axis: int) -> Any:
        """With `axis` padded by zeros and split in two, the second of one block's length."""
        before, size, after = tuple(x.shape[:axis]), x.shape[axis], tuple(x.shape[axis + 1 :])
        if spare := -size % _BLOCK:
            x = self.concat([x, self.full((*before, spare, *after), -0.0, self.dtype_of(x))], axis)
        return self.reshape(x, (*before, (size + spare) // _BLOCK, _BLOCK, *after))

    def sum(self, x: Any, axes: Axes, dtype: DType) -> Any:
        x, native = self._number(x, dtype), self.native_dtype(dtype)
        if not dtype.is_inexact or math.prod([x.shape[axis] for axis in axes]) <= _BLOCK:
            return self.xp.sum(x, axis=axes, dtype=native)
        for axis in reversed(axes):
            while x.shape[axis] > _BLOCK:
                x = self.xp.sum(self._in_blocks(x, axis), axis=axis + 1, dtype=native)
            x = self.xp.sum(x, axis=axis, dtype=native)
        return x

    def prod(self, x: Any, axes: Axes, dtype: DType) -> Any:
        return self.xp.prod(self._number(x, dtype), axis=axes, dtype=self.native_dtype(dtype))

    def max(self, x: Any, axes: Axes) -> Any:
        return (self.xp.any if self.dtype_of(x).is_bool else self.xp.max)(x, axis=axes)

    def min(self, x: Any, axes: Axes) -> Any:
        return (self.xp.all if self.dtype_of(x).is_bool else self.xp.min)(x, axis=axes)

    def argmax(self, x: Any, axis: int) -> Any:
        return self._as_positions(self.xp.argmax(x, axis=axis))

    def cumsum(self, x: Any, axis: int) -> Any:
        xp, shape = self.xp, tuple(x.shape)
        if shape[axis] <= _BLOCK or not self.dtype_of(x).is_inexact:
            return xp.cumulative_sum(x, axis=axis, dtype=x.dtype)
        local = xp.cumulative_sum(self._in_blocks(x, axis), axis=axis + 1)
        before = (WHOLE,) * axis
        carried = self.cumsum(local[*before, :-1, -1:, ...], axis)
        later = self.add(local[*before, 1:, ...], carried)
        blocks = self.concat([local[*before, :1, ...], later], axis)
        padded = self.reshape(blocks, (*shape[:axis], -1, *shape[axis + 1 :]))
        return padded[*before, : shape[axis], ...]

    def cumprod(self, x: Any, axis: int) -> Any:
        return self.xp.cumulative_prod(x, axis=axis, dtype=x.dtype)

    def argsort(self, x: Any, axis: int) -> Any:
        return self._as_positions(self.xp.argsort(x, axis=axis, stable=True))
