"""A kernel's passes along a row, and what one keeps on the stack for those after it."""

from __future__ import annotations

from trivet.fusion import Kernel, Stage

_MOST_KEPT = 4  # rows; more would not fit the nearest cache


def passes(kernel: Kernel, *, keeps_rows: bool) -> tuple[list[Stage], dict[Stage, set[int]]]:
    """The stages, and the values that each recalls instead of computing them again."""
    stages = kernel._replace(loops=bool(kernel.reduced)).stages()
    if not keeps_rows or kernel.loops or len(kernel.reduced) > 1:
        return stages, {}
    instructions, computed, kept = kernel.instructions, set[int](), set[int]()
    recalled: dict[Stage, set[int]] = {}
    for number, stage in enumerate(stages):
        if not stage.loops:
            continue
        # From the results back: what only a recalled value needed is left out.
        needed = {at for at in stage.positions if instructions[at].op in ("reduce", "store")}
        needed |= {at for at in stage.positions if instructions[at].op == "check"} - computed
        own = set()
        for position in reversed(stage.positions):
            op, dtype, args, _, _ = instructions[position]
            if position not in needed:
                continue
            repays = position in computed and dtype.is_float and (op != "load" or dtype.is_half)
            if repays and len(kept | {position}) <= _MOST_KEPT:
                own.add(position)
                kept.add(position)
            else:
                needed.update(args)
        stages[number] = Stage(True, tuple(sorted(needed.intersection(stage.positions))))
        recalled[stages[number]] = own
        computed.update(stages[number].positions)
    return stages, recalled
