"""The Numba backend: generated kernels on NumPy's memory, and NumPy for what no kernel does."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import trivet as tv
from trivet.backend import (
    Box,
    Checks,
    DType,
    Reduce,
    Replay,
    Scalar,
    Shape,
)
from trivet.fusion import (
    FusingBackend,
    Layout,
    Lazy,
    Varying,
    any_mode,
    is_profiling,
    note_bounds,
    number,
    reported_call,
)
from trivet_numba import allocation, scatter
from trivet_numba.overrides import OverridingBackend
from trivet_numba.routing import LIBRARY, PATIENCE, Array, is_pending, joint_size

_MOST_FUSED_PARTS = 8


def _of_one(name: str) -> Any:
    """A primitive whose work is the size of its first argument, which is its only array."""
    fused, native = getattr(FusingBackend, name), getattr(LIBRARY, name)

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
    native = getattr(LIBRARY, name)

    def primitive(self: NumbaBackend, a: Array, b: Array) -> Array:
        if (x := a if type(a) is Lazy else b if type(b) is Lazy else None) is not None:
            if prod(x.shape) >= self.least_recorded:
                self.patience = PATIENCE
            elif not self.keeps_waiting(x):
                x = None
            if x is not None:
                if type(a) is not Lazy:
                    a = self.operand(a) if a.ndim else number(a.item(), x.dtype)
                elif type(b) is not Lazy:
                    b = self.operand(b) if b.ndim else number(b.item(), x.dtype)
                return self.recorder.binary(name, a, b, gives or x.dtype)
        elif not (any_mode() and is_profiling()):
            least = self.least_recorded  # the product of the sizes is a bound on the result's
            if a.size * b.size < least or (a.shape == b.shape and a.size < least):
                return native(a, b)
        if self.suits_library((a, b), joint_size((a, b)), self.least_recorded):
            return self.call_library(name, native, a, b)
        a = self.lazy(a)
        return self.recorder.binary(name, a, self.lazy(b), gives or a.dtype)

    return primitive


def _view(name: str) -> Any:
    """A view stays what its source is, or a write would miss the pending work that reads it."""
    fused, native = getattr(FusingBackend, name), getattr(LIBRARY, name)
    return lambda self, x, how: fused(self, x, how) if type(x) is Lazy else native(x, how)


class NumbaBackend(OverridingBackend):
    # Reading and sharing

    def to_host(self, x: Array) -> NDArray[Any]:
        return LIBRARY.to_host(self.for_library(x))

    def item(self, x: Array) -> Any:
        return LIBRARY.item(self.library_view(x) if type(x) is Lazy else x)

    def from_host(self, array: NDArray[Any], donate: bool) -> Array:
        # Products of half types take a tenth longer if their loads straddle cache lines.
        may_keep = donate and array.itemsize != 2
        if may_keep or array.size < self.threshold or not array.flags.c_contiguous:
            return self.take_over(LIBRARY.from_host(array, donate))
        dtype = LIBRARY.dtype_of(array)
        strides = tuple([stride // array.itemsize for stride in array.strides])
        place = allocation.allocate(array.size, dtype), Layout(array.shape, strides, 0)
        np.copyto(allocation.array_at(place, dtype), array)
        return self.adopt(*place, dtype)

    def from_dlpack(self, foreign: Any) -> Array:
        return self.take_over(LIBRARY.from_dlpack(foreign))

    def pin(self, x: Array) -> Array:
        return super().pin(x) if type(x) is Lazy else LIBRARY.pin(x)

    def export(self, x: Array, base: Array) -> Any:
        return LIBRARY.export(*self.for_library([x, base]))

    def is_out_of_memory(self, error: Exception) -> bool:
        if isinstance(error, MemoryError):
            allocation.release()
        return isinstance(error, MemoryError)

    def capture(self, replay: Replay, written: Sequence[int]) -> Replay:
        """Work on small arrays alone is done sooner by NumPy than a plan is started."""
        remembered = super().capture(replay, written)

        def run(state: list[Any], numbers: list[Any]) -> list[Any]:
            return (remembered if Lazy in map(type, state) else replay)(state, numbers)

        return run

    # Primitives

    def scalar(self, value: Scalar, dtype: DType) -> Array:
        return number(value, dtype) if isinstance(value, Varying) else LIBRARY.scalar(value, dtype)

    def full(self, shape: Shape, value: Scalar, dtype: DType) -> Array:
        if prod(shape) < self.least_recorded and not isinstance(value, Varying):
            return self.call_library("full", LIBRARY.full, shape, value, dtype)
        return super().full(shape, value, dtype)

    def iota(self, size: int, dtype: DType) -> Array:
        if size < self.least_recorded:
            return self.call_library("iota", LIBRARY.iota, size, dtype)
        return super().iota(size, dtype)

    def make_complex(self, real: Array, imag: Array) -> Array:
        if self.suits_library((real, imag), joint_size((real, imag)), self.least_recorded):
            return self.call_library("make_complex", LIBRARY.make_complex, real, imag)
        return super().make_complex(self.lazy(real), self.lazy(imag))

    def where(self, condition: Array, a: Array, b: Array) -> Array:
        operands = condition, a, b
        if self.is_plainly_small(operands):
            return LIBRARY.where(condition, a, b)
        if self.suits_library(operands, joint_size(operands), self.least_recorded):
            return self.call_library("where", LIBRARY.where, *operands)
        return super().where(*map(self.lazy, operands))

    def reshape(self, x: Array, shape: Shape) -> Array:
        # NumPy would copy out the whole of a large broadcast.
        if type(x) is Lazy or x.size >= self.least_recorded:
            return super().reshape(self.lazy(x), shape)
        return LIBRARY.reshape(x, shape)

    def reshape_as_view(self, x: Array, shape: Shape) -> Array:
        if type(x) is Lazy:
            return FusingBackend.reshape(self, x, shape)
        return LIBRARY.reshape_as_view(x, shape) if x.size < self.least_recorded else NotImplemented

    def concat(self, parts: Sequence[Array], axis: int) -> Array:
        sizes = [prod(part.shape) for part in parts]
        # Many parts take a launch each, which then has to be worth it alone.
        size = sum(sizes) if len(parts) <= _MOST_FUSED_PARTS else max(sizes)
        if self.suits_library(parts, size, self.threshold):
            return self.call_library("concat", LIBRARY.concat, list(parts), axis)
        return super().concat(list(map(self.lazy, parts)), axis)

    def gather(self, x: Array, indices: Sequence[Array], axis: int, checks: Checks) -> Array:
        shape = x.shape
        if len(shape) == 1 and self.is_plainly_small(indices) and not is_pending(x):
            return LIBRARY.gather(self.for_library(x), indices, axis, checks)
        size = prod(shape[:axis] + shape[axis + len(indices) :]) * joint_size(indices)
        if self.suits_library((x, *indices), size, self.threshold):
            return self.call_library("gather", LIBRARY.gather, x, list(indices), axis, checks)
        operands = list(map(self.lazy, indices))
        for index, operand, check in zip(indices, operands, checks):
            # A small array of NumPy's is quicker to measure here than as a node.
            if check and index is not operand and index.size < self.threshold:
                note_bounds(operand, (int(index.min()), int(index.max())))
        return super().gather(self.lazy(x), operands, axis, checks)

    def matmul(self, a: Array, b: Array) -> Array:
        if type(a) is not Lazy and type(b) is not Lazy and not (any_mode() and is_profiling()):
            product = LIBRARY.matmul(a, b)
            return product if product.size < self.least_recorded else self.take_over(product)
        size = max(prod(a.shape), prod(b.shape))
        if self.suits_library((a, b), size, self.threshold):
            return self.call_library("matmul", LIBRARY.matmul, a, b)
        return self.record_matmul(self.lazy(a), self.lazy(b))

    def argsort(self, x: Array, axis: int) -> Array:
        order = self.call_library("argsort", LIBRARY.argsort, x, axis)
        if type(order) is Lazy:
            note_bounds(order, (0, order.shape[axis] - 1))
        return order

    def write_slice(self, x: Array, box: Box, value: Array) -> Array:
        if type(x) is Lazy and not self._suits_writing_at_once(x, box, value):
            return super().write_slice(x, box, self.lazy(value))
        return self._write_at_once(LIBRARY.write_slice, x, box, value)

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
            return LIBRARY.scatter(x, indices, updates, reduce, checks)
        safe = list(map(LIBRARY.checked_index, indices, checks))
        scatter.scatter_rows(LIBRARY.dtype_of(x), x, safe, updates, reduce)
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
