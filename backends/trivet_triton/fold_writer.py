"""The source of a kernel's reductions and scans, whose running results lie in tiles."""

from __future__ import annotations

from trivet.fusion import COMBINERS, KEPT, REDUCED, Kernel, Writer, identity
from trivet_triton.expressions import literal, register_type

# The reductions with several running results: the kind of each, and the one that it starts like.
_RESULTS = {
    "sum_exp": {"max": "max", "sum_exp": "sum"},
    "argmax": {"max": "max", "argmax": "min"},
    "spread": {"mean": "sum", "spread": "sum", "count": "sum"},
}


def family(kind: str) -> str:
    """The reduction that must run for a result of this kind."""
    return "spread" if kind in _RESULTS["spread"] else kind


def leaders(kernel: Kernel) -> dict[int, int]:
    """For each reduction, the one whose running results hold its own. That may be itself."""
    reductions = {at: each for at, each in enumerate(kernel.instructions) if each.op == "reduce"}
    givers: dict[tuple[str, tuple[int, ...]], int] = {}
    for at, (_, _, args, kind, _) in reductions.items() if kernel.loops else ():
        for given in _RESULTS.get(family(kind), ()):
            givers.setdefault((given, args[:1] if given == "max" else args), at)
    return {at: givers.get((each.detail, each.args), at) for at, each in reductions.items()}


class FoldWriter(Writer):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.masked = 0  # the tile axes that may run past the end
        self.unit = self.shape(0)
        self.tile = REDUCED | (KEPT if kernel.kept else 0)
        self.leaders = leaders(kernel)

    def shape(self, varies: int) -> str:
        rows, columns = "ROWS" if varies & KEPT else "1", "COLUMNS" if varies & REDUCED else "1"
        return f"[{rows}, {columns}]" if self.kernel.reduced else f"[{rows}]"

    def stretched(self, position: int, varies: int) -> str:
        """The value with all of these tile axes."""
        name, own = self.names[position], self.kernel.instructions[position].varies
        return name if own == varies else f"tl.broadcast_to({name}, {self.shape(varies)})"

    def results(self, position: int) -> dict[str, str]:
        kind = family(self.kernel.instructions[position].detail)
        return _RESULTS.get(kind, {kind: kind})

    def identities(self, position: int) -> list[tuple[str, str]]:
        """For each running result, the value that changes nothing and its type."""
        first, *_, last = 2 * self.kernel.instructions[position].args
        dtypes = [self.kernel.instructions[arg].dtype for arg in (first, last, last)]
        return [
            (literal(identity(like, dtype)), register_type(dtype))
            for like, dtype in zip(self.results(position).values(), dtypes)
        ]

    def lanes(self, position: int) -> list[str]:
        return [f"{self.names[position]}_{kind}_lanes" for kind in self.results(position)]

    def combiner(self, position: int) -> str:
        _, dtype, _, kind, _ = self.kernel.instructions[position]
        if dtype.is_bool:
            return "fold.either" if kind == "max" else "fold.both"
        return f"fold.{COMBINERS.get(kind, family(kind))}"

    def start(self, position: int) -> None:
        """Set up what a reduction or a scan carries from tile to tile."""
        op, dtype, args, kind, _ = self.kernel.instructions[position]
        name = self.names[position]
        if self.leaders.get(position) == position:
            firsts = self.identities(position)
            if kind == "argmax":
                firsts[1] = "0", firsts[1][1]
            for lanes, (value, own) in zip(self.lanes(position), firsts):
                self.line(f"{lanes} = tl.full({self.shape(self.tile)}, {value}, {own})")
        elif op == "scan":
            (value, own), shape = self.identities(position)[0], self.shape(self.tile & KEPT)
            if args[1:]:  # no key is negative
                key_type = register_type(self.kernel.instructions[args[1]].dtype)
                self.line(f"{name}_key = tl.full({shape}, -1, {key_type})")
            elif dtype.is_float and kind == "sum":
                own = "tl.float64"  # a float32 total would stop growing long before a row ends
            self.line(f"{name}_carry = tl.full({shape}, {value}, {own})")

    def inside(self, value: str, other: str) -> str:
        return f"tl.where(column_mask, {value}, {other})" if self.masked & REDUCED else value

    def reduce(self, position: int) -> None:
        if self.leaders[position] != position:
            return
        instruction = self.kernel.instructions[position]
        kind, operands = family(instruction.detail), self.operands(instruction)
        lanes, combiner = self.lanes(position), self.combiner(position)
        nothings = [f"tl.full({self.unit}, {n}, {own})" for n, own in self.identities(position)]
        if self.kernel.loops and kind == "spread" and not operands[1:]:
            lanes, combiner = lanes[:2], f"{combiner}_step"
            steps = f"tl.full({self.unit}, (start - begin) // COLUMNS, tl.int32)"
            operands = [self.inside(operands[0], lanes[0]), f"{steps}.to({lanes[0]}.dtype)"]
        elif self.kernel.loops and kind in ("sum_exp", "argmax"):
            operands[0], combiner = self.inside(operands[0], nothings[0]), f"{combiner}_step"
        else:
            if kind == "spread" and not operands[1:]:
                operands += [nothings[1], f"{nothings[2]} + 1.0"]
            operands = list(map(self.inside, operands, nothings))
        if self.kernel.loops:
            self.line(f"{', '.join(lanes)} = {combiner}({', '.join(lanes + operands)})")
            return
        for name, operand in zip(lanes, operands):
            self.line(f"{name} = tl.broadcast_to({operand}, {self.shape(self.tile)})")
        self.finish(position)

    def finish(self, position: int) -> None:
        """Join the lanes, for this reduction and for those that it leads."""
        if self.leaders.get(position) != position:
            return
        _, _, args, kind, _ = self.kernel.instructions[position]
        name, lanes = self.names[position], self.lanes(position)
        joined, inputs = name, lanes[0]
        if lanes[1:]:
            joined = ", ".join(f"{name}_{own}" for own in self.results(position))
            inputs = f"({', '.join(lanes)})"
        if family(kind) == "spread":
            count = self.count(lanes[2], by_steps=self.kernel.loops and not args[1:])
            self.line(f"{joined} = fold.spread_of_lanes({', '.join(lanes)}, {count})")
        else:
            combiner = self.combiner(position)
            self.line(f"{joined} = tl.reduce({inputs}, 1, {combiner}, keep_dims=True)")
        if kind == "sum_exp":  # an infinite maximum gives NaN, as it would in two passes
            self.line(f"{name}_sum_exp += {name}_max - {name}_max")
        for member, leader in self.leaders.items() if lanes[1:] else ():
            if leader == position:
                own = self.kernel.instructions[member].detail
                self.line(f"{self.names[member]} = {name}_{own}")

    def count(self, lanes: str, *, by_steps: bool) -> str:
        """How many elements a row has. A loop over single ones need not count them as it goes."""
        if not by_steps:
            return f"tl.reduce({lanes}, 1, fold.add, keep_dims=True)"
        counts = "(end - begin - 1 - tl.arange(0, COLUMNS)[None, :] + COLUMNS) // COLUMNS"
        self.line(f"{lanes} = ({counts}).to({lanes}.dtype)")
        return f"tl.full({self.unit}, end - begin, tl.int64).to({lanes}.dtype)"

    def scan(self, position: int) -> None:
        instruction, name = self.kernel.instructions[position], self.names[position]
        values, *keys = [self.stretched(arg, self.tile) for arg in instruction.args]
        combiner, (nothing, _) = self.combiner(position), self.identities(position)[0]
        if keys:
            self.scan_runs(name, values, keys[0], combiner, nothing)
            return
        self.line(f"{name} = tl.associative_scan({values}, 1, {combiner})")
        if self.kernel.loops:
            self.line(f"{name}_last = {_last(name, nothing, combiner)}")
            self.line(f"{name} = {combiner}({name}_carry.to({name}.dtype), {name})")
            self.line(f"{name}_carry = {combiner}({name}_carry, {name}_last)")

    def scan_runs(self, name: str, values: str, keys: str, combiner: str, nothing: str) -> None:
        state, in_run = f"{name}_carry, {name}_key", f"{combiner}_in_run"
        if self.kernel.columns == 1:
            self.line(f"{state} = {in_run}({state}, {values}, {keys})")
            self.line(f"{name} = {name}_carry")
            return
        self.line(f"{name} = tl.associative_scan(({values}, {keys}), 1, {in_run})[0]")
        if self.kernel.loops:
            self.line(f"{name} = {in_run}({state}, {name}, {keys})[0]")
            self.line(f"{name}_carry = {_last(name, nothing, combiner)}")
            self.line(f"{name}_key = {_last(keys, '0', 'fold.add')}")


def _last(tile: str, nothing: str, combiner: str) -> str:
    """The last column of a tile."""
    alone = f"tl.where(column == start + COLUMNS - 1, {tile}, {nothing})"
    return f"tl.reduce({alone}, 1, {combiner}, keep_dims=True)"
