"""A fusing backend that leaves to another backend's library what no kernel does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from trivet.core.profiling import KernelRecord, active_profiles, record_kernel
from trivet.fusion.backend import FusingBackend
from trivet.fusion.graph import VIEWS
from trivet.fusion.recorder import Lazy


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
        return result if result is NotImplemented else self.take_over(result)

    def call_library(self, name: str, native: Callable[..., Any], *args: Any) -> Any:
        self.evaluate(args)  # together, so that operands can share kernels
        return self.from_library(reported_call(name, native, self.for_library(list(args))))


def reported_call(name: str, native: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """A library call that `profile` lists."""
    result = native(*operands)
    if active_profiles.get() and name not in (*VIEWS, "scalar") and result is not NotImplemented:
        record_kernel(KernelRecord(name, (name,), None, _nbytes(operands), _nbytes(result)))
    return result


def _nbytes(item: object) -> int:
    if isinstance(item, list | tuple):
        return sum(map(_nbytes, item))
    return getattr(item, "nbytes", 0)
