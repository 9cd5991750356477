"""Triton source for a kernel description.

Each program takes a tile of `ROWS` kept positions by `COLUMNS` reduced ones. A value has only the
tile axes that it varies along, so what is constant over a row is computed once for it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import trivet as tv
from trivet.fusion import KEPT, REDUCED, Instruction, Kernel, Stage, spell_number
from trivet_triton.expressions import (
    argument_type,
    elementwise,
    from_memory,
    register_type,
    signature_type,
    to_memory,
)
from trivet_triton.fold_writer import FoldWriter
from trivet_triton.tiling import has_aligned_rows, unrolling


class Parameter(NamedTuple):
    name: str
    type: str
    divisor: int = 1


def parameters(kernel: Kernel) -> list[Parameter]:
    """The run-time arguments, in order. `ROWS` and `COLUMNS` follow them."""
    direct = _direct_parameters(kernel)
    given = [_cell(each) if at in kernel.indirect else each for at, each in enumerate(direct)]
    sizes = len(kernel.buffers) + len(kernel.scalars)
    return [
        *given[:sizes],
        *[given[at] for at in kernel.indirect if at >= sizes],
        *[Parameter(f"bad_index{n}", "*i64") for n in range(kernel.reports)],
        *direct[sizes:],
        *[Parameter("resets_flag", "i32")] * (kernel.flag is not None),
    ]


def _cell(parameter: Parameter) -> Parameter:
    return Parameter(f"{parameter.name}_cell", "*fp64" if parameter.type[:2] == "fp" else "*i64")


def _direct_parameters(kernel: Kernel) -> list[Parameter]:
    """Those that `Kernel.indirect` counts."""
    index_type = signature_type(kernel.index_dtype)
    return [
        *[
            Parameter(f"buffer{n}", f"*{signature_type(dtype)}", 16 if aligned else 1)
            for n, (dtype, aligned, _) in enumerate(kernel.buffers)
        ],
        *[Parameter(f"value{n}", argument_type(dtype)) for n, dtype in enumerate(kernel.scalars)],
        *[Parameter(f"n{n}", index_type, divisor) for n, divisor in enumerate(kernel.sizes)],
    ]


def render(kernel: Kernel) -> str:
    return _Renderer(kernel).source()


def _along_strips(kernel: Kernel) -> Kernel:
    """In a strip, what only the outer kept axes change is the same for all rows of the tile."""
    outer, instructions = range(len(kernel.kept) - 1), list(kernel.instructions)
    for position, (op, _, args, detail, varies) in enumerate(instructions):
        is_atomic = op == "store" and kernel.buffers[detail].atomic
        if (args or (op == "coordinate" and detail in outer)) and not (
            is_atomic or op in ("reduce", "scan")
        ):
            varies = functools.reduce(operator.or_, [instructions[a].varies for a in args], 0)
        instructions[position] = instructions[position]._replace(varies=varies)
    return kernel._replace(instructions=tuple(instructions))


class _Renderer(FoldWriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(_along_strips(kernel) if kernel.strips else kernel)
        self.index_type = register_type(kernel.index_dtype)

    def widened(self, index: str) -> str:
        return f"{index}.to(tl.int64)" if self.kernel.index_dtype is tv.int64 else index

    def source(self) -> str:
        kernel = self.kernel
        self.read_cells()
        rows = spell_number(kernel.kept[-1] if kernel.strips else kernel.kept_count)
        if kernel.kept:
            program = self.widened("tl.program_id(0)")
            if kernel.strips:
                self.line(f"strips = ({rows} + ROWS - 1) // ROWS")
                self.line(f"outer = tl.full({self.unit}, {program} // strips, {self.index_type})")
                program += " % strips"
            self.line(f"first_row = {program} * ROWS")
            if len(kernel.buffers + kernel.scalars) + kernel.kept_count.position in kernel.indirect:
                with self.block(f"if first_row >= {rows}:"):
                    self.line("return")
            self.line(f"row = first_row + tl.arange(0, ROWS){'[:, None]' * bool(kernel.reduced)}")
            self.line(f"row_mask = row < {rows}")
            self.masked = KEPT
        stages = kernel.stages()
        is_flat = len(kernel.kept) == 1 or any(each.op == "flat" for each in kernel.instructions)
        if (is_flat or kernel.strips) and not kernel.reduced:
            # A mask that may cut anywhere stops accesses from being 16 bytes wide.
            for header, masked in ((f"if first_row + ROWS <= {rows}:", 0), ("else:", KEPT)):
                with self.block(header):
                    self.masked = masked
                    self.run(stages[0])
        elif kernel.flag is not None:
            self.with_flag(stages)
        else:
            if kernel.reduced and not kernel.loops:
                self.columns("")
            for stage in stages:
                (self.loop if stage.loops else self.run)(stage)
        names = [parameter.name for parameter in parameters(kernel)]
        names += ["ROWS: tl.constexpr", "COLUMNS: tl.constexpr"]
        return "\n".join([f"def {kernel.name}_kernel({', '.join(names)}):", *self.lines, ""])

    def read_cells(self) -> None:
        kernel, direct = self.kernel, _direct_parameters(self.kernel)
        numbers = [*kernel.scalars, *[kernel.index_dtype] * len(kernel.sizes)]
        for at in kernel.indirect:
            name, _, divisor = direct[at]
            value = f"tl.load({name}_cell)"
            if at < len(kernel.buffers):
                dtype = kernel.buffers[at].dtype
                value += f".to(tl.pointer_type(tl.{tv.uint8 if dtype.is_bool else dtype}))"
            elif not (dtype := numbers[at - len(kernel.buffers)]).is_bool:
                value += f".to({register_type(dtype)})"
            value = f"tl.multiple_of({value}, {divisor})" if divisor > 1 else value
            self.line(f"{name} = {value}")

    def with_flag(self, stages: list[Stage]) -> None:
        """One program resets the flag in a launch of its own, before the parts run."""
        *work, last = self.kernel.instructions
        flag, unsettled = f"buffer{last.detail}", int(self.kernel.flag or 0)
        may_skip = not any(each.op in ("store", "check") for each in work)
        with self.block("if resets_flag != 0:"):
            self.line(f"tl.store({flag}, {unsettled})")
        # One lane reads it for all: threads that read it apart could take different branches.
        lane = "tl.arange(0, COLUMNS)"
        options = f"mask={lane} == 0, other={unsettled}, volatile=True"
        seen = f"tl.load({flag} + {lane}, {options}) == {unsettled}"
        with self.block(f"elif tl.reduce({seen}, None, fold.both):" if may_skip else "else:"):
            for stage in stages:
                (self.loop if stage.loops else self.run)(stage)

    def columns(self, start: str, *, masked: bool = True) -> None:
        self.line(f"column = {start}{self.widened('tl.arange(0, COLUMNS)')}[None, :]")
        self.masked &= ~REDUCED
        if masked:
            self.line(f"column_mask = column < {spell_number(self.kernel.reduced_count)}")
            self.masked |= REDUCED

    def loop(self, stage: Stage) -> None:
        kernel = self.kernel
        begin, end = "0", spell_number(kernel.reduced_count)
        if kernel.part_length:
            length = spell_number(kernel.part_length)
            begin = f"{self.widened('tl.program_id(1)')} * {length}"
            end = f"begin + tl.minimum({length}, {end} - begin)"
        self.line(f"begin = {begin}")
        self.line(f"end = {end}")
        for position in stage.positions:
            self.start(position)
        ranges = [("begin", "end", kernel.columns > 1)]
        # A mask that may cut anywhere stops accesses from being 16 bytes wide.
        if has_aligned_rows(kernel):
            self.line("full_end = end // COLUMNS * COLUMNS")
            ranges = [("begin", "full_end", False), ("full_end", "end", True)]
        for first, last, masked in ranges:
            steps = f"range({first}, {last}, COLUMNS)"
            if first == "begin" and unrolling(kernel) > 1:
                steps = f"tl.{steps[:-1]}, loop_unroll_factor={unrolling(kernel)})"
            with self.block(f"for start in {steps}:"):
                self.columns("start + ", masked=masked)
                self.run(stage)
        for position in stage.positions:
            self.finish(position)

    def run(self, stage: Stage) -> None:
        for position in stage.positions:
            instruction = self.kernel.instructions[position]
            if instruction.op == "reduce":
                self.reduce(position)
            elif instruction.op == "scan":
                self.scan(position)
            elif instruction.op == "store":
                self.store(instruction)
            elif instruction.op == "check":
                self.check(position)
            else:
                self.line(f"{self.names[position]} = {self.expression(instruction)}")

    def expression(self, instruction: Instruction) -> str:
        op, dtype, args, detail, _ = instruction
        operands = self.operands(instruction)
        if op == "coordinate":
            return self.coordinate(detail)
        if op == "flat":
            return "row"
        if op == "part":
            return f"tl.full({self.unit}, tl.program_id(1), tl.int32).to({self.index_type})"
        if op == "affine":
            return self.affine(instruction, f"tl.full({self.unit}, 0, {self.index_type})")
        if op in ("quotient", "modulo"):
            return f"dev.index_{op}({operands[0]}, {spell_number(detail)})"
        if op == "edge":
            return self.edge(self.kernel.instructions[args[0]].detail, detail) or operands[0]
        if op == "below":
            return self.below(instruction)
        if op == "in_range":
            return f"dev.in_range({operands[0]}, {spell_number(detail)})"
        if op == "scalar":
            if dtype.is_bool:
                return f"tl.full({self.unit}, value{detail}, tl.int32) != 0"
            return f"tl.full({self.unit}, value{detail}, {register_type(dtype)})"
        if op == "load":
            pointer = self.pointer(f"buffer{detail}", args[0], instruction)
            return from_memory(f"tl.load({pointer}{self.mask(instruction, operands[1:])})", dtype)
        made_by, source, _, number, varies = self.kernel.instructions[args[-1]]
        if op == "divide" and made_by == "scalar" and dtype is not tv.float64:
            op, operands[1] = "divide_by_number", f"value{number}"
        elif op == "divide" and varies == KEPT != instruction.varies:
            op = "divide_by_row"
        return elementwise(op, operands, source, dtype, self.unit)

    def coordinate(self, axis: int) -> str:
        kept = self.kernel.kept
        text, sizes = ("row", kept) if axis < len(kept) else ("column", self.kernel.reduced)
        if self.kernel.strips and axis < len(kept):
            if axis == len(kept) - 1:
                return "row"
            text, sizes = "outer", kept[:-1]
        axis -= 0 if axis < len(kept) else len(kept)
        for size in reversed(sizes[axis + 1 :]):
            text = f"dev.index_quotient({text}, {spell_number(size)})"
        return f"dev.index_modulo({text}, {spell_number(sizes[axis])})" if axis else text

    def edge(self, axis: int, is_last: bool) -> str | None:
        """From the tile's own index, where Triton can see that a group's lanes all get the same."""
        kernel = self.kernel
        text, sizes = (
            ("row", kernel.kept) if axis < len(kernel.kept) else ("column", kernel.reduced)
        )
        if axis + 1 not in (len(kernel.kept), len(kernel.kept + kernel.reduced)):
            return None
        sizes = sizes[-1:] if kernel.strips and text == "row" else sizes
        group = kernel.sizes[sizes[-1].position] if sizes[1:] else 16
        first = f"{text} // {group} * {group}" if group > 1 else text
        first = f"dev.index_modulo({first}, {spell_number(sizes[-1])})" if sizes[1:] else first
        return first + f" + {group - 1}" * (is_last and group > 1)

    def pointer(self, buffer: str, offset: int, instruction: Instruction) -> str:
        return f"{buffer} + {self.stretched(offset, instruction.varies)}"

    def edges(self, instruction: Instruction) -> list[str]:
        masks = ((KEPT, "row_mask"), (REDUCED, "column_mask"))
        return [name for axis, name in masks if axis & self.masked & instruction.varies]

    def mask(self, instruction: Instruction, guards: Sequence[str]) -> str:
        masks = self.edges(instruction)
        return f", mask={' & '.join([*masks, *guards])}" if masks or guards else ""

    def store(self, instruction: Instruction) -> None:
        _, value, *guards = self.operands(instruction)
        if self.kernel.flag is not None and instruction is self.kernel.instructions[-1]:
            guards.append(f"({value} == {int(not self.kernel.flag)})")
        pointer = self.pointer(f"buffer{instruction.detail}", instruction.args[0], instruction)
        value = to_memory(value, instruction.dtype)
        arguments = f"{pointer}, {value}{self.mask(instruction, guards)}"
        if atomic := self.kernel.buffers[instruction.detail].atomic:
            self.line(f'tl.atomic_{atomic.replace("sum", "add")}({arguments}, sem="relaxed")')
        else:
            self.line(f"tl.store({arguments})")

    def check(self, position: int) -> None:
        instruction, name = self.kernel.instructions[position], self.names[position]
        index, *guards = self.operands(instruction)
        size, report = spell_number(instruction.detail[0]), instruction.detail[1]
        self.line(f"{name}_inside = dev.in_range({index}, {size})")
        if report is not None:
            is_bad = " & ".join([*self.edges(instruction), *guards, f"({name}_inside == 0)"])
            self.line(f"report(bad_index{report}, {index}, {is_bad})")
        own_type = register_type(instruction.dtype)
        operands = f"{index}.to({own_type}), {name}_inside, {size}.to({own_type})"
        self.line(f"{name} = dev.wrap_index({operands})")
