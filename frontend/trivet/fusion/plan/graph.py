"""The graph of work not yet done. Building a node computes nothing."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from trivet.backend.verdicts import NO_DOUBTS, Doubts, Verdict, join
from trivet.fusion.generator import Bounds, Memory
from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.errors import IndexCheck
from trivet.types.layout import (
    Axes,
    Box,
    Layout,
    Shape,
    along,
    box_along,
    common_shape,
    reorder,
    without,
)
from trivet.types.scalars import Scalar

T = TypeVar("T")

VIEWS = frozenset({"reshape", "permute", "broadcast", "slice"})
# Nodes that cost nothing to repeat in every kernel that uses them.
FREE = VIEWS | {"stored", "constant", "iota"}
COMBINERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}

_serials = itertools.count()


class Node:
    """A value: in memory if its op is `stored`, and otherwise a recipe over its inputs."""

    __slots__ = (
        "__weakref__", "address", "bounds", "depth", "detail", "doubts", "dtype", "inputs",
        "layout", "memory", "named", "op", "reach", "runs", "serial", "shape", "verdict",
    )  # fmt: skip

    layout: Layout
    memory: Memory
    address: int
    verdict: Verdict  # of a `check` that reports

    def __init__(
        self, op: str, shape: Shape, dtype: DType, inputs: tuple[Node, ...], detail: Any = None
    ) -> None:
        self.op = op
        self.shape = shape
        self.dtype = dtype
        self.inputs = inputs
        self.detail = detail
        self.named: Callable[[], object] | None = None  # a weak reference to its Lazy
        self.runs = 0  # how often it has been computed without being stored
        self.bounds: Bounds | None = None  # if its integers have been measured
        self.serial = next(_serials)  # greater than that of any node under it
        reach = depth = 0
        doubts = NO_DOUBTS
        for source in inputs:
            if source.reach > reach:
                reach = source.reach
            if source.depth > depth:
                depth = source.depth
            if (own := source.doubts) and own is not doubts:
                doubts = join(doubts, own) if doubts else own
        self.doubts: Doubts = doubts
        self.reach: int = reach  # the elements of the largest stored value under it
        self.depth: int = depth + 1  # the longest chain of work under it

    def store(self, memory: Memory, layout: Layout) -> Node:
        """Become a value in memory, and let go of the recipe."""
        self.memory, self.layout = memory, layout
        shape, strides, offset = layout
        self.address = memory.address + offset * self.dtype.itemsize
        self.reach = math.prod(itertools.compress(shape, strides))
        self.op, self.inputs, self.detail = "stored", (), None
        self.depth = self.runs = 0
        return self

    @property
    def is_whole(self) -> bool:
        """Whether a stored value is all of its memory."""
        return not self.layout.offset and self.reach * self.dtype.itemsize == self.memory.nbytes


def is_same_place(a: Node, b: Node) -> bool:
    if not (a.op == b.op == "stored" and a.address == b.address):
        return False
    steps = zip(a.shape, a.layout.strides, b.layout.strides)
    return all(size == 1 or mine == theirs for size, mine, theirs in steps)


sources_of = operator.attrgetter("inputs")


def postorder(roots: Iterable[T], sources: Callable[[T], Sequence[T]]) -> list[T]:
    """Everything under the roots, each after its sources. Graphs outgrow Python's stack."""
    order: list[T] = []
    seen = set()
    path: list[T] = []
    unvisited: list[Iterator[T]] = [iter(roots)]
    while unvisited:
        for item in unvisited[-1]:
            if item not in seen:
                seen.add(item)
                if below := sources(item):
                    path.append(item)
                    unvisited.append(iter(below))
                    break
                order.append(item)
        else:
            unvisited.pop()
            if path:
                order.append(path.pop())
    return order


def identity(kind: str, dtype: DType) -> Scalar:
    """The value that leaves a reduction as it was."""
    if kind in ("sum", "prod"):
        return (float if dtype.is_float else int)(kind == "prod")
    least, greatest = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    return greatest if kind == "min" else least


def index_dtype(size: int) -> DType:
    """The narrowest integer that counts this far, with room for a tile's overshoot."""
    return dtypes.int32 if size < 2**31 - 2**21 else dtypes.int64


def stored(memory: Memory, layout: Layout, dtype: DType) -> Node:
    return Node("stored", layout.shape, dtype, ()).store(memory, layout)


def spanning(parts: Sequence[Node]) -> Node:
    """A vector over all the memory from the first to the last element of these stored values."""
    ends = []
    for shape, strides, offset in [part.layout for part in parts]:
        extents = [(size - 1) * stride for size, stride in zip(shape, strides)]
        ends.append(offset + sum(extent for extent in extents if extent < 0))
        ends.append(offset + sum(extent for extent in extents if extent > 0))
    layout = Layout((max(ends) - min(ends) + 1,), (1,), min(ends))
    return stored(parts[0].memory, layout, parts[0].dtype)


def moved(node: Node, memory: Memory, shift: int) -> Node:
    """What stands for a stored value in a copy of its memory, where offsets differ by `shift`."""
    twin = stored(memory, node.layout._replace(offset=node.layout.offset + shift), node.dtype)
    twin.serial, twin.doubts = node.serial, node.doubts
    return twin


def constant(value: Scalar, dtype: DType, shape: Shape = ()) -> Node:
    return Node("constant", shape, dtype, (), value)


def positions(size: int, dtype: DType) -> Node:
    return Node("iota", (size,), dtype, ())


def elementwise(op: str, *operands: Node | Scalar, dtype: DType | None = None) -> Node:
    """A number takes the dtype of the last node, and so does the result unless one is given."""
    like = [operand for operand in operands if isinstance(operand, Node)][-1].dtype
    inputs = tuple([o if isinstance(o, Node) else constant(o, like) for o in operands])
    return Node(op, broadcast_shape(inputs), dtype or like, inputs)


def broadcast_shape(nodes: Sequence[Node]) -> Shape:
    shape = common_shape(*[node.shape for node in nodes])
    assert shape is not None
    return shape


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype is dtype else Node("cast", x.shape, dtype, (x,))


def bitcast(x: Node, dtype: DType) -> Node:
    return Node("bitcast", x.shape, dtype, (x,))


def copy(x: Node, *, row_major: bool = False) -> Node:
    return Node("copy", x.shape, x.dtype, (x,), row_major or None)


def reshape(x: Node, shape: Shape) -> Node:
    return settled(Node("reshape", shape, x.dtype, (x,)))


def permute(x: Node, axes: Axes) -> Node:
    return settled(Node("permute", reorder(x.shape, axes), x.dtype, (x,), axes))


def broadcast(x: Node, shape: Shape) -> Node:
    return settled(Node("broadcast", shape, x.dtype, (x,)))


def sliced(x: Node, box: Box) -> Node:
    if x.op == "stored":
        layout = x.layout.sliced(box)
        return Node("slice", layout.shape, x.dtype, (x,)).store(x.memory, layout)
    # Ranges, since slices can't be part of a cache key.
    picks = tuple([range(size)[entry] for entry, size in zip(box, x.shape)])
    shape = tuple([len(pick) for pick in picks if isinstance(pick, range)])
    return Node("slice", shape, x.dtype, (x,), picks)


def settled(view: Node) -> Node:
    """The view, made a stored value if it only changes the strides of one."""
    source = view.inputs[0]
    if source.op != "stored":
        return view
    layout: Layout | None
    if view.op == "reshape":
        layout = source.layout.reshaped(view.shape)
    elif view.op == "permute":
        layout = source.layout.permuted(view.detail)
    elif view.op == "broadcast":
        layout = source.layout.broadcast(view.shape)
    else:
        layout = source.layout.sliced(tuple(map(_as_box_entry, view.detail)))
    return view if layout is None else view.store(source.memory, layout)


def _as_box_entry(pick: int | range) -> int | slice:
    if isinstance(pick, int):
        return pick
    return slice(pick.start, pick.stop if pick.stop >= 0 else None, pick.step) if pick else slice(0)


def concat(parts: Sequence[Node], axis: int) -> Node:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return Node("concat", tuple(shape), parts[0].dtype, tuple(parts), axis)


def checked(index: Node, check: IndexCheck, verdict: Verdict | None) -> Node:
    """Indices that are safe to follow. With a verdict, the flag is true until a kernel reports."""
    node = Node("check", index.shape, index_dtype(check.size), (index,), (check, bool(verdict)))
    if verdict:
        verdict.holds += 1
        node.verdict, node.doubts = verdict, join(node.doubts, frozenset([verdict]))
    return node


def in_range(index: Node, check: IndexCheck) -> Node:
    return Node("in_range", index.shape, dtypes.bool, (index,), check.size)


def gather(x: Node, indices: Sequence[Node], axis: int = 0) -> Node:
    shape = x.shape[:axis] + broadcast_shape(indices) + x.shape[axis + len(indices) :]
    return Node("gather", shape, x.dtype, (x, *indices), axis)


def reduce(kind: str, x: Node, axes: Axes) -> Node:
    shape = without(x.shape, axes)
    if x.shape[axes[0]] == 1 and math.prod(shape) == math.prod(x.shape):
        return copy(reshape(x, shape))
    return Node("reduce", shape, x.dtype, (x,), (kind, axes))


def fix_order(reduction: Node) -> None:
    """Have every kernel combine its terms one by one, from the first. There must be few."""
    reduction.op = "fold"


def bits_of(x: Node) -> Node:
    """A float as a signed integer, for work whose result depends on the sign of a NaN."""
    return Node("bitcast", x.shape, dtypes.SIGNED[x.dtype.bits], (x,), "shows a NaN's sign")


def argmax(x: Node, axis: int) -> Node:
    size = x.shape[axis]
    at = reshape(positions(size, index_dtype(size)), along(axis, len(x.shape), size))
    shape = without(x.shape, (axis,))
    if size == 1:  # zeros, which must still derive from `x`
        return cast(reshape(elementwise("less", x, x, dtype=dtypes.bool), shape), at.dtype)
    return Node("reduce", shape, at.dtype, (x, at), ("argmax", (axis,)))


def scan(kind: str, x: Node, axis: int, *keys: Node) -> Node:
    """With `keys`, which start the scan anew where they change, the axis is at most 32 long."""
    if x.shape[axis] == 1:
        return copy(x)
    return Node("scan", x.shape, x.dtype, (x, *keys), (kind, (axis,)))


def blocked_scan(kind: str, x: Node, axis: int, block: int) -> Node:
    """A scan whose blocks run side by side, each from the total of those before it."""
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    blocks, ndim, nothing = -(-size // block), len(x.shape), identity(kind, x.dtype)
    if spare := blocks * block - size:
        x = concat([x, constant(nothing, x.dtype, (*before, spare, *after))], axis)
    x = reshape(x, (*before, blocks, block, *after))
    ends = scan(kind, reduce(kind, x, (axis + 1,)), axis)
    earlier = sliced(ends, box_along(axis, ndim, slice(blocks - 1)))
    starts = concat([constant(nothing, x.dtype, (*before, 1, *after)), earlier], axis)
    starts = reshape(starts, (*before, blocks, 1, *after))
    whole = elementwise(COMBINERS[kind], starts, scan(kind, x, axis + 1))
    whole = reshape(whole, (*before, blocks * block, *after))
    return sliced(whole, box_along(axis, ndim, slice(size)))


def put(
    target: Node,
    value: Node,
    mask: Node | None = None,
    indices: Sequence[Node] = (),
    atomic: str | None = None,
) -> Node:
    """Write `value` into stored `target` where `mask` holds, by `indices` on its leading axes.

    With `atomic`, which is `sum`, `max` or `min`, it is combined with what is there.
    """
    inputs = (target, value) if mask is None else (target, value, mask, *indices)
    return Node("put", value.shape, value.dtype, inputs, atomic)
