"""Reads and writes through a mask. Only its count is needed at the call, and the rest waits."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from trivet.fusion.generator import Memory
from trivet.fusion.record import lazy
from trivet.fusion.record.bounds import derive_bounds, note_bounds
from trivet.fusion.record.lazy import Lazy
from trivet.types import dtypes
from trivet.types.layout import Layout

if TYPE_CHECKING:
    from trivet.fusion.record.backend import FusingBackend


class Counted(tuple[int, int]):
    """The bounds of a mask, with its count. Any write makes an array forget its bounds."""

    trues: int
    positions: Any = None
    """Where they stand, if they are few and the backend has looked."""


class _Selection(NamedTuple):
    memory: weakref.ref[Memory]
    layout: Layout
    trues: int


class Masks:
    def __init__(self, backend: FusingBackend) -> None:
        self._backend, self._recorder = backend, backend.recorder
        self._last: _Selection | None = None
        """The mask that was last read through."""

    def counted(self, mask: Lazy) -> Counted:
        """Hold the recorder's lock until it has been used, so that no write comes between."""
        if type(mask.bounds) is Counted:
            return mask.bounds
        counted = Counted((0, 1))
        counted.trues = self._backend.store_and_count(mask)
        if mask.base is None:
            note_bounds(mask, counted)
        return counted

    def select(self, x: Lazy, mask: Lazy, count: int) -> Lazy:
        """`x[mask]`."""
        with self._recorder.lock:
            if mask.memory is None:  # a view, which must not be computed again
                mask = lazy.stored(*self._recorder.places([mask])[0], mask.dtype)
            self._last = _Selection(weakref.ref(mask.memory), mask.layout, count)  # type: ignore[arg-type]
            shape = (count, *x.shape[len(mask.shape) :])
            selected = self._recorder.record("compact", shape, x.dtype, x, mask, count)
        if x.dtype.is_integer and not self._backend.defers_index_errors:
            derive_bounds(selected, "copy", x)
        return selected

    def expand(self, x: Lazy, mask: Lazy, values: Lazy) -> Lazy:
        """A copy of `x` after `x[mask] = values`, for a vector of values."""
        with self._recorder.lock:
            if values.root.memory is None:
                mask = self._earlier_equal(mask, values.shape[0]) or mask
            return self._recorder.record("expand", x.shape, x.dtype, x, mask, values)

    def _earlier_equal(self, mask: Lazy, count: int) -> Lazy | None:
        """The last mask read through, if it has the same elements, as in `x[x > 0] = f(x[x > 0])`.

        A plan can then see that the values go back to where they came from.
        """
        last: Any = self._last
        memory = last and last.memory()
        if not memory or memory is mask.memory or memory.is_shared:
            return None
        if last.trues != count or last.layout.shape != mask.shape:
            return None
        recorder = self._recorder
        if memory.tape is recorder.tape:
            recorder.flush()  # a write to it may be waiting
        earlier = lazy.stored(memory, last.layout, dtypes.bool)
        differs = recorder.binary("bitwise_xor", mask, earlier, dtypes.bool)
        differs = self._backend.max(differs, tuple(range(len(mask.shape))))
        return None if self._backend.item(differs) else earlier
