"""The description of a kernel, which holds no size, stride or scalar and so serves many calls.

A kernel walks a space of kept axes, which are independent, and reduced axes, which `reduce` and
`scan` run along. Its instructions are in single-assignment form; `args` are earlier positions.

| op | args | detail | value |
| --- | --- | --- | --- |
| `coordinate` | | axis | The position on that axis: kept axes first, then reduced ones |
| `part` | | | Which part of a split reduction this is |
| `affine` | terms | factors, constant | The terms times their factors, plus the constant |
| `quotient`, `modulo` | index | Size | An index that is not negative, divided by a size |
| `below` | index | Size, flag | Whether `(index < size) == flag` |
| `scalar` | | position | An argument |
| `load` | offset, guards | buffer | An element, or anything where a guard is false |
| `store` | offset, value, guards | buffer | None |
| `in_range` | index | Size | Whether `-size <= index < size` |
| `check` | index, guards | Size, report | The index wrapped, or 0 if bad; see `Program.bind` |
| `reduce` | value[, position] | kind | The `sum`, `prod`, `max`, `min` or `argmax` of the row |
| `scan` | value[, key] | kind | The running result, which starts again where the key changes |

Every other op is `cast`, `bitcast` or an elementwise primitive, with that primitive's contract.
`threefry` and `random_word` appear only if the backend lists `FusingBackend.threefry` and
`FusingBackend.random_words` among its overrides.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from trivet.core.dtypes import DType

KEPT, REDUCED = 1, 2


class Size(NamedTuple):
    """An integer argument, by its position in `Kernel.sizes`."""

    position: int


Number = Size | int


class Tiling(NamedTuple):
    """A program holds `rows` by `columns` elements, and `parts` programs share each row."""

    rows: int
    columns: int
    parts: int


class Buffer(NamedTuple):
    dtype: DType
    aligned: bool
    """Whether its address is a multiple of 16."""


class Instruction(NamedTuple):
    op: str
    dtype: DType
    args: tuple[int, ...]
    detail: Any
    varies: int
    """The axes that the value changes along: `KEPT`, `REDUCED`, both or neither."""


class Stage(NamedTuple):
    """Instructions to run in order: once, or for each tile of the reduced axes."""

    loops: bool
    positions: tuple[int, ...]


class Kernel(NamedTuple):
    name: str
    kept: tuple[Size, ...]
    """The extents of the kept axes, slowest first."""
    reduced: tuple[Size, ...]
    kept_count: Size
    reduced_count: Size
    part_length: Size | None
    """In a split reduction, how many elements of a row each part takes: whole tiles."""
    rows: int
    columns: int
    loops: bool
    """Whether a row may be longer than `columns`."""
    index_dtype: DType
    buffers: tuple[Buffer, ...]
    sizes: tuple[int, ...]
    """For each integer argument, a power of two that divides it."""
    scalars: tuple[DType, ...]
    instructions: tuple[Instruction, ...]

    def stages(self) -> list[Stage]:
        """The order of work. A `reduce` is complete when its stage ends.

        What varies along a row is computed again in each loop that needs it.
        """
        instructions = self.instructions
        if not self.loops:
            return [Stage(False, tuple(range(len(instructions))))]
        # An instruction's level is the number of loops that must end before it can start.
        levels: list[int] = []
        for instruction in instructions:
            ready = [levels[arg] + (instructions[arg].op == "reduce") for arg in instruction.args]
            levels.append(max(ready, default=0))
        stages = []
        for level in range(max(levels) + 1):
            once, looped = [], set()
            for position, instruction in enumerate(instructions):
                if levels[position] != level:
                    continue
                if instruction.op != "reduce" and not instruction.varies & REDUCED:
                    once.append(position)
                elif instruction.op in ("reduce", "store", "check"):
                    looped.add(position)
            for position in reversed(range(len(instructions))):
                if position in looped:
                    args = instructions[position].args
                    looped.update(arg for arg in args if instructions[arg].varies & REDUCED)
            stages += [Stage(False, tuple(once)), Stage(True, tuple(sorted(looped)))]
        return [stage for stage in stages if stage.positions]
