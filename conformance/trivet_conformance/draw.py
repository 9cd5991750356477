"""The source of a sampler's choices."""

from __future__ import annotations

import functools
import itertools
import random
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from trivet_conformance.inputs import LAYOUTS, Input
from trivet_conformance.oracle import INT64, INTEGERS, Array, DType, Shape, integer_limits, narrowed
from trivet_conformance.values import VALUES

T = TypeVar("T")

SHAPES: dict[str, tuple[Shape, ...]] = {
    "0d": ((),),
    "empty": ((0,), (3, 0), (0, 3), (2, 0, 3)),
    "one": ((1,), (1, 1), (1, 1, 1)),
    "odd": ((13,), (5, 7), (7, 3), (3, 1, 5), (2, 3, 5), (3, 2, 3, 2)),
    # Past one kernel block of 1024 or of 4096 elements, and ending in a partial one.
    "block": ((1031,), (4099,), (37, 29), (3, 1367), (1367, 3), (5, 13, 67)),
    # Where a library turns to vector instructions, blocks or threads.
    "long": ((10_007,), (5_003, 2), (2, 5_003)),
    # Enough for a reduction to be split among several programs.
    "large": ((300_007,), (100_003, 3), (3, 100_003)),
}
# Those of the quick run, since some libraries compile each operation anew for each shape.
_FEW_SHAPES: dict[str, tuple[Shape, ...]] = {
    "empty": ((3, 0), (0, 3)),
    "one": ((1,), (1, 1)),
    "odd": ((13,), (5, 7), (2, 3, 5)),
    "block": ((37, 29), (3, 1367)),
}


def covering(options: Sequence[T], number: int, key: str) -> T:
    """Item `number` of endless shuffles of `options`, so that all come up before any repeats."""
    lap, place = divmod(number, len(options))
    return options[_shuffle(len(options), f"{key}/{lap}")[place]]


@functools.cache
def _shuffle(count: int, key: str) -> list[int]:
    """Seeding the generator is most of the cost of listing a suite's cases."""
    return random.Random(key).sample(range(count), count)


class Traits(NamedTuple):
    """What a case's id promises about its main input, whatever the seed."""

    dtype: DType
    shape: str
    layout: str
    values: str


class Pattern(NamedTuple):
    """Choices that cases of many functions share, so that a library meets their shapes again."""

    key: str
    number: int


class Draw:
    """The choices for case `number` of one sweep.

    With a `pattern`, only its values are its own, and its shape is one of a few.
    """

    def __init__(
        self, traits: Traits, key: str, number: int, pattern: Pattern | None = None
    ) -> None:
        self.traits = traits
        self.dtype = traits.dtype
        self.rng = np.random.default_rng([zlib.crc32(key.encode()), number])
        self._choices, self._has_few_shapes = self.rng, pattern is not None
        if pattern:
            key, number = pattern
            self._choices = np.random.default_rng([zlib.crc32(key.encode()), number])
        self._keys = (f"{key}/{count}" for count in itertools.count())
        self._number = number

    def pick(self, *options: T) -> T:
        """One option. Successive cases of the sweep go through all of them."""
        return covering(options, self._number, next(self._keys))

    def integer(self, least: int, greatest: int) -> int:
        return int(self._choices.integers(least, greatest, endpoint=True))

    def shape(self, least_ndim: int = 0) -> Shape:
        shapes = SHAPES[self.traits.shape]
        if self.traits.layout == "permuted":
            least_ndim = max(least_ndim, min(2, max(map(len, shapes))))  # a vector has one order
        fitting = [shape for shape in shapes if len(shape) >= least_ndim]
        if self._has_few_shapes:
            few = _FEW_SHAPES.get(self.traits.shape, shapes)
            fitting = [shape for shape in fitting if shape in few] or fitting[:1]
        return self.pick(*fitting) if fitting else (1,) * least_ndim

    def broadcastable(self, shape: Shape) -> Shape:
        """A shape that broadcasts to `shape`."""
        return self.pick(shape, shape, shape[1:], (*shape[:-1], 1)[: len(shape)], ())

    def axis(self, ndim: int) -> int:
        return int(self.pick(*range(-ndim, ndim)))

    def axes(self, ndim: int) -> int | tuple[int, ...] | None:
        """None, one axis, or several in any order."""
        count = self.integer(0, ndim)
        several = tuple(a - self.pick(0, ndim) for a in self.permutation(ndim)[:count])
        return self.pick(None, several, *([self.axis(ndim), 0, -1] if ndim else []))

    def permutation(self, size: int) -> tuple[int, ...]:
        return tuple(self._choices.permutation(size).tolist())

    def array(self, shape: Shape, dtype: DType | None = None) -> Array:
        values = VALUES[self.traits.values]
        return np.asarray(values(self.rng, shape, self.dtype if dtype is None else dtype))

    def main(self, values: Array) -> Input:
        """A tensor in the case's own layout."""
        return Input(values, self.traits.layout)

    def other(self, values: Array) -> Input:
        """A tensor in any layout."""
        return Input(values, self.pick(*LAYOUTS))

    def tensor(self, least_ndim: int = 0) -> Input:
        """The main input."""
        return self.main(self.array(self.shape(least_ndim)))

    def positions(self, shape: Shape, size: int) -> Array:
        """Valid indices into an axis of `size`, in any integer dtype, and negative if it can."""
        dtype = narrowed(self.pick(INT64, *INTEGERS))
        least, greatest = integer_limits(dtype)
        bounds = max(least, -size), max(min(greatest, size - 1), 0)
        return self.rng.integers(*bounds, shape, endpoint=True).astype(dtype)

    def indices(self, shape: Shape, size: int) -> Any:
        """`positions` as a tensor, a NumPy array or lists."""
        positions = self.positions(shape, size)
        as_lists = positions.tolist() if positions.size else positions
        return self.pick(self.other(positions), Input(positions), positions, as_lists)
