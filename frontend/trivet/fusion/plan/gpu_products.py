"""Products with a matrix on a GPU, whose library can add a bias, and needs rows of 16 bytes."""

from __future__ import annotations

import copy
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Protocol

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import FREE, Node, Register, settle, view_chain
from trivet.fusion.plan.lowering import LARGE_INPUT
from trivet.fusion.plan.products import (
    as_reduction,
    as_rows,
    is_one_product,
    summed_product,
    transposed,
    with_bias,
)
from trivet.fusion.plan.subscripts import Picks, Run, around, picked
from trivet.fusion.record.tape import VIEWS, Entry
from trivet.types.dtypes import DType
from trivet.types.layout import Layout, Shape, is_same_layout, row_major

_ALIGNED, _PADDED = 8, 16  # the library needs a multiple of the first, and kernels like the second
_LEAST_WITH_BIAS = 1 << 16  # elements of a product; a pass over fewer costs next to nothing
_FEW_ROWS = 4  # with more, arithmetic falls behind memory, but for the library's tensor cores
_QUICK_MATRIX = 1 << 22  # elements, which are read in the time of a few launches

PaddingTest = Callable[[Sequence[int], bool], bool]


class Scheduler(Protocol):
    """What these products need of the plan that they are part of."""

    def call(
        self, picked: int, name: str, types: Sequence[tuple[Shape, DType]], *args: Any
    ) -> Node: ...

    def evaluate(self, targets: Sequence[Node]) -> None: ...

    def fill(self, whole: Node, pieces: Iterable[tuple[Picks, Node]]) -> Node: ...


class GpuProducts:
    def __init__(self, plan: Scheduler, gains_by_padding: PaddingTest) -> None:
        self._plan, self._gains_by_padding = plan, gains_by_padding
        self._added_to: set[int] = set()
        self.padded: dict[Register, tuple[Layout, Node]] = {}
        """The layout of a value in each of these, and that value with zeros. A write ends that."""

    def look_ahead(
        self, entries: Sequence[Entry], live: Sequence[Entry], breaks: Collection[int]
    ) -> None:
        """Find the products whose only use is a sum that comes next, before any of `breaks`."""
        uses = Counter([*live, *[operand for entry in entries for operand in entry.operands]])
        work = [entry for entry in entries if entry.name != "input" and entry.name not in VIEWS]
        self._added_to = {
            entry.slot
            for entry, after in itertools.pairwise(work)
            if (entry.name, after.name, uses[entry]) == ("matmul", "add", 1)
            and entry in after.operands
            and not any(slot in breaks for slot in range(entry.slot, after.slot))
        }

    def matmul(self, a: Node, b: Node, slot: int) -> Node | None:
        """Rows of floats times a matrix, or None. It may be a stand-in, which `add` replaces."""
        if not a.dtype.is_float or len(b.shape) != 2 or (a.shape[2:] and not is_one_product(a, b)):
            return None
        shape = (*a.shape[:-1], b.shape[1])
        if slot in self._added_to and math.prod(shape) >= _LEAST_WITH_BIAS:
            return Node("awaiting bias", shape, a.dtype, (a, b))
        return self.affine(a, b, None)

    def add(self, a: Node, b: Node) -> Node:
        for own, other in ((a, b), (b, a)):
            if own.op == "awaiting bias":
                row = own.shape[-1:]
                is_bias = other.shape == (1,) * (len(other.shape) - 1) + row
                if is_bias and len(other.shape) <= len(own.shape):
                    return self.affine(own.inputs[0], own.inputs[1], graph.reshape(other, row))
                product = self.affine(own.inputs[0], own.inputs[1], None)
                return graph.elementwise("add", product, other)
        return graph.elementwise("add", a, b)

    def affine(self, x: Node, matrix: Node, bias: Node | None) -> Node:
        """`x @ matrix + bias`, rounded once."""
        rows = as_rows(x)
        result = as_reduction(rows, matrix, self._plan.evaluate)
        if (
            not result
            and rows.shape[0] <= _FEW_ROWS
            and LARGE_INPUT <= matrix.size <= _QUICK_MATRIX
        ):
            result = summed_product(rows, matrix)
        result = with_bias(result, bias) if result else self._by_library(rows, matrix, bias)
        result = graph.cast(result, x.dtype)
        shape = (*x.shape[:-1], matrix.shape[1])
        return result if shape == result.shape else graph.reshape(result, shape)

    def _by_library(self, a: Node, b: Node, bias: Node | None) -> Node:
        """Zeros along the inner axis add nothing, and the other padding is cut off again."""
        sides = rows, inner, columns = *a.shape, b.shape[1]
        if a.dtype.is_half and self._gains_by_padding(sides, _is_transposed(a)):
            rows = _rounded(rows) if _is_transposed(a) else rows
            inner, columns = _rounded(inner), _rounded(columns)
            a, b = self._pad(a, (rows, inner)), self._pad(b, (inner, columns))
            bias = bias and self._pad(bias, (columns,))
        types = [((rows, columns), a.dtype)]
        if bias is None:
            whole = self._plan.call(0, "matmul", types, a, b)
        else:
            whole = self._plan.call(0, "linear", types, a, transposed(b), bias)
        return graph.sliced(whole, _corner(sides[::2]))

    def _pad(self, x: Node, shape: Shape) -> Node:
        """A pending value is stored in the padded memory, and so is never copied there."""
        if x.shape == shape:
            return x
        if _is_transposed(x):
            return transposed(self._pad(transposed(x), shape[::-1]))
        layout, corner = row_major(shape), _corner(x.shape)
        window = picked(layout, corner)
        known = self.padded.get(x.register) if settle(x) else None
        if known and is_same_layout(x.layout, known[0]) and shape == known[1].shape:
            return known[1]
        register = Register(math.prod(shape), x.dtype)
        value = x
        if heir := _stored_as(x, window):
            value = graph.reshape(copy.copy(heir[0]), x.shape)
            heir[0].store(register, heir[1], -1)
        zeros = [
            (each, graph.constant(0.0, x.dtype, picked(layout, each).shape))
            for each in [(*own, *_corner(shape)[len(own) :]) for own in around(corner, shape)]
        ]
        whole = self._plan.fill(graph.stored(register, layout, -1), [(corner, value), *zeros])
        if heir:
            heir[0].block = whole.block
        if settle(x):
            self.padded[x.register] = x.layout, whole
        return whole


def _stored_as(x: Node, layout: Layout) -> tuple[Node, Layout] | None:
    """The pending value that `x` is or reshapes, and its layout if `x` has this one."""
    *views, source = view_chain(x)
    if source.op in FREE or source.op == "copy" or any(view.op != "reshape" for view in views):
        return None
    own = layout.reshaped(source.shape)
    return own and (source, own)


def _rounded(size: int) -> int:
    return size + -size % _PADDED if size % _ALIGNED else size


def _corner(shape: Shape) -> Picks:
    return tuple([Run(0, 1, size) for size in shape])


def _is_transposed(x: Node) -> bool:
    if len(x.shape) != 2:
        return False
    return x.layout.strides[0] < x.layout.strides[1] if settle(x) else x.detail == (1, 0)
