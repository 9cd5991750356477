"""A list of the allocations, launches and library calls of one run, to be repeated directly."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from trivet.backend.verdicts import Doubts, Report, Verdict
from trivet.core.profiling import KernelRecord
from trivet.fusion.generator import Launch, Memory
from trivet.types.dtypes import DType
from trivet.types.layout import Layout

Place = tuple[Memory, Layout]
Repeat = Callable[[list[Place], bool], Sequence[Memory]]
"""Makes a library call again, on operands at these places, and gives the memory of its results.
The flag says whether to report it to `profile`."""

active_recording: ContextVar[Recording | None] = ContextVar("trivet.recording", default=None)


class Allocation(NamedTuple):
    register: int
    elements: int
    dtype: DType


class KernelLaunch(NamedTuple):
    launch: Launch
    buffers: list[tuple[int, int]]
    """The register of each, and its distance in bytes from the start of that memory."""
    scalars: list[Any]
    checks: list[Report]
    report: KernelRecord


class LibraryCall(NamedTuple):
    repeat: Repeat
    operands: list[tuple[int, Layout]]
    results: list[int]


Event = Allocation | KernelLaunch | LibraryCall


class Recording:
    """Each memory has a register, the inputs' first. Any from elsewhere spoils the recording."""

    def __init__(self, inputs: Sequence[Memory | None]) -> None:
        self.events: list[Event] = []
        self.is_spoilt = False
        self.verdicts: dict[Verdict, Doubts] = {}
        """The verdicts of its calls, with their sources. They stay open until it ends."""
        self._registers: weakref.WeakKeyDictionary[Memory, int] = weakref.WeakKeyDictionary()
        self._registers.update({memory: at for at, memory in enumerate(inputs) if memory})
        self._count = len(inputs)

    def _add(self, memory: Memory) -> int:
        self._registers[memory] = self._count
        self._count += 1
        return self._count - 1

    def register(self, memory: Memory) -> int:
        self.is_spoilt |= memory not in self._registers
        return self._registers.get(memory, -1)

    def opened(self, verdict: Verdict) -> None:
        verdict.holds += 1
        self.verdicts[verdict] = verdict.sources

    def allocated(self, memory: Memory, elements: int, dtype: DType) -> None:
        self.events.append(Allocation(self._add(memory), elements, dtype))

    def launched(
        self,
        launch: Launch,
        memories: Sequence[Memory],
        arguments: tuple[list[int], list[Any], list[Any]],
        report: KernelRecord,
    ) -> None:
        addresses, scalars, checks = arguments
        self.is_spoilt |= any(check.verdict not in self.verdicts for check in checks)
        buffers = [(self.register(m), at - m.address) for m, at in zip(memories, addresses)]
        self.events.append(KernelLaunch(launch, buffers, scalars, checks, report))

    def called(self, repeat: Repeat, operands: Sequence[Place], results: Sequence[Memory]) -> None:
        """Note a library call whose results' layouts depend only on those of its operands."""
        places = [(self.register(memory), layout) for memory, layout in operands]
        self.events.append(LibraryCall(repeat, places, list(map(self._add, results))))
