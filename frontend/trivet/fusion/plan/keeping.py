"""Decides which values of a tape are stored, and which are computed again where they are needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import FREE, Node, postorder, settle, sources_of, view_chain
from trivet.fusion.plan.overlap import may_overlap
from trivet.fusion.plan.planner import Planner
from trivet.fusion.record.tape import VIEWS, Entry

SMALL = 1024  # elements whose store costs nothing beside a launch
_LARGE = 1 << 18  # elements; for fewer, saving memory or a pass costs more host time than it gains
_DEEP = 24  # a chain this long is stored, however large, rather than computed again
_TINY_RATIO = (
    16  # storing a value so much smaller than the data that it is made from is nearly free
)


class Keeper:
    """It follows the entries as they are opened. An open one is pending, and will be needed."""

    def __init__(self, entries: Sequence[Entry], live: Collection[Entry], planner: Planner) -> None:
        self.nodes: dict[Entry, Node] = {}
        self.folds: set[Entry] = set()
        """The reductions whose terms every kernel must take in order from now on."""
        self.now = -1
        """The slot of the first entry that has yet to use its operands."""
        self._live, self._planner = live, planner
        self._last_uses = {operand: each.slot for each in entries for operand in each.operands}
        self._uses = Counter([operand for each in entries for operand in set(each.operands)])
        self._viewed = {e.operands[0]: e.slot for e in entries if e.name in VIEWS}
        self._open: list[Entry] = []
        self._makers: dict[Node, Entry] = {}

    def add(self, entry: Entry, node: Node) -> None:
        self.nodes[entry] = node
        if not self.is_stored(entry):
            self._open.append(entry)
            for each in postorder([node], lambda n: () if n in self._makers else n.inputs):
                self._makers.setdefault(each, entry)

    def is_stored(self, entry: Entry) -> bool:
        """A view never counts, since it is derived anew from its base."""
        return entry.array is not None and settle(self.nodes[entry])

    def has_one_use(self, entry: Entry) -> bool:
        return self._uses[entry] == 1 and entry not in self._live

    def _is_used_later(self, entry: Entry) -> bool:
        return self._last_uses.get(entry, -1) >= self.now

    def _is_used_again(self, entry: Entry) -> bool:
        """Whether an entry after the present one uses it."""
        return self._last_uses.get(entry, -1) > self.now

    def open_entries(self) -> list[Entry]:
        is_needed, live = self._is_used_later, self._live
        self._open = [
            e for e in self._open if (is_needed(e) or e in live) and not self.is_stored(e)
        ]
        return self._open

    def _under(self, entries: Iterable[Entry], is_end: Callable[[Entry], bool]) -> list[Entry]:
        """The entries that these would be computed from."""
        return postorder(entries, lambda entry: () if is_end(entry) else entry.operands)

    def readers(self, window: Node, with_operands: bool) -> list[Node]:
        """The open values that a write to the window could change, with its own or without."""
        opened = self.open_entries()
        opened = [e for e in opened if with_operands or e in self._live or self._is_used_again(e)]
        readers: set[Entry] = set()
        for entry in self._under(opened, self.is_stored):
            node = self.nodes[entry]
            if self.is_stored(entry) or (settle(node) and node.register is window.register):
                is_reader = may_overlap(node, window)  # a view reads only its own part
            else:
                is_reader = bool(readers.intersection(entry.operands))
            if is_reader:
                readers.add(entry)
        return [self.nodes[entry] for entry in opened if entry in readers]

    def beside(self, targets: Sequence[Node]) -> list[Node]:
        """What to store along with these, of the values that their kernels compute on the way."""
        if not (opened := self.open_entries()):
            return []
        nodes = postorder(targets, sources_of)
        computed, kept = set(nodes), dict.fromkeys(targets)
        for entry in opened:
            node = self.nodes[entry]
            if view_chain(node)[-1] in computed and entry.array is not None:
                is_repeated = self._is_used_again(entry) or (node.runs and entry in self._live)
                if self._is_due(entry) or (is_repeated and _is_worth_it(node)):
                    kept[node] = None
        unstable = {self._makers.get(node) for node in _unstable(nodes)}

        def is_kept(entry: Entry) -> bool:
            node = self.nodes[entry]
            if entry.array is None or node in kept or settle(node):
                return entry.array is not None
            # A gradient and its loss both need a reduction of much data, named or not.
            is_costly = node.op == "reduce" and node.reach >= _LARGE and _is_tiny(node)
            is_costly = node in computed and (is_costly or (node.runs > 1 and _is_worth_it(node)))
            if is_costly or (entry in unstable and not self._folds(entry, nodes)):
                kept[node] = None
            return node in kept

        self._under(opened, is_kept)
        return [node for node in kept if node not in targets]

    def _folds(self, entry: Entry, nodes: list[Node]) -> bool:
        """A large result of a few terms each needs no memory, if their order is fixed."""
        node = self.nodes[entry]
        if entry.name != "reduce" or node.size <= max(node.reach, _LARGE):
            return False
        if node not in self._planner.short_reductions(nodes):
            return False
        graph.fix_order(node)
        self.folds.add(entry)
        return True

    def _is_due(self, entry: Entry) -> bool:
        """Whether a value that the program still names is better stored than parked.

        Most are never asked for. So one is stored only if that is nearly free, if it has been asked
        for before, or if its recipe would keep as much memory alive as it takes.
        """
        node = self.nodes[entry]
        if entry not in self._live or _is_free(node):
            return False
        if _is_tiny(node) or node.depth > _DEEP or (entry.is_repeated and _is_worth_it(node)):
            return True
        under = self._under([entry], self.is_stored)
        stored = [e for e in under if self.is_stored(e) and e not in self._live]
        registers = {self.nodes[e].register for e in stored}
        held = sum(register.count * register.dtype.itemsize for register in registers)
        return held >= node.size * node.dtype.itemsize

    def at_end(self, is_cut: bool) -> list[Node]:
        """The named values to store in a flush, though nothing has asked for them."""
        return [
            self.nodes[entry]
            for entry in self.open_entries()
            if entry.name == "alias"
            or self._is_due(entry)
            or (is_cut and _is_worth_it(self.nodes[entry]))
        ]

    def carried(self) -> tuple[list[Node], bool]:
        """What one step of a loop leaves behind, and whether later steps take views of that."""
        entries = [
            entry
            for entry in self.open_entries()
            if entry.array is not None
            and (
                _is_worth_it(self.nodes[entry])
                if self._is_used_later(entry)
                else self._is_due(entry)
            )
        ]
        is_viewed = any(self._viewed.get(entry, -1) >= self.now for entry in entries)
        return [self.nodes[entry] for entry in entries], is_viewed


def _is_free(node: Node) -> bool:
    return view_chain(node)[-1].op in FREE


def _is_tiny(node: Node) -> bool:
    return _TINY_RATIO * node.size <= node.reach


def _is_worth_it(node: Node) -> bool:
    """Whether storing it is better than computing it twice."""
    is_no_larger = node.size <= max(node.reach, SMALL) and not graph.is_widened(node)
    return not _is_free(node) and (is_no_larger or node.depth > _DEEP)


def _unstable(nodes: list[Node]) -> set[Node]:
    """The values that must be computed only once, since another kernel could give other bits.

    It could take the terms of a float reduction in another order, which for a `max` decides the
    sign of a zero. Or it could give a NaN another sign, which matters only where that is looked at.
    """
    folds = {node for node in nodes if node.op in ("reduce", "scan") and node.dtype.is_float}
    signed = [view_chain(n.inputs[0])[-1] for n in nodes if n.op == "bitcast" and n.detail]
    return folds.union([node for node in signed if node.op not in FREE])
