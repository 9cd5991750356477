"""Which bad lookups an array derives from, on a device that checks indices without a wait.

Each call with indices to check has a `Verdict`, which the device settles later. An array carries
its `Doubts`: the verdicts of the calls that it derives from. A read waits for those, and raises
for any that has found a bad index.
"""

from __future__ import annotations

import functools
import itertools
import operator
import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trivet.types.dtypes import DType
from trivet.types.errors import IndexCheck

__all__ = [
    "NO_DOUBTS", "Doubts", "Report", "Verdict", "failures", "join", "raise_for", "scatter_verdict",
    "verdicts_under",
]  # fmt: skip

Doubts = frozenset["Verdict"]

NO_DOUBTS: Doubts = frozenset()

_PRUNING_STEP = 16  # doubts are pruned each time that they grow by so many
_UNIONS_KEPT = 16
_REFUSALS_KEPT = 4
_MOST_NOTES = 8
_numbers = itertools.count()
_by_age = operator.attrgetter("number")


class Verdict:
    """Whether the indices of one call are in range."""

    __slots__ = ("found", "holds", "is_assignment", "number", "sources", "thread", "told", "unread")

    def __init__(self, sources: Doubts = NO_DOUBTS, is_assignment: bool = False) -> None:
        self.sources = sources
        """The doubts of what a scatter writes. They count only if it is carried out."""
        self.is_assignment = is_assignment
        """A refused `x[indices] = ...` leaves `x` whole, so its error is raised only once."""
        self.found: tuple[IndexCheck, int] | None = None
        self.holds = 0
        """How many reasons there are to keep it open, such as checks that are yet to start."""
        self.unread: set[int] = set()
        """Where the device will leave the outcome of the checks that have started."""
        self.told: tuple[threading.Thread, ...] = ()
        self.thread = threading.current_thread()
        self.number = next(_numbers)

    @property
    def is_news(self) -> bool:
        """Whether its error has yet to be raised in this thread, and in the one that called."""
        return self.thread not in self.told and threading.current_thread() not in self.told

    @property
    def concerns_this_thread(self) -> bool:
        return self.thread is threading.current_thread() or not self.thread.is_alive()

    def let_go(self) -> None:
        """Once its outcome is read, drop the sources that no longer matter."""
        if self.found is None:
            self.sources = pruned(self.sources)
        else:
            self.sources = frozenset([v for v in failures(self.sources) if not v.is_assignment][:1])


class Report(NamedTuple):
    """One array of indices that device code checks for a verdict."""

    verdict: Verdict
    check: IndexCheck
    dtype: DType


def scatter_verdict(sources: Doubts, checks: Sequence[IndexCheck | None]) -> Verdict:
    """For a scatter whose updates have these doubts. Those of its indices count in any case."""
    return Verdict(sources, any(check and check.is_assignment for check in checks))


def join(a: Doubts, b: Doubts) -> Doubts:
    """The doubts of what derives from both. A loop that never reads does not pile them up."""
    if a is b or not b:
        return a
    return _union(a, b) if a else b


@functools.lru_cache(_UNIONS_KEPT)
def _union(a: Doubts, b: Doubts) -> Doubts:
    """A model's weights have like doubts, so the same pair comes again at every layer."""
    if b <= a:
        return a
    if a <= b:
        return b
    both = a | b
    has_grown = len(both) // _PRUNING_STEP > max(len(a), len(b)) // _PRUNING_STEP
    return pruned(both) if has_grown else both


def pruned(doubts: Doubts) -> Doubts:
    """The open verdicts, and enough of the failed ones to fail a read."""
    kept, lookups, refusals = [], [], []
    # Most have been found sound, with nothing under them.
    unseen = [v for v in doubts if v.unread or v.holds or v.sources or v.found]
    seen = set(unseen)
    while unseen:
        verdict = unseen.pop()
        if verdict.holds or verdict.unread:
            kept.append(verdict)
        elif verdict.found is None:
            unseen += verdict.sources - seen
            seen |= verdict.sources
        elif not verdict.is_assignment:
            lookups.append(verdict)
        elif verdict.thread not in verdict.told:
            refusals.append(verdict)
    if lookups or refusals:
        kept += sorted(lookups, key=_by_age)[:1] + sorted(refusals, key=_by_age)[-_REFUSALS_KEPT:]
    return frozenset(kept)


def verdicts_under(doubts: Iterable[Verdict]) -> set[Verdict]:
    """These verdicts and their sources, but for the refused assignments that are old news."""
    unseen, seen = list(doubts), set()
    while unseen:
        verdict = unseen.pop()
        if verdict not in seen and not (verdict.is_assignment and not verdict.is_news):
            seen.add(verdict)
            unseen += verdict.sources
    return seen


def failures(doubts: Iterable[Verdict]) -> list[Verdict]:
    """The verdicts for which a read must raise, oldest first."""
    return sorted([verdict for verdict in verdicts_under(doubts) if verdict.found], key=_by_age)


def raise_for(failed: Sequence[Verdict]) -> None:
    """Raise the error of the first, if there is one, with the others as notes."""
    for verdict in failed:
        if verdict.is_news:
            alive = [thread for thread in verdict.told if thread.is_alive()]
            verdict.told = (*alive, threading.current_thread())
    found = [verdict.found for verdict in failed[: 1 + _MOST_NOTES] if verdict.found]
    if found:
        error, *others = [check.error(index) for check, index in found]
        for other in others:
            error.add_note(f"Also: {other}")
        raise error
