"""A fusing backend that leaves to another backend's library what no kernel does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from trivet.core.primitives import WRITE_PRIMITIVES
from trivet.core.profiling import KernelRecord, active_profiles, record_allocation, record_kernel
from trivet.fusion.plan.graph import VIEWS
from trivet.fusion.record.backend import FusingBackend
from trivet.fusion.record.recorder import Lazy

is_profiling: Callable[[], object] = active_profiles
"""Whether library calls must go through `call_library` or `reported_call`, to be listed."""


class BorrowingBackend(FusingBackend):
    """An array is a `Lazy` or one of the library's own, and both lie in the same kind of memory."""

    @abstractmethod
    def library_view(self, x: Lazy) -> Any:
        """The library's array on the memory of `x`."""

    @abstractmethod
    def take_over(self, array: Any) -> Any:
        """A result of the library's as a `Lazy`, unless it is to stay as it is."""

    def for_library(self, argument: Any) -> Any:
        if type(argument) is list:
            return list(map(self.for_library, argument))
        return self.library_view(argument) if type(argument) is Lazy else argument

    def from_library(self, result: Any) -> Any:
        if isinstance(result, tuple):
            return tuple(map(self.from_library, result))
        if result is NotImplemented:
            return result
        array = self.take_over(result)
        if array is result and active_profiles():
            record_allocation(array, _nbytes(array))
        return array

    def call_library(self, name: str, native: Callable[..., Any], *args: Any) -> Any:
        self.evaluate(args)  # together, so that operands can share kernels
        return self.from_library(reported_call(name, native, self.for_library(list(args))))


def reported_call(name: str, native: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """A library call that `profile` lists."""
    result = native(*operands)
    if active_profiles() and name not in (*VIEWS, "scalar") and result is not NotImplemented:
        read, written = _nbytes(operands), _nbytes(result)
        if name in WRITE_PRIMITIVES:
            read, written = _nbytes(operands[1:]), _nbytes(operands[2])
        record_kernel(KernelRecord(name, (name,), None, read, written))
    return result


def _nbytes(item: object) -> int:
    if isinstance(item, list | tuple):
        return sum(map(_nbytes, item))
    return getattr(item, "nbytes", 0)
