"""The Numba backend: generated kernels on NumPy's memory, and NumPy for what no kernel does.

A large real array is a `Lazy`, and so is whatever waits for one. Small and complex arrays are
NumPy's own, and work on them is done at once. So is a small piece that `getitem` takes of a stored
`Lazy`: it is NumPy's view of that memory, and a write to it first clears the pending readers.
"""

from __future__ import annotations

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.backend import (
    DTYPES,
    PRIMITIVES,
    Axes,
    BackendError,
    Box,
    Checks,
    DType,
    Reduce,
    Replay,
    Scalar,
    Shape,
)
from trivet.fusion import (
    BorrowingBackend,
    FusingBackend,
    Lazy,
    is_profiling,
    note_bounds,
    reported_call,
)
from trivet_numba import allocation, scatter
from trivet_numba.allocation import Borrower
from trivet_numba.generator import NumbaGenerator
from trivet_numpy.support import UFUNCS, NumPyBackend

Array = Any

_ARRAYS = Lazy, np.ndarray, np.generic
_LIBRARY = NumPyBackend("cpu")  # type: ignore[abstract,unused-ignore]

_THRESHOLD = "TRIVET_NUMBA_THRESHOLD"
_DEFAULT_THRESHOLD = 1 << 16  # elements; on fewer, NumPy is done before a kernel is planned
_MOST_FUSED_PARTS = 8

# The NumPy backend's overrides that serve large arrays too. The other composites then fuse.
_BORROWED = frozenset({
    "column_turns", "conv2d", "conv2d_backward", "convolve_vectors", "counted_bins",
    "counted_nonzero", "counted_repeat", "counted_rows", "counted_unique", "cumprod_backward",
    "eigenvalue_order", "grouped", "interpolate", "isin", "pad", "partition", "partition_order",
    "prod_backward", "repeat", "run_numbers", "searchsorted", "sort", "topk_indices",
    "true_positions",
})  # fmt: skip
# The ufuncs whose definitions loop on values, and so cannot fuse.
_LOOPING = ("gcd", "lcm")
# Those of which `FusingBackend` has an elementwise form.
_FUSED = ("threefry", "signbit", "copysign")
# Those that are left to their definitions, whose casts fuse.
_LEFT_OUT = ("concat_mixed", "cumsum_widening", "conj_in_place")
# For those that make much from little, which argument is the result's length or shape.
_RESULT_SIZES = {
    **dict.fromkeys(("arange", "ramp", "eye", "frequencies"), 0),
    **dict.fromkeys(("tile", "random_flags", "random_fractions"), 2),
    **dict.fromkeys(("random_integers", "random_normals"), 2),
}


def _threshold() -> int:
    text = os.environ.get(_THRESHOLD) or str(_DEFAULT_THRESHOLD)
    if not text.isdecimal():
        raise BackendError(f"{_THRESHOLD} must be a number of elements, got {text!r}")
    return int(text)


def _is_pending(x: Array) -> bool:
    return type(x) is Lazy and x.node.op != "stored"


def _is_complex(x: Array) -> bool:
    return type(x) is not Lazy and x.dtype.kind == "c"


def _shape(x: Array) -> Shape:
    shape: Shape = x.node.shape if type(x) is Lazy else x.shape
    return shape


def _joint_size(arrays: Sequence[Array]) -> int:
    """The size of what the arrays broadcast to."""
    if len(arrays) == 1:
        return math.prod(_shape(arrays[0]))
    shapes = map(reversed, map(_shape, arrays))
    return math.prod(map(max, itertools.zip_longest(*shapes, fillvalue=1)))


def _counts_up(x: NDArray[Any]) -> bool:
    """Whether it is an `iota` along one of its axes."""
    is_vector = x.size > 1 and x.size == max(x.shape)
    is_likely = is_vector and x.dtype == np.int64 and x.item(-1) == x.size - 1
    return is_likely and np.array_equal(x.ravel(), np.arange(x.size))


def _of_one(name: str) -> Any:
    """A primitive whose work is the size of its first argument, which is its only array."""
    fused, native = getattr(FusingBackend, name), getattr(_LIBRARY, name)

    def primitive(self: NumbaBackend, x: Array, *rest: Any) -> Array:
        if type(x) is not Lazy and x.size < self.threshold and not is_profiling():
            return native(x, *rest) if rest else native(x)
        if self.suits_library((x,), math.prod(_shape(x))):
            return self.call_library(name, native, x, *rest)
        return fused(self, self.lazy(x), *rest)

    return primitive


def _of_two(name: str) -> Any:
    fused, native = getattr(FusingBackend, name), getattr(_LIBRARY, name)

    def primitive(self: NumbaBackend, a: Array, b: Array) -> Array:
        if type(a) is not Lazy and type(b) is not Lazy:
            size = a.size * b.size  # a bound on the result's
            if size >= self.threshold:
                size = a.size if a.shape == b.shape else size
            if size < self.threshold and not is_profiling():
                return native(a, b)
        elif self.is_large(a) or self.is_large(b):
            return fused(self, self.lazy(a), self.lazy(b))
        if self.suits_library((a, b), _joint_size((a, b))):
            return self.call_library(name, native, a, b)
        return fused(self, self.lazy(a), self.lazy(b))

    return primitive


def _view(name: str) -> Any:
    """A view stays what its source is, or a write would miss the pending work that reads it."""
    fused, native = getattr(FusingBackend, name), getattr(_LIBRARY, name)
    return lambda self, x, how: fused(self, x, how) if type(x) is Lazy else native(x, how)


def _in_library(name: str) -> Any:
    native = getattr(_LIBRARY, name)
    return lambda self, *args: self.call_library(name, native, *args)


class NumbaBackend(BorrowingBackend):
    dtypes = DTYPES

    def __init__(self, device: str) -> None:
        self.threshold = _threshold()
        """Work on this many elements or more goes to kernels."""
        self.start(NumbaGenerator())
        self.replay_lock = None  # it captures no replay, so a write need not wait for a kernel
        self.overrides = {
            name: self._borrowed(name, native)
            for name, native in _LIBRARY.overrides.items()
            if name not in _LEFT_OUT
        } | {
            **{name: functools.partial(self._fused_override, name) for name in _FUSED},
            "getitem": self._getitem,
            "setitem": self._setitem,
            "vector_matmul": self.matmul,
            "random_words": self._random_words,
            "write_broadcast": self._write_broadcast,
            "write_masked_in_place": self._write_masked_in_place,
        }

    # Which arrays go where

    def is_large(self, x: Array) -> bool:
        """Whether it is a `Lazy` that only a kernel should read."""
        return type(x) is Lazy and (x.node.op != "stored" or x.node.reach >= self.threshold)

    def suits_library(self, arrays: Sequence[Array], size: int) -> bool:
        """Whether NumPy should do work of this size on these operands, at once."""
        waits = Lazy in map(type, arrays) and any(map(_is_pending, arrays))
        is_small = size < self.threshold and not waits
        return is_small or any(map(_is_complex, arrays))

    def is_plainly_small(self, args: Iterable[Any]) -> bool:
        """A quick test that NumPy may be called directly. It misses some broadcasts."""
        shape, bound = (), 1
        for x in args:
            if type(x) is np.ndarray:
                if x.shape != shape:
                    shape, bound = x.shape, bound * x.size
            elif type(x) is Lazy:
                return False
        return bound < self.threshold and not is_profiling()

    def lazy(self, x: Array) -> Lazy:
        """An operand for pending work. NumPy's array is copied, since a write to it never waits."""
        if type(x) is Lazy:
            return x
        dtype = _LIBRARY.dtype_of(x)
        if not x.ndim:
            return super().scalar(x.item(), dtype)
        distinct = x[tuple([slice(None if stride else 1) for stride in x.strides])]
        if _counts_up(distinct):  # which the planner can reason about, as in a triangular mask
            copy = super().reshape(super().iota(distinct.size, dtype), distinct.shape)
        else:
            copy = self.adopt(*allocation.place_of(distinct.copy("K")), dtype)
        return copy if distinct.shape == x.shape else super().broadcast(copy, x.shape)

    def library_view(self, x: Lazy) -> NDArray[Any]:
        if x.lent is not None:
            return x.lent  # type: ignore[no-any-return]
        if _is_pending(x):
            self.evaluate([x])
        return allocation.array_at((x.node.memory, x.node.layout), x.node.dtype)

    def _lend(self, x: Lazy) -> NDArray[Any] | None:
        """Give a stored value the array that its pieces are views of."""
        with self._recorder.lock:
            if not _is_pending(x):
                x.lent = allocation.lent_array_at((x.node.memory, x.node.layout), x.node.dtype)
        return x.lent  # type: ignore[no-any-return]

    def _writable(self, x: Array) -> Array:
        """NumPy's array for `x`, whose memory no pending work reads any more."""
        if type(x) is Lazy:
            array = self.library_view(x)
            self._recorder.clear_readers(x.node.memory)
            return array
        if (base := x.base) is not None and type(owner := getattr(base, "base", None)) is Borrower:
            self._recorder.clear_readers(owner.memory)
        return x

    def take_over(self, array: Array) -> Array:
        if isinstance(array, int) or array.size < self.threshold or _is_complex(array):
            return array  # some overrides give a count or a truth value
        array = np.require(array, requirements="A")
        return self.adopt(*allocation.place_of(array), _LIBRARY.dtype_of(array))

    def from_library(self, result: Any) -> Any:
        if type(result) is np.ndarray and result.size < self.threshold and not is_profiling():
            return result
        return super().from_library(result)

    def call_library(self, name: str, native: Callable[..., Any], *args: Any) -> Any:
        for arg in args:
            if type(arg) is Lazy or (type(arg) is list and Lazy in map(type, arg)):
                return super().call_library(name, native, *args)
        return self.from_library(reported_call(name, native, args))

    # Overrides

    def elementwise(
        self, name: str, operands: Sequence[DType], dtype: DType, in_place: bool
    ) -> Callable[..., Any] | None:
        """Complex work, small ufuncs and small updates are NumPy's. The rest is left to fuse."""
        if (native := _LIBRARY.elementwise(name, operands, dtype, in_place)) is None:
            return None
        if dtype.is_complex:
            return None if in_place else functools.partial(self.call_library, name, native)
        if name in UFUNCS:
            return self._borrowed(name, native)
        if name not in PRIMITIVES or len(operands) != 2 or (in_place and operands[1] is not dtype):
            return None
        primitive = getattr(self, name)
        if not in_place:
            cast_a, cast_b = [own is not dtype for own in operands]
            return lambda a, b: primitive(
                self.cast(a, dtype) if cast_a else a, self.cast(b, dtype) if cast_b else b
            )

        def update(a: Array, b: Array) -> Array:
            is_small = type(a) is not Lazy and type(b) is not Lazy and a.size < self.threshold
            return (
                native(self._writable(a), b) if is_small and not is_profiling() else primitive(a, b)
            )

        return update

    def _borrowed(self, name: str, native: Callable[..., Any]) -> Callable[..., Any]:
        """One of the NumPy backend's calls, for the work that suits it."""
        if name in _BORROWED or name in _LOOPING or name.startswith(("fft_", "linalg_")):
            return functools.partial(self.call_library, name, native)
        return functools.partial(self._if_small, name, native)

    def _if_small(self, name: str, native: Callable[..., Any], *args: Any) -> Any:
        if (position := _RESULT_SIZES.get(name)) is None and self.is_plainly_small(args):
            return self.from_library(native(*args))
        arrays = [argument for argument in args if isinstance(argument, _ARRAYS)]
        if position is not None:
            made = args[position]
            size = made if type(made) is int else math.prod(made)
        else:
            size = _joint_size(arrays)
        if not self.suits_library(arrays, size):
            return NotImplemented
        return self.call_library(name, native, *args)

    def _getitem(self, x: Array, key: Any) -> Any:
        if type(x) is not Lazy:
            return x[key]
        if (array := x.lent) is None and (array := self._lend(x)) is None:
            return NotImplemented
        piece = array[key]
        return piece if piece.size < self.threshold else NotImplemented

    def _setitem(self, x: Array, key: Any, value: Array) -> Any:
        if type(value) is Lazy or is_profiling():
            return NotImplemented
        if type(x) is not Lazy:
            self._writable(x)[key] = value
        elif self._getitem(x, key) is NotImplemented:
            return NotImplemented
        else:
            self._recorder.clear_readers(x.node.memory)
            x.lent[key] = value
        return None

    def _write_masked_in_place(self, x: Array, *rest: Array) -> Any:
        name = "write_masked_in_place"
        if type(x) is Lazy or not self.suits_library(rest, x.size):
            return NotImplemented
        return self.call_library(name, _LIBRARY.overrides[name], self._writable(x), *rest)

    def _write_broadcast(self, x: Array, box: Box, value: Array) -> Any:
        if type(x) is Lazy:
            size = math.prod(self.slice(x, box).node.shape)
            if not self.suits_library((value,), size):
                return NotImplemented
        return self._write_at_once(_LIBRARY.overrides["write_broadcast"], x, box, value)

    def _fused_override(self, name: str, *operands: Array) -> Any:
        if self.suits_library(operands, _joint_size(operands)):
            return self.call_library(name, _LIBRARY.overrides[name], *operands)
        return getattr(self, name)(*map(self.lazy, operands))

    def _random_words(self, key: Array, stream: int, count: int) -> Any:
        if self.suits_library((key,), count):
            native = _LIBRARY.overrides["random_words"]
            return self.call_library("random_words", native, key, stream, count)
        return self.random_words(self.lazy(key), stream, count)

    # Reading and sharing

    def to_host(self, x: Array) -> NDArray[Any]:
        return _LIBRARY.to_host(self.for_library(x))

    def from_host(self, array: NDArray[Any], donate: bool) -> Array:
        if (
            donate
            or array.size < self.threshold
            or _is_complex(array)
            or not array.flags.c_contiguous
        ):
            return self.take_over(_LIBRARY.from_host(array, donate))
        dtype = _LIBRARY.dtype_of(array)
        place = self._recorder.allocate(array.shape, dtype)
        np.copyto(allocation.array_at(place, dtype), array)
        return self.adopt(*place, dtype)

    def from_dlpack(self, foreign: Any) -> Array:
        return self.take_over(_LIBRARY.from_dlpack(foreign))

    def pin(self, x: Array) -> Array:
        return super().pin(x) if type(x) is Lazy else _LIBRARY.pin(x)

    def export(self, x: Array, base: Array) -> Any:
        return _LIBRARY.export(*self.for_library([x, base]))

    def is_out_of_memory(self, error: Exception) -> bool:
        if isinstance(error, MemoryError):
            allocation.release()
        return isinstance(error, MemoryError)

    def capture(self, replay: Replay, written: Sequence[int]) -> Replay:
        """A recording would miss the work that NumPy does at once."""
        return replay

    # Primitives

    def scalar(self, value: Scalar, dtype: DType) -> Array:
        return _LIBRARY.scalar(value, dtype)

    def full(self, shape: Shape, value: Scalar, dtype: DType) -> Array:
        if math.prod(shape) < self.threshold or dtype.is_complex:
            return self.call_library("full", _LIBRARY.full, shape, value, dtype)
        return super().full(shape, value, dtype)

    def iota(self, size: int, dtype: DType) -> Array:
        if size < self.threshold:
            return self.call_library("iota", _LIBRARY.iota, size, dtype)
        return super().iota(size, dtype)

    def cast(self, x: Array, dtype: DType) -> Array:
        if dtype.is_complex:
            return self.call_library("cast", _LIBRARY.cast, x, dtype)
        return self._cast_to_real(x, dtype)

    def sum(self, x: Array, axes: Axes, dtype: DType) -> Array:
        if dtype.is_complex:
            return self.call_library("sum", _LIBRARY.sum, x, axes, dtype)
        return self._real_sum(x, axes, dtype)

    def prod(self, x: Array, axes: Axes, dtype: DType) -> Array:
        if dtype.is_complex:
            return self.call_library("prod", _LIBRARY.prod, x, axes, dtype)
        return self._real_prod(x, axes, dtype)

    def where(self, condition: Array, a: Array, b: Array) -> Array:
        operands = condition, a, b
        if self.is_plainly_small(operands):
            return _LIBRARY.where(condition, a, b)
        if self.suits_library(operands, _joint_size(operands)):
            return self.call_library("where", _LIBRARY.where, *operands)
        return super().where(*map(self.lazy, operands))

    def reshape(self, x: Array, shape: Shape) -> Array:
        # NumPy would copy out the whole of a large broadcast.
        if type(x) is Lazy or (x.size >= self.threshold and not _is_complex(x)):
            return super().reshape(self.lazy(x), shape)
        return _LIBRARY.reshape(x, shape)

    def concat(self, parts: Sequence[Array], axis: int) -> Array:
        sizes = [math.prod(_shape(part)) for part in parts]
        # Many parts take a launch each, which then has to be worth it alone.
        size = sum(sizes) if len(parts) <= _MOST_FUSED_PARTS else max(sizes)
        if self.suits_library(parts, size):
            return self.call_library("concat", _LIBRARY.concat, list(parts), axis)
        return super().concat(list(map(self.lazy, parts)), axis)

    def gather(self, x: Array, indices: Sequence[Array], axis: int, checks: Checks) -> Array:
        shape = _shape(x)
        size = math.prod(shape[:axis] + shape[axis + len(indices) :]) * _joint_size(indices)
        if self.suits_library((x, *indices), size):
            return self.call_library("gather", _LIBRARY.gather, x, list(indices), axis, checks)
        operands = list(map(self.lazy, indices))
        for index, operand, check in zip(indices, operands, checks):
            # A small array of NumPy's is quicker to measure here than as a node.
            if check and index is not operand and index.size < self.threshold:
                note_bounds(operand.node, (int(index.min()), int(index.max())))
        return super().gather(self.lazy(x), operands, axis, checks)

    def matmul(self, a: Array, b: Array) -> Array:
        if type(a) is Lazy or type(b) is Lazy or is_profiling():
            return self.call_library("matmul", _LIBRARY.matmul, a, b)
        product = _LIBRARY.matmul(a, b)
        return product if product.size < self.threshold else self.take_over(product)

    def argsort(self, x: Array, axis: int) -> Array:
        order = self.call_library("argsort", _LIBRARY.argsort, x, axis)
        if type(order) is Lazy:
            note_bounds(order.node, (0, order.node.shape[axis] - 1))
        return order

    def write_slice(self, x: Array, box: Box, value: Array) -> Array:
        if type(x) is Lazy and not self.suits_library((value,), math.prod(_shape(value))):
            return super().write_slice(x, box, self.lazy(value))
        return self._write_at_once(_LIBRARY.write_slice, x, box, value)

    def _write_at_once(self, write: Callable[..., Any], x: Array, box: Box, value: Array) -> Array:
        value = self.for_library(value)
        written = reported_call("write_slice", write, (self._writable(x), box, value))
        return x if type(x) is Lazy else written

    def scatter(
        self,
        x: Array,
        indices: Sequence[Array],
        updates: Array,
        reduce: Reduce | None,
        checks: Checks,
    ) -> Array:
        with self._recorder.lock:
            self.evaluate([*indices, updates])
            operands = self.for_library([self._writable(x), list(indices), updates, reduce, checks])
            reported_call("scatter", self._scatter, operands)
        return x

    def _scatter(
        self, x: Array, indices: list[Array], updates: Array, reduce: Reduce | None, checks: Checks
    ) -> Array:
        if updates.size < self.threshold or _is_complex(x) or not scatter.suits(x, updates):
            return _LIBRARY.scatter(x, indices, updates, reduce, checks)
        safe = list(map(_LIBRARY.checked_index, indices, checks))
        scatter.scatter_rows(_LIBRARY.dtype_of(x), x, safe, updates, reduce)
        return x

    _cast_to_real = _of_one("cast")
    _real_sum = _of_one("sum")
    _real_prod = _of_one("prod")
    copy = _of_one("copy")
    bitcast = _of_one("bitcast")
    negative = _of_one("negative")
    abs = _of_one("abs")
    floor = _of_one("floor")
    sqrt = _of_one("sqrt")
    exp = _of_one("exp")
    expm1 = _of_one("expm1")
    log = _of_one("log")
    log1p = _of_one("log1p")
    sin = _of_one("sin")
    cos = _of_one("cos")
    tanh = _of_one("tanh")
    erf = _of_one("erf")
    max = _of_one("max")
    min = _of_one("min")
    argmax = _of_one("argmax")
    cumsum = _of_one("cumsum")
    cumprod = _of_one("cumprod")
    add = _of_two("add")
    subtract = _of_two("subtract")
    multiply = _of_two("multiply")
    divide = _of_two("divide")
    floor_divide = _of_two("floor_divide")
    remainder = _of_two("remainder")
    pow = _of_two("pow")
    atan2 = _of_two("atan2")
    maximum = _of_two("maximum")
    minimum = _of_two("minimum")
    equal = _of_two("equal")
    less = _of_two("less")
    less_equal = _of_two("less_equal")
    bitwise_and = _of_two("bitwise_and")
    bitwise_or = _of_two("bitwise_or")
    bitwise_xor = _of_two("bitwise_xor")
    bitwise_left_shift = _of_two("bitwise_left_shift")
    bitwise_right_shift = _of_two("bitwise_right_shift")
    permute = _view("permute")
    broadcast = _view("broadcast")
    slice = _view("slice")
    real = _in_library("real")
    imag = _in_library("imag")
    make_complex = _in_library("make_complex")
