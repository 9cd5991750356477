"""Which work goes on the tape, and which NumPy does at once.

An array of some size is a `Lazy`, and so is whatever waits for one. Small arrays are NumPy's own,
and work on them is done at once. So is a small piece that `getitem` takes of a stored `Lazy`: it
is NumPy's view of that memory, and a write to it first clears the pending readers.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import trivet as tv
from trivet.backend import (
    DTYPES,
    BackendError,
    Box,
    DType,
    common_shape,
)
from trivet.fusion import (
    BorrowingBackend,
    Layout,
    Lazy,
    Memory,
    Place,
    any_mode,
    is_profiling,
    number,
    reported_call,
)
from trivet_numba import allocation
from trivet_numba.allocation import Borrower
from trivet_numba.backlog import BACKLOG
from trivet_numba.generator import NumbaGenerator
from trivet_numba.interpreter import NumPyInterpreter
from trivet_numba.layers.programs import NumbaLayers
from trivet_numba.positions import true_positions
from trivet_numba.snapshots import Snapshots
from trivet_numpy.support import NumPyBackend

Array = Any

ARRAYS_OF_NUMPY = frozenset({np.ndarray, *[dtype.numpy.type for dtype in DTYPES]})
_DTYPES = {dtype.numpy: dtype for dtype in DTYPES}
LIBRARY = NumPyBackend("cpu")  # type: ignore[abstract,unused-ignore]

_THRESHOLD = "TRIVET_NUMBA_THRESHOLD"
_DEFAULT_THRESHOLD = 1 << 16  # elements; on fewer, NumPy is done before a kernel is planned
_LEAST_RECORDED = 1 << 13  # elements; on fewer, NumPy is done before an operation is recorded
# After so many small operations in a row, NumPy does them sooner than the tape. One that the tape
# has not seen there before counts for several, since it may have to wait for the compiler.
PATIENCE, _NOVELTY = 256, 8


def _threshold() -> int:
    text = os.environ.get(_THRESHOLD) or str(_DEFAULT_THRESHOLD)
    if not text.isdecimal():
        raise BackendError(f"{_THRESHOLD} must be a number of elements, got {text!r}")
    return int(text)


def is_pending(x: Array) -> bool:
    """Whether NumPy would have to wait for it."""
    if type(x) is not Lazy:
        return False
    while x.base is not None:
        x = x.base
    return x.memory is None or BACKLOG.is_busy


def _has_layout(x: NDArray[Any]) -> bool:
    """Whether it steps by whole elements, which a complex view of floats need not."""
    return x.dtype.kind != "c" or not any(stride % x.itemsize for stride in x.strides)


def joint_size(arrays: Sequence[Array]) -> int:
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


class RoutingBackend(BorrowingBackend):
    dtypes = DTYPES
    needs_alignment = False
    fuses_vector_products = True
    launch_cost = 1 << 11

    def __init__(self, device: str) -> None:
        generator, self._interpreter = NumbaGenerator(), NumPyInterpreter(LIBRARY)
        self.start(
            generator,
            chain=generator.chain,
            interpreter=self._interpreter,
            layers=NumbaLayers(),
            backlog=BACKLOG,
        )
        self.operand = Snapshots(self.lazy).of
        """As `lazy`, for one of NumPy's arrays that will only be read."""
        self.threshold, self.patience = _threshold(), PATIENCE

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
        self.patience = PATIENCE
        return True

    def keeps_waiting(self, x: Lazy) -> bool:
        """Whether small work on `x` goes on the tape, since a flush would stop a fusion."""
        while x.base is not None:
            x = x.base
        if x.slot is None and x.memory is not None and not BACKLOG.is_busy:
            return False
        # A long tape that was cut a little later on each run would be planned anew each time.
        position = self.recorder.tape.position
        self.patience -= 1 if position.next or position.operations > PATIENCE else _NOVELTY
        if self.patience > 0 or self.recorder.is_rehearsing:
            return True
        with self.recorder.lock:
            self.recorder.flush(is_cut=True)
            BACKLOG.wait()
        self.patience = PATIENCE
        return False

    def suits_library(self, arrays: Sequence[Array], size: int, limit: int) -> bool:
        """Whether NumPy should do work of this size on these operands, at once."""
        if size >= limit:
            self.patience = PATIENCE
            return False
        for x in arrays:
            if type(x) is Lazy and (self.recorder.is_rehearsing or is_pending(x)):
                return False
        return True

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
        """An array for the tape. NumPy's is copied, since a write to it never waits."""
        if type(x) is Lazy:
            return x
        dtype = _DTYPES.get(x.dtype) or LIBRARY.dtype_of(x)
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

    def operands(self, args: Sequence[Any]) -> list[Any]:
        """The arguments, with each array of NumPy's as an `operand`."""
        return [self.operand(x) if type(x) in ARRAYS_OF_NUMPY else x for x in args]

    def library_call(self, name: str) -> Callable[..., Any]:
        return true_positions if name == "true_positions" else getattr(LIBRARY, name)

    def store_and_count(self, mask: Lazy) -> int:
        """NumPy counts a stored mask in less time than a kernel takes to combine its parts."""
        return int(np.count_nonzero(self.library_view(mask)))

    def array_at(self, memory: Memory, layout: Layout, dtype: DType) -> NDArray[Any]:
        BACKLOG.wait()
        return allocation.array_at((memory, layout), dtype)

    def place_of(self, array: Array) -> Place:
        return allocation.place_of(np.asarray(array))

    def library_view(self, x: Lazy) -> NDArray[Any]:
        if (array := x.lent) is not None:
            return array  # type: ignore[no-any-return]
        if x.base is not None and x.recipe[0] == "getitem" and x.shape and x.root.memory:
            return self.library_view(x.base)[x.recipe[1]]  # type: ignore[no-any-return]
        if (array := self._lend(x)) is not None:
            return array
        return allocation.array_at(self.recorder.places([x])[0], x.dtype)

    def _lend(self, x: Lazy) -> NDArray[Any] | None:
        """Give a stored value the array that its pieces are views of."""
        with self.recorder.lock:
            self.recorder.refuse_rehearsal()
            BACKLOG.wait()
            if x.memory is not None and x.lent is None and 0 not in x.shape:
                x.lent = allocation.lent_array(x, x.memory)
            return x.lent  # type: ignore[no-any-return]

    def _writable(self, x: Array) -> Array:
        """NumPy's array for `x`, whose memory no pending work reads any more."""
        if type(x) is Lazy:
            with self.recorder.lock:
                whole = x
                while whole.base is not None and whole.recipe[0] == "getitem":
                    whole = whole.base
                self.evaluate([x.root])
                if whole.base is not None:
                    self.recorder.make_own(whole)
                    self.evaluate([whole])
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
        return self.adopt(*allocation.place_of(array), LIBRARY.dtype_of(array))

    def from_library(self, result: Any) -> Any:
        is_small = type(result) in ARRAYS_OF_NUMPY and result.size < self.least_recorded
        return result if is_small and not is_profiling() else super().from_library(result)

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

    def _getitem(self, x: Array, key: Any) -> Any:
        if type(x) is not Lazy:
            return x[key]
        # Pieces of what the tape reads are likely to meet work on the tape, and would be copied.
        if x.slot is None and x.memory is not None and not BACKLOG.is_busy:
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
        elif (
            type(value) is Lazy
            or (x.slot is not None and self.keeps_waiting(x))
            or ((target := x.lent) is None and (target := self._lend_to_fill(x, key)) is None)
        ):
            return self.setitem(x, key, self.lazy(value))
        else:
            memory: Any = x.memory
            x.bounds = None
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

    def _suits_writing_at_once(self, x: Lazy, box: Box, value: Array) -> bool:
        size = prod(self.slice(x, box).shape)
        return x.root.slot is None and self.suits_library((value,), size, self.least_recorded)

    def _write_at_once(self, write: Callable[..., Any], x: Array, box: Box, value: Array) -> Array:
        value = self.for_library(value)
        written = reported_call("write_slice", write, (self._writable(x), box, value))
        return x if type(x) is Lazy else written
