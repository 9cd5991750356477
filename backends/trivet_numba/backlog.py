"""Lets the helpers run one plan's launches while Python records the next, as a GPU would.

It takes only plans that use little memory, all of which it keeps until their launches are done.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Sequence
from typing import Any

from trivet.fusion import Memory
from trivet_numba import threads

_MOST_NEW_BYTES = 32 << 20  # with more, the kernels take far longer than Python does


class Backlog:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.holder: int | None = None
        """The thread whose launches are put off."""
        self.is_busy = False
        """Whether no one has waited for the last launches, however far they have come."""
        self._launches: list[bytes] = []
        self._kept: list[Any] = []
        self._room = self._forks = 0
        self._team: threads.Team | None = None
        """The one that has been given the launches."""

    def hold(self, memories: Sequence[Memory]) -> None:
        # NumPy writes to its views of lent memory without asking.
        is_lent = any(memory.is_shared or (memory.loan and memory.loan()) for memory in memories)
        with self._lock:
            self.wait()
            threads.team()  # so that starting the launches cannot fail
            if not (is_lent or self._forks):
                self._kept, self._room = [memory.owner for memory in memories], _MOST_NEW_BYTES
                self.holder = threading.get_ident()

    def keep(self, memory: Memory) -> None:
        """Call it with each allocation while there is a holder."""
        with self._lock:
            self._kept.append(memory.owner)
            self._room -= memory.nbytes
            if self._room < 0:
                self.wait()

    def add(self, steps: bytes, arguments: bytes, code: object) -> bool:
        """Put a launch off, unless it is another thread's. `code` keeps its kernels loaded."""
        with self._lock:
            if is_held := self.holder == threading.get_ident():
                self._launches.append(threads.framed(steps, arguments))
                self._kept.append(code)
            return is_held

    def start(self) -> None:
        with self._lock:
            self.holder = None
            if self._launches:
                self._team, self.is_busy = threads.team(), True
                self._kept.append(job := threads.job_of(self._launches))
                self._launches = []
                self._team.post(job)

    def wait(self) -> None:
        if self._kept or self.holder:
            with self._lock:
                self.start()
                if self._team:
                    self._team.join()
                self._team, self._kept, self.is_busy = None, [], False

    def _count_forks(self, change: int) -> None:
        """A child lacks the helpers, so no work may be left to them."""
        with self._lock:
            self._forks += change
            self.wait()


BACKLOG = Backlog()
atexit.register(BACKLOG.wait)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: BACKLOG._count_forks(1),
        after_in_parent=lambda: BACKLOG._count_forks(-1),
        after_in_child=BACKLOG.__init__,  # type: ignore[misc]
    )
