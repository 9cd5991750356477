"""A record of the kernels and library calls that a block of code ran."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple


class KernelRecord(NamedTuple):
    """One launch. `source` is the generated code, or None for a library call."""

    name: str
    operations: tuple[str, ...]
    source: str | None
    bytes_read: int
    bytes_written: int


class Profile:
    """What ran inside `with profile()`. It prints as a table."""

    def __init__(self) -> None:
        self.kernels: list[KernelRecord] = []
        self.compiles = 0
        self.peak_bytes = 0
        self._held_bytes = 0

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


active_profiles: ContextVar[tuple[Profile, ...]] = ContextVar("trivet.profiles", default=())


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
    token = active_profiles.set((*active_profiles.get(), result))
    try:
        yield result
    finally:
        active_profiles.reset(token)


def record_kernel(kernel: KernelRecord) -> None:
    for active in active_profiles.get():
        active.kernels.append(kernel)


def record_compile() -> None:
    for active in active_profiles.get():
        active.compiles += 1


def record_allocation(owner: object, nbytes: int) -> None:
    """Count `nbytes` as held until `owner` is collected."""
    for active in active_profiles.get():
        active._hold(nbytes)
        if type(owner).__weakrefoffset__:
            weakref.finalize(owner, active._hold, -nbytes)
        else:
            active._hold(-nbytes)
