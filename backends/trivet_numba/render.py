"""Python source for a kernel description, in the language of `trivet_numba.lanes`.

A call takes kept positions `begin` to `end`, and one `part` of each row. The lanes lie along the
last reduced axis if the tiling has one row, and otherwise along the last kept axis. Each
instruction stands in the outermost loop that has all it needs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from trivet.backend import DType
from trivet.fusion import Instruction, Kernel, Size, Stage, Writer, may_round, spell_number
from trivet_numba.lanes import held_as
from trivet_numba.passes import passes
from trivet_numba.prefetching import prefetches
from trivet_numba.tiling import LANES

_OPERATORS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "equal": "{} == {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "logical_not": "~{}",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
}
_WRAPPING = frozenset({"where", "minimum", "maximum", "modulo", "remainder", "abs"})


def render(kernel: Kernel) -> str:
    return _Renderer(kernel).source()


def elementwise(op: str, dtype: DType, operands: Sequence[str]) -> str:
    if op == "cast":
        return f"cast({operands[0]}, {dtype})"
    text = _OPERATORS[op].format(*operands) if op in _OPERATORS else f"{op}({', '.join(operands)})"
    return f"rounded({text}, {dtype})" if dtype.is_half and may_round(op) else text


class _Renderer(Writer):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.instructions = kernel.instructions
        self.kept = range(len(kernel.kept))
        self.reduced = range(len(kernel.kept), len(kernel.kept + kernel.reduced))
        is_along_rows = bool(kernel.reduced) and kernel.rows == 1
        in_lanes = self.reduced if is_along_rows else self.kept if kernel.rows > 1 else ()
        self.lane_axis = max(in_lanes, default=None)
        self.lanes = kernel.rows if kernel.rows > 1 else LANES
        self.fold = "whole" if is_along_rows else "by_lane"
        self.stages, self.recalled = passes(kernel, keeps_rows=is_along_rows)
        self.at_hand: set[int] = set()
        self.axes: list[set[int]] = []
        for position, (op, _, args, detail, _) in enumerate(self.instructions):
            if op == "coordinate":
                self.names[position] = f"axis{detail}"
                self.axes.append({detail})
            elif op in ("reduce", "scan"):
                self.axes.append({*self.kept, *self.reduced[: None if op == "scan" else 0]})
            else:
                self.axes.append(set().union(*[self.axes[arg] for arg in args]))

    def source(self) -> str:
        kernel = self.kernel
        self.read_arguments()
        for position in sorted(set().union(*self.recalled.values())):
            dtype = held_as(self.instructions[position].dtype)
            self.line(f"{self.names[position]}_row = Row({dtype}, {kernel.columns})")
        for n, buffer in enumerate(kernel.buffers):
            if buffer.atomic:
                columns = spell_number(kernel.reduced_count)
                self.line(f"buffer{n} = Band({buffer.atomic!r}, buffer{n}, part, {columns})")
        if kernel.streams:
            loaded = sorted({each.detail for each in self.instructions if each.op == "load"})
            for n in sorted({each.detail for each in self.instructions if each.op == "store"}):
                self.line(
                    f"buffer{n}.stream_unless_among({', '.join(f'buffer{m}' for m in loaded)})"
                )
        stages = list(self.stages)
        with contextlib.ExitStack() as blocks:
            *work, last = self.instructions
            if kernel.flag is not None and not any(i.op in ("store", "check") for i in work):
                unsettled = f"buffer{last.detail}.load(constant(0, int32)) == {kernel.flag}"
                blocks.enter_context(self.block(f"with when({unsettled}):"))
            first = () if stages[0].loops else stages.pop(0).positions
            with self.walk(self.kept, kernel.kept, "begin", "end", first):
                if not kernel.reduced:
                    self.prefetch(first)
                for stage in stages:
                    self.run(stage)
        if kernel.streams:
            self.line("fence()")
        header = f"def {kernel.name}_kernel(addresses, scalars, sizes, begin, end, part):"
        return "\n".join([header, *self.lines, ""])

    def read_arguments(self) -> None:
        kernel, index = self.kernel, self.kernel.index_dtype
        self.line(f"use_lanes({self.lanes})")
        self.line("addresses, scalars, sizes = map(Arguments, (addresses, scalars, sizes))")
        for n, buffer in enumerate(kernel.buffers):
            self.line(f"buffer{n} = addresses.buffer({buffer.dtype})")
        for n, dtype in enumerate(kernel.scalars):
            self.line(f"value{n} = scalars.number({dtype})")
        for n in range(len(kernel.sizes)):
            self.line(f"n{n} = sizes.number({index})")
        self.line(f"begin, end, part = begin.to({index}), end.to({index}), part.to({index})")
        if kernel.band:
            self.line(f"part = begin // {spell_number(kernel.band)}")
        if kernel.part_length:
            length, count = map(spell_number, (kernel.part_length, kernel.reduced_count))
            self.line(f"part_begin = part * {length}")
            self.line(f"part_end = part_begin + minimum({length}, {count} - part_begin)")

    @contextlib.contextmanager
    def walk(
        self, axes: range, extents: Sequence[Size], begin: str, end: str, work: Sequence[int]
    ) -> Iterator[None]:
        """Loops over these axes, with the work in them."""
        with contextlib.ExitStack() as loops:
            if outer := "".join(f"axis{axis}, " for axis in axes[:-1]):
                space = f"({', '.join(map(spell_number, extents))}), {begin}, {end}"
                loops.enter_context(self.block(f"for {outer}first, last in runs({space}):"))
                begin, end = "first", "last"
            inner = [
                position
                for position in work
                if self.instructions[position].op == "reduce" or self.axes[position] & {*axes[-1:]}
            ]
            for position in work:
                if position not in inner:
                    self.write(position)
            if axes:
                loop = "in_lanes" if axes[-1] == self.lane_axis else "each"
                loops.enter_context(self.block(f"for axis{axes[-1]} in {loop}({begin}, {end}):"))
            for position in inner:
                self.write(position)
            yield

    def run(self, stage: Stage) -> None:
        if not stage.loops:
            for position in stage.positions:
                self.write(position)
            return
        kernel = self.kernel
        folds = [at for at in stage.positions if self.instructions[at].op in ("reduce", "scan")]
        for position in folds:
            op, _, args, kind, _ = self.instructions[position]
            dtypes = ", ".join(str(held_as(self.instructions[arg].dtype)) for arg in args)
            make = "reduction" if op == "reduce" else "Scan"
            self.line(f"{self.names[position]}_so_far = {make}({kind!r}, {dtypes})")
        span = ("0", spell_number(kernel.reduced_count))
        span = ("part_begin", "part_end") if kernel.part_length else span
        loops = [each for each in self.stages if each.loops]
        self.at_hand = self.recalled.get(stage, set())
        with self.walk(self.reduced, kernel.reduced, *span, stage.positions):
            for position in sorted(set().union(*self.recalled.values()) - self.at_hand):
                if position in stage.positions:
                    name = self.names[position]
                    self.line(f"{name}_row.keep(axis{self.lane_axis}, {name})")
            # A second pass leaves memory idle, so it is the time to fetch the next row.
            if stage is loops[:2][-1]:
                self.prefetch(loops[0].positions)
        self.at_hand = set()
        for position in folds:
            if self.instructions[position].op == "reduce":
                self.line(f"{self.names[position]} = {self.names[position]}_so_far.{self.fold}()")

    def prefetch(self, positions: Sequence[int]) -> None:
        for line in prefetches(self, self.axes, self.lane_axis, positions):
            self.line(line)

    def write(self, position: int) -> None:
        instruction, name = self.instructions[position], self.names[position]
        operands = self.operands(instruction)
        if position in self.at_hand:
            self.line(f"{name} = {name}_row.recall(axis{self.lane_axis})")
        elif instruction.op == "reduce":
            self.line(f"{name}_so_far.add({', '.join(operands)})")
        elif instruction.op == "scan":
            self.line(f"{name} = {name}_so_far.{self.fold}({', '.join(operands)})")
        elif instruction.op == "store":
            if self.kernel.flag is not None and position == len(self.instructions) - 1:
                operands.append(f"{operands[1]} != {self.kernel.flag}")
            self.line(f"buffer{instruction.detail}.store({', '.join(operands)})")
        elif instruction.op != "coordinate":
            self.line(f"{name} = {self.expression(instruction, operands)}")

    def mostly_counts_up(self, offset: int) -> bool:
        """Whether it wraps or clips the lanes' position, or follows a mask's true positions.

        Those are loaded, and unlike a user's indices have no check.
        """
        under, ops = {offset}, set()
        for position in reversed(range(offset + 1)):
            op, _, args, _, _ = self.instructions[position]
            if position in under and self.lane_axis in self.axes[position]:
                under.update(args)
                ops.add(op)
        if "load" in ops:
            return ops <= {"load", "cast", "affine", "coordinate"}
        return bool(ops & _WRAPPING) and ops.isdisjoint(("reduce", "scan", "quotient"))

    def lane_step(self, offset: int) -> int:
        """The constant factor of what an offset follows along the lanes, or else 1."""
        op, _, args, detail, _ = self.instructions[offset]
        terms = zip(args, detail[0]) if op == "affine" else ()
        steps = [step for at, step in terms if self.lane_axis in self.axes[at]]
        return steps[0] if len(steps) == 1 and type(steps[0]) is int and steps[0] > 0 else 1

    def expression(self, instruction: Instruction, operands: list[str]) -> str:
        op, dtype, args, detail, _ = instruction
        if op == "part":
            return "part"
        if op == "scalar":
            return f"value{detail}"
        if op == "affine":
            return self.affine(instruction, f"constant(0, {dtype})")
        if op == "below":
            return self.below(instruction)
        if op == "load":
            if not self.mostly_counts_up(args[0]):
                return f"buffer{detail}.load({', '.join(operands)})"
            operands.insert(1, str(self.lane_step(args[0])))
            return f"buffer{detail}.load_likely_neighbours({', '.join(operands)})"
        if op == "edge":
            is_in_lanes: bool = self.instructions[args[0]].detail == self.lane_axis
            return operands[0] + f".lane({self.lanes - 1 if detail else 0})" * is_in_lanes
        if op == "check":
            return f"checked({operands[0]}, {spell_number(detail[0])}, {dtype})"
        if op in ("quotient", "modulo", "in_range"):
            operands.append(spell_number(detail))
        elif op == "bitcast":
            operands += str(self.instructions[args[0]].dtype), str(dtype)
        return elementwise(op, dtype, operands)
