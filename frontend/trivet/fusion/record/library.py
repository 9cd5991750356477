"""A fusing backend that leaves to another backend's library what no kernel does."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from trivet.core.bind import active_modes
from trivet.core.profiling import active_profiles, record_allocation
from trivet.fusion.record.backend import FusingBackend
from trivet.fusion.record.composites import Composites
from trivet.fusion.record.lazy import Lazy
from trivet.fusion.run.calls import nbytes, reported_call
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.layout import common_shape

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

    @functools.cached_property
    def composites(self) -> Composites:
        return Composites(self.recorder, Device("fusion", "types", self))

    def elementwise(
        self, name: str, operands: Sequence[DType], dtype: DType, in_place: bool
    ) -> Callable[..., Any] | None:
        if dtype.is_complex and not in_place:
            return self.composites.on_complex(name, dtype)
        return super().elementwise(name, operands, dtype, in_place)

    def record_matmul(self, a: Lazy, b: Lazy) -> Lazy:
        """Either operand may be a vector."""
        left, right = a.shape, b.shape
        batch: Any = common_shape(left[:-2], right[:-2]) if left[2:] or right[2:] else ()
        shape = (*batch, *left[-2:-1], *(right[-1:] if right[1:] else ()))
        if 0 in left or 0 in right:
            return FusingBackend.full(self, shape, 0.0 if a.dtype.is_float else 0, a.dtype)
        return self.recorder.record("matmul", shape, a.dtype, a, b)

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
