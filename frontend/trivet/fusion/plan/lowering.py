"""From a group of uses to a kernel description, with every size lifted out as an argument."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable
from typing import Any

from trivet.fusion.generator import Generator
from trivet.fusion.kernel import (
    KEPT,
    PLAIN_LOOPS,
    REDUCED,
    Buffer,
    Instruction,
    Kernel,
    Number,
    Size,
    Tiling,
)
from trivet.fusion.plan.affine import Affine, Atom, Division, Lookup, Variable
from trivet.fusion.plan.complex_parts import split_complex
from trivet.fusion.plan.graph import COMBINERS, FREE, index_dtype, postorder
from trivet.fusion.plan.grouping import Group, Guard, Use
from trivet.fusion.plan.refinements import skip_discarded_loads, sum_exponentials_in_one_pass
from trivet.fusion.plan.splitting import split_divided_axes
from trivet.fusion.plan.symbols import Symbol, simplest
from trivet.fusion.plan.values import Value
from trivet.types import dtypes
from trivet.types.dtypes import DType

_LEAST_TILE_SIDE = 16
LARGE_INPUT = 1 << 16  # elements
_LONG_ROW = 4096  # most of a longer one lies in full tiles, which need no mask
_WORTH_VARIANTS = 1 << 21  # elements
MOST_PLACES = 8  # of an unrolled axis, each with its running results in registers
_MAX_UNROLLED = 320  # uses, at all places together


class Lowering:
    """A group's `kernel`, and the `sizes`, `buffers`, `scalars` and `checks` to launch it with."""

    def __init__(self, group: Group, generator: Generator, needs_alignment: bool) -> None:
        self.sizes: list[int] = []
        self.buffers: list[Value] = []
        self.scalars: list[Value] = []
        self.checks: list[Value] = []
        self.operations = tuple(dict.fromkeys(reversed(group.operations)))
        self._divisors: list[int] = []
        self._instructions: list[Instruction] = []
        self._known: dict[Hashable, int] = {}
        self._atomics = group.atomics
        self._place, self._work = 0, group.count

        split_complex(group, _sources)
        uses = postorder(
            sorted(group.stores, key=lambda store: store.value is group.flag), _sources
        )
        split_divided_axes(group, uses)
        expressions = [dict(part.terms) for use in uses for part in use.expressions()]
        kept, reduced = _merged(group.kept, expressions), _merged(group.reduced, expressions)
        tiling = group.tiling
        if tiling is None and (across := _transposed_axis(uses, kept)):
            reduced = {across: kept.pop(across)}
            tiling = generator.transposing(math.prod(kept.values()), reduced[across])
        tiling = tiling or generator.tiling(math.prod(kept.values()), 1, False, False)
        self._longest_fixed_step = tiling.short_axis
        self._unrolled = None if group.band else _short_axis(kept, tiling, uses, expressions)
        places = kept.pop(self._unrolled) if self._unrolled else 1
        self._axes = {variable: axis for axis, variable in enumerate(kept | reduced)}
        self._kept_axes, self._part = len(kept), group.part or group.band
        self._fastest = [list(axes)[-1] for axes in (kept, reduced) if axes]
        self._everywhere = (KEPT if kept else 0) | (REDUCED if reduced or group.tiling else 0)
        self._index_dtype = index_dtype(max(map(_extent, uses)))
        reduced_count = math.prod(reduced.values())

        # Knowing that a size divides evenly buys wide accesses, but only if the rows that they
        # run along do too. Elsewhere it would only multiply the variants of the kernel.
        inner = [(kept | reduced)[variable] for variable in self._fastest]
        self._useful = 1
        if needs_alignment:
            has_full_tiles = len(self._axes) < 2 or (tiling.rows == 1 and reduced_count > _LONG_ROW)
            self._useful = 16 if has_full_tiles else max(map(self._divisor, inner))
        kept_sizes, reduced_sizes = self._extents(kept), self._extents(reduced)
        tiles = -(-reduced_count // (tiling.columns * tiling.parts))
        part_length = self._size(tiles * tiling.columns) if tiling.parts > 1 else None
        counts = self._count(kept_sizes), self._count(reduced_sizes)
        band = self._size(tiling.band) if group.band else None
        for use, self._place in itertools.product(uses, range(places)):
            if use.op == "constant" or False not in map(self._settled, use.guards):
                self._known[use, self._place] = self._lower(use)
        if tiling == PLAIN_LOOPS:
            loops, instructions = bool(self._everywhere & REDUCED), self._instructions
        else:
            loops = reduced_count > tiling.columns
            instructions = skip_discarded_loads(self._instructions)
            instructions = sum_exponentials_in_one_pass(instructions) if loops else instructions
        work = [op for op in self.operations if op not in FREE | {"cast", "check"}]
        self.kernel = Kernel(
            "_".join(work[-4:]) or "copy",
            kept_sizes,
            reduced_sizes,
            *counts,
            part_length,
            int(tiling.rows),
            int(tiling.columns),
            loops,
            group.flag.detail[0] == "min" if group.flag else None,
            self._index_dtype,
            tuple(
                Buffer(b.dtype, b.op != "stored" or b.detail[1], group.atomics.get(b))
                for b in self.buffers
            ),
            tuple(self._divisors),
            tuple(scalar.dtype for scalar in self.scalars),
            tuple(instructions),
            band=band,
        )

    def _size(self, value: int, divisor: int | None = None) -> Size:
        self.sizes.append(value)
        divisor = divisor or (min(self._divisor(value), self._useful) if self._useful > 1 else 1)
        self._divisors.append(divisor)
        return Size(len(self.sizes) - 1)

    def _divisor(self, size: int) -> int:
        """A small kernel has no plan and no variant for each remainder of a size that changes."""
        if type(size := simplest(size)) is Symbol and self._work < _WORTH_VARIANTS:
            size = math.gcd(size.constant, *size.terms.values())
        return 16 if size % 16 == 0 else 4 if size % 4 == 0 else 1

    def _here(self, index: Affine) -> Affine:
        """An index at this place of the unrolled axis."""
        if self._unrolled is None:
            return index
        others = tuple([term for term in index.terms if term[0] is not self._unrolled])
        step = dict(index.terms).get(self._unrolled, 0)
        return Affine(others, index.constant + step * self._place)

    def _settled(self, guard: Guard) -> bool | None:
        """Whether a guard holds, if this place of the unrolled axis tells."""
        atoms = {atom for atom, _ in guard.position.terms}
        if self._unrolled not in atoms or self._part in atoms or atoms & self._axes.keys():
            return None
        return bool(self._here(guard.position).constant < guard.bound) == guard.below

    def _guards(self, use: Use) -> list[int]:
        return [self._index(guard) for guard in use.guards if self._settled(guard) is None]

    def _extents(self, axes: dict[Variable, int]) -> tuple[Size, ...]:
        # A lone axis takes any length: its full tiles run without masks.
        *outer, last = [*axes.values()] or [0]
        inner = [self._size(last, 1 if len(self._axes) == 1 else None)] if axes else []
        return (*[self._size(size, 1) for size in outer], *inner)

    def _count(self, extents: tuple[Size, ...]) -> Size:
        if len(extents) == 1:
            return extents[0]
        count = math.prod(self.sizes[extent.position] for extent in extents)
        return self._size(count, self._divisors[extents[-1].position] if extents else 1)

    def _emit(
        self, op: str, dtype: DType, args: list[int], detail: Any = None, varies: int = 0
    ) -> int:
        for arg in args:
            varies |= self._instructions[arg].varies
        if op == "reduce":
            varies = KEPT if self._kept_axes else 0
        instruction = Instruction(op, dtype, tuple(args), detail, varies)
        # Equal work is done once. A size is a tuple, which tells it from a constant.
        if op == "store" or instruction not in self._known:
            self._known[instruction] = len(self._instructions)
            self._instructions.append(instruction)
        return self._known[instruction]

    def _lower(self, use: Use) -> int:
        value, op = use.value, use.op
        if op == "concat":
            return self._concat(use)
        args = [self._known[operand, self._place] for operand in use.operands]
        if op == "copy":
            return args[0]
        if op == "constant":
            if value not in self.scalars:
                self.scalars.append(value)
            return self._emit("scalar", value.dtype, [], self.scalars.index(value))
        if op == "iota":
            return self._cast(self._index(use.index[0]), value.dtype)
        if op == "fold":
            combine = COMBINERS[value.detail[0]]
            if value.dtype.is_bool:
                combine = "bitwise_or" if combine == "maximum" else "bitwise_and"
            return functools.reduce(lambda a, b: self._emit(combine, value.dtype, [a, b]), args)
        if use.offset is not None:
            if value not in self.buffers:
                self.buffers.append(value)
            args = [self._index(use.offset), *args, *self._guards(use)]
            # An atomic store counts at every position, even where they are all alike.
            varies = self._everywhere if op == "store" and self._atomics.get(value) else 0
            return self._emit(op, value.dtype, args, self.buffers.index(value), varies)
        if op == "check":
            check, reports = value.detail
            self.checks += [value] if reports else []
            args += self._guards(use)
            detail = self._size(check.size, 1), len(self.checks) - 1 if reports else None
            return self._emit(op, value.dtype, args, detail)
        if op == "in_range":
            return self._emit(op, value.dtype, args, self._size(value.detail, 1))
        if value.tiling:
            return self._emit(op, value.dtype, args, value.detail[0], self._everywhere)
        return self._emit(op, value.dtype, args)

    def _concat(self, use: Use) -> int:
        if use.choices and self._settled(use.choices[0]) is not None:
            passed = sum(not self._settled(choice) for choice in use.choices)
            return self._known[use.operands[passed], self._place]
        *args, chosen = [self._known[operand, self._place] for operand in use.operands]
        for choice, arg in zip(reversed(use.choices), reversed(args)):
            chosen = self._emit("where", use.value.dtype, [self._index(choice), arg, chosen])
        return chosen

    def _cast(self, position: int, dtype: DType) -> int:
        is_same = self._instructions[position].dtype is dtype
        return position if is_same else self._emit("cast", dtype, [position])

    def _index(self, item: Affine | Atom | Guard) -> int:
        if isinstance(item, Affine):
            item = self._here(item)
        elif isinstance(item, Guard):
            item = item._replace(position=self._here(item.position))
        if item not in self._known:
            self._known[item] = self._lower_index(item)
        return self._known[item]

    def _lower_index(self, item: Affine | Atom | Guard) -> int:
        dtype = self._index_dtype
        if isinstance(item, Guard):
            detail = self._size(item.bound), item.below
            return self._emit("below", dtypes.bool, [self._index(item.position)], detail)
        if isinstance(item, Lookup):
            return self._cast(self._known[item.use, 0], dtype)
        if isinstance(item, Division):
            op = "modulo" if item.is_modulo else "quotient"
            return self._emit(op, dtype, [self._index(item.index)], self._size(item.size))
        if isinstance(item, Variable):
            if item is self._part:
                return self._emit("part", dtype, [])
            axis = self._axes[item]
            varies = KEPT if axis < self._kept_axes else REDUCED
            return self._emit("coordinate", dtype, [], axis, varies)
        # A variable that was merged into a faster one is counted by that one.
        terms = [
            (self._index(atom), factor, atom in self._fastest or isinstance(atom, Lookup))
            for atom, factor in item.terms
            if not isinstance(atom, Variable) or atom in self._axes or atom is self._part
        ]
        if len(terms) == 1 and terms[0][1] == 1 and not item.constant:
            return terms[0][0]
        terms.sort()
        factors = [self._factor(factor, is_fastest) for _, factor, is_fastest in terms]
        constant = self._size(item.constant) if item.constant else 0
        return self._emit("affine", dtype, [term[0] for term in terms], (tuple(factors), constant))

    def _factor(self, factor: int, is_fastest: bool) -> Number:
        is_fixed = abs(factor) == 1 or (is_fastest and 1 < factor <= self._longest_fixed_step)
        return int(factor) if is_fixed else self._size(factor)


def _sources(use: Use) -> list[Use]:
    atoms = [atom for expression in use.expressions() for atom, _ in expression.terms]
    lookups = [atom.use for atom in atoms if isinstance(atom, Lookup)]
    # A store's guard comes before its value, so that it can guard the value's loads too.
    return lookups + (use.operands[::-1] if use.op == "store" else use.operands)


def _extent(use: Use) -> int:
    """The largest number that an index of this use may reach."""
    value = use.value
    span = sum(abs(step) * (size - 1) for size, step in zip(value.shape, value.strides))
    bounds = [abs(bound) for expression in use.expressions() for bound in expression.bounds()]
    if use.op in ("check", "in_range"):
        bounds.append(value.detail if use.op == "in_range" else value.detail[0].size)
    return max(value.size, span, use.group.count, *bounds)


def _transposed_axis(uses: list[Use], axes: dict[Variable, int]) -> Variable | None:
    """An axis that a load runs along in memory, if it jumps along the kernel's fastest."""
    order = list(axes)
    # Along the axes next to the fastest, a program comes back to the same cache lines anyway.
    distant = [
        axis
        for at, axis in enumerate(order)
        if min(axes[axis], math.prod(axes[a] for a in order[at + 1 :])) >= _LEAST_TILE_SIDE
    ]
    for use in uses if distant else ():
        steps = dict(use.offset.terms) if use.op == "load" and use.offset else {}
        if abs(steps.get(order[-1], 0)) >= _LEAST_TILE_SIDE:
            for axis in distant:
                if abs(steps.get(axis, 0)) == 1:
                    return axis
    return None


def _short_axis(
    axes: dict[Variable, int], tiling: Tiling, uses: list[Use], expressions: list[dict[Atom, int]]
) -> Variable | None:
    """A kept axis to unroll, where all indices are plain.

    It is too short to run along, or a reduction would read a large input again at each place on it.
    """
    if len(axes) < 2 or not tiling.short_axis:
        return None
    is_plain = all(isinstance(atom, Variable) for terms in expressions for atom in terms)
    if not is_plain or any(use.op in ("check", "in_range") for use in uses):
        return None
    *_, before, last = axes
    longest = _MAX_UNROLLED // len(uses)
    if axes[last] <= min(tiling.short_axis, longest) and axes[before] > axes[last]:
        return last
    for use in uses if uses[0].group.reduced else ():
        if use.op == "load" and use.offset:
            missed = [axis for axis in axes if axis not in dict(use.offset.terms)]
            is_short = len(missed) == 1 and axes[missed[0]] <= min(MOST_PLACES, longest)
            if is_short and use.value.reach >= LARGE_INPUT:
                return missed[0]
    return None


def _merged(variables: list[Variable], expressions: list[dict[Atom, int]]) -> dict[Variable, int]:
    """Sizes by variable, each run that every expression walks evenly under its fastest one."""
    sizes = {variable: variable.size for variable in variables}
    for slow, fast in itertools.pairwise(variables):
        if all(terms.get(slow, 0) == terms.get(fast, 0) * fast.size for terms in expressions):
            sizes[fast] *= sizes.pop(slow)
    return sizes
