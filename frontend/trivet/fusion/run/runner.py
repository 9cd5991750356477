"""Carries out a tape, by the plan that it has or one that is made for it."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Callable, Sequence

from trivet.core.profiling import active_profiles
from trivet.fusion.generator import Backlog, Place
from trivet.fusion.plan.patterns import Matcher
from trivet.fusion.record.interrupts import uninterrupted
from trivet.fusion.record.lazy import Lazy
from trivet.fusion.record.tape import Listing, Tape
from trivet.fusion.run.interpreter import Interpreter
from trivet.fusion.run.outcome import Outcome
from trivet.fusion.run.plans import Ending, Plan, Tools
from trivet.types.layout import Axes

_UNNAMED = 2  # the references to an array that only the tape holds, during the count
_HEAVY = 32 << 20  # bytes of inputs, which take as long to read as a tape takes to record
_HEAVY_PIECE = 64  # operations


def _is_heavy(tape: Tape) -> bool:
    return sum([memory.nbytes for memory in tape.memories]) >= _HEAVY


class Runner:
    def __init__(
        self, tools: Tools, interpreter: Interpreter | None, backlog: Backlog | None
    ) -> None:
        self._tools, self._interpreter, self.backlog = tools, interpreter, backlog
        self._running: list[Ending] = []
        self.plans_made = 0
        self.on_parked: Callable[[list[Lazy]], None] | None = None

    def run(
        self, tape: Tape, targets: list[int], is_cut: bool, start_anew: Callable[[], None]
    ) -> None:
        """Store the arrays in these slots. Unless `start_anew` was called, the tape is as it was.

        Whatever a failure leaves undone is parked, so no array loses its value.
        """
        ending, reports = self._ending(tape, targets, is_cut), bool(active_profiles())
        plans, arguments = ending.plans[reports], tape.arguments
        plan: Plan | None
        for at, plan in enumerate(plans):
            if (symbols := plan.match(arguments)) is not None:
                if at:
                    plans.insert(0, plans.pop(at))
                break
        else:
            try:
                plan = self._new_plan(ending, tape, reports)
            except Exception:
                self.park(tape, start_anew)
                raise
            symbols = plan and plan.match(arguments)
        with uninterrupted() as interrupts:
            start_anew()
            if plan is None:
                return self._finish(tape, *self._interpreter.run(ending, tape, self._finish))  # type: ignore[union-attr]
            if backlog := self.backlog if is_cut and not reports else None:
                backlog.hold(tape.memories)
            self._running.append(ending)
            try:
                places = plan.run(tape, interrupts, self._finish, symbols)
            finally:
                self._running.pop()
                if backlog:
                    backlog.start()
            return self._finish(tape, plan.outcome, places)

    def note_order(self, slot: int, number: int, order: Axes) -> None:
        """A library has given the running plan a result in another order than it counted on."""
        ending = self._running[-1]
        if (slot, number) not in ending.orders:
            ending.orders[slot, number], ending.plans = order, ([], [])

    def park(self, tape: Tape, start_anew: Callable[[], None]) -> None:
        """End a tape without running any of it."""
        ending = self._ending(tape, [], False)
        inputs = ending.listing.input_places(tape)
        outcome = Outcome(ending.live, inputs.__contains__, is_complete=False)
        with uninterrupted():
            start_anew()
            self._finish(tape, outcome, [inputs[entry] for entry in outcome.stored])

    def _ending(self, tape: Tape, targets: list[int], is_cut: bool) -> Ending:
        counts = map(sys.getrefcount, itertools.islice(tape.arrays, len(tape.alive), None))
        alive = tape.alive + bytes(map(operator.gt, counts, itertools.repeat(_UNNAMED)))
        endings = tape.position.endings
        if (ending := endings.get(key := (alive, is_cut, *targets))) is None:
            listing = next(iter(endings.values())).listing if endings else Listing(tape.position)
            ending = endings[key] = Ending(listing, alive, targets, is_cut)
            self.plans_made += 1
        return ending

    def _new_plan(self, ending: Ending, tape: Tape, reports: bool) -> Plan | None:
        pattern = ending.pattern_for(tape.arguments)
        if tape.position.is_cut and ending.listing.has_changing_shapes(tape):
            # Each step would have guards of its own, and any that failed would replan them all.
            tape.position.cut_sooner(ending.listing.step_ends)
        elif tape.position.is_cut and self.backlog and _is_heavy(tape):
            # No launch starts until the first piece is recorded, and none overlaps the last.
            tape.position.cut_sooner(ending.listing.step_ends, _HEAVY_PIECE)
        if self._interpreter and self._interpreter.takes(ending, tape):
            return None
        self.plans_made += 1
        return ending.add_plan(self._tools, Matcher(pattern, tape.arguments), reports)

    def _finish(self, tape: Tape, outcome: Outcome, places: Sequence[Place]) -> None:
        parked = outcome.apply(tape, places)
        if parked and self.on_parked:
            self.on_parked(parked)
        for verdict in tape.verdicts:
            verdict.holds -= 1
        # Memory remembers its tape, which must keep nothing alive.
        tape.is_open = False
        del tape.arrays, tape.memories, tape.arguments, tape.numbers, tape.verdicts, tape.position
