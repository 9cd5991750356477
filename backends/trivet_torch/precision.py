"""torch's process-wide switches that trade a product's accuracy or repeatability for speed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from trivet.backend import fork_safe_lock

Undo = Callable[[], None]


class FullPrecision:
    """Holds some switches off while any thread is inside, then puts back what the user had."""

    def __init__(self, *switch_off: Callable[[], Undo | None]) -> None:
        self._switch_off = switch_off
        self._lock = fork_safe_lock()
        self._inside = 0
        self._undo: list[Undo] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo = [undo for switch in self._switch_off if (undo := switch())]
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                for undo in self._undo:
                    undo()


def _ieee_float32(flags: Any) -> Undo | None:
    chosen = flags.fp32_precision
    if chosen in ("none", "ieee"):
        return None

    def undo() -> None:
        # What was read may have been inherited from a wider switch, and must go on following it.
        flags.fp32_precision = "none"
        if flags.fp32_precision != chosen:
            flags.fp32_precision = chosen

    flags.fp32_precision = "ieee"
    return undo


def _float32_reductions(name: str) -> Undo | None:
    flags = torch.backends.cuda.matmul
    if not getattr(flags, name):
        return None
    # torch allows reduced precision only together with split-K, which is what `True` restores.
    setattr(flags, name, False)
    return functools.partial(setattr, flags, name, True)


def _cudnn_flag(name: str, value: bool) -> Undo | None:
    if getattr(torch._C, f"_get_cudnn_{name}")() == value:
        return None
    write = getattr(torch._C, f"_set_cudnn_{name}")
    write(value)
    return functools.partial(write, not value)


_backends: Any = torch.backends
_ever_lowered: set[str] = set()
_read_precision = torch._C._get_fp32_precision_getter


def is_full_on_cpu(operation: str = "matmul") -> bool:
    """Whether a switch needs no holding, found in a tenth of the time that holding it takes."""
    if _read_precision("mkldnn", operation) not in ("none", "ieee"):
        _ever_lowered.add(operation)
    # Once it has been lowered, another thread may be holding it up only for the time being.
    return operation not in _ever_lowered


def _ieee_on_cpu(operation: str) -> Undo | None:
    flags = getattr(_backends.mkldnn, operation)
    return None if is_full_on_cpu(operation) else _ieee_float32(flags)


_AS_IT_IS = contextlib.nullcontext()
ON_CPU = FullPrecision(functools.partial(_ieee_on_cpu, "matmul"))
ON_CUDA = {
    torch.float64: FullPrecision(),
    torch.float32: FullPrecision(functools.partial(_ieee_float32, _backends.cuda.matmul)),
    torch.float16: FullPrecision(
        functools.partial(_float32_reductions, "allow_fp16_reduced_precision_reduction"),
        functools.partial(_float32_reductions, "allow_fp16_accumulation"),
    ),
    torch.bfloat16: FullPrecision(
        functools.partial(_float32_reductions, "allow_bf16_reduced_precision_reduction")
    ),
}
_CPU_CONVOLUTIONS = FullPrecision(functools.partial(_ieee_on_cpu, "conv"))
_CUDA_CONVOLUTIONS = FullPrecision(
    functools.partial(_ieee_float32, _backends.cudnn.conv),
    functools.partial(_cudnn_flag, "deterministic", True),
    functools.partial(_cudnn_flag, "benchmark", False),  # timing could choose another algorithm
)


def of_products(x: torch.Tensor) -> contextlib.AbstractContextManager[None]:
    """For matrix products of floats like `x`."""
    if not x.is_cpu:
        return ON_CUDA[x.dtype]
    return _AS_IT_IS if is_full_on_cpu() else ON_CPU


def of_convolutions(x: torch.Tensor) -> contextlib.AbstractContextManager[None]:
    """Needed beside `of_products`, since torch does some convolutions as matrix products."""
    if not x.is_cpu:
        return _CUDA_CONVOLUTIONS
    return _AS_IT_IS if is_full_on_cpu("conv") else _CPU_CONVOLUTIONS


def without_cuda_autocast(function: Callable[..., Any]) -> Callable[..., Any]:
    is_autocasting = torch._C._is_any_autocast_enabled

    def guarded(*args: Any) -> Any:
        if not is_autocasting():
            return function(*args)
        with torch.autocast("cuda", enabled=False):
            return function(*args)

    return guarded
