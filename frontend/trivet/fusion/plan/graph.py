"""The graph that a plan is made from. Its sizes may be symbols, and it holds no memory."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from trivet.fusion.plan.subscripts import Run, picked, picks_of
from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.errors import IndexCheck
from trivet.types.layout import Axes, Layout, Shape, along, common_shape, reorder, without
from trivet.types.scalars import Scalar

T = TypeVar("T")

VIEWS = frozenset({"reshape", "permute", "broadcast", "slice"})
# Nodes that cost nothing to repeat in every kernel that uses them.
FREE = VIEWS | {"stored", "constant", "iota"}
_NOT_BROADCASTING = frozenset({"reshape", "permute", "slice", "concat", "reduce"})
PARTS = ("real", "imag")
COMBINERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}

_UNCACHED = 1 << 20  # elements

_serials = itertools.count()


class Register:
    """Stands for one allocation of `count` elements while a plan is made."""

    def __init__(self, count: int, dtype: DType, misalignment: int = 0) -> None:
        self.count, self.dtype = count, dtype
        self.misalignment = misalignment
        """The remainder of its address by 16."""


class Node:
    """A value: in a register if its op is `stored`, and otherwise a recipe over its inputs."""

    __slots__ = (
        "block", "depth", "detail", "dtype", "inputs", "layout", "op", "reach", "register", "runs",
        "serial", "shape", "verdict", "width",
    )  # fmt: skip

    layout: Layout
    register: Register
    block: int  # of the plan, which stores it; -1 for an input
    verdict: Any  # where the tape has that of a `check` that reports

    def __init__(
        self, op: str, shape: Shape, dtype: DType, inputs: tuple[Node, ...], detail: Any = None
    ) -> None:
        self.op = op
        self.shape = shape
        self.dtype = dtype
        self.inputs = inputs
        self.detail = detail
        self.runs = 0  # how often it has been computed without being stored
        self.serial = next(_serials)  # greater than that of any node under it
        # The elements of the largest stored value under it, and the bytes of each.
        self.reach, self.width = largest(inputs)
        # The longest chain of work under it, as far as the last value that was broadcast.
        alike = [s.depth for s in inputs if s.shape == shape or op in _NOT_BROADCASTING]
        self.depth: int = max(alike, default=0) + (op not in FREE)

    def store(self, register: Register, layout: Layout, block: int) -> Node:
        """Become a value in memory, and let go of the recipe."""
        self.register, self.layout, self.block = register, layout, block
        self.reach = math.prod(itertools.compress(layout.shape, layout.strides))
        self.width = self.dtype.itemsize
        self.op, self.inputs, self.detail = "stored", (), None
        self.depth = self.runs = 0
        return self

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def largest(sources: Sequence[Any]) -> tuple[int, int]:
    """The greatest `reach` among them, and the greatest `width` that has it."""
    # Of equals `max` takes the first, and a test for equal sizes would be one more guard.
    widest_first = sorted(sources, key=lambda source: -source.width)
    leader = max(widest_first, key=lambda source: source.reach, default=None)
    return (leader.reach, leader.width) if leader else (0, 0)


def is_widened(x: Any) -> bool:
    """Whether it is a large float32 made from half types, which would double their memory."""
    return x.dtype is dtypes.float32 and x.width == 2 and bool(x.size >= max(x.reach, _UNCACHED))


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


def stored(register: Register, layout: Layout, block: int) -> Node:
    return Node("stored", layout.shape, register.dtype, ()).store(register, layout, block)


def constant(value: Any, dtype: DType, shape: Shape = ()) -> Node:
    """The value is a number, or the cell of the tape that has one."""
    if dtype.is_complex:
        own = dtypes.part_of(dtype)
        return make_complex(constant(value.real, own, shape), constant(value.imag, own, shape))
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
    if x.dtype is dtype:
        return x
    if not dtype.is_complex:
        return Node("cast", x.shape, dtype, (x,))
    own = dtypes.part_of(dtype)
    if x.dtype.is_complex:
        return by_parts(lambda part: cast(part, own), x)
    return make_complex(cast(x, own), constant(0.0, own))


def make_complex(real: Node, imag: Node) -> Node:
    return elementwise("make_complex", real, imag, dtype=dtypes.complex_for(real.dtype))


def complex_part(name: str, x: Node) -> Node:
    """One of `PARTS`."""
    return Node(name, x.shape, dtypes.part_of(x.dtype), (x,))


def by_parts(function: Callable[[Node], Node], x: Node) -> Node:
    """A linear function of reals, applied to a value that may be complex."""
    if not x.dtype.is_complex:
        return function(x)
    return make_complex(*[function(complex_part(name, x)) for name in PARTS])


def bitcast(x: Node, dtype: DType) -> Node:
    return Node("bitcast", x.shape, dtype, (x,))


def copy(x: Node, *, row_major: bool = False) -> Node:
    return Node("copy", x.shape, x.dtype, (x,), row_major or None)


STORED = "once"  # the detail of a `copy` that no kernel may compute again for each of its uses


def stored_once(x: Node) -> Node:
    return Node("copy", x.shape, x.dtype, (x,), STORED)


def reshape(x: Node, shape: Shape) -> Node:
    return settled(Node("reshape", shape, x.dtype, (x,)))


def permute(x: Node, axes: Axes) -> Node:
    return settled(Node("permute", reorder(x.shape, axes), x.dtype, (x,), axes))


def broadcast(x: Node, shape: Shape) -> Node:
    return settled(Node("broadcast", shape, x.dtype, (x,)))


def sliced(x: Node, picks: Sequence[int | Run]) -> Node:
    """Picks for the leading axes."""
    picks = (*picks, *[Run(0, 1, size) for size in x.shape[len(picks) :]])
    shape = tuple([pick.length for pick in picks if type(pick) is Run])
    return settled(Node("slice", shape, x.dtype, (x,), picks))


def part(x: Node, axis: int, start: int, length: int) -> Node:
    return sliced(x, [*[Run(0, 1, size) for size in x.shape[:axis]], Run(start, 1, length)])


def subscripted(x: Node, key: Any, shape: Shape) -> Node:
    """`x[key]`, for a valid basic key whose result has this shape, and is not empty."""
    view = sliced(x, picks_of(x.shape, key, shape))
    return view if len(view.shape) == len(shape) else reshape(view, shape)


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
        layout = picked(source.layout, view.detail)
    return view if layout is None else view.store(source.register, layout, source.block)


def view_chain(node: Node) -> list[Node]:
    """The node, and its sources down to the first that is not a pending view."""
    chain = [node]
    while chain[-1].op in VIEWS:
        chain.append(chain[-1].inputs[0])
    return chain


def settle(node: Node) -> bool:
    """Give strides to views whose source is now stored, and say whether the node is stored."""
    if node.op in VIEWS:
        for view in view_chain(node)[-2::-1]:
            settled(view)
    return node.op == "stored"


def concat(parts: Sequence[Node], axis: int) -> Node:
    shape = list(parts[0].shape)
    shape[axis] = sum(each.shape[axis] for each in parts)
    return Node("concat", tuple(shape), parts[0].dtype, tuple(parts), axis)


def checked(index: Node, check: IndexCheck, verdict: Any) -> Node:
    """Indices that are safe to follow. With a verdict, the flag is true until a kernel reports."""
    detail = check, verdict is not None
    node = Node("check", index.shape, index_dtype(check.size), (index,), detail)
    node.verdict = verdict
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


def fix_order(reduction: Node) -> Node:
    """Have every kernel combine its terms one by one, from the first. There must be few."""
    reduction.op = "fold"
    return reduction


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
    """`keys` are sorted and not negative, and start the scan anew where they change."""
    if x.shape[axis] == 1:
        return copy(x)
    return Node("scan", x.shape, x.dtype, (x, *keys), (kind, (axis,)))


def blocked_scan(kind: str, x: Node, axis: int, block: int) -> Node:
    """A scan whose blocks run side by side, each from the total of those before it."""
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    blocks, nothing = -(-size // block), identity(kind, x.dtype)
    if spare := blocks * block - size:
        x = concat([x, constant(nothing, x.dtype, (*before, spare, *after))], axis)
    x = reshape(x, (*before, blocks, block, *after))
    ends = scan(kind, reduce(kind, x, (axis + 1,)), axis)
    earlier = part(ends, axis, 0, blocks - 1)
    starts = concat([constant(nothing, x.dtype, (*before, 1, *after)), earlier], axis)
    starts = reshape(starts, (*before, blocks, 1, *after))
    whole = elementwise(COMBINERS[kind], starts, scan(kind, x, axis + 1))
    whole = reshape(whole, (*before, blocks * block, *after))
    return part(whole, axis, 0, size)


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
