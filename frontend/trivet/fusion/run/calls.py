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
from trivet.types.layout import Axes, Layout, reorder

if TYPE_CHECKING:
    from trivet.fusion.record.backend import FusingBackend


class LibraryCalls:
    def __init__(self, backend: FusingBackend) -> None:
        self._backend = backend
        self._missing = weakref.WeakSet[Memory]()
        """Stand-ins for the residuals of calls that the library has declined."""
        self._device = Device("fusion", "definitions", backend)

    def __call__(
        self, slot: int, name: str, results: Sequence[tuple[Layout, DType]], *args: Any
    ) -> list[Memory]:
        """An operand comes as a list of its memory, its layout and its dtype."""
        backend, missing = self._backend, self._missing
        if missing:
            args = tuple([None if type(arg) is list and arg[0] in missing else arg for arg in args])
        operands = [backend.array_at(*arg) if type(arg) is list else arg for arg in args]
        native = backend.library_call(name)
        made = reported_call(name, native, operands) if active_profiles() else native(*operands)
        if made is NotImplemented:
            return self._by_definition(name, results, args)
        memories = []
        for array, (expected, dtype) in zip(made if isinstance(made, tuple) else (made,), results):
            memory, layout = backend.place_of(array)
            if layout != expected and not _is_same(layout, expected):
                backend.runner.note_order(slot, len(memories), _order(layout))
                memory = self._arranged(lazy.stored(memory, layout, dtype), expected)
            memories.append(memory)
        return memories

    def _by_definition(
        self, name: str, results: Sequence[tuple[Layout, DType]], args: Sequence[Any]
    ) -> list[Memory]:
        arrays = [lazy.stored(*arg) if type(arg) is list else arg for arg in args]
        made = run_composite(self._device, name, arrays, (Lazy,), OPS[name].fall_back)
        made = made if type(made) is tuple else (made,)
        memories = [self._arranged(array, layout) for array, (layout, _) in zip(made, results)]
        for layout, dtype in results[len(made) :]:
            filler = self._backend.lazy(
                self._backend.full(layout.shape, math.nan if dtype.is_float else 0, dtype)
            )
            memories.append(self._arranged(filler, layout))
            self._missing.add(memories[-1])
        return memories

    def _arranged(self, x: Any, layout: Layout) -> Memory:
        x, order = self._backend.lazy(x), _order(layout)
        x = lazy.view(x, "permute", order, reorder(x.shape, order))
        recorder = self._backend.recorder
        return recorder.places([recorder.record("ordered_copy", x.shape, x.dtype, x)])[0][0]


def _order(layout: Layout) -> Axes:
    return tuple(sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis]))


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
