"""A fusing backend that leaves to another backend's library what no kernel does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from trivet.core.bind import active_modes
from trivet.core.profiling import active_profiles, record_allocation
from trivet.fusion.record.backend import FusingBackend
from trivet.fusion.record.lazy import Lazy
from trivet.fusion.run.calls import nbytes, reported_call

any_mode: Callable[[], object] = active_modes
"""A test that is false without a profile, and takes a third of the time of `is_profiling`."""
is_profiling: Callable[[], object] = active_profiles
"""Whether library calls must go through `call_library` or `reported_call`, to be listed."""


class BorrowingBackend(FusingBackend):
    """An array is a `Lazy` or one of the library's own, and both lie in the same kind of memory.

    A call is made at once by `call_library`. One that waits on the tape, through `composites.call`
    or `record_matmul`, is made later with the function that `library_call` gives.
    """

    @abstractmethod
    def library_view(self, x: Lazy) -> Any:
        """The library's array on the memory of `x`."""

    @abstractmethod
    def take_over(self, array: Any) -> Any:
        """A result of the library's as a `Lazy`, unless it is to stay as it is."""

    def _record_library_calls(self) -> None:
        """A subclass chooses which of its calls wait."""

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
            record_allocation(array, nbytes(array))
        return array

    def call_library(self, name: str, native: Callable[..., Any], *args: Any) -> Any:
        with self.recorder.lock:  # no other thread's write or stream may come before the call
            self.evaluate(args)  # together, so that operands can share kernels
            return self.from_library(reported_call(name, native, self.for_library(list(args))))
