"""Loops that run long enough to get hot, while their offsets, sizes and numbers change."""

from __future__ import annotations

import random

from trivet_conformance.fuzz.scripts.phrases import Lines, Writer, block

Shape = tuple[str, ...]  # the names of its lengths

# On both sides of the sizes at which a backend may start to record a matrix's work, or compile it.
_WIDTHS = (5, 8, 12, 33, 66, 92, 92, 100, 130, 260)
_MOST_ELEMENT_STEPS = 2_000_000

_SHAPES: dict[str, Shape] = {
    **dict.fromkeys(("a", "b", "c"), ("n", "n")),
    **dict.fromkeys(("p", "q"), ("m", "m")),
    **dict.fromkeys(("u", "v"), ("n",)),
}
# Each goes from 0 to `n`. The length `k` follows one, and so does twice the length `h`.
_COURSES = (
    "i % (n + 1)", "n - i % (n + 1)", "i * 7 % (n + 1)", "min(i + 1, n)", "max(n - i // 3, 1)",
    "n - i % 3", "n - i // 20 % 2",
)  # fmt: skip


class LoopWriter(Writer):
    """The lengths `n` and `m` are fixed. `k` and `h`, and the position `j`, change at each step."""

    def __init__(self, rng: random.Random) -> None:
        super().__init__(rng)
        self.dtype = self.pick("int64", "int32", "float64", "float32")
        # A few lengths and tensors are favoured, so that statements meet each other often.
        self.lengths = ["n", *rng.choices(["n", "m", "k", "k", "h"], k=2)]
        self.matrices = ["a", *rng.choices(["a", "b", "b", "c"], k=3)]

    def lines(self) -> Lines:
        width = self.pick(*_WIDTHS)
        steps = min(self.pick(2, 3, 6, 20, 60, 150, 300), _MOST_ELEMENT_STEPS // width**2)
        most = 24 if steps < 6 else 7  # a long body leaves named values pending across flushes
        statements = {
            self.write: 5, self.update: 4, self.rebind: 4, self.hold_view: 1, self.keep: 1,
            self.swap: 0.5, self.index: 1, self.mask: 1, self.grow: 0.5, self.look: 2,
            self.rarely: 1.5,
        }  # fmt: skip
        moving = [
            f"k, h = {self.pick(*_COURSES)}, ({self.pick(*_COURSES)}) // 2",
            f"j = {self.pick('i % n', 'n - 1 - i % n', 'i * 5 % n', 'i // 4 % n')}",
        ]
        return [
            f"width = {width}",
            "n, m, kept = width, width - 2, []",
            *[f"{x} = {self.initial(shape)}" for x, shape in _SHAPES.items()],
            f"cache, order = {self.initial(('1', 'n'))}, xp.arange(n)",
            *block(f"for i in range({steps})", moving + self.some(statements, most // 3, most)),
            *[self.read(x) for x in self.rng.sample([*_SHAPES, "cache", "kept"], len(_SHAPES) + 2)],
        ]

    def initial(self, shape: Shape) -> str:
        lengths = f"({', '.join(shape)},)"
        if self.chance(0.15):
            return f"xp.full({lengths}, 2, dtype=xp.{self.dtype})"
        return self.tensor(lengths, self.dtype)

    # Places

    def shape(self) -> Shape:
        return tuple(self.rng.choices(self.lengths, k=self.pick(1, 2, 2, 2)))

    def position(self) -> str:
        return self.pick("j", "j", "j - 1", "-1 - j", "np.int64(j)", "0", "-1", "(j + 1) % n")

    def run(self, length: str) -> str:
        """A slice that takes so many of `n` positions."""
        if length == "n":
            return self.pick(":", ":", ":", ":", "::-1", "-n - j:", ":n + j")
        start = self.pick(*[f"{at} % (n - {length} + 1)" for at in ("i", "j", "np.int32(j)")])
        forms = [
            f":{length}", f"n - {length}:", f"{start}:{start} + {length}",
            f"{start} - n:{start} + {length}", f"n + j:-1 - {length}:-1",
        ]  # fmt: skip
        if length == "m":
            forms += ["1:-1", "2:", ":-2"]
        if length == "h":
            forms += [":2 * h:2", "1:2 * h:2", ":h * (1 + i % 2):1 + i % 2", ":-1 - 2 * h:-2"]
        return self.pick(*forms)

    def matrix(self) -> str:
        x = self.pick(*self.matrices)
        return f"xp.permute_dims({x}, (1, 0))" if self.chance(0.12) else x

    def place(self, shape: Shape) -> str:
        """A subscript of this shape, which can be written to."""
        if (whole := self.named(shape)) and self.chance(0.3):
            return f"{whole}[{self.pick('...', ':')}]"
        runs = list(map(self.run, shape))
        if len(shape) == 1 and self.chance(0.25):
            return f"{self.pick('u', 'v')}[{runs[0]}]"
        if len(shape) == 1 and self.chance(0.15):
            return f"xp.reshape({self.matrix()}, (-1,))[j * (n - 1):j * (n - 1) + {shape[0]}]"
        while len(runs) < 2:
            runs.insert(self.pick(0, 0, len(runs)), self.position())
        if shape and ":" in runs[0] and self.chance(0.15):
            return f"{self.matrix()}[{runs[0]}][:, {runs[1]}]"
        return f"{self.matrix()}[{', '.join(runs).removesuffix(', :')}]"

    def named(self, shape: Shape) -> str | None:
        if shape == ("n", "n"):
            return self.pick(*self.matrices)
        names = [x for x, own in _SHAPES.items() if own == shape]
        return self.pick(*names) if names else None

    # Values

    def number(self) -> str:
        return self.pick("2", "3", "(i % 5)", "(j % 3 - 1)")

    def operand(self, shape: Shape, depth: int) -> str:
        """Something that broadcasts to the shape."""
        if self.chance(0.55):
            return self.value(shape, depth)
        if self.chance(0.5) or not shape:
            return self.number()
        if len(shape) == 2 and self.chance(0.4):
            return f"{self.value(shape[:1], depth)}[:, None]"
        return self.value(shape[1:], depth)

    def value(self, shape: Shape, depth: int) -> str:
        if depth <= 0 or self.chance(0.15):
            return (self.chance(0.5) and self.named(shape)) or self.place(shape)
        if self.chance(0.3):
            return self.reduction(shape, depth - 1) if len(shape) < 2 else self.moved(shape, depth)
        x, y = self.value(shape, depth - 1), self.operand(shape, depth - 1)
        return self.pick(
            f"({x} + {y})", f"({x} + {y})", f"({y} - {x})", f"({x} * {y} % 11)",
            f"({x} * {self.number()})", f"xp.maximum({x}, {y})", f"xp.where({x} > 1, {y}, {x})",
            f"xp.sign({x})", f"xp.clip({x}, -3, 5)",
        )  # fmt: skip

    def reduction(self, shape: Shape, depth: int) -> str:
        inner, axis = self.pick(*self.lengths), self.rng.randint(0, len(shape))
        if shape and self.chance(0.3):
            return self.product((*shape, inner), (inner,), depth)
        terms = self.value((*shape[:axis], inner, *shape[axis:]), depth)
        if inner in "nm" and self.chance(0.3):
            return f"xp.max({terms}, axis={axis})"
        return f"xp.sum({terms} % 7, axis={axis}, dtype=xp.{self.dtype})"

    def product(self, left: Shape, right: Shape, depth: int) -> str:
        return f"xp.matmul({self.value(left, depth)} % 5, {self.value(right, depth)} % 3)"

    def moved(self, shape: Shape, depth: int) -> str:
        """A matrix whose elements depend on others than those at their own position."""
        rows, columns = shape
        inner, x = self.pick(*self.lengths), self.value(shape, depth - 1)
        return self.pick(
            self.product((rows, inner), (inner, columns), depth - 1),
            f"xp.permute_dims({self.value((columns, rows), depth - 1)}, (1, 0))",
            f"xp.reshape({self.value((columns, rows), depth - 1)}, ({rows}, {columns}))",
            f"{self.value(('n', 'n'), depth - 1)}[{self.run(rows)}, {self.run(columns)}]",
            f"{self.value(('n', columns), depth - 1)}[order[{self.run(rows)}]]",
            f"xp.cumulative_sum({x} % 3, axis={self.pick(0, 1)}, dtype=xp.{self.dtype})",
            f"xp.concat([{x}[j:], {self.value(shape, 0)}[:j]], axis=0)",
            f"xp.roll({x}, j, axis={self.pick(0, 1)})",
        )

    def bounded(self, shape: Shape) -> str:
        """A new tensor, whose numbers stay small however often it is fed back."""
        return f"{self.value(shape, self.pick(1, 1, 2, 3))} % 13"

    # Statements

    def write(self) -> Lines:
        shape = () if self.chance(0.1) else self.shape()
        value = self.bounded(shape) if self.chance(0.6) else self.operand(shape, 0)
        return [f"{self.place(shape)} = {value}"]

    def update(self) -> Lines:
        shape = self.shape()
        target = (self.chance(0.5) and self.named(shape)) or self.place(shape)
        if self.chance(0.3):
            return [f"{target} += {self.operand(shape, 0)}", f"{target} %= 13"]
        return [f"{target} {self.pick('+=', '-=')} {self.bounded(shape)}"]

    def rebind(self) -> Lines:
        x = self.pick(*self.matrices, *_SHAPES)
        if self.chance(0.4):
            return [f"{x} = ({self.named(_SHAPES[x])} + {self.named(_SHAPES[x])}) % 13"]
        return [f"{x} = {self.bounded(_SHAPES[x])}"]

    def hold_view(self) -> Lines:
        x = self.pick("c", "p", "q", "u", "v")
        return [f"{x} = {self.place(_SHAPES[x])}"]

    def keep(self) -> Lines:
        """A value or a view that is not read until many steps later."""
        value = self.value(self.shape(), self.pick(0, 1, 2))
        return [f"kept = [*kept[-{self.pick(1, 4)}:], {value}]"]

    def swap(self) -> Lines:
        return [self.pick("a, b = b, a", "a, b, c = b, c, a", "p, q = q, p", "u, v = v, u")]

    def index(self) -> Lines:
        x, length = self.matrix(), self.pick(*self.lengths)
        return [
            self.pick(
                f"{x}[order[{self.run(length)}]] = {self.bounded((length, 'n'))}",
                f"order{self.pick('', '[...]')} = (order * 3 + i) % n",
                "order[j] = -1 - i * 3 % n",
            )
        ]

    def mask(self) -> Lines:
        """The mask and what it selects may outlast a write to what they came from."""
        x, y = self.matrix(), self.matrix()
        uses = [
            f"{x}[mask] = {self.number()}",
            f"{x}[mask] = ({x}[mask] + chosen) % 13",
            f"u = (u + xp.sum(chosen * {x}[mask] % 7, dtype=xp.{self.dtype})) % 13",
            "kept = [chosen * 2]",
        ]
        return [
            f"mask = {self.value(('n', 'n'), 1)} > {self.pick(0, 4, 11)}",
            f"chosen = {y}[mask]",
            *self.some({self.write: 2, self.update: 2, self.look: 1}, 0, 1),
            *["mask[j] = mask[j, ::-1]"] * self.chance(0.1),
            self.pick(*uses),
        ]

    def grow(self) -> Lines:
        row = self.bounded(("n",))
        return [
            f"cache = xp.concat([cache[-2 * n:], ({row})[None]], axis=0)",
            f"u = xp.sum(cache * (v % 3), axis=0, dtype=xp.{self.dtype}) % 13",
        ]

    def look(self) -> Lines:
        x = self.pick(*_SHAPES, self.value((), 1), self.value(self.shape(), 1))
        line = f"xp.evaluate({x})" if self.chance(0.3) else f"read({x})"
        return [line] if self.chance(0.5) else block(self.condition(), [line])

    def rarely(self) -> Lines:
        statements = dict.fromkeys((self.write, self.update, self.rebind, self.hold_view), 1)
        return block(self.condition(), self.some(statements, 1, 2))

    def condition(self) -> str:
        return (
            f"if {self.pick('i % 2', 'i % 7 == 3', 'i % 31 == 17', 'i == 0', 'i == 4', 'i > 40')}"
        )
