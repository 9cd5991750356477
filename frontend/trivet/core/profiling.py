"""A record of the kernels and library calls that a block of code ran."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from trivet.core.bind import Mode, Modes, Native, active_modes, proceed
from trivet.core.op import Op
from trivet.core.primitives import WRITE_PRIMITIVES
from trivet.core.tensor import Tensor


class KernelRecord(NamedTuple):
    """One launch. `source` is the generated code, or None for a library call."""

    name: str
    operations: tuple[str, ...]
    source: str | None
    bytes_read: int
    bytes_written: int


class Profile(Mode):
    """What ran inside `with profile()`. It prints as a table."""

    level = -2

    def __init__(self) -> None:
        self.kernels: list[KernelRecord] = []
        self.compiles = 0
        self.peak_bytes = 0
        self._held_bytes = 0

    def apply(
        self, op: Op, args: Sequence[Any], native: Native | None, arrays: list[Any], below: Modes
    ) -> Any:
        result = proceed(op, args, native, arrays, below)
        first = result[0] if type(result) is tuple else result
        # The last profile reports to all.
        is_listed = not (below or op.is_view or op.name == "scalar") and type(first) is Tensor
        if is_listed and not first._kind.backend.deferred:
            _record_library_call(op, args, first)
        return result

    def _hold(self, nbytes: int) -> None:
        self._held_bytes += nbytes
        self.peak_bytes = max(self.peak_bytes, self._held_bytes)

    def __repr__(self) -> str:
        rows = [("kernel", "read", "written", "operations")]
        for kernel in self.kernels:
            name = kernel.name if kernel.source else f"{kernel.name} (library)"
            moved = f"{kernel.bytes_read:,}", f"{kernel.bytes_written:,}"
            rows.append((name, *moved, " ".join(kernel.operations)))
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        lines = [
            f"{name:<{widths[0]}}  {read:>{widths[1]}}  {written:>{widths[2]}}  {operations}"
            for name, read, written, operations in rows
        ]
        totals = f"kernels: {len(self.kernels)}, compiles: {self.compiles}"
        return "\n".join([*lines, f"{totals}, peak bytes: {self.peak_bytes:,}"])


def active_profiles() -> Sequence[Profile]:
    modes = active_modes()
    if not (modes and type(modes[-1]) is Profile):  # they come last
        return ()
    return [mode for mode in modes if type(mode) is Profile]


def _record_library_call(op: Op, args: Sequence[Any], result: Tensor) -> None:
    flat = [item for arg in args for item in (arg if type(arg) is list else [arg])]
    sizes = [item.nbytes for item in flat if type(item) is Tensor]
    written = result.nbytes
    if op.name in WRITE_PRIMITIVES:
        sizes, written = sizes[1:], sizes[-1]
    elif not op.consumes:
        record_allocation(result._array, written)
    record_kernel(KernelRecord(op.name, (op.name,), None, sum(sizes), written))


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Record the work that this thread or task starts inside the block.

    A fusing backend starts work when a value is needed, so read or `evaluate` results inside.

    >>> x = tv.ones(1000, dtype=tv.float32)
    >>> with tv.profile() as p:
    ...     tv.evaluate(x + x)
    >>> [(k.name, k.bytes_read, k.bytes_written) for k in p.kernels]
    [('add', 8000, 4000)]
    """
    result = Profile()
    try:
        try:
            result.push()
            yield result
        finally:
            result.pop()
    finally:
        result.pop()  # again, in case of Ctrl-C


def record_kernel(kernel: KernelRecord) -> None:
    for active in active_profiles():
        active.kernels.append(kernel)


def record_compile() -> None:
    for active in active_profiles():
        active.compiles += 1


def record_allocation(owner: object, nbytes: int) -> None:
    """Count `nbytes` as held until `owner` is collected."""
    for active in active_profiles():
        active._hold(nbytes)
        if type(owner).__weakrefoffset__:
            weakref.finalize(owner, active._hold, -nbytes)
        else:
            active._hold(-nbytes)
