"""Writes, which wait on the tape like other work, unless something outside could see them wait."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from trivet.backend.verdicts import join, scatter_verdict
from trivet.core.primitives import Checks, Reduce
from trivet.fusion.record import lazy
from trivet.fusion.record.lazy import Lazy
from trivet.fusion.record.recorder import Recorder
from trivet.fusion.record.tape import UPDATE
from trivet.types.layout import Shape, is_same_layout

Path = tuple[tuple[Any, Shape], ...]  # keys, each with the shape of what it gives


class Writes:
    def __init__(self, recorder: Recorder, raise_if_failed: Callable[[Lazy], None]) -> None:
        self._recorder, self._raise_if_failed = recorder, raise_if_failed
        self._scattered_view: Callable[[], Lazy | None] = lambda: None
        """The result of the last scatter through a view, which is assigned back to its base."""

    def _settle(self, x: Lazy, sources: Sequence[Lazy]) -> None:
        """Before a write to exposed memory, after which nothing can keep it from landing there."""
        for source in sources:
            self._raise_if_failed(source)  # a library would never learn that it has failed
        self._recorder.places([s for s in sources if s.root.recipe is None or s.root.is_parked])
        self._recorder.clear_readers(x.memory)  # type: ignore[arg-type]

    def write(self, x: Lazy, path: Path, value: Lazy) -> None:
        """Assign to what the keys give of `x`. The value has its dtype, and broadcasts to it."""
        recorder, shape = self._recorder, path[-1][1] if path else x.shape
        if 0 in shape:
            return
        with recorder.lock:
            while x.base is not None:
                if x.recipe[0] == "getitem":
                    path, x = ((x.recipe[1], x.shape), *path), x.base
                else:
                    recorder.make_own(x)
            source = value if value.base is None else value.root
            doubts = source.doubts
            if x.doubts and math.prod(shape) < math.prod(x.shape):
                doubts = join(x.doubts, doubts)
            if x.memory and source.memory is x.memory and _lies_in_place(x, path, value):
                x.doubts = doubts
            elif is_exposed(x):
                self._settle(x, [value])
                recorder.change("write", x, (value, path), doubts)
                recorder.places([x])
            elif shape == x.shape and self._may_replace(path, value):
                # Nothing of `x` is left, so the write fuses like any other work.
                if value.shape != shape:
                    value = lazy.view(value, "broadcast", shape, shape)
                recorder.change(UPDATE, x, (value,), doubts)
            else:
                recorder.change("write", x, (value, path), doubts)

    def _may_replace(self, path: Path, value: Lazy) -> bool:
        """Not if it is reversed, nor if the value most likely lies in place already."""
        is_reversed = any(_has_step(key) for key, _ in path)
        return not is_reversed and value.root is not self._scattered_view()

    def update(self, name: str, x: Lazy, operand: Lazy) -> Lazy:
        """An augmented assignment, by a primitive of two operands."""
        with self._recorder.lock:
            if x.base is None and not is_exposed(x):
                doubts = join(x.doubts, operand.root.doubts)
                self._recorder.change(UPDATE + name, x, (operand,), doubts)
            else:
                self.write(x, (), self._recorder.binary(name, x, operand, x.dtype))
        return x

    def scatter(
        self,
        x: Lazy,
        indices: list[Lazy],
        updates: Lazy,
        reduce: Reduce | None,
        checks: Checks,
        reports: bool,
    ) -> Lazy:
        """Unless kernels are to report bad indices, the caller has checked them."""
        recorder = self._recorder
        with recorder.lock:
            if x.base is not None:
                # A subscript must go on showing its base, to which the caller assigns the result.
                recorder.make_own(x := lazy.view_like(x))
                self._scattered_view = weakref.ref(x)
            if is_at_once := is_exposed(x):
                self._settle(x, [*indices, updates])
            doubts, added = x.doubts, updates.root.doubts
            for index in indices:
                doubts = join(doubts, index.root.doubts)
            verdict = scatter_verdict(added, checks) if reports and any(checks) else None
            if verdict:
                verdict.holds += 1
            doubts = join(doubts, frozenset([verdict]) if verdict else added)
            args = indices, updates, reduce, tuple(checks), verdict
            recorder.change("scatter", x, args, doubts)
        if is_at_once:
            recorder.places([x])
            self._raise_if_failed(x)
        return x


def is_exposed(x: Lazy) -> bool:
    """Whether a library has views of its memory, which must show a write at once."""
    if (memory := x.memory) is None:
        return False
    x.lent = None  # which ends the loan, unless views of that array are in use
    return memory.is_shared or (memory.loan is not None and memory.loan() is not None)


def _lies_in_place(x: Lazy, path: Path, value: Lazy) -> bool:
    """Whether the value is that very part of `x`, as after a write through a view."""
    for key, shape in path:
        x = lazy.view(x, "getitem", key, shape)
    places = lazy.place_of(x), lazy.place_of(value)
    return places[1] is not None and is_same_layout(places[0][1], places[1][1])  # type: ignore[index]


def _has_step(key: Any) -> bool:
    entries = key if type(key) is tuple else (key,)
    return any(type(entry) is slice and entry.step not in (None, 1) for entry in entries)
