"""Wall-clock timing of calls that may return before their work is done."""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_ROUNDS = 9


def do_nothing(*_: object) -> None:
    """Stands in for the work that a timing leaves out. Unlike a mock, it costs no time."""


class Timed(NamedTuple):
    call: Callable[[], Any]
    wait: Callable[[Any], object]

    def batch(self, calls: int) -> float:
        """Seconds for each of some calls in a row, up to the end of the last one's work."""
        call, result = self.call, None
        start = time.perf_counter()
        for _ in range(calls):
            result = None  # frees the memory for the next call, as a program's loop would
            result = call()
        self.wait(result)
        return (time.perf_counter() - start) / calls


def seconds_per_call(entries: Sequence[Timed], seconds: float) -> list[float]:
    """Each entry's median over rounds that take about `seconds` in all for each.

    The entries take turns, so a change in clock speed or load falls on all of them.
    """
    counts = [_calls_that_take(entry, seconds / _ROUNDS) for entry in entries]
    gc.disable()
    try:
        rounds = [[e.batch(count) for e, count in zip(entries, counts)] for _ in range(_ROUNDS)]
    finally:
        gc.enable()
    return [statistics.median(times) for times in zip(*rounds)]


def _calls_that_take(entry: Timed, seconds: float) -> int:
    entry.batch(1)  # compiles, and fills caches and memory pools
    calls = 1
    while (each := entry.batch(calls)) * calls < seconds / 4:
        calls *= 4
    return max(1, round(seconds / each))
