"""Gives a replay's results the doubts that the recorded run would have given them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from trivet.backend.verdicts import NO_DOUBTS, Doubts, Verdict, join
from trivet.fusion.recorder import Lazy

Launches = Callable[[list[Any], list[Any], bool, Sequence[Verdict]], list[Any] | None]
"""A `Replay` that also takes whether to report, and a verdict for each of the recorded run's. It
gives None for inputs that it does not serve."""
Direct = Callable[[list[Any], list[Any], bool], list[Any] | None]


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
    places = {verdict: at for at, verdict in enumerate([*inputs, *own])}

    def origins(doubts: Doubts) -> tuple[int, ...]:
        return tuple(sorted([places[verdict] for verdict in doubts]))

    calls = [(origins(sources), verdict.is_assignment) for verdict, sources in own.items()]
    of_results = list(map(origins, results))
    of_written = {at: origins(doubts) for at, doubts in written.items()}
    distinct = {*of_results, *of_written.values()}

    def direct(state: list[Lazy], numbers: list[Any], reporting: bool) -> list[Any] | None:
        doubts = [array.node.doubts for array in state]
        if not (calls or any(doubts)):
            return launches(state, numbers, reporting, ())
        verdicts = []
        for sources, is_assignment in calls:
            verdicts.append(Verdict(_joined(doubts, sources), is_assignment))
            verdicts[-1].holds = 1  # or a join would drop it as settled, before it is launched
            doubts.append(frozenset(verdicts[-1:]))
        joined = {key: _joined(doubts, key) for key in distinct}
        try:
            arrays = launches(state, numbers, reporting, verdicts)
        except BaseException:  # some of the writes may have been done
            for at, key in of_written.items():
                state[at].node.doubts = join(doubts[at], joined[key])
            raise
        finally:
            for verdict in verdicts:
                verdict.holds = 0
        if arrays is not None:
            for at, key in of_written.items():
                state[at].node.doubts = joined[key]
            for array, key in zip(arrays, of_results):
                array.node.doubts = joined[key]
        return arrays

    return direct


def _joined(doubts: list[Doubts], places: tuple[int, ...]) -> Doubts:
    distinct = set(filter(None, map(doubts.__getitem__, places)))
    return functools.reduce(join, distinct) if distinct else NO_DOUBTS
