"""Goes through a tape in order, and turns it into launches and library calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from trivet.core.primitives import Checks, Reduce
from trivet.fusion.layers import Layers
from trivet.fusion.plan import graph
from trivet.fusion.plan.compaction import Compactions
from trivet.fusion.plan.events import Block, KernelLaunch, LibraryCall
from trivet.fusion.plan.gpu_products import GpuProducts, PaddingTest
from trivet.fusion.plan.graph import FREE, VIEWS, Node, Register, postorder, settle, sources_of
from trivet.fusion.plan.keeping import SMALL, Keeper
from trivet.fusion.plan.layers import attention, convolution, normalization
from trivet.fusion.plan.layers import dense as matrices
from trivet.fusion.plan.layers.launches import Launches
from trivet.fusion.plan.opening import Opener
from trivet.fusion.plan.overlap import MOVING, is_same_place, to_store_first
from trivet.fusion.plan.planner import Planner, Step
from trivet.fusion.plan.products import as_reduction, as_rows, is_one_product, transposed, with_bias
from trivet.fusion.plan.scatter import Places, scatter
from trivet.fusion.plan.sorted_scatter import Sequel
from trivet.fusion.plan.subscripts import Picks, Run, around, is_box, picks_of
from trivet.fusion.plan.symbols import pinned
from trivet.fusion.record.tape import Cell, Column, Entry
from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.layout import (
    Axes,
    Layout,
    Shape,
    common_shape,
    dense,
    order_of,
    row_major,
    without,
)

Orders = Mapping[tuple[int, int], Axes]
"""By slot and number, the axes of a library's result from slowest to fastest, if not in order."""

_MOST_INLINE_PARTS = 8
_FUSED_OPERATIONS = 24  # the steps of a loop share a kernel until they have so many
# A view of at least this share of a pending value has all of that value stored, for other views.
_LEAST_SHARE = 1, 4
# The share must be greater if the value is larger than its inputs, since storing it costs memory.
_LEAST_SHARE_OF_EXPANSION = 7, 8
_MOST_OF = 3, 4
_CHEAP = 8  # elementwise operations
_LAYERS: dict[str, Callable[..., Any]] = {
    "conv2d": convolution.convolution,
    "conv3d": convolution.convolution,
    "conv_transpose": convolution.transposed_convolution,
    "filters_cotangent": convolution.filters_cotangent,
    "group_norm": normalization.group_norm,
    "group_norm_backward": normalization.group_norm_backward,
    "attention": attention.attention,
    "attention_backward": attention.attention_backward,
}


class Traits(NamedTuple):
    """See `FusingBackend`."""

    fuses_vector_products: bool
    launch_cost: int
    layers: Layers | None
    gpu_padding: PaddingTest | None


class Schedule:
    """An entry that launches work has a method here. Any other is left to the `Opener`."""

    def __init__(self, planner: Planner, opener: Opener, traits: Traits, orders: Orders) -> None:
        self._planner, self._opener, self._orders = planner, opener, orders
        self._fuses_vector_products, self._launch_cost, layers, padding = traits
        self._gpu = GpuProducts(self, padding) if padding else None
        self._layers = layers and Launches(self, opener, layers)
        self.dtypes, self.atomic_dtypes = opener.dtypes, planner.generator.atomic_dtypes
        self.blocks: list[Block] = []
        self.inputs: list[Register] = []
        """One for each of `Tape.memories`."""
        self.empties: list[Register] = []
        self._checks: list[Node] = []
        self._compactions = Compactions(self, dtypes.default_int(opener.dtypes))
        self.compact, self.expand = self._compactions.compact, self._compactions.expand
        self._slot = -1
        self._results: list[Node] = []
        self._taken: list[Node] = []

    def run(
        self,
        entries: Sequence[Entry],
        steps: Mapping[int, int],
        arguments: Sequence[Any],
        live: Sequence[Entry],
        targets: Sequence[Entry],
        is_cut: bool,
    ) -> None:
        """`steps` has the last slot of each step of a loop, and its number of operations."""
        self.keeper = keeper = Keeper(entries, set(live), self._planner)
        if self._gpu:
            self._gpu.look_ahead(entries, live, steps)
        step_ends, unstored = sorted(steps, reverse=True), 0

        def resolved(arg: Any) -> Any:
            if type(arg) is Cell and arg.column is Column.ARGUMENTS:
                return arguments[arg.row]
            if type(arg) is list:
                return list(map(resolved, arg))
            return keeper.nodes[arg] if type(arg) is Entry else arg

        for entry in entries:
            keeper.now = self._slot = entry.slot
            while step_ends and step_ends[-1] < entry.slot:
                unstored += steps[step_ends.pop()]
                carried, is_viewed = keeper.carried()
                if is_viewed or unstored >= _FUSED_OPERATIONS:
                    self.evaluate(carried)
                    unstored = 0
            keeper.add(entry, node := self._open(entry.name, list(map(resolved, entry.args))))
            if self._layers:
                self._layers.follow(entry, node, keeper.has_one_use(entry))
        keeper.now = self._slot + 1
        self.evaluate([keeper.nodes[entry] for entry in targets] + keeper.at_end(is_cut))
        self.evaluate([node for node in self._checks if node.op == "check" and node.detail[1]])

    def _open(self, name: str, args: list[Any]) -> Node:
        if name in ("getitem", "reshape") and 0 in args[-1]:
            return self._empty(args[-1], args[0].dtype)
        made: Node = (getattr(self, name, None) or getattr(self._opener, name))(*args)
        return self._empty(made.shape, made.dtype) if 0 in made.shape else made

    def _empty(self, shape: Shape, dtype: DType) -> Node:
        self.empties.append(Register(0, dtype))
        return graph.stored(self.empties[-1], row_major(shape), -1)

    # Launching

    def evaluate(self, targets: Sequence[Node]) -> None:
        """Store each target."""
        if not all(map(settle, targets)):
            self._launch_products()
        if not (targets := [node for node in targets if not settle(node)]):
            return
        self._compactions.find_positions(targets)
        sources = [_whole_source(node) for node in targets]
        kept = [node for node in self.keeper.beside(sources) if not settle(node)]
        self._launch([*sources, *map(_whole_source, kept)])
        for node in (*targets, *kept):
            if not settle(node):
                self._launch([node])

    def _launch_products(self) -> None:
        if self._layers:
            self._layers.launch_products()

    def _launch(self, targets: list[Node]) -> None:
        nodes = postorder(targets, lambda node: () if settle(node) else sources_of(node))
        steps, held = self._planner.steps(nodes, set(targets))
        for node in nodes:
            node.runs += node.op not in FREE
        slots = dict(enumerate(held))
        reports = {slot: _report(slots[slot]) for step in steps for slot in step.checks}
        self.blocks.append([self._event(step, slots, reports) for step in steps])
        for slot in reports:
            if held[slot].op == "check":  # it may be computed again, but has been reported
                held[slot].detail = held[slot].detail[0], False

    def _event(self, step: Step, slots: dict[int, Any], reports: dict[int, Any]) -> KernelLaunch:
        for slot, layout, dtype, count in step.outputs:
            node = slots.setdefault(slot, Node("stored", layout.shape, dtype, ()))
            node.store(Register(count, dtype), layout, len(self.blocks))
        buffers = [slots[slot] for slot in step.buffers]
        registers = [node.register for node in buffers]
        reusable = {
            slots[new].register: slots[old].register
            for new, old in step.reusable.items()
            if registers.count(slots[old].register) == 1 and _is_alike(slots[new], slots[old])
        }
        scalars = [slots[slot] for slot in step.scalars]
        made = [slots[slot].register for slot, *_ in step.outputs]
        return KernelLaunch(
            step, buffers, scalars, [reports[s] for s in step.checks], made, reusable
        )

    # Inputs and library calls

    def input(self, dtype: DType, memory: int, layout: Layout) -> Node:
        """A new memory has the complement of its misalignment for a number."""
        if memory < 0:
            self.inputs.append(Register(math.prod(layout.shape), dtype, ~memory))
        return graph.stored(self.inputs[max(memory, -1)], layout, -1)

    def call(
        self, picked: int, name: str, types: Sequence[tuple[Shape, DType]], *args: Any
    ) -> Node:
        """The picked one of a library call's results. An `item` gives any other."""
        if self._layers and name in _LAYERS:
            made = _LAYERS[name](self._layers, *args)
            made = made if type(made) is list else [made]
            # An `item` that was parked would make the whole call again.
            self.evaluate(made[1:] if not picked else [])
            self._results, self._taken = made, []
            return made[picked]  # type: ignore[no-any-return]
        operands = [arg for arg in args if type(arg) is Node]
        self.evaluate(operands)
        # No library needs to take a stride that runs backwards.
        copies = {x: graph.copy(x) for x in operands if min((0, *x.layout.strides)) < 0}
        self.evaluate(list(copies.values()))
        results = []
        for number, (shape, dtype) in enumerate(types):
            order = self._orders.get((self._slot, number), ())
            order = order if len(order) == len(shape) else tuple(range(len(shape)))
            layout = dense(shape, order)
            results.append(
                graph.stored(Register(math.prod(shape), dtype), layout, len(self.blocks))
            )
        args = tuple([copies.get(arg, arg) if type(arg) is Node else arg for arg in args])
        # Later results, such as residuals, are taken over only if an `item` asks for them.
        self._results, self._taken = results, results[: picked + 1]
        self.blocks.append([LibraryCall(self._slot, name, list(args), self._taken)])
        return results[picked]

    def item(self, _: Node, picked: int) -> Node:
        self._taken += self._results[len(self._taken) : picked + 1]
        return self._results[picked]

    def argsort(self, x: Node, axis: int) -> Node:
        position = dtypes.default_int(self._opener.dtypes)
        return self.call(0, "argsort", [(x.shape, position)], x, axis)

    def composite(self, name: str, *args: Any) -> Node:
        if name == "linear":
            return self._linear(*args)
        if self._layers and name in _LAYERS:
            return _LAYERS[name](self._layers, *args)  # type: ignore[no-any-return]
        return self._opener.composite(name, *args)

    def _linear(self, x: Node, weight: Node, bias: Node | None) -> Node:
        if self._gpu:
            return self._gpu.affine(x, transposed(weight), bias)
        # A layer's one row goes to the kernel of products too, which the next work can join.
        product = self._product(x, transposed(weight), may_be_sum=not self._layers)
        return graph.cast(with_bias(product, bias), x.dtype)

    def matmul(self, a: Node, b: Node) -> Node:
        """Either operand may be a vector."""
        taken = self._gpu and self._gpu.matmul(a, b, self._slot)
        return taken or graph.cast(self._product(a, b), a.dtype)

    def add(self, a: Node, b: Node) -> Node:
        return self._gpu.add(a, b) if self._gpu else graph.elementwise("add", a, b)

    def _product(self, a: Node, b: Node, *, may_be_sum: bool = True) -> Node:
        """That of halves is in float32, unless a library has rounded it."""
        rows, columns = a.shape[-2:-1], b.shape[-1:] if b.shape[1:] else ()
        batch: Any = common_shape(a.shape[:-2], b.shape[:-2])
        if is_one_product(a, b):
            a = as_rows(a)
        left = a if rows else graph.reshape(a, (1, *a.shape))
        right = b if columns else graph.reshape(b, (*b.shape, 1))
        is_sum = may_be_sum and self._fuses_vector_products
        product = as_reduction(left, right, self.evaluate) if is_sum else None
        if not product and self._layers and not matrices.suits_library(self._layers, left, right):
            product = matrices.product(self._layers, left, right)
        if product is None:
            shape = (*common_shape(left.shape[:-2], right.shape[:-2]), left.shape[-2])  # type: ignore[misc]
            product = self.call(0, "matmul", [((*shape, right.shape[-1]), a.dtype)], left, right)
        shape = (*batch, *rows, *columns)
        return product if shape == product.shape else graph.reshape(product, shape)

    def reduce(self, x: Node, kind: str, axes: Axes, dtype: DType) -> Node:
        if kind == "prod" and dtype.is_complex:
            axes = tuple(map(int, axes))
            return self.call(0, "prod", [(without(x.shape, axes), dtype)], x, axes, dtype)
        if terms := self._compactions.terms(x, kind, dtype):
            x, axes = terms, tuple(range(len(terms.shape)))
        return self._opener.reduce(x, kind, axes, dtype)

    def scan(self, x: Node, kind: str, axis: int) -> Node:
        if kind == "prod" and x.dtype.is_complex:
            return self.call(0, "cumprod", [(x.shape, x.dtype)], x, axis)
        return self._opener.scan(x, kind, axis)

    def gather(self, *args: Any) -> Node:
        result = self._opener.gather(*args)
        self._checks += result.inputs[1:]
        return result

    def checked(self, verdict: Any, name: str, *args: Any) -> Node:
        """A composite whose lookups all report to one verdict."""
        result = self._opener.composite(name, *map(pinned, args))
        operands = [arg for arg in args if type(arg) is Node]
        for node in postorder([result], lambda each: () if each in operands else each.inputs):
            if node.op == "check" and node not in operands:
                node.detail, node.verdict = (node.detail[0], True), verdict
                self._checks.append(node)
        return result

    def concat(self, parts: Sequence[Node], axis: int) -> Node:
        joined = self._opener.concat(parts, axis)
        if len(parts) <= _MOST_INLINE_PARTS:
            return joined
        # One kernel, launched for each part, serves any number of them.
        axis, pieces, start = joined.detail, [], 0
        before = [Run(0, 1, size) for size in joined.shape[:axis]]
        for part in parts:
            pieces.append(((*before, Run(start, 1, part.shape[axis])), part))
            start += part.shape[axis]
        return self._assembled(row_major(joined.shape), joined.dtype, pieces)

    def _assembled(
        self, layout: Layout, dtype: DType, pieces: Iterable[tuple[Picks, Node]]
    ) -> Node:
        """A new value, each of whose pieces a launch of its own writes."""
        return self.fill(graph.stored(Register(math.prod(layout.shape), dtype), layout, -1), pieces)

    def fill(self, whole: Node, pieces: Iterable[tuple[Picks, Node]]) -> Node:
        """The same, in a register that nothing has allocated yet."""
        register, first = whole.register, None
        for picks, piece in pieces:
            whole = self.put(graph.put(graph.sliced(whole, picks), piece), whole, is_last=False)
            first = first or self.blocks[whole.block][-1]
        first.made.append(register)  # type: ignore[union-attr]
        return whole

    # Writes

    def write(self, x: Node, value: Node, path: Sequence[tuple[Any, Shape]]) -> Node:
        """`path` has the keys that lead to the part, each with the shape of what it gives."""

        def window_of(whole: Node) -> Node:
            for key, shape in path:
                whole = graph.subscripted(whole, key, shape)
            return whole

        self._launch_products()
        settle(value)
        if len(path) == 1 and (rebuilt := self._rebuilt(x, value, *path[0])):
            return rebuilt
        self.evaluate([x])
        if is_same_place(value, window_of(x)):
            return graph.stored(x.register, x.layout, max(x.block, value.block))
        x = self.writable(x, window_of(x))
        window = window_of(x)
        value = value if value.shape == window.shape else graph.broadcast(value, window.shape)
        return self.put(graph.put(window, value), x)

    def _rebuilt(self, x: Node, value: Node, key: Any, shape: Shape) -> Node | None:
        """A write to most of `x` as a new value with the old one's rim, if that saves a pass.

        It does if `x` is yet to be computed, or if the value would have to be put aside first.
        """
        size, picks = math.prod(shape), picks_of(x.shape, key, shape)
        is_most = _MOST_OF[1] * size >= _MOST_OF[0] * x.size and len(shape) == len(x.shape)
        if not is_most or size < 2 * len(shape) * self._launch_cost or not is_box(picks):
            return None
        window = graph.sliced(x, picks)
        if window.shape != shape:
            return None
        value = value if value.shape == shape else graph.broadcast(value, shape)
        if settle(x):
            put_aside = to_store_first(graph.put(window, value))
            if 2 * sum(node.size for node in put_aside) <= size:
                return None
        elif not _is_cheap(x):
            return None
        order = order_of(x.layout) if settle(x) else tuple(range(len(shape)))
        rim = [(each, graph.sliced(x, each)) for each in around(picks, x.shape)]
        return self._assembled(dense(x.shape, order), x.dtype, [(picks, value), *rim])

    def scatter(
        self,
        x: Node,
        indices: Sequence[Node],
        updates: Node,
        reduce: Reduce | None,
        checks: Checks,
        verdict: Any,
    ) -> Node:
        safe = self._opener.safe_indices(indices, checks, verdict)
        self._checks += safe
        return scatter(self, x, Places(x.shape, indices, checks, safe), updates, reduce)

    def on_copy(self, name: str, x: Node, *args: Any) -> Node:
        """A write that was parked, which must leave the old value to others."""
        return getattr(self, name)(graph.copy(x), *args)  # type: ignore[no-any-return]

    def writable(self, x: Node, window: Node | None = None) -> Node:
        self._launch_products()
        self.evaluate([x])
        # The operands of a write to a window are seen to by `put`.
        readers = self.keeper.readers(window or x, with_operands=window is None)
        if sum(node.size for node in readers) > 2 * x.size + SMALL:
            # A copy reads and writes each element, which is less work than the readers are.
            self.evaluate([x := graph.copy(x)])
        else:
            self.evaluate(readers)
        return x

    def put(
        self, write: Node, whole: Node, sequel: Sequel | None = None, *, is_last: bool = True
    ) -> Node:
        self._launch_products()
        if self._gpu:
            self._gpu.padded.pop(whole.register, None)
        self._compactions.find_positions([write])
        while len(write.inputs) == 2 and (first := to_store_first(write)):
            self._put_aside(write, first)
        self.keeper.now += is_last  # the entry's operands need not outlast its last launch
        kept = self.keeper.beside([write])
        self._launch([*map(_whole_source, kept), write, *([sequel.partner] if sequel else [])])
        if sequel:
            self._finish_write(sequel)
        written = graph.stored(whole.register, whole.layout, len(self.blocks) - 1)
        self.evaluate(kept)
        return written

    def _finish_write(self, sequel: Sequel) -> None:
        """In the block that began it, with no more to allocate, so that it is never half done."""
        self._launch([sequel.last])
        later, block = self.blocks.pop(), self.blocks[-1]
        block[-1].made.extend([sequel.scratch, *[new for event in later for new in event.made]])
        block += [event._replace(made=[]) for event in later]  # type: ignore[call-arg]

    def _put_aside(self, write: Node, first: list[Node]) -> None:
        """Give these nodes under a write memory of their own."""
        copies = {node: graph.copy(node) for node in first if node.op in FREE}
        self.evaluate([copies.get(node, node) for node in first])
        for node in postorder([write], sources_of) if copies else ():
            node.inputs = tuple([copies.get(source, source) for source in node.inputs])


def _report(check: Node) -> tuple[Any, ...]:
    return check.verdict, check.detail[0], check.inputs[0].dtype


def _is_cheap(node: Node) -> bool:
    """Whether a little elementwise work on stored values gives it."""
    work = [each.op for each in postorder([node], sources_of) if each.op not in FREE]
    return len(work) <= _CHEAP and MOVING.isdisjoint(work)


def _is_alike(new: Node, old: Node) -> bool:
    """Whether `old` fills its register just as `new` would."""
    offset = old.layout.offset
    is_as_large = old.dtype is new.dtype and old.register.count == new.register.count
    return type(offset) is int and not offset and is_as_large


def _whole_source(node: Node) -> Node:
    """What to store for a view: if it is much of a value, that value, which others share."""
    if node.op not in VIEWS or (source := graph.view_chain(node)[-1]).op == "stored":
        return node
    part, whole = _LEAST_SHARE if source.size <= source.reach else _LEAST_SHARE_OF_EXPANSION
    return source if whole * node.size >= part * source.size else node
