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
from trivet.fusion import (
    COMBINERS,
    KEPT,
    REDUCED,
    Instruction,
    Kernel,
    Stage,
    Writer,
    identity,
    spell_number,
)
from trivet_triton.expressions import (
    argument_type,
    elementwise,
    from_memory,
    literal,
    register_type,
    signature_type,
    to_memory,
)


class Parameter(NamedTuple):
    name: str
    type: str
    divisor: int = 1


def parameters(kernel: Kernel) -> list[Parameter]:
    """The run-time arguments, in order. `ROWS` and `COLUMNS` follow them."""
    return [
        Parameter(f"{each.name}_cell", "*fp64" if each.type.startswith("fp") else "*i64")
        if at in kernel.indirect
        else each
        for at, each in enumerate(_direct_parameters(kernel))
    ]


def _direct_parameters(kernel: Kernel) -> list[Parameter]:
    index_type = signature_type(kernel.index_dtype)
    return [
        *[
            Parameter(f"buffer{n}", f"*{signature_type(dtype)}", 16 if aligned else 1)
            for n, (dtype, aligned, _) in enumerate(kernel.buffers)
        ],
        *[Parameter(f"value{n}", argument_type(dtype)) for n, dtype in enumerate(kernel.scalars)],
        *[Parameter(f"bad_index{n}", "*i64") for n in range(kernel.reports)],
        *[Parameter(f"n{n}", index_type, divisor) for n, divisor in enumerate(kernel.sizes)],
        *[Parameter("resets_flag", "i32")] * (kernel.flag is not None),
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


class _Renderer(Writer):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(_along_strips(kernel) if kernel.strips else kernel)
        self.masked = 0  # the tile axes that may run past the end
        self.index_type = register_type(kernel.index_dtype)
        self.unit = self.shape(0)

    def shape(self, varies: int) -> str:
        rows, columns = "ROWS" if varies & KEPT else "1", "COLUMNS" if varies & REDUCED else "1"
        return f"[{rows}, {columns}]" if self.kernel.reduced else f"[{rows}]"

    @property
    def tile(self) -> int:
        return REDUCED | (KEPT if self.kernel.kept else 0)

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
            self.line(f"row = first_row + tl.arange(0, ROWS){'[:, None]' * bool(kernel.reduced)}")
            self.line(f"row_mask = row < {rows}")
            self.masked = KEPT
        stages = kernel.stages()
        if (len(kernel.kept) == 1 or kernel.strips) and not kernel.reduced:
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
        for at in kernel.indirect:
            name, _, divisor = direct[at]
            value = f"tl.load({name}_cell)"
            if at < len(kernel.buffers):
                dtype = kernel.buffers[at].dtype
                value += f".to(tl.pointer_type(tl.{tv.uint8 if dtype.is_bool else dtype}))"
                value = f"tl.multiple_of({value}, {divisor})" if divisor > 1 else value
            elif not (dtype := kernel.scalars[at - len(kernel.buffers)]).is_bool:
                value += f".to({register_type(dtype)})"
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
        with self.block(f"elif tl.reduce({seen}, None, dev.both):" if may_skip else "else:"):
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
            self.line(
                f"begin = {self.widened('tl.program_id(1)')} * {spell_number(kernel.part_length)}"
            )
            self.line(
                f"end = begin + tl.minimum({spell_number(kernel.part_length)}, {end} - begin)"
            )
            begin, end = "begin", "end"
        for position in stage.positions:
            self.start(position)
        ranges = [(begin, end, True)]
        if not kernel.kept and len(kernel.reduced) == 1:
            self.line(f"full_end = {end} // COLUMNS * COLUMNS")
            ranges = [(begin, "full_end", False), ("full_end", end, True)]
        for first, last, masked in ranges:
            with self.block(f"for start in range({first}, {last}, COLUMNS):"):
                self.columns("start + ", masked=masked)
                self.run(stage)
        for position in stage.positions:
            if kernel.instructions[position].op == "reduce":
                self.finish(position, self.accumulators(position))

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
        _, source, _, _, varies = self.kernel.instructions[args[-1]]
        if op == "divide" and varies == KEPT != instruction.varies:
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

    def spread(self, position: int, varies: int) -> str:
        """The value with all of these tile axes."""
        name, own = self.names[position], self.kernel.instructions[position].varies
        return name if own == varies else f"tl.broadcast_to({name}, {self.shape(varies)})"

    def pointer(self, buffer: str, offset: int, instruction: Instruction) -> str:
        return f"{buffer} + {self.spread(offset, instruction.varies)}"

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

    def identities(self, position: int) -> list[tuple[str, str]]:
        """For each accumulator of a reduction, the value that changes nothing and its type."""
        _, _, args, kind, _ = self.kernel.instructions[position]
        first, last = (self.kernel.instructions[arg].dtype for arg in (args[0], args[-1]))
        kinds = {"argmax": ["max", "min"], "sum_exp": ["max", "sum"]}.get(kind, [kind])
        return [
            (literal(identity(own, dtype)), register_type(dtype))
            for own, dtype in zip(kinds, (first, last))
        ]

    def accumulators(self, position: int) -> list[str]:
        roles = ("lanes", "companions")[: len(self.identities(position))]
        return [f"{self.names[position]}_{role}" for role in roles]

    def combiner(self, position: int) -> str:
        _, dtype, _, kind, _ = self.kernel.instructions[position]
        if dtype.is_bool:
            return "dev.either" if kind == "max" else "dev.both"
        return f"dev.{COMBINERS.get(kind, kind)}"

    def start(self, position: int) -> None:
        """Set up what a reduction or a scan carries from tile to tile."""
        instruction = self.kernel.instructions[position]
        if instruction.op == "reduce":
            for name, (value, dtype) in zip(self.accumulators(position), self.identities(position)):
                self.line(f"{name} = tl.full({self.shape(self.tile)}, {value}, {dtype})")
        elif instruction.op == "scan" and instruction.args[1:]:
            for role, arg, first in zip(("carry", "key"), instruction.args, (0, -1)):
                own = self.kernel.instructions[arg]
                shape, dtype = self.shape(self.tile), register_type(own.dtype)
                self.line(f"{self.names[position]}_{role} = tl.full({shape}, {first}, {dtype})")
        elif instruction.op == "scan":
            value, dtype = self.identities(position)[0]
            # A float32 total would stop growing long before a long row ends.
            dtype = (
                "tl.float64"
                if instruction.dtype.is_float and instruction.detail == "sum"
                else dtype
            )
            shape = self.shape(self.tile & KEPT)
            self.line(f"{self.names[position]}_carry = tl.full({shape}, {value}, {dtype})")

    def reduce(self, position: int) -> None:
        instruction = self.kernel.instructions[position]
        operands = self.operands(instruction)
        if instruction.detail == "sum_exp":
            operands.append(f"tl.full({self.unit}, 1.0, {register_type(instruction.dtype)})")
        if self.masked & REDUCED:
            operands = [
                f"tl.where(column_mask, {operand}, tl.full({self.unit}, {value}, {dtype}))"
                for operand, (value, dtype) in zip(operands, self.identities(position))
            ]
        lanes = self.accumulators(position)
        if self.kernel.loops:
            self.line(
                f"{', '.join(lanes)} = {self.combiner(position)}({', '.join(lanes + operands)})"
            )
        else:
            for name, operand in zip(lanes, operands):
                self.line(f"{name} = tl.broadcast_to({operand}, {self.shape(self.tile)})")
            self.finish(position, lanes)

    def finish(self, position: int, lanes: list[str]) -> None:
        name, kind = self.names[position], self.kernel.instructions[position].detail
        inputs, results = (
            (lanes[0], name)
            if len(lanes) == 1
            else (f"({', '.join(lanes)})", f"{name}_peak, {name}")
        )
        self.line(f"{results} = tl.reduce({inputs}, 1, {self.combiner(position)}, keep_dims=True)")
        if kind == "sum_exp":  # an infinite maximum gives NaN, as it would in two passes
            self.line(f"{name} = {name} + ({name}_peak - {name}_peak)")

    def scan(self, position: int) -> None:
        instruction, name = self.kernel.instructions[position], self.names[position]
        values, *keys = [self.spread(arg, self.tile) for arg in instruction.args]
        combiner = self.combiner(position)
        if keys and self.kernel.loops:  # over single columns; no key is negative
            state = f"{name}_carry, {name}_key"
            self.line(f"{state} = {combiner}_in_run({state}, {values}, {keys[0]})")
            self.line(f"{name} = {name}_carry")
            return
        if keys:
            self.line(
                f"{name} = tl.associative_scan(({values}, {keys[0]}), 1, {combiner}_in_run)[0]"
            )
            return
        self.line(f"{name} = tl.associative_scan({values}, 1, {combiner})")
        if self.kernel.loops:
            ((nothing, _),) = self.identities(position)
            last = f"tl.where(column == start + COLUMNS - 1, {name}, {nothing})"
            self.line(f"{name}_last = tl.reduce({last}, 1, {combiner}, keep_dims=True)")
            self.line(f"{name} = {combiner}({name}_carry.to({name}.dtype), {name})")
            self.line(f"{name}_carry = {combiner}({name}_carry, {name}_last)")
