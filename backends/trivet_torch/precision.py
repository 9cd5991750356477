"""torch's process-wide switches that trade a product's accuracy or repeatability for speed."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from trivet.backend import fork_safe_lock


class _Switch(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], object]


class _Holds:
    """The switches that trivet has changed, and the number of calls that rely on them.

    Switches inherit from one another, so none goes back before the last of those calls ends.
    """

    def __init__(self) -> None:
        self.lock = fork_safe_lock()
        self.calls = 0
        self._changes: list[tuple[_Switch, Any, Any]] = []

    def hold(self, switch: _Switch, value: Any, previous: Any) -> None:
        self._changes.append((switch, value, previous))
        switch.write(value)

    def release_last(self) -> None:
        switch, value, previous = self._changes[-1]
        if switch.read() == value:  # or else another thread has chosen a new value since
            switch.write(previous)
        self._changes.pop()

    def release_all(self) -> None:
        self.calls = 0
        while self._changes:
            self.release_last()


_holds = _Holds()

if hasattr(os, "register_at_fork"):  # a child lacks the threads that would put the switches back
    os.register_at_fork(after_in_child=_holds.release_all)


class FullPrecision:
    """Holds some switches while any thread is inside, then puts back what the user had."""

    def __init__(self, *steps: Callable[[], None]) -> None:
        self._steps = steps

    def __enter__(self) -> None:
        with _holds.lock:
            _holds.calls += 1
            try:
                for step in self._steps:
                    step()
            except BaseException:
                self.__exit__()
                raise

    def __exit__(self, *_: object) -> None:
        with _holds.lock:
            _holds.calls -= 1
            if _holds.calls <= 0:
                _holds.release_all()


_FULL = ("none", "ieee")
_read_precision = torch._C._get_fp32_precision_getter
_ever_lowered: set[str] = set()


def is_full_on_cpu(operation: str = "matmul") -> bool:
    """Whether a switch needs no holding, found in a tenth of the time that holding it takes."""
    if _read_precision("mkldnn", operation) not in _FULL:
        _ever_lowered.add(operation)
    # Once it has been lowered, another thread may be holding it up only for the time being.
    return operation not in _ever_lowered


@functools.cache
def _precision_switch(library: str, operation: str) -> _Switch:
    return _Switch(
        functools.partial(_read_precision, library, operation),
        functools.partial(torch._C._set_fp32_precision_setter, library, operation),
    )


def _own_value(switch: _Switch) -> str:
    """What a library's switch was set to. Reading it gives torch's widest one in place of none."""
    widest = _precision_switch("generic", "all")
    value: str = switch.read()
    if value in _FULL or value != widest.read():
        return value
    _holds.hold(widest, "ieee", value)
    is_inherited = switch.read() == "ieee"
    _holds.release_last()
    return "none" if is_inherited else value


def _hold_ieee(library: str, operation: str) -> None:
    """Raise an operation's switch if it has been set, and else the library's that it follows.

    One that follows must not be written: torch cannot give cuDNN's its initial state again.
    """
    own, wider = _precision_switch(library, operation), _precision_switch(library, "all")
    value, wider_value = own.read(), wider.read()
    if value in _FULL:
        return
    for on_cpu in ("matmul", "conv"):  # note these before a wider switch hides their values
        is_full_on_cpu(on_cpu)
    if value == wider_value or (wider_value == "none" and (library, operation) == ("cuda", "conv")):
        _holds.hold(wider, "ieee", _own_value(wider))
        if own.read() == "ieee":
            return
        _holds.release_last()
    # This is not the value that torch's older functions write, so a call of theirs gets noticed.
    _holds.hold(own, "none" if operation == "matmul" and wider_value == "none" else "ieee", value)


def _flag(switch: _Switch, value: bool) -> Callable[[], None]:
    def step() -> None:
        if switch.read() != value:
            _holds.hold(switch, value, not value)

    return step


def _cublas_flag_off(name: str) -> Callable[[], None]:
    # torch allows reduced precision only together with split-K, which is what `True` restores.
    flags = torch.backends.cuda.matmul
    read, write = functools.partial(getattr, flags, name), functools.partial(setattr, flags, name)
    return _flag(_Switch(read, write), False)


def _cudnn_flag(name: str, value: bool) -> Callable[[], None]:
    read, write = getattr(torch._C, f"_get_cudnn_{name}"), getattr(torch._C, f"_set_cudnn_{name}")
    return _flag(_Switch(read, write), value)


_AS_IT_IS = contextlib.nullcontext()
ON_CPU = FullPrecision(functools.partial(_hold_ieee, "mkldnn", "matmul"))
ON_CUDA = {
    torch.float64: FullPrecision(),
    torch.float32: FullPrecision(functools.partial(_hold_ieee, "cuda", "matmul")),
    torch.float16: FullPrecision(
        _cublas_flag_off("allow_fp16_reduced_precision_reduction"),
        _cublas_flag_off("allow_fp16_accumulation"),
    ),
    torch.bfloat16: FullPrecision(_cublas_flag_off("allow_bf16_reduced_precision_reduction")),
}
_CPU_CONVOLUTIONS = FullPrecision(functools.partial(_hold_ieee, "mkldnn", "conv"))
# A benchmark's timings could choose another algorithm on each run.
_REPEATABLE = _cudnn_flag("deterministic", True), _cudnn_flag("benchmark", False)
_CUDA_CONVOLUTIONS = FullPrecision(*_REPEATABLE)
_CUDA_FLOAT32_CONVOLUTIONS = FullPrecision(
    *_REPEATABLE, functools.partial(_hold_ieee, "cuda", "conv")
)


def of_products(x: torch.Tensor) -> contextlib.AbstractContextManager[None]:
    """For matrix products of floats like `x`."""
    if not x.is_cpu:
        return ON_CUDA[x.dtype]
    return _AS_IT_IS if is_full_on_cpu() else ON_CPU


def of_convolutions(x: torch.Tensor) -> contextlib.AbstractContextManager[None]:
    """Needed beside `of_products`, since torch does some convolutions as matrix products."""
    if not x.is_cpu:
        return _CUDA_FLOAT32_CONVOLUTIONS if x.dtype is torch.float32 else _CUDA_CONVOLUTIONS
    return _AS_IT_IS if is_full_on_cpu("conv") else _CPU_CONVOLUTIONS
