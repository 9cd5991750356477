"""The Triton backend: generated kernels on torch's memory, and torch for what no kernel does.

A real array is a `Lazy`. A complex one is a torch tensor, and all work on it is a library call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from trivet.backend import DTYPES, BackendError, DType
from trivet.fusion import (
    OPENED,
    BorrowingBackend,
    FusingBackend,
    Kernel,
    Layout,
    Lazy,
    Memory,
    Place,
    Program,
)
from trivet_torch.support import TO_TORCH, TorchBackend, doubts_of, set_doubts
from trivet_triton.graphs import graphs_for
from trivet_triton.programs import CompiledProgram, InterpretedProgram
from trivet_triton.streams import StreamOrder
from trivet_triton.tiling import adapted, tiling, transposing


def _memory(tensor: torch.Tensor) -> Memory:
    return Memory(tensor, tensor.data_ptr(), tensor.untyped_storage().nbytes())


class TritonGenerator:
    atomic_dtypes: Collection[DType] = {d for d in DTYPES if d.is_integer and d.bits >= 32}
    adapted = staticmethod(adapted)
    tiling = staticmethod(tiling)
    transposing = staticmethod(transposing)

    def __init__(self, library: TorchBackend) -> None:
        self._library = library

    def allocate(self, count: int, dtype: DType) -> Memory:
        tensor = torch.empty(count, dtype=TO_TORCH[dtype], device=self._library.device)
        return Memory(tensor, tensor.data_ptr(), count * dtype.itemsize)

    def compile(self, kernel: Kernel) -> Program:
        device, record = self._library.device, self._library.index_record
        if device.type == "cpu":
            return InterpretedProgram(kernel, record)
        return CompiledProgram(kernel, record, device.index)


# The torch backend's overrides that are borrowed. The other composites fuse.
_BORROWED = frozenset({
    "searchsorted", "topk_indices", "linear", "attention", "attention_backward", "conv2d",
    "conv2d_backward", "max_pool2d", "max_pool2d_backward", "avg_pool2d", "avg_pool2d_backward",
})  # fmt: skip
# The overrides of `FusingBackend`, for real arrays.
_FUSED = (
    "threefry",
    "random_words",
    "signbit",
    "copysign",
    "roll",
    "getitem",
    "setitem",
    "write_masked_in_place",
)


def _is_complex(argument: object) -> bool:
    if type(argument) is list:
        argument = argument[0]
    return type(argument) is torch.Tensor or (type(argument) is DType and argument.is_complex)


def _in_library(name: str) -> Any:
    return lambda self, *args: self.call_library(name, getattr(self._library, name), *args)


def _fused_if_lazy(name: str) -> Any:
    """A primitive whose result is complex only if its first argument is."""
    fused, in_library = getattr(FusingBackend, name), _in_library(name)
    return lambda self, x, *args: (fused if type(x) is Lazy else in_library)(self, x, *args)


def _fused_if_real(name: str) -> Any:
    fused, in_library = getattr(FusingBackend, name), _in_library(name)
    return lambda self, *args: (in_library if any(map(_is_complex, args)) else fused)(self, *args)


class TritonBackend(BorrowingBackend):
    dtypes = DTYPES
    defers_index_errors = True
    emulated_devices = ("cpu",)

    def __init__(self, device: str) -> None:
        self._library = TorchBackend(device)
        self._library.defer_index_errors(True)
        generator, streams = TritonGenerator(self._library), StreamOrder(self._library.device)
        self.start(generator, streams, graphs=graphs_for(self._library.index_record))
        self.overrides = {
            **{name: self.composites.opened(name) for name in OPENED},
            **{name: functools.partial(self._if_real, getattr(self, name)) for name in _FUSED},
            "vector_matmul": functools.partial(self._if_real, self.record_matmul),
        }
        for name, native in self._library.overrides.items():
            if name in _BORROWED:
                self.overrides[name] = functools.partial(self._record_call, name)
            elif name.startswith(("fft_", "linalg_")):
                self.overrides[name] = functools.partial(self.call_library, name, native)

    @staticmethod
    def _if_real(override: Callable[..., Any], x: Any, *args: Any) -> Any:
        return override(x, *args) if type(x) is Lazy else NotImplemented

    def _record_call(self, name: str, *args: Any) -> Any:
        if torch.Tensor in map(type, args):
            return self.call_library(name, self.library_call(name), *args)
        return self.composites.call(name, *args)

    def elementwise(
        self, name: str, operands: Sequence[DType], dtype: DType, in_place: bool
    ) -> Callable[..., Any] | None:
        """Only complex work is torch's. Real casts and updates fuse."""
        if in_place or not dtype.is_complex:
            return super().elementwise(name, operands, dtype, in_place)
        native = self._library.elementwise(name, operands, dtype, in_place)
        return native and functools.partial(self.call_library, name, native)

    @classmethod
    def devices(cls) -> Sequence[str]:
        return TorchBackend.devices()

    @classmethod
    def current_device_number(cls, kind: str) -> int | None:
        return TorchBackend.current_device_number(kind)

    @classmethod
    def default_device(cls) -> str:
        best = cls.devices()[0]
        if best == "cpu":
            raise BackendError(
                "backend 'triton' needs a CUDA GPU and finds none; 'triton:cpu' runs the same "
                "kernels in Triton's interpreter, slowly"
            )
        return best

    def is_out_of_memory(self, error: Exception) -> bool:
        return self._library.is_out_of_memory(error)

    def synchronize(self) -> None:
        super().synchronize()
        self._library.synchronize()

    def raise_if_failed(self, x: Any) -> None:
        if x.root.doubts if type(x) is Lazy else doubts_of(x):
            self._library.raise_if_failed(self.for_library(x))

    def library_call(self, name: str) -> Callable[..., Any]:
        return self._library.overrides.get(name) or getattr(self._library, name)

    def array_at(self, memory: Memory, layout: Layout, dtype: DType) -> Any:
        shape, strides, offset = layout
        return memory.owner.as_strided(shape, strides, memory.owner.storage_offset() + offset)

    def place_of(self, array: Any) -> Place:
        return _memory(array), Layout(tuple(array.shape), array.stride(), 0)

    def rearranged(self, array: Any, layout: Layout, dtype: DType) -> Memory:
        """By torch, since a graph that is being captured can start no other plan."""
        return _memory(array.new_empty_strided(layout.shape, layout.strides).copy_(array))

    def library_view(self, x: Lazy) -> Any:
        tensor = self.array_at(*self.materialize(x)[0], x.dtype)
        if doubts := x.root.doubts:
            set_doubts(tensor, doubts)
        return tensor

    def take_over(self, array: Any) -> Any:
        if array.is_complex():
            return array
        lazy = self.adopt(*self.place_of(array), self._library.dtype_of(array))
        lazy.doubts = doubts_of(array)
        return lazy

    def dlpack_device(self) -> tuple[int, int]:
        return self._library.dlpack_device()

    def from_dlpack(self, foreign: Any) -> Any:
        return self.from_library(self._library.from_dlpack(foreign))

    def pin(self, x: Any) -> Any:
        return super().pin(x) if type(x) is Lazy else self._library.pin(x)

    def export(self, x: Any, base: Any) -> Any:
        return self._library.export(*self.for_library([x, base]))

    def from_host(self, array: NDArray[Any], donate: bool) -> Any:
        with self.recorder.lock:
            self.recorder.take_turn(())
            return self.from_library(self._library.from_host(array, donate))

    def to_host(self, x: Any) -> NDArray[Any]:
        return self._library.to_host(self.for_library(x))

    def matmul(self, a: Any, b: Any) -> Any:
        if type(a) is Lazy:
            return self.record_matmul(a, b)
        return self.call_library("matmul", self._library.matmul, a, b)

    def argsort(self, x: Any, axis: int) -> Any:
        return self._record_call("argsort", x, axis)

    real = _in_library("real")
    imag = _in_library("imag")
    make_complex = _in_library("make_complex")
    scalar = _fused_if_real("scalar")
    full = _fused_if_real("full")
    copy = _fused_if_lazy("copy")
    cast = _fused_if_real("cast")
    where = _fused_if_real("where")
    reshape = _fused_if_lazy("reshape")
    permute = _fused_if_lazy("permute")
    broadcast = _fused_if_lazy("broadcast")
    slice = _fused_if_lazy("slice")
    write_slice = _fused_if_lazy("write_slice")
    scatter = _fused_if_lazy("scatter")
    concat = _fused_if_real("concat")
    gather = _fused_if_lazy("gather")
    sum = _fused_if_real("sum")
    prod = _fused_if_real("prod")
    cumsum = _fused_if_lazy("cumsum")
    cumprod = _fused_if_lazy("cumprod")


def _several(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)
