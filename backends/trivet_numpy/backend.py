"""The reference backend: each primitive is one NumPy call wherever NumPy's answer is trivet's."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.backend import (
    DTYPES,
    Axes,
    Checks,
    DType,
    HostExport,
    IndexCheck,
    LibraryBackend,
    Reduce,
    Scalar,
    Shape,
    check_host_indices,
    from_numpy,
    import_to_host,
    quiet,
)
from trivet_numpy import (
    attention,
    convolution,
    creation,
    elementwise,
    fft,
    in_place,
    linalg,
    losses,
    normalization,
    random,
    rearranging,
    searching,
    slopes,
)
from trivet_numpy.accumulation import blocked_sum, running_sum, scatter_reduce
from trivet_numpy.arithmetic import floor_divide, in_float32, is_bfloat16, power
from trivet_numpy.erf import erf
from trivet_numpy.probes import are_sound_squares, greatest, least
from trivet_numpy.searching import comparable
from trivet_numpy.silence import silent, strict

Array = Any  # an ndarray, or the NumPy scalar that stands for a 0-d result

_UINT64 = np.dtype(np.uint64)


def _squared_deviations(x: Array, mean: Array) -> Array:
    deviations = x - mean
    deviations *= deviations
    return deviations


def _std(x: Array, axes: Axes, correction: float) -> Array:
    count = math.prod([x.shape[axis] for axis in axes])
    if x.dtype.char not in "fd" or not (axes and x.size) or count <= correction:
        return NotImplemented
    mean = np.expand_dims(blocked_sum(x, axes, x.dtype) / count, axes)
    variance = blocked_sum(_squared_deviations(x, mean), axes, x.dtype) / (count - correction)
    return np.sqrt(variance) if are_sound_squares(variance) else NotImplemented


def _matmul(a: Array, b: Array) -> Array:
    if a.itemsize == 2 and a.dtype.kind in "fV":
        return quiet().run(in_float32, np.matmul, a, b)
    return quiet().run(np.matmul, a, b)


def _truth_over(x: Array, axes: Axes, is_any: bool) -> Array:
    return quiet().run((np.logical_or if is_any else np.logical_and).reduce, x, axes, np.bool)


def _write(x: Array, box: Any, value: Array) -> Array:
    x = np.asarray(x)
    x[box] = value
    return x


def _write_converted(x: Array, box: Any, value: Array) -> Array:
    return quiet().run(_write, x, box, np.asarray(value))  # a NumPy scalar would not wrap


def _concat_casting(dtype: DType, parts: Sequence[Array], axis: int) -> Array:
    return quiet().run(np.concatenate, parts, axis, dtype=dtype.numpy, casting="unsafe")


def _cumsum_casting(dtype: DType, x: Array, axis: int) -> Array:
    sums = x.astype(dtype.numpy)
    return np.add.accumulate(sums, axis, sums.dtype, sums)


def _argmin(x: Array, axis: int) -> Array:
    return comparable(x).argmin(axis)


class NumPyBackend(LibraryBackend):
    xp = np
    dtypes = DTYPES

    overrides: Mapping[str, Callable[..., Any]] = {
        **elementwise.OVERRIDES,
        **rearranging.OVERRIDES,
        **searching.OVERRIDES,
        **linalg.OVERRIDES,
        **fft.OVERRIDES,
        **convolution.OVERRIDES,
        **attention.OVERRIDES,
        **losses.OVERRIDES,
        **normalization.OVERRIDES,
        **slopes.OVERRIDES,
        **random.OVERRIDES,
        **in_place.OVERRIDES,
        "write_broadcast": _write,
        "write_converted": _write_converted,
        "concat_casting": _concat_casting,
        "cumsum_casting": _cumsum_casting,
        "duplicate": np.copy,
        **creation.OVERRIDES,
        "truth_over": _truth_over,
        "vector_matmul": lambda a, b: _matmul(a, b) if a.size and b.size else NotImplemented,
        "squared_deviations": silent(_squared_deviations),
        "std": silent(_std),
        "tril": np.tril,
        "triu": np.triu,
        "argmin": _argmin,
        "sort": searching.sort,
    }

    def native_dtype(self, dtype: DType) -> np.dtype[Any]:
        return dtype.numpy

    def dtype_of(self, x: Array) -> DType:
        dtype = from_numpy(x.dtype)
        assert dtype is not None
        return dtype

    def from_host(self, array: NDArray[Any], donate: bool) -> Array:
        return array if donate else array.copy(order="K")

    def to_host(self, x: Array) -> NDArray[Any]:
        return np.array(x)

    def item(self, x: Array) -> Any:
        return x.item()

    def from_dlpack(self, foreign: Any) -> Array:
        return import_to_host(foreign)

    def pin(self, x: Array) -> Array:
        return np.asarray(x)

    def export(self, x: Array, base: Array) -> Any:
        return HostExport(x) if x.size == 0 or np.may_share_memory(x, base) else None

    def scalar(self, value: Scalar, dtype: DType) -> Array:
        return np.array(value, dtype.numpy)

    def full(self, shape: Shape, value: Scalar, dtype: DType) -> Array:
        if repr(value) in ("0", "0.0", "False"):  # untouched zero pages cost nothing; -0.0 is not 0
            return np.zeros(shape, dtype.numpy)
        result = np.empty(shape, dtype.numpy)
        result[...] = value
        return result

    def copy(self, x: Array) -> Array:
        return x.copy()

    def convert(self, x: Array, dtype: DType) -> Array:
        return quiet().run(x.astype, dtype.numpy)

    def cast(self, x: Array, dtype: DType) -> Array:
        if dtype.is_integer and x.dtype.kind in "fV" and x.size:
            if dtype.category == "signed" and dtype.bits >= 32 and not is_bfloat16(x):
                # These casts are single instructions, which signal what they cannot convert.
                with contextlib.suppress(FloatingPointError):
                    return strict().run(x.astype, dtype.numpy)
            if x.itemsize == 2:  # the extremes of a half type are slow to find
                x = x.astype(np.float32)
            low, high = dtype.limits
            if not low <= least(x) <= greatest(x) <= high:
                return quiet().run(super().cast, x, dtype)
        return self.convert(x, dtype)

    def bitcast(self, x: Array, dtype: DType) -> Array:
        return np.array(x).view(dtype.numpy)

    def make_complex(self, real: Array, imag: Array) -> Array:
        shape = np.broadcast_shapes(real.shape, imag.shape)
        result = np.empty(shape, np.result_type(real.dtype, np.complex64))
        result.real, result.imag = real, imag  # `real + 1j * imag` makes NaN of an infinity
        return result

    negative = silent(np.negative)
    abs = silent(np.absolute)
    floor = silent(np.floor)
    sqrt = silent(np.sqrt)
    exp = silent(np.exp)
    expm1 = silent(np.expm1)
    log = silent(np.log)
    log1p = silent(np.log1p)
    sin = silent(np.sin)
    cos = silent(np.cos)
    tanh = silent(np.tanh)
    erf = silent(erf)
    add = silent(np.add)
    subtract = silent(np.subtract)
    multiply = silent(np.multiply)
    divide = silent(np.divide)
    floor_divide = silent(floor_divide)
    pow = silent(power)
    remainder = silent(np.remainder)
    atan2 = silent(np.arctan2)
    maximum = silent(np.maximum)
    minimum = silent(np.minimum)
    equal = silent(np.equal)
    less = silent(np.less)
    less_equal = silent(np.less_equal)
    where = staticmethod(np.where)  # type: ignore[assignment]
    bitwise_and = silent(np.bitwise_and)
    bitwise_or = silent(np.bitwise_or)
    bitwise_xor = silent(np.bitwise_xor)
    bitwise_left_shift = silent(np.left_shift)
    bitwise_right_shift = silent(np.right_shift)

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def permute(self, x: Array, axes: Axes) -> Array:
        return x.transpose(axes)

    def broadcast(self, x: Array, shape: Shape) -> Array:
        if not (x.size and x.flags.c_contiguous):
            return np.broadcast_to(x, shape)
        # The same, without the microseconds that NumPy spends in Python.
        strides = [0] * (len(shape) - x.ndim)
        for size, stride in zip(x.shape, x.strides):
            strides.append(0 if size == 1 else stride)
        view = np.ndarray(shape, x.dtype, np.asarray(x), 0, strides)
        view.setflags(write=False)
        return view

    def slice(self, x: Array, box: Any) -> Array:
        return x[(*box, ...)]  # a view even of one element

    write_slice = staticmethod(_write)

    def checked_index(self, index: Array, check: IndexCheck | None) -> Array:
        if check:
            check_host_indices(np.asarray(index), check)
        return index.astype(np.intp, copy=False)

    def gather(self, x: Array, indices: Sequence[Array], axis: int, checks: Checks) -> Array:
        return self._checking(_gather, x, indices, axis, checks)

    def _checking(
        self,
        access: Callable[..., Array],
        x: Array,
        indices: Sequence[Array],
        more: Any,
        checks: Checks,
    ) -> Array:
        # NumPy checks before it writes, except that it wraps a uint64 into a valid negative index.
        for index in indices:
            if index.dtype == _UINT64:
                break
        else:
            try:
                return access(x, indices, more)
            except IndexError:
                pass
        return access(x, list(map(self.checked_index, indices, checks)), more)

    def scatter(
        self,
        x: Array,
        indices: Sequence[Array],
        updates: Array,
        reduce: Reduce | None,
        checks: Checks,
    ) -> Array:
        if reduce:
            key = tuple(map(self.checked_index, indices, checks))
            quiet().run(scatter_reduce, x, key, updates, reduce)
        else:
            self._checking(_assign, x, indices, updates, checks)
        return x

    def sum(self, x: Array, axes: Axes, dtype: DType) -> Array:
        if dtype.is_inexact:
            return quiet().run(blocked_sum, x, axes, dtype.numpy)
        return np.add.reduce(x, axes, dtype.numpy)

    def prod(self, x: Array, axes: Axes, dtype: DType) -> Array:
        return quiet().run(np.multiply.reduce, x, axes, dtype.numpy)

    def max(self, x: Array, axes: Axes) -> Array:
        return quiet().run((np.logical_or if x.dtype.kind == "b" else np.maximum).reduce, x, axes)

    def min(self, x: Array, axes: Axes) -> Array:
        return quiet().run((np.logical_and if x.dtype.kind == "b" else np.minimum).reduce, x, axes)

    def argmax(self, x: Array, axis: int) -> Array:
        return comparable(x).argmax(axis)

    def cumsum(self, x: Array, axis: int) -> Array:
        return quiet().run(running_sum, x, axis)

    def cumprod(self, x: Array, axis: int) -> Array:
        return quiet().run(np.multiply.accumulate, x, axis, x.dtype)

    def argsort(self, x: Array, axis: int) -> Array:
        return comparable(x).argsort(axis, kind="stable")

    matmul = staticmethod(_matmul)


def _assign(x: Array, indices: Sequence[Array], updates: Array) -> None:
    # NumPy may walk a reversed index array backwards, and then the first would win.
    x[tuple(map(np.ascontiguousarray, indices))] = updates


def _gather(x: Array, indices: Sequence[Array], axis: int) -> Array:
    # `take` is faster, but it first copies all of an array that is not contiguous.
    if len(indices) == 1 and x.flags.c_contiguous:
        return x.take(indices[0], axis)
    # A NumPy scalar would index as an integer does, and give a view.
    picked = x[(np.s_[:],) * axis + tuple(map(np.asarray, indices))]
    return picked if indices[0].ndim else picked.copy()
