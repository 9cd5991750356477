"""What the kernels of products are given, and how they finish a result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import trivet as tv
from trivet.fusion import LEFT, RESULT, Axis, Bound, Product, ProductSpace
from trivet_numba.compiler import defined
from trivet_numba.lanes import Arguments, Buffer, Value, minimum
from trivet_numba.lanes.tiles import word
from trivet_numba.layers.blocking import Tile


class Layout(NamedTuple):
    """What the code may take for granted about a space."""

    ranks: tuple[int, ...]
    """The number of axes in the batch, the rows and the depth."""
    bounds: int
    column_steps: tuple[int | None, ...]
    """Those that are 0 or 1."""
    tile: Tile


def flattened(space: ProductSpace) -> list[int]:
    axes = *space.batch, *space.rows, *space.depth, space.columns
    numbers = [number for extent, steps in axes for number in (extent, *steps)]
    return [*numbers, *[number for bound in space.bounds for number in bound], space.block]


def _read_space(size: Callable[[], Value], layout: Layout) -> ProductSpace:
    """The inverse of `flattened`."""

    def axis() -> Axis:
        return Axis(size(), tuple([size() for _ in layout.column_steps]))

    batch, rows, depth = [tuple([axis() for _ in range(rank)]) for rank in layout.ranks]
    extent, steps = axis()
    known = [step if given is None else given for step, given in zip(steps, layout.column_steps)]
    bounds = tuple([Bound(size(), size()) for _ in range(layout.bounds)])
    return ProductSpace(batch, rows, depth, Axis(extent, tuple(known)), bounds, size())


class ProductArguments:
    def __init__(
        self, form: Product, layout: Layout, epilogue: str, words: Sequence[Value]
    ) -> None:
        addresses, scalars, sizes = map(Arguments, words[:3])
        size = functools.partial(sizes.number, tv.int64)
        self.space, self.height, self.width = _read_space(size, layout), size(), size()
        """A task has so many rows and columns."""
        loaded = [dtype for op, dtype, *_ in form.epilogue if op == "load"]
        dtypes = form.dtype, form.right_dtype, form.epilogue[-1].dtype, *loaded, form.dtype
        *self.buffers, self.partial_sums = map(addresses.buffer, dtypes)
        self._values = [scalars.number(dtype) for op, dtype, *_ in form.epilogue if op == "scalar"]
        self._epilogue = defined(epilogue)

    def left_rows(self, height: int) -> list[Buffer]:
        """The rows of a left matrix that fits one tile. Its last row fills the rest of the tile."""
        (rows,) = self.space.rows
        return [
            self.buffers[LEFT].after(minimum(word(row), rows.extent - 1) * rows.steps[LEFT])
            for row in range(height)
        ]

    def store(self, totals: Value, columns: Value, row_start: Callable[[int], Value]) -> None:
        """Put these sums through the epilogue. `row_start` gives their row's offset in an array."""

        def offset(array: int) -> Value:
            step = self.space.columns.steps[array]
            is_shared = isinstance(step, int) and not step
            return row_start(array) if is_shared else columns * step + row_start(array)

        operands = [
            self.buffers[at].load(offset(at)) for at in range(RESULT + 1, len(self.buffers))
        ]
        self.buffers[RESULT].store(offset(RESULT), self._epilogue(totals, operands, self._values))
