"""Changes to a kernel's instructions that save memory traffic."""

from __future__ import annotations

from collections.abc import Sequence

from trivet.fusion.kernel import Instruction, axes_of
from trivet.types import dtypes

Need = frozenset[tuple[int, bool]]  # conditions, and the value of each under which a result counts


def sum_exponentials_in_one_pass(instructions: Sequence[Instruction]) -> list[Instruction]:
    """`sum(exp(x - max(x)))` need not wait for a pass that finds the maximum.

    This is the only algebra that fusion does.
    """

    def shifted(total: Instruction) -> int | None:
        if total[:1] != ("reduce",) or total.detail != "sum":
            return None
        power = instructions[total.args[0]]
        if power.op != "exp" or (difference := instructions[power.args[0]]).op != "subtract":
            return None
        x, peak = difference.args[0], instructions[difference.args[1]]
        return x if (peak.op, peak.detail, peak.args) == ("reduce", "max", (x,)) else None

    return [
        each if (x := shifted(each)) is None else each._replace(args=(x,), detail="sum_exp")
        for each in instructions
    ]


def _needs(instructions: Sequence[Instruction]) -> list[Need]:
    """For each instruction, the conditions that hold whenever anything depends on its result."""
    needs: list[Need | None] = [None] * len(instructions)
    for position in reversed(range(len(instructions))):
        op, _, args, _, _ = instructions[position]
        is_choosy = op not in ("reduce", "scan", "check")
        own = needs[position] = (is_choosy and needs[position]) or frozenset()
        passed = [own] * len(args)
        if op == "where":
            passed[1:] = own | {(args[0], True)}, own | {(args[0], False)}
        elif op == "store":
            passed[1] = frozenset((guard, True) for guard in args[2:])
        for arg, need in zip(args, passed):
            earlier = needs[arg]
            needs[arg] = need if earlier is None else earlier & need
    return [need or frozenset() for need in needs]


class _LoadSkipper:
    def __init__(self, old: Sequence[Instruction]) -> None:
        self.old, self.axes = old, axes_of(old)
        self.new: list[Instruction] = []
        self.moved: list[int] = []
        # A skipped load gives any value, which no later load may use as an offset.
        offsets = {instruction.args[0] for instruction in old if instruction.op == "load"}
        for position in reversed(range(len(old))):
            offsets.update(old[position].args if position in offsets else ())
        for position, (instruction, need) in enumerate(zip(old, _needs(old))):
            args = [self.moved[arg] for arg in instruction.args]
            if instruction.op == "load" and position not in offsets:
                guards = [self.guard(position, *condition) for condition in sorted(need)]
                args += [guard for guard in guards if guard is not None]
            self.moved.append(self.add(instruction._replace(args=tuple(args))))

    def add(self, instruction: Instruction) -> int:
        self.new.append(instruction)
        return len(self.new) - 1

    def guard(self, load: int, condition: int, holds: bool) -> int | None:
        """A guard that is the same for neighbours in memory, so that accesses stay wide."""
        test = self.old[condition]
        if condition > load or not self.axes[condition] <= self.axes[load]:
            return None
        along = self.adjacent_coordinate(self.old[load].args[0])
        guard: int | None = self.moved[condition]
        if along is not None and self.axes[along] <= self.axes[condition]:
            guard = self.for_whole_groups(test, along, holds)
        if guard is None or holds:
            return guard
        return self.add(Instruction("logical_not", dtypes.bool, (guard,), None, test.varies))

    def adjacent_coordinate(self, offset: int) -> int | None:
        op, _, args, detail, _ = self.old[offset]
        steps = zip(args, detail[0]) if op == "affine" else [(offset, 1)]
        found = [at for at, step in steps if step == 1 and self.old[at].op == "coordinate"]
        return found[0] if found else None

    def for_whole_groups(self, test: Instruction, along: int, holds: bool) -> int | None:
        """A comparison of a coordinate with a bound, made at the likeliest end of each group."""
        for side in (0, 1) if test.op in ("less", "less_equal") else ():
            own, bound = self.old[test.args[side]], test.args[1 - side]
            is_widened = own.op == "cast" and own.dtype is dtypes.int64 and own.args == (along,)
            if (is_widened or test.args[side] == along) and not self.axes[along] & self.axes[bound]:
                at = (self.moved[along],)
                edge = self.old[along]._replace(op="edge", args=at, detail=holds == bool(side))
                position = self.add(edge)
                position = self.add(own._replace(args=(position,))) if is_widened else position
                args = (position, self.moved[bound])
                return self.add(test._replace(args=args[::-1] if side else args))
        return None


def skip_discarded_loads(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Guard the loads whose values a `where` or a guarded store would throw away."""
    has_choices = any(
        op == "where" or (op == "store" and args[2:]) for op, _, args, *_ in instructions
    )
    return _LoadSkipper(instructions).new if has_choices else list(instructions)
