"""The primitives on MLX."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

import trivet as tv
from trivet.backend import (
    PRIMITIVES,
    REAL_DTYPES,
    Box,
    Checks,
    DType,
    LargestShape,
    LibraryBackend,
    Reduce,
)
from trivet_mlx import standard
from trivet_mlx.queue import MOST_ELEMENTS, Queue
from trivet_mlx.scatter import scatter_rows

NATIVE = {dtype: mx.bool_ if dtype.is_bool else getattr(mx, dtype.name) for dtype in REAL_DTYPES}
OWN = {native: dtype for dtype, native in NATIVE.items()}
FROM_NUMPY = {dtype.numpy: native for dtype, native in NATIVE.items()}
# Metal has no float64, and only some kernels for 64-bit integers.
GPU_DTYPES = tuple(dtype for dtype in NATIVE if dtype.bits < 64)
COMBINE = {"add": mx.add, "mul": mx.multiply, "min": mx.minimum, "max": mx.maximum}
# An integer `matmul` holds about this many products at a time.
MOST_PRODUCTS = 1 << 22


def _in_widest_float(function: Callable[[mx.array], mx.array]) -> Any:
    """For a function whose float32 kernel on the CPU is a short polynomial.

    That of `exp` overflows early and is 60 ulps off, and the others are wrong near their zeros.
    """

    def primitive(self: "MLXBackend", x: mx.array) -> mx.array:
        widest = mx.float64 if tv.float64 in self.dtypes else mx.float32
        return function(x.astype(widest)).astype(x.dtype)

    return primitive


class MLXBackend(LibraryBackend):
    xp = standard.xp
    mutable = False
    dtypes = tuple(NATIVE)
    largest_shape = LargestShape(length=MOST_ELEMENTS, size=MOST_ELEMENTS)

    @classmethod
    def devices(cls) -> Sequence[str]:
        return ("gpu", "cpu") if mx.metal.is_available() else ("cpu",)

    def __init__(self, device: str) -> None:
        if device == "gpu":
            self.dtypes = GPU_DTYPES
            self.flushes_subnormals = True
        self._queue = Queue(mx.Device(mx.gpu if device == "gpu" else mx.cpu))
        for name in set(PRIMITIVES) - {"to_host"}:
            setattr(self, name, self._queue.recording(getattr(self, name)))

    def evaluate(self, arrays: Sequence[mx.array]) -> None:
        self._queue.run(arrays)

    def synchronize(self) -> None:
        self._queue.run_all()

    def is_out_of_memory(self, error: Exception) -> bool:
        is_too_long = isinstance(error, OverflowError) and "supported range" in str(error)
        return is_too_long or isinstance(error, MemoryError) or "malloc]" in str(error)

    def native_dtype(self, dtype: DType) -> mx.Dtype:
        return NATIVE[dtype]

    def dtype_of(self, x: mx.array) -> DType:
        return OWN[x.dtype]

    def from_host(self, array: NDArray[Any], donate: bool) -> mx.array:
        # MLX refuses negative strides, and narrows float64 unless it is told the dtype.
        is_reversed = any(stride < 0 for stride in array.strides)
        return mx.array(array.copy() if is_reversed else array, FROM_NUMPY[array.dtype])

    def to_host(self, x: mx.array) -> NDArray[Any]:
        if x.dtype == mx.bfloat16:  # The buffer protocol has no code for it.
            return self.to_host(self.bitcast(x, tv.uint16)).view(tv.bfloat16.numpy)
        self._queue.run([x])
        return np.array(x)

    def bitcast(self, x: mx.array, dtype: DType) -> mx.array:
        return x.view(NATIVE[dtype])

    exp = _in_widest_float(mx.exp)
    sin = _in_widest_float(mx.sin)
    cos = _in_widest_float(mx.cos)
    erf = _in_widest_float(mx.erf)

    def write_slice(self, x: mx.array, box: Box, value: mx.array) -> mx.array:
        # Assignment points this handle at a new value, in the old memory if nothing else needs it.
        result = mx.array(x)
        result[box] = value
        return result

    def scatter(
        self,
        x: mx.array,
        indices: Sequence[mx.array],
        updates: mx.array,
        reduce: Reduce | None,
        checks: Checks,
    ) -> mx.array:
        slots = self.flat_index(indices, checks, x.shape)
        table = x.reshape(math.prod(x.shape[: len(indices)]), -1)
        rows = updates.reshape(slots.size, -1)
        return scatter_rows(table, slots, rows, COMBINE[reduce] if reduce else None).reshape(
            x.shape
        )

    def matmul(self, a: mx.array, b: mx.array) -> mx.array:
        if self.dtype_of(a).is_float:
            return a @ b
        # MLX multiplies no integer matrices.
        batch = mx.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        total = mx.zeros((*batch, a.shape[-2], b.shape[-1]), a.dtype)
        step = max(MOST_PRODUCTS // total.size, 1)
        for start in range(0, a.shape[-1], step):
            if start:
                self._queue.run([total])
            inner = slice(start, start + step)
            products = a[..., inner, None] * b[..., None, inner, :]
            total = total + mx.sum(products, -2).astype(a.dtype)
        return total
