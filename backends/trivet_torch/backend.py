"""The PyTorch backend: each primitive is one torch call wherever torch's answer is trivet's."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from trivet.backend import (
    DTYPES,
    Axes,
    Checks,
    DType,
    LibraryBackend,
    Reduce,
    Scalar,
    Shape,
    clear_function_caches,
)
from trivet_torch import (
    autocast,
    boxes,
    casting,
    creation,
    devices,
    division,
    elementwise,
    fft,
    gathering,
    linalg,
    nn,
    products,
    provenance,
    random,
    rearranging,
    reductions,
    scans,
    scattering,
    searching,
    sorting,
    streams,
    subscripts,
    unsigned,
    updates,
)
from trivet_torch.dimensions import on_matrices
from trivet_torch.index_record import IndexRecord
from trivet_torch.indices import Reporter
from trivet_torch.probes import lies_within
from trivet_torch.transfer import FROM_TORCH, HALVES, HOST, TO_TORCH, GpuExport, download, upload
from trivet_torch.unsigned import SIGNED, binary, from_ordered, like, on_bits, ordered, signed
from trivet_torch.updates import writing
from trivet_torch.waiting import wait_for

_OUT_OF_MEMORY = (
    "DefaultCPUAllocator",
    "std::bad_alloc",
    "Storage size calculation overflowed",
    "out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
)

# The narrowest dtype in which the CPU's `erf` is not a polynomial that is wrong near zero.
_CPU_ERF_DTYPE = torch.float32 if torch._C.has_mkl else torch.float64

if hasattr(os, "register_at_fork"):  # a child would wait forever for its parent's OpenMP threads
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def _direct(function: Any) -> Any:
    return staticmethod(function)


_scatter = writing(scattering.scatter)


def _by_order(function: unsigned.Binary) -> Any:
    return staticmethod(binary(function, encode=ordered, decode=from_ordered))


_power = binary(torch.pow, unsigned.power)
_multiply = binary(torch.mul)


def _filled(scalar: Tensor, device: torch.device) -> Tensor:
    """A host scalar on a GPU."""
    return like(torch.full_like(signed(scalar), signed(scalar).item(), device=device), scalar.dtype)


@functools.lru_cache(maxsize=256)
def _kept_fill(scalar: Tensor, device: torch.device, stream: int | None) -> Tensor:
    """A fill does not wait, so only its own stream may use the result."""
    return _filled(scalar, device)


def _square_root_as_power(x: Tensor) -> Tensor:
    root = x.sqrt().abs_()  # not -0
    return root if float(x.sum()) > -math.inf else root.masked_fill_(x == -math.inf, math.inf)


class TorchBackend(LibraryBackend):
    """Arrays are torch tensors, none of which requires a gradient.

    A scalar operand is a 0-d tensor on the host, which CUDA's arithmetic, comparisons, shifts,
    `atan2`, `maximum` and `minimum` take as an argument on either side. Others get it `_resident`.
    It keeps its Python value as `number`.
    """

    xp = torch
    dtypes = DTYPES
    device: torch.device

    permutes_as_view = True

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self._on_host = self._is_cpu = self.device == HOST
        self.index_record = IndexRecord(self.device)
        self._on_complex = elementwise.on_complex(self)
        self.overrides: dict[str, Callable[..., Any]] = {
            **elementwise.overrides(self),
            **rearranging.OVERRIDES,
            **searching.overrides(self),
            **linalg.overrides(self),
            **fft.overrides(self),
            **creation.overrides(self.device),
            **nn.OVERRIDES,
            **random.overrides(self),
            "tril": on_bits(on_matrices(torch.tril)),
            "triu": on_bits(on_matrices(torch.triu)),
            "duplicate": torch.clone,
            "write_broadcast": writing(boxes.write_broadcast),
            "concat_mixed": functools.partial(casting.concat_mixed, self),
            "cumsum_widening": casting.cumsum_widening,
            "argmin": reductions.argmin,
            "sort": lambda x, axis, descending: sorting.sort(x, axis, descending, self.on_host),
            "gather_along_axis": gathering.gather_along_axis,
        }
        if self._is_cpu:  # elsewhere they would only decline, and slow `compile` down
            self.overrides |= {
                "variance": reductions.variance,
                "std": reductions.std,
                "prod_backward": reductions.by_numpy("prod_backward"),
                "cumprod_backward": reductions.by_numpy("cumprod_backward"),
                "vector_matmul": products.vector_matmul,
                **nn.CPU_OVERRIDES,
            }
        autocast.shield(self)
        self._methods = {name: getattr(self, name) for name in provenance.METHODS}
        self._overrides = self.overrides.copy()
        self.defer_index_errors(not self._is_cpu)

    @property
    def on_host(self) -> bool:
        """Whether reading values is free. Clearing it runs the GPU's algorithms on the CPU."""
        return self._on_host

    @on_host.setter
    def on_host(self, on_host: bool) -> None:
        self._on_host = on_host
        self.defer_index_errors(not on_host)
        clear_function_caches()

    def untracked(self, name: str) -> Callable[..., Any]:
        """An override or a primitive, for a caller that follows the doubts of its arrays itself."""
        return self._overrides.get(name) or self._methods[name]

    def defer_index_errors(self, defers: bool) -> None:
        """Let bad indices fail what derives from them, or else the call itself."""
        self.defers_index_errors = defers
        for own, plain in ((vars(self), self._methods), (self.overrides, self._overrides)):
            for name, call in plain.items():
                own[name] = provenance.following(name, call, self.index_record) if defers else call
        for name, call in subscripts.OVERRIDES.items():
            if defers:  # a write through a view would not put its base in doubt
                self.overrides.pop(name, None)
            else:
                self.overrides[name] = call

    def elementwise(
        self, name: str, operands: Sequence[DType], dtype: DType, in_place: bool
    ) -> Callable[..., Any] | None:
        call: Callable[..., Any] | None
        if in_place:
            call = updates.native_call(self, name, operands[1], dtype)
        elif not dtype.is_complex:
            call = casting.native_call(self, name, operands, dtype)
        else:
            call = self._on_complex.get(name) if all(own is dtype for own in operands) else None
        if call and (dtype.is_complex or name not in autocast.UNAFFECTED):
            call = autocast.shielded(call)
        if call and self.defers_index_errors:
            call = provenance.following(name, call, self.index_record, in_place)
        return call

    @classmethod
    def devices(cls) -> Sequence[str]:
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        return (*[f"cuda:{number}" for number in range(count)], "cpu")

    @classmethod
    def current_device_number(cls, kind: str) -> int | None:
        return devices.current_gpu()

    def raise_if_failed(self, x: Tensor) -> None:
        if doubts := provenance.doubts_of(x):
            self.index_record.verify(doubts)

    def synchronize(self) -> None:
        wait_for(self.device)
        self.index_record.raise_unreported()

    def is_out_of_memory(self, error: Exception) -> bool:
        if isinstance(error, MemoryError | torch.OutOfMemoryError):
            return True
        # Only CUDA's allocator has a class of its own for this.
        return isinstance(error, RuntimeError) and any(m in str(error) for m in _OUT_OF_MEMORY)

    def _resident(self, x: Tensor) -> Tensor:
        """An operand in device memory, for the kernels that mistreat a host scalar."""
        if self._is_cpu or not x.is_cpu:
            return x
        if streams.is_capturing(self.device):
            # The fill runs only with the graph, and the graph would outlive a cached value.
            return _filled(x, self.device)
        return _kept_fill(x, self.device, streams.stream_handle(self.device))

    # Transfer and creation

    def native_dtype(self, dtype: DType) -> torch.dtype:
        return TO_TORCH[dtype]

    def dtype_of(self, x: Tensor) -> DType:
        return FROM_TORCH[x.dtype]

    def from_host(self, array: NDArray[Any], donate: bool) -> Tensor:
        return upload(array, self.device, donate)

    def to_host(self, x: Tensor) -> NDArray[Any]:
        return download(x)

    def item(self, x: Tensor) -> Any:
        return self.to_host(x).item() if self.defers_index_errors else x.item()

    def dlpack_device(self) -> tuple[int, int]:
        return devices.dlpack_device(self.device)

    def from_dlpack(self, foreign: Any) -> Tensor:
        # torch has the producer make the current stream wait for the data.
        return torch.utils.dlpack.from_dlpack(foreign)

    def pin(self, x: Tensor) -> Tensor:
        provenance.mark_shared(x)
        return x

    def export(self, x: Tensor, base: Tensor) -> Tensor | GpuExport | None:
        if x.untyped_storage().data_ptr() != base.untyped_storage().data_ptr():
            return None
        return x if self._is_cpu else GpuExport(x)

    def scalar(self, value: Scalar, dtype: DType) -> Tensor:
        operand = torch.scalar_tensor(value, dtype=TO_TORCH[dtype], device=HOST)
        operand.number = value  # type: ignore[attr-defined]
        return operand

    def copy(self, x: Tensor) -> Tensor:
        return x.clone(memory_format=torch.contiguous_format)

    def convert(self, x: Tensor, dtype: DType) -> Tensor:
        return x.to(dtype=TO_TORCH[dtype], copy=True)

    def cast(self, x: Tensor, dtype: DType) -> Any:
        if dtype.is_integer and x.is_floating_point() and x.numel():
            least, greatest = dtype.limits
            if not (self.on_host and lies_within(x, least, greatest)):
                return super().cast(x, dtype)
        return self.convert(x, dtype)

    def bitcast(self, x: Tensor, dtype: DType) -> Tensor:
        return x.view(TO_TORCH[dtype]).clone()

    def make_complex(self, real: Tensor, imag: Tensor) -> Tensor:
        return torch.complex(real, imag)

    # Elementwise

    floor = _direct(torch.floor)
    sqrt = _direct(torch.sqrt)
    exp = _direct(torch.exp)
    expm1 = _direct(torch.expm1)
    log = _direct(torch.log)
    log1p = _direct(torch.log1p)
    sin = _direct(torch.sin)
    cos = _direct(torch.cos)
    tanh = _direct(torch.tanh)
    atan2 = _direct(torch.atan2)
    negative = _direct(on_bits(torch.neg))
    add = _direct(binary(torch.add))
    subtract = _direct(binary(torch.sub))
    multiply = _direct(_multiply)
    equal = _direct(binary(torch.eq))
    bitwise_and = _direct(binary(torch.bitwise_and))
    bitwise_or = _direct(binary(torch.bitwise_or))
    bitwise_xor = _direct(binary(torch.bitwise_xor))
    bitwise_left_shift = _direct(binary(torch.bitwise_left_shift))
    bitwise_right_shift = _direct(binary(torch.bitwise_right_shift, unsigned.right_shift))
    maximum = _by_order(torch.maximum)
    minimum = _by_order(torch.minimum)
    less = _by_order(torch.lt)
    less_equal = _by_order(torch.le)

    def abs(self, x: Tensor) -> Tensor:
        return x.clone() if x.dtype in SIGNED else x.abs()

    def erf(self, x: Tensor) -> Tensor:
        if self._is_cpu and (x.dtype in HALVES or _CPU_ERF_DTYPE is torch.float64):
            return x.to(_CPU_ERF_DTYPE).erf().to(x.dtype)
        return x.erf()

    def divide(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.div(a, self._resident(b))  # CUDA would multiply by the reciprocal

    def floor_divide(self, a: Tensor, b: Tensor) -> Any:
        if (quotient := division.of_integers(torch.floor_divide, a, b)) is not None:
            return quotient
        a, b = self._resident(a), self._resident(b)
        if a.is_floating_point():
            return division.floor_divide(a, b)
        if a.dtype in SIGNED:
            return unsigned.floor_divide(signed(a), signed(b)).view(a.dtype)
        return super().floor_divide(a, b)

    def remainder(self, a: Tensor, b: Tensor) -> Any:
        if (rest := division.of_integers(torch.remainder, a, b)) is not None:
            return rest
        a, b = self._resident(a), self._resident(b)
        if a.is_floating_point():
            return division.remainder(a, b)
        if a.dtype in SIGNED:
            return unsigned.remainder(signed(a), signed(b)).view(a.dtype)
        return super().remainder(a, b)

    def pow(self, a: Tensor, b: Tensor) -> Tensor:
        exponent = b.item() if b.is_cpu and b.ndim == 0 else None
        if exponent == 2:
            return _multiply(a, a)
        if a.dtype in (torch.float32, torch.float64):
            if exponent in (0, 1, 3):  # a number takes a quicker kernel
                return torch.pow(a, exponent)
            if exponent in (0.5, -0.5) and self.on_host:
                root = _square_root_as_power(a)
                return root if exponent > 0 else root.reciprocal_()
        # CUDA would take `sqrt` for a host scalar of 0.5, which is wrong for -inf and -0.
        return _power(self._resident(a), self._resident(b))

    def where(self, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
        if not self._is_cpu:
            condition, a, b = map(self._resident, (condition, a, b))
        if a.dtype in SIGNED:
            return torch.where(condition, signed(a), signed(b)).view(a.dtype)
        return torch.where(condition, a, b)

    # Views, writes and gathering

    reshape = _direct(torch.reshape)
    permute = _direct(torch.permute)
    broadcast = _direct(torch.broadcast_to)
    slice = _direct(boxes.read)

    write_slice = _direct(writing(boxes.write))

    def reshape_as_view(self, x: Tensor, shape: Shape) -> Any:
        return x.view(*shape) if x.is_contiguous() else NotImplemented

    def scatter(
        self,
        x: Tensor,
        indices: Sequence[Tensor],
        updates: Tensor,
        reduce: Reduce | None,
        checks: Checks,
        reporter: Reporter | None = None,
    ) -> Tensor:
        _scatter(x, indices, updates, reduce, checks, reporter)
        return x

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return like(torch.cat(list(map(signed, parts)), axis), parts[0].dtype)

    def gather(
        self,
        x: Tensor,
        indices: Sequence[Tensor],
        axis: int,
        checks: Checks,
        reporter: Reporter | None = None,
    ) -> Tensor:
        return gathering.gather(x, indices, axis, checks, reporter)

    # Along axes

    def sum(self, x: Tensor, axes: Axes, dtype: DType) -> Tensor:
        return reductions.total(torch.sum, x, axes, TO_TORCH[dtype])

    def prod(self, x: Tensor, axes: Axes, dtype: DType) -> Tensor:
        return reductions.total(torch.prod, x, axes, TO_TORCH[dtype])

    def max(self, x: Tensor, axes: Axes) -> Tensor:
        return reductions.extreme(torch.amax, x, axes)

    def min(self, x: Tensor, axes: Axes) -> Tensor:
        return reductions.extreme(torch.amin, x, axes)

    argmax = _direct(reductions.argmax)

    def cumsum(self, x: Tensor, axis: int) -> Tensor:
        return scans.cumsum(x, axis, self.on_host)

    def cumprod(self, x: Tensor, axis: int) -> Tensor:
        return scans.cumprod(x, axis, self.on_host)

    def argsort(self, x: Tensor, axis: int) -> Tensor:
        return sorting.argsort(x, axis, self.on_host)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return products.matmul(a, b, self.on_host)
