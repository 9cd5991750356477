"""A plan's calls to a library, whose results it needs in the layouts that it has counted on."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trivet.core.op import OPS
from trivet.core.primitives import WRITE_PRIMITIVES
from trivet.core.profiling import KernelRecord, active_profiles, record_kernel
from trivet.fusion.generator import Memory
from trivet.fusion.plan.opening import run_composite
from trivet.fusion.record import lazy
from trivet.fusion.record.lazy import Lazy
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.layout import Layout, order_of, reorder

if TYPE_CHECKING:
    from trivet.fusion.record.backend import FusingBackend


class DeclinedError(Exception):
    """A library or a device will not do this work itself."""


class LibraryCalls:
    def __init__(self, backend: FusingBackend) -> None:
        self._backend = backend
        self.is_out_of_memory = backend.is_out_of_memory
        self._missing = weakref.WeakSet[Memory]()
        """Stand-ins for the residuals of calls that the library has declined."""
        self._device = Device("fusion", "definitions", backend)

    def has_stand_in(self, memories: Sequence[Memory]) -> bool:
        return bool(self._missing) and not self._missing.isdisjoint(memories)

    def __call__(
        self, slot: int, name: str, results: Sequence[tuple[Layout, DType]], *args: Any
    ) -> list[Memory]:
        """An operand comes as a list of its memory, its layout and its dtype."""
        if missing := self._missing:
            args = tuple([None if type(arg) is list and arg[0] in missing else arg for arg in args])
        try:
            return self.natively(slot, name, results, args)
        except DeclinedError:
            pass
        return self._by_definition(name, results, args)

    def natively(
        self, slot: int, name: str, results: Sequence[tuple[Layout, DType]], args: Sequence[Any]
    ) -> list[Memory]:
        """The library's own call, or else `DeclinedError`."""
        backend = self._backend
        operands = [backend.array_at(*arg) if type(arg) is list else arg for arg in args]
        native = backend.library_call(name)
        made = reported_call(name, native, operands) if active_profiles() else native(*operands)
        if made is NotImplemented:
            raise DeclinedError
        memories: list[Memory] = []
        for array, (expected, dtype) in zip(made if isinstance(made, tuple) else (made,), results):
            memory, layout = backend.place_of(array)
            if layout != expected and not _is_same(layout, expected):
                backend.runner.note_order(slot, len(memories), order_of(layout))
                memory = backend.rearranged(array, expected, dtype)
            memories.append(memory)
        return memories

    def _by_definition(
        self, name: str, results: Sequence[tuple[Layout, DType]], args: Sequence[Any]
    ) -> list[Memory]:
        arrays = [lazy.stored(*arg) if type(arg) is list else arg for arg in args]
        made = run_composite(self._device, name, arrays, (Lazy,), OPS[name].fall_back)
        made = made if type(made) is tuple else (made,)
        memories = [
            arranged(self._backend, array, layout) for array, (layout, _) in zip(made, results)
        ]
        for layout, dtype in results[len(made) :]:
            filler = self._backend.lazy(
                self._backend.full(layout.shape, math.nan if dtype.is_float else 0, dtype)
            )
            memories.append(arranged(self._backend, filler, layout))
            self._missing.add(memories[-1])
        return memories


def arranged(backend: FusingBackend, x: Any, layout: Layout) -> Memory:
    """A kernel's copy of an array, in a layout without gaps."""
    x, order, recorder = backend.lazy(x), order_of(layout), backend.recorder
    x = lazy.view(x, "permute", order, reorder(x.shape, order))
    return recorder.places([recorder.record("ordered_copy", x.shape, x.dtype, x)])[0][0]


def _is_same(a: Layout, b: Layout) -> bool:
    steps = zip(a.shape, a.strides, b.strides)
    is_alike = all(size == 1 or mine == theirs for size, mine, theirs in steps)
    return 0 in a.shape or (is_alike and not a.offset)


def reported_call(name: str, native: Any, operands: Sequence[Any]) -> Any:
    """A library call that `profile` lists."""
    result = native(*operands)
    if active_profiles() and name not in _UNLISTED and result is not NotImplemented:
        read, written = nbytes(operands), nbytes(result)
        if name in WRITE_PRIMITIVES:
            read, written = nbytes(operands[1:]), nbytes(operands[2])
        record_kernel(KernelRecord(name, (name,), None, read, written))
    return result


_UNLISTED = ("reshape", "permute", "broadcast", "slice", "scalar")


def nbytes(item: object) -> int:
    if isinstance(item, list | tuple):
        return sum(map(nbytes, item))
    if type(item) is Lazy:
        return math.prod(item.shape) * item.dtype.itemsize
    return getattr(item, "nbytes", 0)
