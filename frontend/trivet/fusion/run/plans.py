"""The plans for one way that a tape can end, and the choice among them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trivet.fusion.generator import Place
from trivet.fusion.plan.graph import postorder
from trivet.fusion.plan.opening import Opener
from trivet.fusion.plan.patterns import Matcher, MismatchError, generalised
from trivet.fusion.plan.planner import Planner
from trivet.fusion.plan.schedule import Schedule, Traits
from trivet.fusion.record.tape import Entry, Listing
from trivet.fusion.run.lifetimes import Lifetimes
from trivet.fusion.run.linking import Linker, Runtime
from trivet.fusion.run.outcome import Outcome
from trivet.fusion.run.segments import find_segments
from trivet.types.layout import Axes

_MOST_PLANS = 16
_MOST_PATTERNS = 16


class Tools(NamedTuple):
    planner: Planner
    opener: Opener
    runtime: Runtime
    traits: Traits


class Plan(NamedTuple):
    match: Callable[[list[Any]], list[int] | None]
    """For a tape's arguments, the values of the symbols, or None unless the plan holds for them."""
    run: Callable[..., Sequence[Place]]
    """Takes the tape, the held interrupts, a function for a failure, and the symbols' values."""
    outcome: Outcome


class Ending:
    """A sequence of entries, with the arrays that outlive it and those that are asked for."""

    def __init__(
        self, listing: Listing, alive: bytes, targets: Sequence[int], is_cut: bool
    ) -> None:
        self.listing, self._is_cut = listing, is_cut
        self.live = list(itertools.compress(listing.final, alive))
        needed = set(postorder(self.live, lambda entry: entry.operands))
        self.entries = [e for e in listing.entries if e in needed or e.name == "input"]
        """Those that anything alive depends on, and the inputs."""
        self._targets = list(map(listing.latest, targets))
        self.plans: tuple[list[Plan], list[Plan]] = [], []
        """The plain ones, and those that report to a profile."""
        self.orders: dict[tuple[int, int], Axes] = {}
        self.unplanned_runs = self.unplanned_work = 0
        """What an interpreter has done for it, since its last plan was made."""
        self._patterns: list[Any] = []
        self._missed: list[Any] | None = None

    @functools.cached_property
    def spent_values(self) -> list[tuple[Entry, list[Entry]]]:
        """For an interpreter: each entry, with those whose values nothing needs after it."""
        needed, backwards = set(self.live), []
        for entry in reversed(self.entries):
            # A view is parked as its base, which must therefore last as long.
            used = postorder(entry.operands, lambda each: each.operands * (each.array is None))
            backwards.append((entry, [each for each in used if each not in needed]))
            needed.update(used)
        return backwards[::-1]

    @functools.cached_property
    def all_stored(self) -> Outcome:
        return Outcome(self.listing, self.live, bool)

    def pattern_for(self, arguments: list[Any]) -> Sequence[Any]:
        """Note arguments that no plan holds for, and say which of them the next should let vary."""
        is_repeat, self._missed = arguments == self._missed, arguments.copy()
        if is_repeat:
            return self._missed
        for at, pattern in enumerate(self._patterns):
            try:
                self._patterns[at] = generalised(pattern, tuple(arguments))
            except MismatchError:
                continue
            return self._patterns[at]  # type: ignore[no-any-return]
        self._patterns = [tuple(arguments), *self._patterns[: _MOST_PATTERNS - 1]]
        return self._missed

    def add_plan(self, tools: Tools, matcher: Matcher, reports: bool) -> Plan:
        schedule = Schedule(tools.planner, tools.opener, tools.traits, self.orders)
        schedule.run(
            self.entries,
            self.listing.step_ends,
            matcher.arguments,
            self.live,
            self._targets,
            self._is_cut,
        )
        plan = self._linked(schedule, tools.runtime, matcher, reports)
        self.plans[reports][:] = plan, *self.plans[reports][: _MOST_PLANS - 1]
        self.unplanned_runs = self.unplanned_work = 0
        return plan

    def _linked(
        self, schedule: Schedule, runtime: Runtime, matcher: Matcher, reports: bool
    ) -> Plan:
        listing, keeper = self.listing, schedule.keeper
        stored = {entry: node for entry, node in keeper.nodes.items() if keeper.is_stored(entry)}
        segments = find_segments(schedule.blocks) if runtime.graphs and not reports else []
        lifetimes = Lifetimes(
            schedule.blocks, schedule.inputs, list(keeper.nodes), stored, self.live, segments
        )
        linker = Linker(runtime, lifetimes, schedule.inputs)
        body = linker.body(schedule.blocks, schedule.empties, segments, reports)
        places = {entry: (node.block, linker.place(node)) for entry, node in stored.items()}
        outcome = Outcome(listing, self.live, stored.__contains__, keeper.folds)
        match, symbols = matcher.function(linker.needed)
        source = linker.source
        stopped = functools.partial(self._stopped, places, keeper.folds)
        unnamed = set(listing.final).difference(self.live)
        dead = [e.array for e in listing.final if e.name == "input" and e in unnamed]
        source.lines = [
            f"[{', '.join(symbols)}] = symbols",
            f"[{', '.join(map(linker.memory, schedule.inputs))}] = tape.memories",
            "tape.memories.clear()",
            "arrays, numbers, verdicts, done = tape.arrays, tape.numbers, tape.verdicts, -1",
            *[f"arrays[{at}].memory = arrays[{at}].lent = None" for at in dead],
            "try:",
            *[f" {line}" for line in body or ["pass"]],
            "except BaseException:",
            f" rescue(tape, *{source.name(stopped)}(done, globals(), locals()))",
            " raise",
            f"return [{', '.join([places[entry][1] for entry in outcome.stored])}]",
        ]
        return Plan(match, source.function(), outcome)

    def _stopped(
        self, places: dict[Any, tuple[int, str]], folds: Any, done: int, *scopes: dict[str, Any]
    ) -> tuple[Outcome, list[Place]]:
        """How things stand once so many blocks are done, given the variables of the plan's code."""
        stored = {e for e, (block, _) in places.items() if block < done or e.name == "input"}
        outcome = Outcome(self.listing, self.live, stored.__contains__, folds, is_complete=False)
        return outcome, [eval(places[entry][1], *scopes) for entry in outcome.stored]
