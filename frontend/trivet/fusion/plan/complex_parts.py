"""Splits the complex values of a kernel into their parts, so that a generator meets only reals.

A complex value lies in memory as pairs. In a graph it is made by `make_complex`, moved by views,
`copy`, `where`, `concat` and `gather`, and taken apart by `real` and `imag`.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable

from trivet.fusion.plan.affine import Affine, combine
from trivet.fusion.plan.graph import PARTS, postorder
from trivet.fusion.plan.grouping import Group, Use
from trivet.fusion.plan.values import Value
from trivet.types.dtypes import part_of


def split_complex(group: Group, sources: Callable[[Use], list[Use]]) -> None:
    """Afterwards no store of the group depends on a complex use."""
    parts: dict[Use, list[Use]] = {}
    as_reals = functools.cache(_as_reals)

    def part(use: Use, which: int) -> Use:
        if use.op == "make_complex":
            return use.operands[which]
        half = copy.copy(use)
        half.value = as_reals(use.value)
        half.operands = [parts[each][which] if each in parts else each for each in use.operands]
        if use.offset is not None:
            half.offset = combine((use.offset, Affine(constant=which)), (2, 1))
        return half

    for use in postorder(group.stores, sources):
        if use.value.dtype.is_complex:
            parts[use] = [part(use, 0), part(use, 1)]
        elif use.op in PARTS:
            use.op, use.operands = "copy", [parts[use.operands[0]][PARTS.index(use.op)]]
    group.stores = [half for store in group.stores for half in parts.get(store, [store])]


def _as_reals(value: Value) -> Value:
    """The value in the same slot, as seen by an instruction on one of its parts."""
    reals = copy.copy(value)
    reals.dtype, reals.strides = part_of(value.dtype), tuple([2 * step for step in value.strides])
    return reals
