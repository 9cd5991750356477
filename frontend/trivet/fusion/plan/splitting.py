"""Splits an axis that a reshape has merged, so that a kernel's indices need no division."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from trivet.fusion.plan.affine import Affine, Division, Variable
from trivet.fusion.plan.grouping import Group, Guard, Use

_MAX_SPLITS = 6


def split_divided_axes(group: Group, uses: Sequence[Use]) -> None:
    # A scan runs along one axis.
    has_scan = any(use.op == "scan" for use in uses)
    spaces = [group.kept] if has_scan else [group.kept, group.reduced]
    for _ in range(_MAX_SPLITS):
        if (found := next(_splits(spaces, uses), None)) is None:
            return
        axes, variable, halves = found
        at = axes.index(variable)
        axes[at : at + 1] = halves
        for use in uses:
            _replace(use, variable, _joined(*halves))


def _joined(slow: Variable, fast: Variable) -> Affine:
    return Affine(((slow, fast.size), (fast, 1)))


def _splits(
    spaces: Sequence[list[Variable]], uses: Sequence[Use]
) -> Iterator[tuple[list[Variable], Variable, tuple[Variable, Variable]]]:
    """Each axis, in its space, with two in its place that would remove a division."""
    atoms = [atom for use in uses for index in use.expressions() for atom, _ in index.terms]
    for division in dict.fromkeys(atom for atom in atoms if isinstance(atom, Division)):
        steps = dict(division.index.terms)
        for axes, variable in [(own, v) for own in spaces for v in own if v in steps]:
            length, rest = divmod(division.size, abs(steps[variable]))
            if rest or not 1 < length < variable.size or variable.size % length:
                continue
            halves = Variable(variable.size // length), Variable(length)
            simpler = Affine.of(division).replaced(variable, _joined(*halves))
            if simpler.nesting <= division.index.nesting:
                yield axes, variable, halves


def _replace(use: Use, variable: Variable, by: Affine) -> None:
    def moved(guard: Guard) -> Guard:
        return guard._replace(position=guard.position.replaced(variable, by))

    use.guards, use.choices = tuple(map(moved, use.guards)), list(map(moved, use.choices))
    if use.offset is not None:
        use.offset = use.offset.replaced(variable, by)
    elif use.op == "iota":
        use.index = (use.index[0].replaced(variable, by),)
