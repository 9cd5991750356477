"""The kinds of step. Each gives a line of Python about a tensor, which may prove to be invalid.

A line says `x.shape` rather than a number where it can, so that it stays valid as sizes shrink.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

from trivet_conformance.fuzz.program import HELPERS
from trivet_conformance.fuzz.reference import Reference
from trivet_conformance.oracle import Shape

_SIDES = (1, 2, 3, 4, 6, 12, 16, 33)
# Each is past a size at which a planner is likely to change its kernels.
_LARGE_SHAPES = (
    (50_000,), (70_001,), (280_000,), (3, 9000), (9000, 3), (2, 4500, 2), (600, 70), (256, 260),
    (17, 4100), (2, 270_000), (270_000, 2), (48, 40, 36), (130, 130, 4), (64, 48),
    (20, 3, 37), (300_001,),
)  # fmt: skip
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class Scope:
    """The reference's tensors by name, and random phrases about them."""

    def __init__(
        self, rng: random.Random, dtypes: Sequence[str], differentiated: bool, divides: bool
    ) -> None:
        self.rng = rng
        self.dtypes = dtypes
        self.differentiated = differentiated
        self.divides = divides
        """Whether the device's quotients are correctly rounded, as exact programs need."""
        self.is_large = rng.random() < 0.2
        self.tensors: dict[str, Any] = {}
        self.xp = Reference(complex_step=differentiated)
        self._globals = {**HELPERS, "xp": self.xp, "read": lambda x: None}

    def pick(self, *options: Any) -> Any:
        return self.rng.choice(options)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def shape(self) -> Shape:
        if self.is_large and self.chance(0.7):
            return self.rng.choice(_LARGE_SHAPES)
        return tuple(self.rng.choices(_SIDES, k=self.pick(1, 2, 2, 2, 3, 3, 4)))

    def axis(self, x: str) -> int:
        return self.rng.randrange(self.tensors[x].ndim)

    def axes(self, x: str) -> tuple[int, ...]:
        ndim = self.tensors[x].ndim
        return tuple(self.rng.sample(range(ndim), self.pick(1, self.rng.randint(1, ndim))))

    def number(self) -> float:
        return self.rng.choice(
            [0.3, -0.7, 1.1] if self.differentiated else [0, 1, 2, 3, 7, -2, 100, 0.5, 0.1]
        )

    def new(self, shape: Shape, dtype: str) -> str:
        if self.chance(0.1):
            return f"xp.full({shape}, 3, dtype=xp.{dtype})"
        if self.chance(0.15) and not self.differentiated:
            ramp = f"xp.reshape(xp.arange({math.prod(shape)}, dtype=xp.int32), {shape})"
            return f"xp.astype({ramp}, xp.{dtype})"
        return f"xp.asarray(data({self.rng.randrange(4)}, {shape}, {dtype!r}))"

    def dtype(self, x: str) -> str:
        return "float64" if self.differentiated else str(self.tensors[x].dtype)

    def partner(self, x: str, shape: Shape | None = None, *, cast: bool = False) -> str:
        """A tensor that broadcasts to `shape` or else to `x`; with `cast`, of that one's dtype."""
        shape = self.tensors[x].shape if shape is None else shape
        fits = [
            name
            for name, y in self.tensors.items()
            if y.ndim <= len(shape) and all(n in (1, m) for n, m in zip(y.shape[::-1], shape[::-1]))
        ]
        if not fits or self.chance(0.5 if fits == [x] else 0.1):
            return self.new(tuple(self.pick(size, size, 1) for size in shape), self.dtype(x))
        y = self.rng.choice(fits)
        must_cast = self.dtype(y) != self.dtype(x) and (cast or self.chance(0.5))
        return f"xp.astype({y}, xp.{self.dtype(x)})" if must_cast else y

    def operand(self, x: str, shape: Shape | None = None, *, cast: bool = False) -> str:
        return str(self.number()) if self.chance(0.25) else self.partner(x, shape, cast=cast)

    def condition(self, x: str) -> str:
        if self.chance(0.4) and self.tensors[x].ndim > 1:
            mask = self.pick("tril_mask", "triu_mask", "diag_mask")
            shape = self.pick(f"{x}.shape", f"{x}.shape[-2:]")
            return f"{self.pick('', '~')}xp.{mask}({shape}, k={self.pick(0, 0, 1, -2, 20)})"
        if self.differentiated:
            return f"{x} > 0.317"  # which no constant equals
        return f"{x} {self.pick(*_COMPARISONS)} {self.operand(x)}"

    def slice(self, size: int) -> str:
        near = self.pick(3, 3, size)
        start, stop = [self.pick("", "", self.rng.randint(-near, near)) for _ in range(2)]
        return f"{start}:{stop}{self.pick('', '', '', ':-1', ':2', ':-2', ':3')}"

    def basic_key(self, x: str) -> str:
        shape = self.tensors[x].shape
        key = [
            str(self.rng.randrange(-size, size)) if self.chance(0.2) else self.slice(size)
            for size in shape[: self.rng.randint(1, len(shape))]
        ]
        if self.chance(0.15):
            key.insert(self.rng.randint(0, len(key)), "None")
        return ", ".join(key)

    def array_key(self, x: str) -> str:
        shape = self.tensors[x].shape
        count = self.pick((1,), (3,), (2, 3), (40,), (70,), (5000,) if self.is_large else (4,))
        key = [self.pick(":", self.slice(size)) for size in shape]
        for axis in self.axes(x)[:2]:
            places = f"indices({self.rng.randrange(4)}, {count}, {x}.shape[{axis}])"
            key[axis] = self.pick(places, f"xp.asarray({places})", f"xp.asarray({places})")
        return ", ".join(key)

    def selected_shape(self, x: str, key: str) -> Shape:
        return tuple(self.value(f"{x}[{key}]").shape)

    def value(self, expression: str) -> Any:
        return eval(expression, self._globals, self.tensors)

    def after(self, statement: str) -> dict[str, Any]:
        """Run it. Its writes take effect, and its names are the caller's to accept."""
        names = dict(self.tensors)
        exec(statement, self._globals, names)
        return {name: x for name, x in names.items() if name != "_"}


Step = Callable[[Scope, str], str]

# Expressions, whose value gets a new name.


def create(s: Scope, x: str) -> str:
    return s.new(s.shape(), s.pick(*s.dtypes))


def subscript(s: Scope, x: str) -> str:
    return f"{x}[{s.basic_key(x)}]"


def permute(s: Scope, x: str) -> str:
    ndim = s.tensors[x].ndim
    return f"xp.permute_dims({x}, {tuple(s.rng.sample(range(ndim), ndim))})"


def flip(s: Scope, x: str) -> str:
    return f"xp.flip({x}, axis={s.axes(x)})"


def reshape(s: Scope, x: str) -> str:
    shape: list[int] = []
    for factor in s.rng.choices([1, 2, 3, 4, 5, 7, 16, 20], k=s.rng.randint(0, 3)):
        if s.tensors[x].size % (math.prod(shape) * factor) == 0:
            shape.append(factor)
    shape.insert(s.rng.randint(0, len(shape)), -1)
    return f"xp.reshape({x}, {tuple(shape)})"


def broadcast(s: Scope, x: str) -> str:
    return f"xp.broadcast_to({x}, ({s.pick(2, 3, 17)}, *{x}.shape)){s.pick('', '.copy()')}"


def cast(s: Scope, x: str) -> str:
    return f"xp.astype({x}, xp.{s.pick(*s.dtypes)})"


def arithmetic(s: Scope, x: str) -> str:
    a, b = s.rng.sample([x, s.operand(x)], 2)
    if s.chance(0.2):
        return f"xp.{s.pick('maximum', 'minimum')}({a}, {b})"
    return f"{a} {s.pick('+', '-', '*')} {b}"


def cross(s: Scope, x: str) -> str:
    """Operands whose elements lie in different orders."""
    turned = permute(s, x)
    return f"{turned} {s.pick('+', '*')} xp.reshape({x}, {turned}.shape)"


def exact_function(s: Scope, x: str) -> str:
    y = s.partner(x)
    if s.tensors[x].dtype.kind in "biu":
        return f"{x} {s.pick('&', '|', '^', '//', '%')} {s.pick(y, 3, 101)}"
    with_nan = f"xp.where({s.condition(x)}, float('nan'), {x})"
    quotients = [f"{x} / 3", f"{x} / (abs({y}) + 1)"] if s.divides else []
    return str(s.pick(f"-{x}", f"xp.floor({x})", *quotients, with_nan))


def smooth_function(s: Scope, x: str) -> str:
    return str(s.pick(f"xp.tanh({x})", f"xp.sin({x})", f"{s.partner(x)} / ({x} * {x} + 1)"))


def compare(s: Scope, x: str) -> str:
    return s.condition(x)


def where(s: Scope, x: str) -> str:
    a, b = s.rng.sample([x, s.operand(x)], 2)
    return f"xp.where({s.condition(x)}, {a}, {b})"


def reduce(s: Scope, x: str) -> str:
    others = ["mean"] if s.differentiated else ["argmax", "argmin", "any", "all"]
    name = s.pick("sum", "sum", "sum", "max", "min", *others)
    axis = s.pick(None, *[s.axis(x) if "arg" in name else s.axes(x)] * 4)
    return f"xp.{name}({x}, axis={axis}, keepdims={s.chance(0.6)})"


def search(s: Scope, x: str) -> str:
    """At most one element decides, so a search that stops too soon is wrong."""
    size = s.tensors[x].size
    places = f"xp.reshape(xp.arange({x}.size, dtype=xp.int32), {x}.shape)"
    found = f"({places} == {s.pick(0, size - 1, s.rng.randrange(size))}) & ({x} != 1)"
    axis = s.pick(None, None, s.axes(x))
    return str(s.pick(f"xp.any({found}, axis={axis})", f"xp.all(~({found}), axis={axis})"))


def normalise(s: Scope, x: str) -> str:
    row = f"axis={s.pick(-1, s.axis(x), s.axes(x))}, keepdims=True"
    shifted = f"({x} - xp.max({x}, {row}))"
    if s.differentiated:
        return f"xp.exp{shifted} / xp.sum(xp.exp{shifted}, {row})"
    return f"{shifted} + xp.{s.pick('sum', 'sum', 'min')}({shifted}, {row})"


def contract(s: Scope, x: str) -> str:
    """Every row with each of a few, summed over the last axis."""
    rows = f"xp.reshape({x}, (-1, {x}.shape[-1]))"
    return f"xp.sum({rows}[:, None] {s.pick('*', '-')} {rows}[:{s.pick(2, 5, 40)}], axis=-1)"


def multiply_matrices(s: Scope, x: str) -> str:
    """A library's call, between generated kernels."""
    rows = f"xp.reshape({x}, (-1, {x}.shape[-1]))[:{s.pick(1, 5, 40)}]"
    return f"xp.matmul({x}, xp.permute_dims({rows}, (1, 0)))"


def sort(s: Scope, x: str) -> str:
    return f"xp.sort({x}, axis={s.axis(x)})"


def scan(s: Scope, x: str) -> str:
    shape = s.tensors[x].shape
    axis = s.pick(s.axis(x), shape.index(max(shape)))
    return f"xp.cumulative_sum({x}, axis={axis})"


def concat(s: Scope, x: str) -> str:
    axis = s.axis(x)
    part = f"{x}[{':, ' * axis}{s.slice(s.tensors[x].shape[axis])}]"
    other = s.pick(part, f"xp.broadcast_to({s.partner(x)}, {x}.shape)")
    parts = ", ".join(s.rng.sample([x, other], 2))
    return f"xp.concat([{parts}]{s.pick('', '', ' * 2', ' * 5')}, axis={axis})"


def pad(s: Scope, x: str) -> str:
    widths = tuple((s.pick(0, 0, 1, 3), s.pick(0, 0, 2)) for _ in s.tensors[x].shape)
    return f"xp.pad({x}, {widths}, mode={s.pick('constant', 'constant', 'edge', 'wrap')!r})"


def triangle(s: Scope, x: str) -> str:
    matrices = x if s.tensors[x].ndim > 1 else f"xp.broadcast_to({x}[:40], (19, {x}[:40].size))"
    return f"xp.{s.pick('tril', 'triu')}({matrices}, k={s.pick(0, 1, -1, -5, 17)})"


def roll(s: Scope, x: str) -> str:
    return f"xp.roll({x}, {s.pick(1, -1, 5)}, axis={s.pick(None, s.axis(x), s.axis(x))})"


def gather(s: Scope, x: str) -> str:
    return f"{x}[{s.array_key(x)}]"


def gather_along(s: Scope, x: str) -> str:
    axis = s.axis(x)
    places = f"xp.asarray(indices(0, {x}.shape, {x}.shape[{axis}]))"
    if not s.differentiated:
        places = f"({places} + xp.astype({s.partner(x)}, xp.int32)) % {x}.shape[{axis}]"
    return f"xp.take_along_axis({x}, {places}, axis={axis})"


def scatter(s: Scope, x: str) -> str:
    key = s.array_key(x)
    values = s.partner(x, s.selected_shape(x, key), cast=True)
    reduce = "add" if s.differentiated else s.pick("add", "add", "max", "min")
    return f"xp.index_put({x}, np.s_[{key}], {values}, reduce={reduce!r})"


# Statements.


def write(s: Scope, x: str) -> str:
    key = s.pick(s.basic_key, s.basic_key, s.array_key)(x)
    value = s.operand(x, s.selected_shape(x, key), cast=True)
    return f"{x}[{key}] {s.pick('=', '=', '=', '+=', '*=')} {value}"


def write_through(s: Scope, x: str) -> str:
    view = s.pick(permute, flip, reshape, subscript)(s, x)
    return f"{view}[{s.slice(3)}] {s.pick('=', '+=')} {s.number()}"


def write_masked(s: Scope, x: str) -> str:
    return f"{x}[{s.condition(x)}] = {s.number()}"


def shift(s: Scope, x: str) -> str:
    """A write that overlaps what it reads."""
    before = ":, " * s.axis(x)
    to, source = s.pick(("1:", ":-1"), (":-1", "1:"), (":", "::-1"))
    return f"{x}[{before}{to}] {s.pick('=', '+=')} {x}[{before}{source}]"


def update(s: Scope, x: str) -> str:
    return f"{x} {s.pick('+=', '-=', '*=')} {s.operand(x, cast=True)}"


def replace(s: Scope, x: str) -> str:
    """Once the old value has lost its name, its memory is free for the new one."""
    expression = s.pick(arithmetic, where, normalise, scan, roll)(s, x)
    alone = s.pick("", f"{x} = {x}.copy(); ")
    return f"{alone}xp.evaluate({x}); {x} = {expression}; xp.evaluate({x})"


def repeat(s: Scope, x: str) -> str:
    """More pending work than a backend will hold."""
    y = s.partner(x, cast=True)
    count = 9 if s.tensors[x].size > 2000 or s.differentiated else s.pick(9, 30, 140)
    return f"for _ in range({count}): {x} = {s.pick(y, f'{x}[:1]')} - {s.pick(x, f'{x}[::-1]')} + 1"


def evaluate(s: Scope, x: str) -> str:
    names = s.rng.sample(list(s.tensors), s.rng.randint(1, min(4, len(s.tensors))))
    return f"xp.evaluate({', '.join(names)})"


def read(s: Scope, x: str) -> str:
    return f"read({x})"


STATEMENTS: dict[Step, float] = {
    write: 3, write_through: 1.5, write_masked: 1, shift: 1, update: 2, replace: 1.5, repeat: 0.5,
    evaluate: 1, read: 1,
}  # fmt: skip
_EVERYWHERE: dict[Step, float] = {
    **STATEMENTS,
    create: 1, subscript: 3, permute: 3, flip: 1, reshape: 3, broadcast: 1, arithmetic: 5, where: 2,
    reduce: 4, normalise: 2, contract: 1, scan: 2, concat: 2, roll: 1, gather: 2, gather_along: 1,
    scatter: 1, multiply_matrices: 1, pad: 1, triangle: 1, cross: 2,
}  # fmt: skip
EXACT_STEPS = {**_EVERYWHERE, cast: 3, exact_function: 2, compare: 1, search: 1.5, sort: 0.5}
SMOOTH_STEPS = {**_EVERYWHERE, smooth_function: 2}
