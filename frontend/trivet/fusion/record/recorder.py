"""Keeps track of pending work, and decides when it runs and what of it is kept."""

from __future__ import annotations

import itertools
import math
import os
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from trivet.backend.verdicts import Verdict
from trivet.core.primitives import Checks
from trivet.fusion.generator import NO_BOUNDS, Generator, Memory, Queues
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import FREE, VIEWS, Node, postorder, sources_of
from trivet.fusion.plan.planner import Plan, Planner
from trivet.fusion.plan.shortcuts import Found, Shortcuts
from trivet.fusion.run.recording import active_recording
from trivet.fusion.run.runner import Runner
from trivet.types.dtypes import DType
from trivet.types.errors import BackendError
from trivet.types.forking import fork_safe_lock
from trivet.types.layout import Layout, Shape, row_major

_NODE_BUDGET = 256
_BYTE_BUDGET = 256 << 20  # of memory that only pending work keeps alive
_RECENT = 32  # so many of the latest values may belong to an expression still being written
_SMALL = 1024  # elements whose store costs nothing beside a launch
_LARGE = 1 << 18  # elements; for fewer, saving memory or a pass costs more host time than it gains
_DEEP = 24  # a chain this long is stored, however large, rather than computed again
_TINY_SHARE = 1 / 16  # of the data that a value is made from; storing so little is nearly free
# A view of at least this share of a pending value has all of that value stored, for other views.
_LEAST_SHARE = 1 / 4
# The share must be greater if the value is larger than its inputs, since storing it costs memory.
_LEAST_SHARE_OF_EXPANSION = 7 / 8


class Lazy:
    """A fusing backend's array. While it lives, the program can still ask for its node."""

    __slots__ = ("__weakref__", "lent", "node", "viewed")

    def __init__(self, node: Node, viewed: Lazy | None = None) -> None:
        self.node = node
        self.viewed = viewed
        self.lent: Any = None  # a library's array on its memory, if the backend keeps one


Name = Callable[[], Any]  # a weak reference to a Lazy


def _still_pending(names: Iterable[Name]) -> list[Node]:
    return [lazy.node for name in names if (lazy := name()) and lazy.node.inputs]


def _reads_shared(node: Node) -> bool:
    """Whether it reads shared memory. Inputs with a name were checked when they were recorded."""
    own = postorder([node], lambda part: () if part.named else part.inputs)
    return any(part.op == "stored" and part.memory.is_shared for part in own)


def _narrow_points(nodes: list[Node]) -> list[Node]:
    """The ends of deep chains that feed larger values: the cheapest places to cut those.

    It brings each depth up to date, as it will be once they are stored.
    """
    points = []
    for node in nodes:
        if node.inputs:
            size = math.prod(node.shape)
            cut = [s for s in node.inputs if s.depth > _DEEP // 2 and math.prod(s.shape) < size]
            node.depth = 1 + max([s.depth for s in node.inputs if s not in cut], default=0)
            points += cut
    return points


def _worth_storing(node: Node) -> bool:
    return math.prod(node.shape) <= max(node.reach, _SMALL) or node.depth > _DEEP


def _is_named(holder: Node | Memory) -> bool:
    return holder.named is not None and holder.named() is not None


def _is_abandoned(node: Node) -> bool:
    """Whether the node is a whole allocation that has lost its name, and is trivet's alone."""
    memory = node.memory
    has_lost_name = memory.named is not None and memory.named() is None
    is_lent = memory.borrower is not None and memory.borrower() is not None
    return node.is_whole and has_lost_name and not (is_lent or memory.is_shared)


class Recorder:
    def __init__(self, generator: Generator, keeps_bounds: bool, queues: Queues | None) -> None:
        self._queues = queues
        self._is_capturing = queues.is_capturing if queues else None
        self._last_uncaptured = -1  # the serial of the latest node from outside a user's capture
        self.lock = fork_safe_lock()
        self.generator = generator
        self.runner = Runner(generator, keeps_bounds)
        self._planner = Planner(generator)
        self._shortcuts = Shortcuts()
        self._fuses = os.environ.get("TRIVET_FUSION") != "0"
        self._pending: list[Name] = []
        self._forgotten = 0  # how many values have left that list
        self._next_review = _NODE_BUDGET
        self._has_shared = False
        self._checks: weakref.WeakSet[Node] = weakref.WeakSet()

    def record(self, node: Node) -> Lazy:
        if 0 in node.shape:
            return self.adopt(*self.allocate(node.shape, node.dtype), node.dtype)
        if self._is_capturing and not self._is_capturing():
            self._last_uncaptured = node.serial
        lazy = Lazy(node)
        if not self._fuses or (self._has_shared and _reads_shared(node)):
            self.evaluate([node])
        elif node.inputs:
            node.named = name = weakref.ref(lazy)
            self._pending.append(name)
            if len(self._pending) > self._next_review:
                self._keep_graph_small()
        return lazy

    def recorded(self) -> int:
        """How many values have been pending so far."""
        return self._forgotten + len(self._pending)

    def view(self, of: Lazy, make: Callable[..., Node], argument: object) -> Lazy:
        """A view is never pending work of its own: it keeps its source named instead."""
        if of.viewed and of.node.inputs and not of.viewed.node.inputs:
            with self.lock:
                _settle(of.node)
        node = make(of.node, argument)
        if node.inputs and self._is_capturing and not self._is_capturing():
            self._last_uncaptured = node.serial
        return self.record(node) if 0 in node.shape else Lazy(node, of.viewed or of)

    def allocate(self, shape: Shape, dtype: DType) -> tuple[Memory, Layout]:
        return self.runner.allocate(math.prod(shape), dtype), row_major(shape)

    def adopt(self, memory: Memory, layout: Layout, dtype: DType) -> Lazy:
        """An array for memory that was filled outside a plan."""
        lazy = Lazy(graph.stored(self.runner.count(memory), layout, dtype))
        memory.named = weakref.ref(lazy)
        self._keep_memory_small()
        return lazy

    def safe_indices(
        self, indices: Sequence[Lazy], checks: Checks, verdict: Verdict | None
    ) -> list[Node]:
        """Indices that a kernel may follow. With a verdict, it reports the bad ones to that."""
        safe = [graph.checked(i.node, c, verdict) if c else i.node for i, c in zip(indices, checks)]
        if verdict:
            if recording := active_recording.get():
                recording.opened(verdict)
            with self.lock:  # so that `run_checks` finds them, if no read has by then
                self._checks.update(itertools.compress(safe, checks))
        return safe

    def take_turn(self, values: Iterable[Any]) -> None:
        """Call it under the lock, before starting work that uses the stored nodes among these."""
        if self._queues and self._queues.take_turn():
            for value in values:
                if type(value) is Node and value.op == "stored":
                    self._queues.note_use(value.memory)

    def run_checks(self) -> None:
        with self.lock:
            due = [node for node in self._checks if node.op == "check" and node.detail[1]]
            self.evaluate(due)
            self._checks.clear()

    def evaluate(self, targets: list[Node], *, reuse: bool = False) -> None:
        """Give each target memory, or if it is a `put`, carry it out.

        With `reuse`, results may take the memory of inputs that have no name any more. The caller
        must then hold no node that it will use again, but through a `Lazy`.
        """
        with self.lock:
            sources, views = [], []
            for node in targets:
                if node.op not in VIEWS:
                    if node.op != "stored":
                        sources.append(node)
                elif not _settle(node):
                    sources.append(_whole_source(node))
                    views.append(node)
            if sources:
                self._run(sources, reuse)
            for node in views:
                if not _settle(node):
                    self._run([node], False)
            self.take_turn(targets)
        self._keep_memory_small()

    def _run(self, targets: list[Node], reuse: bool) -> None:
        if self._is_capturing and self._is_capturing():
            self._refuse_earlier_work(targets)
        found = self._shortcuts.find(targets)
        if found is None or (found.unstable and self._needed_again(found.unstable, found.wanted)):
            found = self._plan(targets)
        plan, held, _, _ = found
        may_reuse = reuse and plan.may_reuse and targets[0].reach >= _LARGE
        self.take_turn(held)
        self.runner.run(plan, held, self._spent(plan, held) if may_reuse else ())

    def _refuse_earlier_work(self, targets: list[Node]) -> None:
        """Work from before a capture would have no value until the graph runs."""
        for node in postorder(targets, sources_of):
            if node.serial <= self._last_uncaptured and (node.op not in FREE or node in targets):
                raise BackendError(
                    f"a {node.dtype} tensor of shape {node.shape} was still pending when this "
                    "graph capture began; call evaluate on it before the capture"
                )

    def _plan(self, targets: list[Node]) -> Found:
        nodes = postorder(targets, sources_of)
        wanted = {*targets, *_also_kept(nodes)}
        unstable = _unstable(nodes) - wanted
        if unstable and (again := self._needed_again(unstable, wanted)):
            if large := {node for node in again if math.prod(node.shape) > max(node.reach, _LARGE)}:
                for node in large & self._planner.short_reductions(nodes):
                    graph.fix_order(node)
            wanted |= again & _unstable(nodes)
        plan, held = self._planner.plan(nodes, wanted)
        found = Found(plan, held, list(unstable - wanted), wanted)
        self._shortcuts.learn(targets, found)
        return found

    def _needed_again(self, nodes: Collection[Node], wanted: Collection[Node]) -> set[Node]:
        """Which nodes the program could still ask for, once the wanted values are stored."""
        if not (others := [node for node in self._live() if node not in wanted]):
            return set()
        first = min([node.serial for node in nodes])
        later = [node for node in others if node.serial >= first]
        under = postorder(later, lambda n: () if n.serial <= first or n in wanted else n.inputs)
        return set(nodes).intersection(under)

    def _spent(self, plan: Plan, held: list[Any]) -> set[Node]:
        """The stored inputs that nothing can read once the plan has run."""
        inputs = [node for node in held if type(node) is Node and node.op == "stored"]
        if not any(map(_is_abandoned, inputs)):
            return set()
        sharers = Counter(node.memory for node in inputs)
        spent = [node for node in inputs if sharers[node.memory] == 1 and _is_abandoned(node)]
        wanted = {node for node, (*_, is_wanted) in zip(held, plan.key) if is_wanted}
        still_read = {node.memory for node in self._needed_later(wanted) if node.op == "stored"}
        return {node for node in spent if node.memory not in still_read}

    def _needed_later(self, wanted: set[Node]) -> list[Node]:
        """All that the program could still ask for, once the wanted values are stored."""
        return postorder(self._review(), lambda node: () if node in wanted else node.inputs)

    def prepare_write(self, node: Node) -> None:
        """Store the node, and leave no pending work that reads its memory."""
        with self.lock:
            self.evaluate([node])
            self.clear_readers(node.memory)

    def clear_readers(self, memory: Memory) -> None:
        """Run the pending work that reads this memory, or give it a copy if that is less work.

        The memory itself stays where it is, since a library's views may lie on it.
        """
        # Read in this order, the count is never too low while another thread is in `_live`.
        if memory.unread_at != len(self._pending) + self._forgotten:
            with self.lock:
                recorded = self.recorded()  # other threads may record readers from here on
                if readers := self._readers({memory}):
                    self._run_or_move(readers, memory)
                memory.unread_at = recorded
        memory.bounds = NO_BOUNDS

    def _run_or_move(self, readers: list[Node], memory: Memory) -> None:
        nodes = postorder(readers, sources_of)
        parts = [node for node in nodes if node.op == "stored" and node.memory is memory]
        span = graph.spanning(parts)
        copy_traffic = 2 * span.reach  # it reads and writes each element
        if sum(math.prod(node.shape) for node in readers) <= copy_traffic + _SMALL:
            del nodes, parts  # or they would keep intermediate results alive
            self.evaluate(readers)
            return
        self.evaluate([copy := graph.copy(span)])
        moved = {part: graph.moved(part, copy.memory, -span.layout.offset) for part in parts}
        for node in nodes:
            node.inputs = tuple([moved.get(source, source) for source in node.inputs])

    def pin(self, x: Lazy) -> None:
        with self.lock:
            self.evaluate([x.node])
            self.evaluate(self._readers({x.node.memory}))
            self._has_shared = x.node.memory.is_shared = True
            x.node.memory.bounds = NO_BOUNDS

    def _readers(self, memories: set[Memory]) -> list[Node]:
        """The named pending values that read any of these."""
        first = min(memory.unread_at for memory in memories) - self._forgotten
        named = self._review() if first <= 0 else self._pending_from(first)
        readers: set[Node] = set()
        for node in postorder(named, sources_of):
            is_on_them = node.op == "stored" and node.memory in memories
            if is_on_them or readers.intersection(node.inputs):
                readers.add(node)
        return [node for node in named if node in readers]

    def _pending_from(self, first: int) -> list[Node]:
        """The live values from a position on, with those that another thread adds meanwhile."""
        return _still_pending(itertools.islice(self._pending, first, None))

    def _live(self) -> list[Node]:
        """The pending values that the program still names, oldest first. It forgets the rest."""
        count = len(self._pending)  # other threads may append meanwhile
        alive = _still_pending(self._pending[:count])
        self._forgotten += count - len(alive)
        self._pending[:count] = [node.named for node in alive if node.named]
        self._next_review -= count - len(alive)
        has_grown = len(self._pending) > len(alive)
        return alive + self._pending_from(len(alive)) if has_grown else alive

    def _review(self) -> list[Node]:
        """The pending values that the program still names. Their budget starts anew."""
        alive = self._live()
        self._next_review = len(self._pending) + max(_NODE_BUDGET, len(self._pending))
        return alive

    def _keep_graph_small(self) -> None:
        with self.lock:
            named = self._review()
            nodes = postorder(named, sources_of)
            if len(nodes) > _NODE_BUDGET // 2:
                due = _narrow_points(nodes)
                due += [node for node in named[:-_RECENT] if _worth_storing(node)]
                due += [node for node in named[-_RECENT:] if node.depth > _DEEP]
                del named, nodes
                self.evaluate(due)
                self._review()

    def _keep_memory_small(self) -> None:
        if self.runner.allocated_bytes < _BYTE_BUDGET:
            return
        with self.lock:
            self.runner.allocated_bytes = 0
            nodes = postorder(self._review(), sources_of)
            orphans = {n.memory for n in nodes if n.op == "stored" and not _is_named(n.memory)}
            del nodes
            if sum(memory.nbytes for memory in orphans) > _BYTE_BUDGET:
                self.evaluate(self._readers(orphans))


def _view_chain(node: Node) -> list[Node]:
    """The node, and its sources down to the first that is not a pending view."""
    chain = [node]
    while chain[-1].op in VIEWS:
        chain.append(chain[-1].inputs[0])
    return chain


def _whole_source(node: Node) -> Node:
    """What to store for a view: if it is much of a value, that value, which others share."""
    if (source := _view_chain(node)[-1]).op == "stored":
        return node
    size, whole = math.prod(node.shape), math.prod(source.shape)
    least_share = _LEAST_SHARE if whole <= source.reach else _LEAST_SHARE_OF_EXPANSION
    return source if size >= least_share * whole else node


def _settle(node: Node) -> bool:
    """Give strides to views whose source is now stored, and say whether the node is stored."""
    if node.op in VIEWS:
        for view in _view_chain(node)[-2::-1]:
            graph.settled(view)
    return node.op == "stored"


def _unstable(nodes: list[Node]) -> set[Node]:
    """The values that must be computed only once, since another kernel could give other bits.

    It could take the terms of a float reduction in another order, which for a `max` decides the
    sign of a zero. Or it could give a NaN another sign, which matters only where that is looked at.
    """
    folds = {node for node in nodes if node.op in ("reduce", "scan") and node.dtype.is_float}
    signed = [_view_chain(n.inputs[0])[-1] for n in nodes if n.op == "bitcast" and n.detail]
    return folds.union([node for node in signed if node.op not in FREE])


def _also_kept(nodes: list[Node]) -> list[Node]:
    """The intermediate values that are worth a store.

    Most named values are never asked for, so one is stored only if that is nearly free, or once
    its work is being done a second time. That also covers state carried around a loop. So is a
    reduction of much data, named or not: a gradient and its loss both need it.
    """
    kept = _narrow_points(nodes) if nodes[-1].depth > _DEEP and any(n.runs for n in nodes) else []
    repeated: set[Node] = set()
    for node in nodes:
        if node.runs or (repeated and repeated.intersection(node.inputs)):
            repeated.add(node)
            if not node.runs:
                # Unnamed work that many results share is kept after its second run.
                kept += [s for s in node.inputs if s.runs > 1 and _worth_storing(s)]
        if node.op in FREE:
            continue
        if _is_named(node) or (node.op == "reduce" and node.reach >= _LARGE):
            is_tiny = math.prod(node.shape) <= _TINY_SHARE * node.reach
            if _worth_storing(node) if node in repeated else is_tiny:
                kept.append(node)
    return kept
