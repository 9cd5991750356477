"""The reference backend: each primitive is one NumPy call wherever NumPy's answer is trivet's."""

from __future__ import annotations

import contextlib
import operator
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
    activations,
    attention,
    convolution,
    creation,
    elementwise,
    fft,
    linalg,
    losses,
    normalization,
    products,
    random,
    rearranging,
    searching,
    signals,
    slopes,
)
from trivet_numpy.accumulation import RUN, blocked_sum, running_sum, scatter_reduce
from trivet_numpy.arithmetic import floor_divide, is_bfloat16, power
from trivet_numpy.erf import erf
from trivet_numpy.probes import are_sound_squares, greatest, greatest_as_unsigned, least
from trivet_numpy.searching import comparable, stable_order
from trivet_numpy.silence import silent, strict

Array = Any  # an ndarray, or the NumPy scalar that stands for a 0-d result

_UINT64 = np.dtype(np.uint64)
# These take a sixth of the time of a NumPy scalar's own `item`.
_NUMBER_OF: dict[type, Callable[[Any], Any]] = {
    np.bool: bool,
    **{np.dtype(code).type: operator.index for code in np.typecodes["AllInteger"]},
    **dict.fromkeys((np.float32, np.float64), float),
}


def _silent_method(function: Callable[..., Array]) -> Any:
    return staticmethod(silent(function))


def _unary_operator(python_operator: Callable[[Array], Array]) -> Any:
    """Unlike a ufunc, an operator does not first make an array of a NumPy scalar."""
    return staticmethod(lambda x: quiet().run(python_operator, x))


def _binary_operator(ufunc: np.ufunc, python_operator: Callable[[Array, Array], Array]) -> Any:
    """On two NumPy scalars, the operator gives the ufunc's bits in a tenth of its time."""
    ndarray = np.ndarray

    def primitive(a: Array, b: Array) -> Array:
        if type(a) is ndarray:
            if a.ndim:
                return quiet().run(ufunc, a, b)
            a = a[()]
        if type(b) is ndarray:
            if b.ndim:
                return quiet().run(ufunc, a, b)
            b = b[()]
        return quiet().run(python_operator, a, b)

    return staticmethod(primitive)


def _variance(x: Array, axes: Axes, correction: float) -> Array:
    kept, count = list(x.shape), 1
    for axis in axes:
        kept[axis], count = 1, count * kept[axis]
    if x.dtype.char not in "fd" or not (axes and x.size) or count <= correction:
        return NotImplemented
    deviations = x - (blocked_sum(x, axes, x.dtype) / count).reshape(kept)
    deviations *= deviations
    return blocked_sum(deviations, axes, x.dtype) / (count - correction)


def _std(x: Array, axes: Axes, correction: float) -> Array:
    variance = _variance(x, axes, correction)
    is_sound = variance is not NotImplemented and are_sound_squares(variance)
    return np.sqrt(variance) if is_sound else NotImplemented


def _truth_over(x: Array, axes: Axes, is_any: bool) -> Array:
    return quiet().run((np.logical_or if is_any else np.logical_and).reduce, x, axes, np.bool)


def _write(x: Array, box: Any, value: Array) -> Array:
    x = np.asarray(x)
    x[box] = value
    return x


def _write_broadcast(x: Array, box: Any, value: Array) -> Array:
    if value.dtype is x.dtype:
        return _write(x, box, value)
    return quiet().run(_write, x, box, np.asarray(value))  # a NumPy scalar would not wrap


def _concat_mixed(parts: Sequence[Array], axis: int, dtype: DType) -> Array:
    return quiet().run(np.concatenate, parts, axis, dtype=dtype.numpy, casting="unsafe")


def _cumsum_widening(x: Array, axis: int, dtype: DType) -> Array:
    sums = x.astype(dtype.numpy)
    return np.add.accumulate(sums, axis, sums.dtype, sums)


def _gather_along_axis(x: Array, index: Array, axis: int, check: IndexCheck | None) -> Array:
    if index.dtype == _UINT64 or not (x.size and index.size):
        return NotImplemented
    try:
        return np.take_along_axis(x, index, axis)
    except IndexError:  # the definition words the error
        return NotImplemented


def _argmin(x: Array, axis: int) -> Array:
    return comparable(x).argmin(axis)


class NumPyBackend(LibraryBackend):
    xp = np
    dtypes = DTYPES
    permutes_as_view = True

    overrides: Mapping[str, Callable[..., Any]] = {
        **elementwise.OVERRIDES,
        **rearranging.OVERRIDES,
        **searching.OVERRIDES,
        **signals.OVERRIDES,
        **linalg.OVERRIDES,
        **fft.OVERRIDES,
        **convolution.OVERRIDES,
        **attention.OVERRIDES,
        **losses.OVERRIDES,
        **normalization.OVERRIDES,
        **activations.OVERRIDES,
        **slopes.OVERRIDES,
        **random.OVERRIDES,
        "linear": products.linear,
        "getitem": operator.getitem,
        "setitem": operator.setitem,
        "write_broadcast": _write_broadcast,
        "concat_mixed": _concat_mixed,
        "cumsum_widening": _cumsum_widening,
        "duplicate": np.copy,
        **creation.OVERRIDES,
        "truth_over": _truth_over,
        "vector_matmul": products.matmul,
        "variance": silent(_variance),
        "std": silent(_std),
        "tril": np.tril,
        "triu": np.triu,
        "gather_along_axis": _gather_along_axis,
        "argmin": _argmin,
        "sort": searching.sort,
    }

    elementwise = staticmethod(elementwise.native_call)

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
        convert = _NUMBER_OF.get(type(x))
        return x.item() if convert is None else convert(x)

    def from_dlpack(self, foreign: Any) -> Array:
        return import_to_host(foreign)

    def pin(self, x: Array) -> Array:
        return np.asarray(x)

    def export(self, x: Array, base: Array) -> Any:
        return HostExport(x) if x.size == 0 or np.may_share_memory(x, base) else None

    def scalar(self, value: Scalar, dtype: DType) -> Array:
        return np.array(value, dtype.numpy)

    def full(self, shape: Shape, value: Scalar, dtype: DType) -> Array:
        # Untouched zero pages cost nothing. The text tells -0.0 from 0.0, as `==` would not.
        if not value and repr(value) in ("0", "0.0", "False"):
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

    negative = _unary_operator(operator.neg)
    abs = _unary_operator(operator.abs)
    floor = _silent_method(np.floor)
    sqrt = _silent_method(np.sqrt)
    exp = _silent_method(np.exp)
    expm1 = _silent_method(np.expm1)
    log = _silent_method(np.log)
    log1p = _silent_method(np.log1p)
    sin = _silent_method(np.sin)
    cos = _silent_method(np.cos)
    tanh = _silent_method(np.tanh)
    erf = _silent_method(erf)
    add = _binary_operator(np.add, operator.add)
    subtract = _binary_operator(np.subtract, operator.sub)
    multiply = _binary_operator(np.multiply, operator.mul)
    divide = _binary_operator(np.divide, operator.truediv)
    floor_divide = _silent_method(floor_divide)
    pow = _silent_method(power)
    remainder = _binary_operator(np.remainder, operator.mod)
    atan2 = _silent_method(np.arctan2)
    maximum = _silent_method(np.maximum)
    minimum = _silent_method(np.minimum)
    equal = _binary_operator(np.equal, operator.eq)
    less = _binary_operator(np.less, operator.lt)
    less_equal = _binary_operator(np.less_equal, operator.le)
    where = staticmethod(np.where)  # type: ignore[assignment]
    bitwise_and = _binary_operator(np.bitwise_and, operator.and_)
    bitwise_or = _binary_operator(np.bitwise_or, operator.or_)
    bitwise_xor = _binary_operator(np.bitwise_xor, operator.xor)
    bitwise_left_shift = _binary_operator(np.left_shift, operator.lshift)
    bitwise_right_shift = _binary_operator(np.right_shift, operator.rshift)

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def reshape_as_view(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape) if x.flags.c_contiguous else NotImplemented

    def permute(self, x: Array, axes: Axes) -> Array:
        return x.transpose(axes)

    def broadcast(self, x: Array, shape: Shape) -> Array:
        if not (x.size and x.flags.c_contiguous):
            return np.broadcast_to(x, shape)
        # `broadcast_to` would spend microseconds in Python to make the same view.
        strides = [0] * (len(shape) - x.ndim)
        for size, stride in zip(x.shape, x.strides):
            strides.append(0 if size == 1 else stride)
        view = np.ndarray(shape, x.dtype, np.asarray(x), 0, strides)
        view.setflags(write=False)
        return view

    def slice(self, x: Array, box: Any) -> Array:
        return x[box + (...,)]  # a view even of one element  # noqa: RUF005

    write_slice = staticmethod(_write)
    concat = staticmethod(np.concatenate)  # type: ignore[assignment]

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
            key = tuple(map(self._position, indices, x.shape, checks))
            quiet().run(scatter_reduce, x, key, updates, reduce)
        else:
            self._checking(_assign, x, indices, updates, checks)
        return x

    def _position(self, index: Array, size: int, check: IndexCheck | None) -> Array:
        """`checked_index`, counted from the start. Most often one pass shows that it is so."""
        if not index.size or (index.dtype == np.intp and greatest_as_unsigned(index) < size):
            return index
        index = self.checked_index(index, check)
        return index % size if least(index) < 0 else index

    def sum(self, x: Array, axes: Axes, dtype: DType) -> Array:
        needs_blocks = x.size > RUN and dtype.is_inexact
        return quiet().run(blocked_sum if needs_blocks else np.add.reduce, x, axes, dtype.numpy)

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
        return stable_order(comparable(x), axis)

    matmul = staticmethod(products.matmul)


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
