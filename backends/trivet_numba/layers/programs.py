"""Descriptions of products and attention as compiled programs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

from trivet.backend import DType
from trivet.fusion import (
    RIGHT,
    Attention,
    AttentionSpace,
    Launch,
    LayerProgram,
    Product,
    ProductSpace,
)
from trivet_numba import threads
from trivet_numba.compiler import Definition, address_of
from trivet_numba.lanes import held_as, packing
from trivet_numba.launching import Code
from trivet_numba.layers import attention
from trivet_numba.layers.arguments import Layout, flattened
from trivet_numba.layers.blocking import (
    LONGEST_BLOCK,
    Tasks,
    Tile,
    fitted,
    has_few_rows,
    tasks_for,
    tasks_of_dots,
    tasks_of_scaled_rows,
    tile_for,
    tile_of_dots,
    tile_of_scaled_rows,
)
from trivet_numba.layers.dots import dots
from trivet_numba.layers.product import product
from trivet_numba.layers.scaled_rows import scaled_rows
from trivet_numba.render import elementwise

_PROGRAMS_KEPT = 256
_TASKS: dict[Definition, Callable[[ProductSpace, DType, Tile, int], Tasks]] = {
    product: tasks_for,
    dots: tasks_of_dots,
    scaled_rows: tasks_of_scaled_rows,
}


class NumbaLayers:
    longest_block = LONGEST_BLOCK
    most_features = 256

    def product(self, form: Product, space: ProductSpace) -> LayerProgram:
        steps = [0 if step == 0 else 1 if step == 1 else None for step in space.columns.steps]
        kernel, tile = _kernel_for(form, space)
        layout = Layout(tuple(map(len, space[:3])), len(space.bounds), tuple(steps), tile)
        return _ProductProgram(form, layout, kernel)

    def attention(self, form: Attention, space: AttentionSpace) -> LayerProgram:
        dtype = held_as(form.dtype)
        tiles = [
            tile_for(dtype, columns)
            for columns in (space.group * space.queries, min(space.features, space.outputs))
        ]
        tile, feature_tile = [Tile(1 << rows.bit_length() - 1, width) for rows, width in tiles]
        unit = feature_tile.columns
        features, outputs = [int(-(-n // unit)) * unit for n in (space.features, space.outputs)]
        is_shared = tuple([
            (space.group == 1 or by_head == 0) and (space.queries == 1 or by_query == 0)
            for _, by_head, by_query, _ in space.strides[3 : 3 + form.has_bias + form.has_mask]
        ])  # fmt: skip
        layout = attention.Layout(features, outputs, is_shared, tile, feature_tile)
        return _AttentionProgram(form, layout, len(space.strides))


def _kernel_for(form: Product, space: ProductSpace) -> tuple[Definition, Tile]:
    if has_few_rows(space):
        if space.depth[0].steps[:2] == (1, 1):
            return dots, tile_of_dots(space)
        if space.columns.steps[RIGHT] == 1:
            return scaled_rows, tile_of_scaled_rows(space, form.dtype)
    tile = tile_for(form.dtype, space.columns.extent)
    if form.is_left_transposed and space.rows[1:]:
        tile = fitted(tile, space.rows[-1].extent)
    return product, tile


@functools.lru_cache(_PROGRAMS_KEPT)
class _ProductProgram:
    def __init__(self, form: Product, layout: Layout, kernel: Definition) -> None:
        self._dtype, self._tile, self._tasks = form.dtype, layout.tile, _TASKS[kernel]
        self.source = _epilogue_source(form)
        options = form._replace(name=""), layout, self.source
        arrays = len(layout.column_steps)
        self._code = Code(
            (kernel, options),
            lambda: address_of(kernel, *options),
            arrays - layout.bounds + 1,
            "".join([packing(dtype) for op, dtype, *_ in form.epilogue if op == "scalar"]),
            (sum(layout.ranks) + 1) * (arrays + 1) + 2 * layout.bounds + 3,
        )

    def bind(self, space: ProductSpace) -> Launch:
        tasks = self._tasks(space, self._dtype, self._tile, threads.team().size)
        sizes = *flattened(space), tasks.rows, tasks.columns
        return self._code.bind(tasks.number, tasks.in_a_claim, 1, sizes)


@functools.lru_cache(_PROGRAMS_KEPT)
class _AttentionProgram:
    def __init__(self, form: Attention, layout: attention.Layout, buffers: int) -> None:
        self._width, self._is_backward = layout.tile.columns, form.is_backward
        self.source = f"# {form}\n# {layout}\n"
        sizes = len(AttentionSpace._fields) - 1 + 4 * buffers
        self._code = Code(
            self.source, lambda: address_of(attention.attention, form, layout), buffers, "d", sizes
        )

    def bind(self, space: AttentionSpace) -> Launch:
        blocks = 1 if self._is_backward else -(-space.group * space.queries // self._width)
        sizes = *space[:-1], *itertools.chain(*space.strides)
        return self._code.bind(space.batch * space.heads * blocks, 1, 1, sizes)


def _epilogue_source(form: Product) -> str:
    names, lines = ["product"], ["def epilogue(product, operands, values):"]
    for position, (op, dtype, args, number, _) in enumerate(form.epilogue[1:], 1):
        if op in ("load", "scalar"):
            names.append(f"{'operands' if op == 'load' else 'values'}[{number}]")
        else:
            names.append(f"{op.removeprefix('bitwise_')}_{position}")
            lines.append(f"{names[-1]} = {elementwise(op, dtype, [names[arg] for arg in args])}")
    return "\n    ".join([*lines, f"return {names[-1]}\n"])
