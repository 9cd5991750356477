"""Wall-clock timing of calls that may return before their work is done."""

from __future__ import annotations

import functools
import gc
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

ROUNDS = 9
_NAP_SECONDS, _MOST_NAPS = 0.02, 100


def do_nothing(*_: object) -> None:
    """Stands in for the work that a timing leaves out. Unlike a mock, it costs no time."""


class Timed(NamedTuple):
    call: Callable[[], Any]
    wait: Callable[[Any], object]
    clock: Callable[[], float] = time.perf_counter

    def batch(self, calls: int) -> float:
        """Seconds for each of some calls in a row, up to the end of the last one's work."""
        call, result = self.call, None
        start = self.clock()
        for _ in range(calls):
            result = None  # frees the memory for the next call, as a program's loop would
            result = call()
        self.wait(result)
        return (self.clock() - start) / calls


def seconds_per_call(entries: Sequence[Timed], seconds: float) -> list[float]:
    """Each entry's median over rounds that take about `seconds` in all for each."""
    counts = [_calls_that_take(entry, seconds / ROUNDS) for entry in entries]
    return in_turns([[functools.partial(e.batch, n)] * ROUNDS for e, n in zip(entries, counts)])


def seconds_per_item(
    call: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], wait: Callable[[Any], object]
) -> float:
    """The mean time of a call with each of the arguments, up to the end of the last one's work."""
    result = None
    start = time.perf_counter()
    for each in arguments:
        result = call(*each)
    wait(result)
    return (time.perf_counter() - start) / len(arguments)


def in_turns(entries: Sequence[Sequence[Callable[[], float]]]) -> list[float]:
    """The median of the times that each entry's rounds return.

    The entries take turns, so a change in clock speed or load falls on all of them.
    """
    gc.disable()
    try:
        rounds = [[run() for run in turns] for turns in zip(*entries)]
    finally:
        gc.enable()
    return [statistics.median(times) for times in zip(*rounds)]


def wait_until_idle() -> None:
    """Sleep until no thread of the process spins, as a library's do for a while after its work."""
    for _ in range(_MOST_NAPS):
        start = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - start < _NAP_SECONDS / 10:
            return


def _calls_that_take(entry: Timed, seconds: float) -> int:
    entry.batch(1)  # compiles, and fills caches and memory pools
    calls = 1
    while (each := entry.batch(calls)) * calls < seconds / 4:
        calls *= 4
    return max(1, round(seconds / each))
