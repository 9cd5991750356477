"""The Numba backend: generated kernels on NumPy's memory, and NumPy for what no kernel does.

An array of some size is a `Lazy`, and so is whatever waits for one. Small arrays are NumPy's own,
and work on them is done at once. So is a small piece that `getitem` takes of a stored `Lazy`: it
is NumPy's view of that memory, and a write to it first clears the pending readers.
"""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import trivet as tv
from trivet.backend import (
    DTYPES,
    PRIMITIVES,
    BackendError,
    Box,
    Checks,
    DType,
    Reduce,
    Replay,
    Scalar,
    Shape,
    common_shape,
)
from trivet.fusion import (
    OPENED,
    SPARSE_RATIO,
    BorrowingBackend,
    FusingBackend,
    Layout,
    Lazy,
    Memory,
    Place,
    any_mode,
    is_profiling,
    note_bounds,
    number,
    reported_call,
)
from trivet_numba import allocation, scatter
from trivet_numba.allocation import Borrower
from trivet_numba.generator import NumbaGenerator
from trivet_numba.interpreter import NumPyInterpreter
from trivet_numba.positions import true_positions
from trivet_numpy.support import UFUNCS, NumPyBackend

Array = Any

_ARRAYS = Lazy, np.ndarray, np.generic
_ARRAYS_OF_NUMPY = frozenset({np.ndarray, *[dtype.numpy.type for dtype in DTYPES]})
_DTYPES = {dtype.numpy: dtype for dtype in DTYPES}
_LIBRARY = NumPyBackend("cpu")  # type: ignore[abstract,unused-ignore]

_THRESHOLD = "TRIVET_NUMBA_THRESHOLD"
_DEFAULT_THRESHOLD = 1 << 16  # elements; on fewer, NumPy is done before a kernel is planned
_LEAST_RECORDED = 1 << 13  # elements; on fewer, NumPy is done before an operation is recorded
# After so many small operations in a row, NumPy does them sooner than the tape. One that the tape
# has not seen there before counts for several, since it may have to wait for the compiler.
_PATIENCE, _NOVELTY = 256, 8
_MOST_FUSED_PARTS = 8

# The NumPy backend's overrides that serve large arrays too. The other composites then fuse.
_BORROWED = frozenset({
    "column_turns", "conv2d", "conv2d_backward", "convolve_vectors", "counted_bins",
    "counted_nonzero", "counted_repeat", "counted_unique", "cumprod_backward",
    "eigenvalue_order", "grouped", "interpolate", "isin", "pad", "partition", "partition_order",
    "prod_backward", "run_numbers", "searchsorted", "sort", "topk_indices",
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
    return type(x) is Lazy and x.root.memory is None


def _has_layout(x: NDArray[Any]) -> bool:
    """Whether it steps by whole elements, which a complex view of floats need not."""
    return x.dtype.kind != "c" or not any(stride % x.itemsize for stride in x.strides)


def _joint_size(arrays: Sequence[Array]) -> int:
    """The size of what the arrays broadcast to."""
    if len(arrays) == 1:
        return prod(arrays[0].shape)
    shapes = [x.shape for x in arrays]
    return prod(common_shape(*shapes) or max(shapes, key=prod))


def _counts_up(x: NDArray[Any]) -> bool:
    """Whether it is an `iota` along one of its axes."""
    is_vector = x.size > 1 and x.size == max(x.shape)
    return is_vector and x.item(-1) == x.size - 1 and np.array_equal(x.ravel(), np.arange(x.size))


def _borrower(x: NDArray[Any]) -> Borrower | None:
    """What ties a piece to the stored array that it is a view of."""
    owner = getattr(x.base, "base", None)
    return owner if type(owner) is Borrower else None


def _of_one(name: str) -> Any:
    """A primitive whose work is the size of its first argument, which is its only array."""
    fused, native = getattr(FusingBackend, name), getattr(_LIBRARY, name)

    def primitive(self: NumbaBackend, x: Array, *rest: Any) -> Array:
        if type(x) is Lazy:
            if self.records(x):
                return fused(self, x, *rest)
        elif x.size < self.least_recorded:
            if not (any_mode() and is_profiling()):
                return native(x, *rest) if rest else native(x)
        else:
            return fused(self, self.lazy(x), *rest)
        return self.call_library(name, native, x, *rest)

    return primitive


def _of_two(name: str, gives: DType | None = None) -> Any:
    native = getattr(_LIBRARY, name)

    def primitive(self: NumbaBackend, a: Array, b: Array) -> Array:
        if (x := a if type(a) is Lazy else b if type(b) is Lazy else None) is not None:
            if prod(x.shape) >= self.least_recorded:
                self.patience = _PATIENCE
            elif not self.keeps_waiting(x):
                x = None
            if x is not None:
                if type(a) is not Lazy:
                    a = self.lazy(a) if a.ndim else number(a.item(), x.dtype)
                elif type(b) is not Lazy:
                    b = self.lazy(b) if b.ndim else number(b.item(), x.dtype)
                return self.recorder.binary(name, a, b, gives or x.dtype)
        elif not (any_mode() and is_profiling()):
            least = self.least_recorded  # the product of the sizes is a bound on the result's
            if a.size * b.size < least or (a.shape == b.shape and a.size < least):
                return native(a, b)
        if self.suits_library((a, b), _joint_size((a, b)), self.least_recorded):
            return self.call_library(name, native, a, b)
        a = self.lazy(a)
        return self.recorder.binary(name, a, self.lazy(b), gives or a.dtype)

    return primitive


def _view(name: str) -> Any:
    """A view stays what its source is, or a write would miss the pending work that reads it."""
    fused, native = getattr(FusingBackend, name), getattr(_LIBRARY, name)
    return lambda self, x, how: fused(self, x, how) if type(x) is Lazy else native(x, how)


class NumbaBackend(BorrowingBackend):
    dtypes = DTYPES
    needs_alignment = False
    fuses_vector_products = True
    launch_cost = 1 << 11

    def __init__(self, device: str) -> None:
        generator, self._interpreter = NumbaGenerator(), NumPyInterpreter(_LIBRARY)
        self.start(generator, chain=generator.chain, interpreter=self._interpreter)
        self.threshold, self.patience = _threshold(), _PATIENCE
        borrowed = {
            name: self._borrowed(name, native)
            for name, native in _LIBRARY.overrides.items()
            if name not in _LEFT_OUT
        }
        self.overrides = borrowed | {
            **{
                name: self._opened(self.composites.opened(name), borrowed.get(name))
                for name in OPENED
            },
            **{name: functools.partial(self._fused_override, name) for name in _FUSED},
            "roll": self._roll,
            "repeat": self._repeat,
            "counted_rows": self._counted_rows,
            "count_true": self._count_true,
            "getitem": self._getitem,
            "setitem": self._setitem,
            "vector_matmul": self.matmul,
            "random_words": self._random_words,
            "write_broadcast": self._write_broadcast,
            "write_masked_in_place": self._write_masked_in_place,
        }

    # Which arrays go where

    @property
    def threshold(self) -> int:
        """Work on this many elements or more goes to kernels from the first time."""
        return self._interpreter.threshold

    @threshold.setter
    def threshold(self, count: int) -> None:
        self._interpreter.threshold = count
        self.least_recorded = min(count, _LEAST_RECORDED)
        """Work on this many goes on the tape, and to kernels once it has been repeated."""

    def records(self, x: Lazy) -> bool:
        """Whether work of the size of `x` goes on the tape."""
        if prod(x.shape) < self.least_recorded:
            return self.keeps_waiting(x)
        self.patience = _PATIENCE
        return True

    def keeps_waiting(self, x: Lazy) -> bool:
        """Whether small work on `x` goes on the tape, since a flush would stop a fusion."""
        while x.base is not None:
            x = x.base
        if x.slot is None and x.memory is not None:
            return False
        self.patience -= 1 if self.recorder.tape.position.next else _NOVELTY
        if self.patience > 0:
            return True
        with self.recorder.lock:
            self.recorder.flush(is_cut=True)
        self.patience = _PATIENCE
        return False

    def suits_library(self, arrays: Sequence[Array], size: int, limit: int) -> bool:
        """Whether NumPy should do work of this size on these operands, at once."""
        waits = Lazy in map(type, arrays) and any(map(_is_pending, arrays))
        return size < limit and not waits

    def is_plainly_small(self, args: Iterable[Any]) -> bool:
        """A quick test that NumPy may be called directly. It misses some broadcasts."""
        shape, bound = (), 1
        for x in args:
            if type(x) is np.ndarray:
                if x.shape != shape:
                    shape, bound = x.shape, bound * x.size
            elif type(x) is Lazy:
                return False
        return bound < self.least_recorded and not is_profiling()

    def lazy(self, x: Array) -> Lazy:
        """An operand for the tape. NumPy's array is copied, since a write to it never waits."""
        if type(x) is Lazy:
            return x
        dtype = _DTYPES.get(x.dtype) or _LIBRARY.dtype_of(x)
        if not x.ndim:
            return number(x.item(), dtype)
        if x.base is not None and (owner := _borrower(x)) and (lender := owner.lender()):
            self.recorder.expect(lender)  # so that its next pieces need no copy
        distinct = x
        if is_stretched := 0 in x.strides and not x.flags.c_contiguous:
            distinct = x[tuple([slice(None if stride else 1) for stride in x.strides])]
        if dtype is tv.int64 and _counts_up(distinct):  # which the planner can reason about
            copy = super().reshape(super().iota(distinct.size, dtype), distinct.shape)
        else:
            copy = self.adopt(*allocation.place_of(distinct.copy()), dtype)
        return super().broadcast(copy, x.shape) if is_stretched else copy

    def library_call(self, name: str) -> Callable[..., Any]:
        return true_positions if name == "true_positions" else getattr(_LIBRARY, name)  # type: ignore[no-any-return]

    def store_and_count(self, mask: Lazy) -> int:
        """NumPy counts a stored mask in less time than a kernel takes to combine its parts."""
        return int(np.count_nonzero(self.library_view(mask)))

    def array_at(self, memory: Memory, layout: Layout, dtype: DType) -> NDArray[Any]:
        return allocation.array_at((memory, layout), dtype)

    def place_of(self, array: Array) -> Place:
        return allocation.place_of(np.asarray(array))

    def library_view(self, x: Lazy) -> NDArray[Any]:
        if (array := x.lent) is not None:
            return array  # type: ignore[no-any-return]
        if x.base is not None and x.recipe[0] == "getitem" and x.shape and x.root.memory:
            return self.library_view(x.base)[x.recipe[1]]  # type: ignore[no-any-return]
        return (
            allocation.array_at(self.recorder.places([x])[0], x.dtype)
            if (array := self._lend(x)) is None
            else array
        )

    def _lend(self, x: Lazy) -> NDArray[Any] | None:
        """Give a stored value the array that its pieces are views of."""
        with self.recorder.lock:
            if x.memory is not None and x.lent is None and 0 not in x.shape:
                x.lent = allocation.lent_array(x, x.memory)
            return x.lent  # type: ignore[no-any-return]

    def _writable(self, x: Array) -> Array:
        """NumPy's array for `x`, whose memory no pending work reads any more."""
        if type(x) is Lazy:
            with self.recorder.lock:
                if x.base is not None and x.recipe[0] != "getitem":
                    self.recorder.make_own(x)
                self.evaluate([x.root])
                ((memory, layout),) = self.recorder.places([x])
                self.recorder.clear_readers(memory)
                x.root.bounds = None
                return allocation.array_at((memory, layout), x.dtype)
        if x.base is not None and (owner := _borrower(x)):
            self.recorder.clear_readers(owner.memory)
            if lender := owner.lender():
                lender.bounds = None
        return x

    def take_over(self, array: Array) -> Array:
        if isinstance(array, int) or array.size < self.least_recorded or not _has_layout(array):
            return array  # some overrides give a count or a truth value
        array = np.asarray(array) if array.flags.aligned else array.copy()
        return self.adopt(*allocation.place_of(array), _LIBRARY.dtype_of(array))

    def from_library(self, result: Any) -> Any:
        if type(result) in _ARRAYS_OF_NUMPY and result.size < self.least_recorded:
            if not is_profiling():
                return result
        return super().from_library(result)

    def call_library(self, name: str, native: Callable[..., Any], *args: Any) -> Any:
        for arg in args:
            if (type(arg) is Lazy and arg.memory is None) or (
                type(arg) is list and Lazy in map(type, arg)
            ):
                self.evaluate(
                    [x for each in args for x in (each if type(each) is list else [each])]
                )
                break
        operands = [self.for_library(arg) if type(arg) in (Lazy, list) else arg for arg in args]
        return self.from_library(reported_call(name, native, operands))

    # Overrides

    def elementwise(
        self, name: str, operands: Sequence[DType], dtype: DType, in_place: bool
    ) -> Callable[..., Any] | None:
        """Small ufuncs and small updates are NumPy's. The rest is left to fuse."""
        native = _LIBRARY.elementwise(name, operands, dtype, in_place)
        if dtype.is_complex:
            if in_place:
                return None
            at_once = native and functools.partial(self.call_library, name, native)
            formula = super().elementwise(name, operands, dtype, in_place)
            # NumPy multiplies for a whole exponent, which is more exact than the formula.
            return self._opened(formula, at_once) if formula and name != "pow" else at_once
        if native is None:
            return None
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

        if name == "pow":
            return None
        recorded: Any = super().elementwise(name, operands, dtype, in_place)

        def update(a: Array, b: Array) -> Array:
            if type(a) is not Lazy:
                if type(b) is not Lazy and not (any_mode() and is_profiling()):
                    return native(a if a.base is None else self._writable(a), b)
                if not _is_pending(b):
                    return reported_call(name, native, (self._writable(a), self.for_library(b)))
                return primitive(a, b)
            if self.records(a) or (type(b) is Lazy and self.records(b)):
                return recorded(a, self.lazy(b))
            source = self.for_library(b)
            reported_call(name, native, (self._writable(a), source))
            return a

        return update

    def _opened(
        self, recorded: Callable[..., Any], if_small: Callable[..., Any] | None
    ) -> Callable[..., Any]:
        """A composite that is one entry of the tape, unless its work suits NumPy."""

        def override(*args: Any) -> Any:
            is_recorded = type(args[0]) is Lazy and prod(args[0].shape) >= self.least_recorded
            if not (is_recorded or self.is_plainly_small(args)):
                arrays = [argument for argument in args if isinstance(argument, _ARRAYS)]
                size = _joint_size(arrays)
                is_recorded = not self.suits_library(arrays, size, self.least_recorded)
            if is_recorded:
                return recorded(*[self.lazy(x) if isinstance(x, _ARRAYS) else x for x in args])
            return if_small(*args) if if_small else NotImplemented

        return override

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
            size = made if type(made) is int else prod(made)
        else:
            size = _joint_size(arrays)
        # Positions that wait are index arithmetic, and those in memory are not.
        limit = self.least_recorded if name == "arange" else self.threshold
        if not self.suits_library(arrays, size, limit):
            return NotImplemented
        return self.call_library(name, native, *args)

    def _getitem(self, x: Array, key: Any) -> Any:
        if type(x) is not Lazy:
            return x[key]
        # Pieces of what the tape reads are likely to meet work on the tape, and would be copied.
        if x.slot is None and x.memory is not None:
            if (array := x.lent) is None and self.least_recorded:
                array = self._lend(x)
            if array is not None and (piece := array[key]).size < self.least_recorded:
                return piece
        return self.getitem(x, key)

    def _setitem(self, x: Array, key: Any, value: Array) -> Any:
        if type(value) is Lazy and not (type(x) is Lazy and self.records(value)):
            value = self.library_view(value)
        if type(x) is not Lazy:
            target = x if x.base is None else self._writable(x)
        elif type(value) is Lazy or (x.slot is not None and self.keeps_waiting(x)):
            return self.setitem(x, key, self.lazy(value))
        elif (target := x.lent) is None and (target := self._lend_to_fill(x, key)) is None:
            return self.setitem(x, key, self.lazy(value))
        else:
            memory, x.bounds = x.memory, None
            if memory.readers is not None or (memory.tape and memory.tape.is_open):
                self.recorder.clear_readers(memory)
        if any_mode() and is_profiling():
            return NotImplemented
        target[key] = value
        return None

    def _lend_to_fill(self, x: Lazy, key: Any) -> NDArray[Any] | None:
        """NumPy's array if the key takes a small part, as in a loop that fills a new tensor."""
        if x.base is not None or prod(self.slice(x, key).shape) >= self.least_recorded:
            return None
        self.evaluate([x])
        return self._lend(x)

    def _counted_rows(self, x: Array, mask: Array) -> Any:
        size = prod(x.shape)
        if not (size and mask.shape) or self.suits_library((x, mask), size, self.least_recorded):
            return self.call_library("counted_rows", _LIBRARY.overrides["counted_rows"], x, mask)
        with self.recorder.lock:
            counted = self.masks.counted(mask := self.lazy(mask))
            picked = counted.trues * (size // prod(mask.shape))
            if picked >= min(self.least_recorded, size // SPARSE_RATIO) or _is_pending(x):
                return counted.trues, self.masks.select(self.lazy(x), mask, counted.trues)
            if counted.positions is None:
                found = self.call_library("true_positions", true_positions, mask, counted.trues)
                counted.positions = np.unravel_index(found, mask.shape)
            rows = self.call_library("counted_rows", operator.getitem, x, counted.positions)
            return counted.trues, rows

    def _count_true(self, mask: Array) -> Any:
        return self.count_true(mask) if type(mask) is Lazy else int(np.count_nonzero(mask))

    def _write_masked_in_place(self, x: Array, mask: Array, values: Array) -> Any:
        name, size = "write_masked_in_place", prod(values.shape)
        if type(x) is not Lazy or (
            values.shape and self.suits_library((x, mask, values), size, self.threshold)
        ):
            native, sources = _LIBRARY.overrides[name], self.for_library([mask, values])
            written = reported_call(name, native, [self._writable(x), *sources])
            return x if type(x) is Lazy and written is not NotImplemented else written
        return self.write_masked_in_place(x, self.lazy(mask), self.lazy(values))

    def _write_broadcast(self, x: Array, box: Box, value: Array) -> Any:
        if type(x) is Lazy and not self._suits_writing_at_once(x, box, value):
            return NotImplemented
        return self._write_at_once(_LIBRARY.overrides["write_broadcast"], x, box, value)

    def _fused_override(self, name: str, *operands: Array) -> Any:
        if self.suits_library(operands, _joint_size(operands), self.threshold):
            return self.call_library(name, _LIBRARY.overrides[name], *operands)
        return getattr(self, name)(*map(self.lazy, operands))

    def _repeat(self, x: Array, counts: Array, axis: int, total: int) -> Any:
        """With one count, its definition is a broadcast, which fuses."""
        if type(counts) is int and prod(x.shape) * counts >= self.threshold:
            return NotImplemented
        return self.call_library("repeat", _LIBRARY.overrides["repeat"], x, counts, axis, total)

    def _roll(self, x: Array, *how: Any) -> Any:
        if self.suits_library((x,), prod(x.shape), self.least_recorded):
            return self.call_library("roll", _LIBRARY.overrides["roll"], x, *how)
        return self.roll(self.lazy(x), *how)

    def _random_words(self, key: Array, stream: int, count: int) -> Any:
        if self.suits_library((key,), count, self.threshold):
            native = _LIBRARY.overrides["random_words"]
            return self.call_library("random_words", native, key, stream, count)
        return self.random_words(self.lazy(key), stream, count)

    # Reading and sharing

    def to_host(self, x: Array) -> NDArray[Any]:
        return _LIBRARY.to_host(self.for_library(x))

    def item(self, x: Array) -> Any:
        return _LIBRARY.item(self.library_view(x) if type(x) is Lazy else x)

    def from_host(self, array: NDArray[Any], donate: bool) -> Array:
        if donate or array.size < self.threshold or not array.flags.c_contiguous:
            return self.take_over(_LIBRARY.from_host(array, donate))
        dtype = _LIBRARY.dtype_of(array)
        strides = tuple([stride // array.itemsize for stride in array.strides])
        place = allocation.allocate(array.size, dtype), Layout(array.shape, strides, 0)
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
        """Nothing runs beside the caller, so the work may as well wait and fuse with what follows."""
        return replay

    # Primitives

    def scalar(self, value: Scalar, dtype: DType) -> Array:
        return _LIBRARY.scalar(value, dtype)

    def full(self, shape: Shape, value: Scalar, dtype: DType) -> Array:
        if prod(shape) < self.least_recorded:
            return self.call_library("full", _LIBRARY.full, shape, value, dtype)
        return super().full(shape, value, dtype)

    def iota(self, size: int, dtype: DType) -> Array:
        if size < self.least_recorded:
            return self.call_library("iota", _LIBRARY.iota, size, dtype)
        return super().iota(size, dtype)

    def make_complex(self, real: Array, imag: Array) -> Array:
        if self.suits_library((real, imag), _joint_size((real, imag)), self.least_recorded):
            return self.call_library("make_complex", _LIBRARY.make_complex, real, imag)
        return super().make_complex(self.lazy(real), self.lazy(imag))

    def where(self, condition: Array, a: Array, b: Array) -> Array:
        operands = condition, a, b
        if self.is_plainly_small(operands):
            return _LIBRARY.where(condition, a, b)
        if self.suits_library(operands, _joint_size(operands), self.least_recorded):
            return self.call_library("where", _LIBRARY.where, *operands)
        return super().where(*map(self.lazy, operands))

    def reshape(self, x: Array, shape: Shape) -> Array:
        # NumPy would copy out the whole of a large broadcast.
        if type(x) is Lazy or x.size >= self.least_recorded:
            return super().reshape(self.lazy(x), shape)
        return _LIBRARY.reshape(x, shape)

    def concat(self, parts: Sequence[Array], axis: int) -> Array:
        sizes = [prod(part.shape) for part in parts]
        # Many parts take a launch each, which then has to be worth it alone.
        size = sum(sizes) if len(parts) <= _MOST_FUSED_PARTS else max(sizes)
        if self.suits_library(parts, size, self.threshold):
            return self.call_library("concat", _LIBRARY.concat, list(parts), axis)
        return super().concat(list(map(self.lazy, parts)), axis)

    def gather(self, x: Array, indices: Sequence[Array], axis: int, checks: Checks) -> Array:
        shape = x.shape
        if len(shape) == 1 and self.is_plainly_small(indices) and not _is_pending(x):
            return _LIBRARY.gather(self.for_library(x), indices, axis, checks)
        size = prod(shape[:axis] + shape[axis + len(indices) :]) * _joint_size(indices)
        if self.suits_library((x, *indices), size, self.threshold):
            return self.call_library("gather", _LIBRARY.gather, x, list(indices), axis, checks)
        operands = list(map(self.lazy, indices))
        for index, operand, check in zip(indices, operands, checks):
            # A small array of NumPy's is quicker to measure here than as a node.
            if check and index is not operand and index.size < self.threshold:
                note_bounds(operand, (int(index.min()), int(index.max())))
        return super().gather(self.lazy(x), operands, axis, checks)

    def matmul(self, a: Array, b: Array) -> Array:
        if type(a) is not Lazy and type(b) is not Lazy and not (any_mode() and is_profiling()):
            product = _LIBRARY.matmul(a, b)
            return product if product.size < self.least_recorded else self.take_over(product)
        size = max(prod(a.shape), prod(b.shape))
        if self.suits_library((a, b), size, self.threshold):
            return self.call_library("matmul", _LIBRARY.matmul, a, b)
        return self.record_matmul(self.lazy(a), self.lazy(b))

    def argsort(self, x: Array, axis: int) -> Array:
        order = self.call_library("argsort", _LIBRARY.argsort, x, axis)
        if type(order) is Lazy:
            note_bounds(order, (0, order.shape[axis] - 1))
        return order

    def write_slice(self, x: Array, box: Box, value: Array) -> Array:
        if type(x) is Lazy and not self._suits_writing_at_once(x, box, value):
            return super().write_slice(x, box, self.lazy(value))
        return self._write_at_once(_LIBRARY.write_slice, x, box, value)

    def _suits_writing_at_once(self, x: Lazy, box: Box, value: Array) -> bool:
        size = prod(self.slice(x, box).shape)
        return x.root.slot is None and self.suits_library((value,), size, self.least_recorded)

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
        with self.recorder.lock:
            self.evaluate([*indices, updates])
            operands = self.for_library([self._writable(x), list(indices), updates, reduce, checks])
            reported_call("scatter", self._scatter, operands)
        return x

    def _scatter(
        self, x: Array, indices: list[Array], updates: Array, reduce: Reduce | None, checks: Checks
    ) -> Array:
        if updates.size < self.threshold or not scatter.suits(x, updates):
            return _LIBRARY.scatter(x, indices, updates, reduce, checks)
        safe = list(map(_LIBRARY.checked_index, indices, checks))
        scatter.scatter_rows(_LIBRARY.dtype_of(x), x, safe, updates, reduce)
        return x

    cast = _of_one("cast")
    sum = _of_one("sum")
    prod = _of_one("prod")
    real = _of_one("real")
    imag = _of_one("imag")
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
    equal = _of_two("equal", tv.bool)
    less = _of_two("less", tv.bool)
    less_equal = _of_two("less_equal", tv.bool)
    bitwise_and = _of_two("bitwise_and")
    bitwise_or = _of_two("bitwise_or")
    bitwise_xor = _of_two("bitwise_xor")
    bitwise_left_shift = _of_two("bitwise_left_shift")
    bitwise_right_shift = _of_two("bitwise_right_shift")
    permute = _view("permute")
    broadcast = _view("broadcast")
    slice = _view("slice")
