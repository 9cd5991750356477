"""Gives a replay's results the doubts that the recorded run would have given them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trivet.backend.verdicts import NO_DOUBTS, Doubts, Verdict, join
from trivet.fusion.record.recorder import Lazy

Launches = Callable[[list[Any], list[Any], bool, Sequence[Verdict]], list[Any] | None]
"""A `Replay` that also takes whether to report, and a verdict for each of the recorded run's. It
gives None for inputs that it does not serve."""
Direct = Callable[[list[Any], list[Any], bool], list[Any] | None]
Places = tuple[int, ...]  # in a list of the inputs' doubts, and then of the calls' verdicts

_PATTERNS_KEPT = 8


class _Origins(NamedTuple):
    """Where the doubts of each call's sources, each result and each written input come from."""

    calls: list[Places]
    results: list[Places]
    written: list[Places]
    distinct: set[Places]
    """The places of the results and the written inputs, once each."""


def with_doubts(
    launches: Launches,
    inputs: Sequence[Verdict],
    own: dict[Verdict, Doubts],
    results: Sequence[Doubts],
    written: dict[int, Doubts],
) -> Direct:
    """The doubts are those of the recorded run, in which `inputs` stood for those of its inputs.

    `own` has the verdicts of that run's calls, in order, each with its sources.
    """
    are_assignments = [verdict.is_assignment for verdict in own]

    @functools.lru_cache(_PATTERNS_KEPT)
    def origins_for(pattern: Places) -> _Origins:
        """Inputs with equal doubts share a place, or a step would cost its weights squared."""
        places = dict(zip(inputs, pattern))
        places |= {verdict: at for at, verdict in enumerate(own, len(set(pattern)))}
        of_calls, of_results, of_written = [
            [tuple(sorted({places[verdict] for verdict in doubts})) for doubts in group]
            for group in (own.values(), results, written.values())
        ]
        return _Origins(of_calls, of_results, of_written, {*of_results, *of_written})

    def direct(state: list[Lazy], numbers: list[Any], reporting: bool) -> list[Any] | None:
        before = [array.node.doubts for array in state]
        if not (own or any(before)):
            return launches(state, numbers, reporting, ())
        places: dict[Doubts, int] = {}
        origins = origins_for(tuple([places.setdefault(each, len(places)) for each in before]))
        doubts, verdicts = list(places), []
        for sources, is_assignment in zip(origins.calls, are_assignments):
            verdicts.append(verdict := Verdict(_joined(doubts, sources), is_assignment))
            verdict.holds = 1  # or a join would drop it as settled, before it is launched
            doubts.append(frozenset([verdict]))
        joined = {key: _joined(doubts, key) for key in origins.distinct}
        try:
            arrays = launches(state, numbers, reporting, verdicts)
        except BaseException:  # some of the writes may have been done
            for at, key in zip(written, origins.written):
                state[at].node.doubts = join(before[at], joined[key])
            raise
        finally:
            for verdict in verdicts:
                verdict.holds = 0
        if arrays is not None:
            for at, key in zip(written, origins.written):
                state[at].node.doubts = joined[key]
            for array, key in zip(arrays, origins.results):
                array.node.doubts = joined[key]
        return arrays

    return direct


def _joined(doubts: list[Doubts], places: Places) -> Doubts:
    joined = NO_DOUBTS
    for at in places:
        joined = join(joined, doubts[at])
    return joined
