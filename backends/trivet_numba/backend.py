"""The Numba backend: generated kernels on NumPy's memory, and NumPy for what no kernel does.

A large real array is a `Lazy`, and so is whatever waits for one. Small and complex arrays are
NumPy's own, and work on them is done at once.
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
from trivet.fusion import BorrowingBackend, FusingBackend, Lazy, note_bounds, reported_call
from trivet_numba import allocation, scatter
from trivet_numba.generator import NumbaGenerator
from trivet_numpy.backend import NumPyBackend

Array = Any

_ARRAYS = Lazy, np.ndarray, np.generic
_LIBRARY = NumPyBackend("cpu")  # type: ignore[abstract,unused-ignore]

_THRESHOLD = "TRIVET_NUMBA_THRESHOLD"
_DEFAULT_THRESHOLD = 1 << 16  # elements; on fewer, NumPy is done before a kernel is planned
_MOST_FUSED_PARTS = 8

# The NumPy backend's overrides that serve large arrays too. The other composites then fuse.
_BORROWED = (
    "complex_", "fft_", "linalg_", "column_turns", "eigenvalue_order", "conv2d", "sort", "topk",
    "searchsorted", "isin", "grouped", "run_", "true_positions", "bincount", "repeat", "pad",
    "counted_", "prod_backward", "cumprod_backward",
)  # fmt: skip
# Those of which `FusingBackend` has an elementwise form.
_FUSED = ("threefry", "signbit", "copysign")
# Those that may not decline, or that write.
_NOT_WRAPPED = ("_in_place", "_casting", "write_converted")
# For those that make much from little, which argument is the result's length or shape.
_RESULT_SIZES = {"arange": 0, "ramp": 0, "eye": 0, "frequencies": 0, "tile": 2, "random": 2}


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


def _joint_size(arrays: Iterable[Array]) -> int:
    """Of what they broadcast to."""
    return _size_of_broadcast(*map(_shape, arrays))


@functools.lru_cache(maxsize=1024)
def _size_of_broadcast(*shapes: Shape) -> int:
    return math.prod(map(max, itertools.zip_longest(*map(reversed, shapes), fillvalue=1)))


def _counts_up(x: NDArray[Any]) -> bool:
    """Whether it is an `iota` along one of its axes."""
    is_likely = x.dtype == np.int64 and x.size == max(x.shape) > 1 and x.item(-1) == x.size - 1
    return is_likely and np.array_equal(x.ravel(), np.arange(x.size))


def _of_one(name: str) -> Any:
    """A primitive whose work is the size of its first argument, which is its only array."""
    fused, native = getattr(FusingBackend, name), getattr(_LIBRARY, name)

    def primitive(self: NumbaBackend, x: Array, *rest: Any) -> Array:
        if type(x) is not Lazy and x.size < self.threshold:
            return self.call_at_once(name, native, x, *rest)
        if self.suits_library((x,), math.prod(_shape(x))):
            return self.call_library(name, native, x, *rest)
        return fused(self, self.lazy(x), *rest)

    return primitive


def _of_two(name: str) -> Any:
    fused, native = getattr(FusingBackend, name), getattr(_LIBRARY, name)

    def primitive(self: NumbaBackend, a: Array, b: Array) -> Array:
        if type(a) is not Lazy is not type(b):
            if (a.size if a.shape == b.shape else a.size * b.size) < self.threshold:
                return self.call_at_once(name, native, a, b)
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
        self.replay_lock = None  # it captures none, and a small write need not wait for a kernel
        self.overrides = {
            name: functools.partial(
                self.call_library if name.startswith(_BORROWED) else self._if_small, name, native
            )
            for name, native in _LIBRARY.overrides.items()
            if not name.endswith(_NOT_WRAPPED)
        } | {
            **{name: functools.partial(self._elementwise, name) for name in _FUSED},
            "random_words": self._random_words,
            "write_broadcast": self._write_broadcast,
            "write_masked_in_place": self._write_masked_in_place,
        }

    # Which arrays go where

    def is_large(self, x: Array) -> bool:
        """Whether it is a `Lazy` that only a kernel should read."""
        return type(x) is Lazy and (x.node.op != "stored" or x.node.reach >= self.threshold)

    def suits_library(self, arrays: Sequence[Array], size: int) -> bool:
        """For work of this size on these operands."""
        waits = Lazy in map(type, arrays) and any(map(_is_pending, arrays))
        is_small = size < self.threshold and not waits
        return is_small or any(map(_is_complex, arrays))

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
        if _is_pending(x):
            self.evaluate([x])
        return allocation.array_at((x.node.memory, x.node.layout), x.node.dtype)

    def take_over(self, array: Array) -> Array:
        if isinstance(array, int) or array.size < self.threshold or _is_complex(array):
            return array  # some overrides give a count or a truth value
        array = np.require(array, requirements="A")
        return self.adopt(*allocation.place_of(array), _LIBRARY.dtype_of(array))

    def call_library(self, name: str, native: Callable[..., Any], *args: Any) -> Any:
        if Lazy in map(type, args) or list in map(type, args):
            return super().call_library(name, native, *args)
        return self.from_library(reported_call(name, native, args))

    def _if_small(self, name: str, native: Callable[..., Any], *args: Any) -> Any:
        arrays = [argument for argument in args if isinstance(argument, _ARRAYS)]
        if (position := _RESULT_SIZES.get(name.partition("_")[0])) is None:
            size = _joint_size(arrays)
        else:
            size = made if type(made := args[position]) is int else math.prod(made)
        if not self.suits_library(arrays, size):
            return NotImplemented
        return self.call_library(name, native, *args)

    def _write_masked_in_place(self, x: Array, *rest: Array) -> Any:
        name = "write_masked_in_place"
        if type(x) is Lazy:
            return NotImplemented
        return self._if_small(name, _LIBRARY.overrides[name], x, *rest)

    def _write_broadcast(self, x: Array, box: Box, value: Array) -> Array:
        if type(x) is not Lazy is not type(value):
            return _LIBRARY.overrides["write_broadcast"](x, box, value)
        window = self.slice(x, box)
        if type(x) is Lazy and self.suits_library((value,), math.prod(_shape(window))):
            return self._write_at_once(x, box, value)
        return self.write_slice(x, box, self.broadcast(value, _shape(window)))

    def _elementwise(self, name: str, *operands: Array) -> Any:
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
            return self.call_at_once("full", _LIBRARY.full, shape, value, dtype)
        return super().full(shape, value, dtype)

    def iota(self, size: int, dtype: DType) -> Array:
        if size < self.threshold:
            return self.call_at_once("iota", _LIBRARY.iota, size, dtype)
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
        if self.suits_library(operands, _joint_size(operands)):
            return self.call_library("where", _LIBRARY.where, *operands)
        return super().where(*map(self.lazy, operands))

    def reshape(self, x: Array, shape: Shape) -> Array:
        # NumPy would copy out the whole of a large broadcast.
        if type(x) is Lazy or not self.suits_library((x,), x.size):
            return super().reshape(self.lazy(x), shape)
        return _LIBRARY.reshape(x, shape)

    def concat(self, parts: Sequence[Array], axis: int) -> Array:
        sizes = [math.prod(_shape(part)) for part in parts]
        # Many parts take a launch each.
        if self.suits_library(parts, (sum if len(parts) <= _MOST_FUSED_PARTS else max)(sizes)):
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

    def argsort(self, x: Array, axis: int) -> Array:
        order = self.call_library("argsort", _LIBRARY.argsort, x, axis)
        if type(order) is Lazy:
            note_bounds(order.node, (0, order.node.shape[axis] - 1))
        return order

    def write_slice(self, x: Array, box: Box, value: Array) -> Array:
        if type(x) is not Lazy:
            return reported_call(
                "write_slice", _LIBRARY.write_slice, (x, box, self.for_library(value))
            )
        if not self.suits_library((value,), math.prod(_shape(value))):
            return super().write_slice(x, box, self.lazy(value))
        return self._write_at_once(x, box, value)

    def _write_at_once(self, x: Lazy, box: Box, value: Array) -> Lazy:
        with self._recorder.lock:
            x = self._recorder.writable(x)
            reported_call("write_slice", _LIBRARY.write_slice, self.for_library([x, box, value]))
        return x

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
            x = self._recorder.writable(x) if type(x) is Lazy else x
            operands = self.for_library([x, list(indices), updates, reduce, checks])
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
    matmul = _in_library("matmul")
    real = _in_library("real")
    imag = _in_library("imag")
    make_complex = _in_library("make_complex")
