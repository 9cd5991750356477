"""The description of a kernel, which holds no size, stride or scalar and so serves many calls.

A kernel walks a space of kept axes, which are independent, and reduced axes, which `reduce` and
`scan` run along. (A transposition has neither, and uses one as the second axis of its tiles.) Its
instructions are in single-assignment form; `args` are earlier positions.

| op | args | detail | value |
| --- | --- | --- | --- |
| `coordinate` | | axis | The position on that axis: kept axes first, then reduced ones |
| `part` | | | Which part of a split reduction, or which band, this is |
| `affine` | terms | factors, constant | The terms times their factors, plus the constant |
| `quotient`, `modulo` | index | Size | An index that is not negative, divided by a size |
| `below` | index | Size, flag | Whether `(index < size) == flag` |
| `edge` | coordinate | flag | The first (with the flag, last) of neighbours loaded together |
| `scalar` | | position | An argument |
| `load` | offset, guards | buffer | An element, or anything where a guard is false |
| `store` | offset, value, guards | buffer | None |
| `in_range` | index | Size | Whether `-size <= index < size` |
| `check` | index, guards | Size, report | The index wrapped, or 0 if bad; see `Program.bind` |
| `reduce` | value[, position] | kind | The `sum`, `prod`, `max`, `min` or `argmax` of the row |
| `reduce` | value | `sum_exp` | `sum(exp(value - max(value)))`, in one pass |
| `reduce` | value | `spread`, `mean`, `count` | `sum((value - mean) ** 2)`, and what joins those |
| `reduce` | mean, spread, count | `spread` | That of a row, from those of its parts |
| `scan` | value[, key] | kind | The running result, which starts again where the key changes |

Every other op is `cast`, `bitcast`, `logical_not` or an elementwise primitive, with its contract.
`threefry` and `random_word` appear only if the backend lists `FusingBackend.threefry` and
`FusingBackend.random_words` among its overrides, and `spread` only if it `has_welford`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from trivet.types.dtypes import DType

KEPT, REDUCED = 1, 2
PART = -1  # stands among the axes for the parts of a split reduction


class Size(NamedTuple):
    """An integer argument, by its position in `Kernel.sizes`."""

    position: int


Number = Size | int


class Tiling(NamedTuple):
    """A program holds `rows` by `columns` elements, and `parts` programs share each row."""

    rows: int
    columns: int
    parts: int
    band: int = 0
    """If not 0, a split reduction along the slowest axes may be made in bands of so many rows.

    Its partial results then lie side by side, whether it is or not.
    """
    short_axis: int = 0
    """A last kept axis up to this long is unrolled, and steps up to this long are constants.

    If it is not 0, an axis of up to 8 is unrolled too, where a reduction would otherwise read a
    large input again at each place on it.
    """


PLAIN_LOOPS = Tiling(1, 1, 1)
"""One element at a time, in loops over whole axes. No kernel then has a `part`, an `edge`, a
`logical_not` or a `sum_exp`, and each `reduce` and `scan` is in a stage that loops."""


class Buffer(NamedTuple):
    dtype: DType
    aligned: bool
    """Whether its address is a multiple of 16."""
    atomic: str | None
    """`sum`, `max` or `min`, if stores to it combine with what is there; see `Generator` and
    `Kernel.band`."""


class Instruction(NamedTuple):
    op: str
    dtype: DType
    args: tuple[int, ...]
    detail: Any
    varies: int
    """The axes that the value changes along: `KEPT`, `REDUCED`, both or neither."""


def may_round(op: str) -> bool:
    """Whether an elementwise op, computed in a wider float, can leave the floats of its dtype."""
    return op not in ("where", "negative", "abs", "maximum", "minimum", "floor", "bitcast")


def axes_of(instructions: Sequence[Instruction]) -> list[frozenset[int]]:
    """The axes that each value may change along. A reduction keeps those of its operands."""
    axes: list[frozenset[int]] = []
    for op, _, args, detail, _ in instructions:
        own = frozenset([detail] if op == "coordinate" else [PART] if op == "part" else [])
        axes.append(own.union(*[axes[arg] for arg in args]))
    return axes


class Stage(NamedTuple):
    """Instructions to run in order: once, or for each tile of the reduced axes."""

    loops: bool
    positions: tuple[int, ...]


class Kernel(NamedTuple):
    """Instructions, and the space of kept and reduced axes that they run over.

    In a tiled kernel, the op `part` says which part of a split reduction, or which band, a program
    is. The op `edge` gives the coordinate of the first of the neighbours that are loaded together,
    or with a true `detail` that of the last.

    A `reduce` of kind `sum_exp` is `sum(exp(value - max(value)))`, in one pass. One of kind
    `spread` is the sum of squared deviations from the row's mean. With three operands, it joins
    the `mean`, `spread` and `count` of the parts.
    """

    name: str
    kept: tuple[Size, ...]
    """The extents of the kept axes, slowest first."""
    reduced: tuple[Size, ...]
    kept_count: Size
    reduced_count: Size
    part_length: Size | None
    """In a split reduction, how many elements of a row each part takes: whole tiles.

    Launch `parts(sizes)` programs for each row. Each starts at `part * part_length`, and another
    kernel combines their results.
    """
    rows: int
    columns: int
    loops: bool
    """Whether a row may be longer than `columns`. If not, one stage has the whole row at hand."""
    flag: bool | None
    """Where all parts of an `any` or `all` share one result, in the last store: its value before
    the launch. A part stores only the other value, and need not run once that is there."""
    index_dtype: DType
    buffers: tuple[Buffer, ...]
    sizes: tuple[int, ...]
    """For each integer argument, a power of two that divides it."""
    scalars: tuple[DType, ...]
    instructions: tuple[Instruction, ...]
    strips: bool = False
    """Whether each tile lies along the last kept axis, at one position on the other kept axes."""
    is_cached: bool = False
    """Whether its space is so small that a cache is likely to hold all that it reads."""
    streams: bool = False
    """Whether its results are too large to stay in a cache, and may be written past it."""
    band: Size | None = None
    """How many rows one program takes in order, if the kernel reduces down its columns too.

    Each `atomic` buffer then has a row for each band, which the program first sets to the identity.
    """
    indirect: tuple[int, ...] = ()
    """The positions, among the buffers, then scalars, then sizes, of arguments that lie in a table.

    It is given the address of 8 bytes for each, which hold an address, an integer or a float64.
    Those for sizes follow its scalars. It is bound to the most rows that it may have, and programs
    past the true number must do nothing. Only a backend with `Graphs` gets such a kernel.
    """

    @property
    def reports(self) -> int:
        """How many `check` instructions report a bad index."""
        return sum(each.op == "check" and each.detail[1] is not None for each in self.instructions)

    def parts(self, sizes: Sequence[int]) -> int:
        """How many programs share each row, at these values of `Kernel.sizes`."""
        length = self.part_length or self.reduced_count
        return -(-sizes[self.reduced_count.position] // sizes[length.position])

    def may_overwrite(self) -> dict[int, int]:
        """For stored buffers, a loaded one that could be the same memory.

        Each element must be read just where it is written, and the value must depend on that
        read: nothing else keeps one thread's store behind another's load.
        """
        loads: dict[int, list[int]] = {}
        for position, each in enumerate(self.instructions):
            if each.op == "load":
                loads.setdefault(each.detail, []).append(position)
        overwritten: dict[
            int, set[int]
        ] = {}  # for each stored buffer, the loads that it may follow
        # Along a row, another pass could read again what one has overwritten.
        passes = sum(stage.loops for stage in self._replace(loops=True).stages())
        is_one_pass = not self.reduced or (self.band is not None and passes == 1)
        for store in self.instructions if is_one_pass else ():
            if store.op != "store" or self.buffers[store.detail].atomic:
                continue
            under = {store.args[1]}
            for position in reversed(range(store.args[1] + 1)):
                under.update(self.instructions[position].args if position in under else ())
            for position in under:
                op, dtype, args, _, _ = self.instructions[position]
                if op == "load" and args[0] == store.args[0] and dtype is store.dtype:
                    overwritten.setdefault(store.detail, set()).add(position)
        pairs: dict[int, int] = {}
        for new, safe in overwritten.items():
            if olds := [old for old, positions in loads.items() if safe.issuperset(positions)]:
                pairs[new] = olds[0]
                del loads[olds[0]]
        return pairs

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
