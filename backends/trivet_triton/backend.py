"""The Triton backend: generated kernels on torch's memory, and torch for what no kernel does."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from trivet.backend import DTYPES, BackendError, Checks, DType, Reduce
from trivet.fusion import (
    BorrowingBackend,
    Kernel,
    Layout,
    Lazy,
    Memory,
    Place,
    Program,
)
from trivet_torch.support import TO_TORCH, TorchBackend, doubts_of, is_misaligned, set_doubts
from trivet_triton.building import Builder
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
        self._builder = None if library.device.type == "cpu" else Builder(library.device.index)

    def allocate(self, count: int, dtype: DType) -> Memory:
        tensor = torch.empty(count, dtype=TO_TORCH[dtype], device=self._library.device)
        return Memory(tensor, tensor.data_ptr(), count * dtype.itemsize)

    def compile(self, kernel: Kernel) -> Program:
        if self._builder is None:
            return InterpretedProgram(kernel, self._library.index_record)
        return CompiledProgram(kernel, self._library.index_record, self._builder)


# The torch backend's overrides that are borrowed. The other composites fuse.
_BORROWED = frozenset({
    "searchsorted", "topk_indices", "attention_backward", "conv2d",
    "conv2d_backward", "max_pool2d", "max_pool2d_backward", "avg_pool2d", "avg_pool2d_backward",
    "conv3d", "conv3d_backward", "conv_transpose",
})  # fmt: skip
# The library gives each head of one query a program, and so few of those leave a GPU mostly idle.
_FEW_HEADS = 128


class TritonBackend(BorrowingBackend):
    dtypes = DTYPES
    defers_index_errors = True
    has_welford = fuses_vector_products = True
    gpu_padding = staticmethod(is_misaligned)
    emulated_devices = ("cpu",)

    def __init__(self, device: str) -> None:
        self._library = TorchBackend(device)
        self._library.defer_index_errors(True)
        generator, streams = TritonGenerator(self._library), StreamOrder(self._library.device)
        self.start(generator, streams, graphs=graphs_for(self._library.index_record))
        self.overrides = {
            **self.overrides,
            "threefry": self.threefry,
            "random_words": self.random_words,
            "labelled_loss": self.composites.with_lookups("labelled_loss"),
        }
        for name, native in self._library.overrides.items():
            if name in _BORROWED:
                self.overrides[name] = functools.partial(self.composites.call, name)
            elif name.startswith(("fft_", "linalg_")):
                self.overrides[name] = functools.partial(self.call_library, name, native)
        self.overrides.update(linear=self._linear, attention=self._attention)

    def _linear(self, x: Lazy, weight: Lazy, bias: Lazy | None) -> Any:
        if 0 in x.shape or 0 in weight.shape:
            return NotImplemented
        shape = (*x.shape[:-1], weight.shape[0])
        return self.recorder.record("composite", shape, x.dtype, "linear", x, weight, bias)

    def _attention(self, query: Lazy, key: Lazy, value: Lazy, *options: Any) -> Any:
        """That of one query is three reductions, which a graph can run at any length of a cache."""
        (batch, heads, queries, _), operands = query.shape, (query, key, value)
        if queries != 1 or batch * heads > _FEW_HEADS or any(0 in x.shape for x in operands):
            return self.composites.call("attention", *operands, *options)
        shape = (*query.shape[:3], value.shape[3])
        args = "attention", *operands, *options
        return (self.recorder.record("composite", shape, query.dtype, *args),)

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
        if x.root.doubts:
            self._library.raise_if_failed(self.for_library(x))

    def library_call(self, name: str) -> Callable[..., Any]:
        return self._library.untracked(name)

    def array_at(self, memory: Memory, layout: Layout, dtype: DType) -> Any:
        shape, strides, offset = layout
        return memory.owner.as_strided(shape, strides, memory.owner.storage_offset() + offset)

    def place_of(self, array: Any) -> Place:
        if array.is_conj() or array.is_neg():  # which torch has only noted
            array = array.resolve_conj().resolve_neg()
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
        lazy = self.adopt(*self.place_of(array), self._library.dtype_of(array))
        lazy.doubts = doubts_of(array)
        return lazy

    def dlpack_device(self) -> tuple[int, int]:
        return self._library.dlpack_device()

    def from_dlpack(self, foreign: Any) -> Any:
        return self.from_library(self._library.from_dlpack(foreign))

    def export(self, x: Any, base: Any) -> Any:
        return self._library.export(*self.for_library([x, base]))

    def from_host(self, array: NDArray[Any], donate: bool) -> Any:
        with self.recorder.lock:
            self.recorder.take_turn(())
            return self.from_library(self._library.from_host(array, donate))

    def to_host(self, x: Any) -> NDArray[Any]:
        return self._library.to_host(self.for_library(x))

    def matmul(self, a: Lazy, b: Lazy) -> Lazy:
        return self.record_matmul(a, b)

    def argsort(self, x: Lazy, axis: int) -> Any:
        return self.record_argsort(x, axis)

    def scatter(
        self, x: Lazy, indices: Sequence[Lazy], updates: Lazy, reduce: Reduce | None, checks: Checks
    ) -> Lazy:
        if not x.dtype.is_complex:
            return super().scatter(x, indices, updates, reduce, checks)
        args = self.copy(x), list(indices), updates, reduce, checks
        self._writes.write(x, (), self.call_library("scatter", self._library.scatter, *args))
        return x
