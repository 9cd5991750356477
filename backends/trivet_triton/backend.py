"""The Triton backend: generated kernels on torch's memory, and torch for products and sorts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from trivet.backend import BackendError, DType, KernelRecord, record_kernel
from trivet.fusion import FusingBackend, Kernel, Layout, Lazy, Memory, Program
from trivet_torch.backend import TorchBackend
from trivet_triton.programs import CompiledProgram, InterpretedProgram
from trivet_triton.tiling import tiling


def _memory(tensor: torch.Tensor) -> Memory:
    return Memory(tensor, tensor.data_ptr(), tensor.nbytes)


class TritonGenerator:
    tiling = staticmethod(tiling)

    def __init__(self, library: TorchBackend) -> None:
        self._library = library

    def allocate(self, count: int, dtype: DType) -> Memory:
        library = self._library
        return _memory(torch.empty(count, dtype=library.native_dtype(dtype), device=library.device))

    def compile(self, kernel: Kernel) -> Program:
        device, record = self._library.device, self._library.index_record
        if device.type == "cpu":
            return InterpretedProgram(kernel, record)
        return CompiledProgram(kernel, record, device.index)


class TritonBackend(FusingBackend):
    def __init__(self, device: str) -> None:
        self._library = TorchBackend(device)
        self.start(TritonGenerator(self._library))

    @classmethod
    def devices(cls) -> Sequence[str]:
        return TorchBackend.devices()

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

    def _tensors(self, *arrays: Lazy) -> list[torch.Tensor]:
        return [
            memory.owner.as_strided(shape, strides, memory.owner.storage_offset() + offset)
            for memory, (shape, strides, offset) in self.materialize(*arrays)
        ]

    def _adopt(self, tensor: torch.Tensor) -> Lazy:
        layout = Layout(tuple(tensor.shape), tensor.stride(), 0)
        return self.adopt(_memory(tensor), layout, self._library.dtype_of(tensor))

    def _library_call(self, name: str, arrays: Sequence[Lazy], *options: int) -> Lazy:
        tensors = self._tensors(*arrays)
        result = getattr(self._library, name)(*tensors, *options)
        read = sum(tensor.nbytes for tensor in tensors)
        record_kernel(KernelRecord(name, (name,), None, read, result.nbytes))
        return self._adopt(result)

    def from_host(self, array: NDArray[Any], donate: bool) -> Lazy:
        return self._adopt(self._library.from_host(array, donate))

    def to_host(self, x: Lazy) -> NDArray[Any]:
        return self._library.to_host(*self._tensors(x))

    def matmul(self, a: Lazy, b: Lazy) -> Lazy:
        return self._library_call("matmul", (a, b))

    def argsort(self, x: Lazy, axis: int) -> Lazy:
        return self._library_call("argsort", (x,), axis)
