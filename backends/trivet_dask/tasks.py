"""From nodes to a dask graph, in which the steps that work on one chunk share a task."""

from __future__ import annotations

import heapq
import uuid
from collections.abc import Callable, Collection, Sequence
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from trivet.backend import quiet
from trivet_dask.chunks import Index, indices
from trivet_dask.nodes import Node, Part, Step, Stored

Key = tuple[Any, ...]
# A function, where its arguments are, where its result goes, and what is not needed after it.
Instruction = tuple[Callable[..., Any], list[int], int, list[int]]

# A stored chunk up to this size is copied into each task that reads it.
_MOST_BYTES_INLINE = 256


class Program:
    """The steps of one task."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []  # last first
        self.constants: dict[int, Any] = {}
        self.parameters: list[int] = []

    def __call__(self, *arguments: Any) -> Any:
        # A context of its own also hides the work from the caller's `profile` and `compile`.
        return quiet().run(self._run, arguments)

    def _run(self, arguments: tuple[Any, ...]) -> Any:
        values = self.constants | dict(zip(self.parameters, arguments))
        for function, inputs, output, spent in reversed(self.instructions):
            values[output] = function(*[values[slot] for slot in inputs])
            for slot in spent:
                del values[slot]
        return values[output]


class _Draft:
    """A task, while its program is written from the end."""

    __slots__ = ("key", "program", "reads")

    def __init__(self, key: Key) -> None:
        self.key = key
        self.program = Program()
        self.reads: dict[int, _Value] = {}


class _Value:
    """A chunk, or a step's result, that some task needs."""

    __slots__ = ("constant", "reader", "reference", "slot")

    def __init__(self, slot: int, reader: _Draft | None) -> None:
        self.slot = slot
        self.reader = reader
        """The only task that reads it, which then makes it too."""
        self.reference: Any = None
        self.constant: Any = None


def _same(chunk: Any) -> Any:
    return chunk


class Graph:
    """The tasks for all chunks of the `wanted` nodes, and of `optional` ones that are needed whole.

    Nodes are visited newest first, so all readers of a chunk are known before it is given a task.
    """

    def __init__(
        self,
        wanted: Sequence[Node],
        stored_for: Callable[[Node], Stored | None],
        optional: Collection[Node] = (),
    ) -> None:
        self.tasks: dict[Any, Any] = {}
        self.borrowed: dict[int, tuple[Any, list[Key]]] = {}
        """The dask arrays whose graphs are needed too, each with the keys that are read."""
        self.made: dict[Node, int] = {}
        """How many chunks the tasks make of each node."""
        self._token = uuid.uuid4().hex
        self._slots = 0
        self._drafts: list[_Draft] = []
        self._needed: dict[Node, dict[Index, _Value]] = {}
        self._queue: list[tuple[int, Node]] = []
        results = {node: self._need_whole(node) for node in wanted}
        while self._queue:
            node = heapq.heappop(self._queue)[1]
            if node in optional and len(self._needed[node]) == node.count:
                results[node] = self._need_whole(node)
            source, needed = node.source, self._needed.pop(node)
            if stored := stored_for(node):
                self._place(node, stored, needed, node in results)
            else:
                assert not isinstance(source, Stored)  # it was read first, and never changes back
                self.made[node] = len(needed)
                for index, value in needed.items():
                    self._write(source(index), value, f"{node.name}-{self._token}{node.serial:x}")
        for draft in self._drafts:
            self._finish(draft)
        self.keys = {node: [v.reference.key for v in values] for node, values in results.items()}

    def end_with(self, function: Callable[[Any], Any]) -> None:
        """Pass each chunk of the results through `function`, in a task of its own."""
        for node, keys in self.keys.items():
            name = f"result-{self._token}{node.serial:x}"
            self.keys[node] = [(name, number) for number in range(len(keys))]
            for new, old in zip(self.keys[node], keys):
                self.tasks[new] = Task(new, function, TaskRef(old))

    def _need_whole(self, node: Node) -> list[_Value]:
        return [self._need(node, index, None) for index in indices(node.cuts)]

    def _new_value(self, reader: _Draft | None) -> _Value:
        self._slots += 1
        return _Value(self._slots, reader)

    def _need(self, node: Node, index: Index, reader: _Draft | None) -> _Value:
        needed = self._needed.get(node)
        if needed is None:
            needed = self._needed[node] = {}
            heapq.heappush(self._queue, (-node.serial, node))
        value = needed.get(index)
        if value is None:
            value = needed[index] = self._new_value(reader)
        elif value.reader is not reader:
            value.reader = None
        return value

    def _write(self, part: Part, value: _Value, name: str) -> None:
        step = part if isinstance(part, Step) else Step(_same, part)
        draft = value.reader
        if draft is None:
            draft = _Draft((name, value.slot))
            self._drafts.append(draft)
            value.reference = TaskRef(draft.key)
        reader = None if step.joins else draft
        slots, spent, nested = [], [], []
        for given in step.inputs:
            if isinstance(given, Step):
                argument = self._new_value(reader)
                nested.append((given, argument))
            else:
                argument = self._need(given[0], given[1], reader)
            slots.append(argument.slot)
            if argument.slot not in draft.reads:
                draft.reads[argument.slot] = argument
                spent.append(argument.slot)
        draft.program.instructions.append((step.function, slots, value.slot, spent))
        for given, argument in nested:
            # A scheduler treats tasks of one name alike, so each level of a tree gets its own.
            self._write(given, argument, f"{name}0" if step.joins else name)

    def _place(
        self, node: Node, stored: Stored, needed: dict[Index, _Value], is_wanted: bool
    ) -> None:
        is_inline = node.nbytes <= _MOST_BYTES_INLINE * node.count and not is_wanted
        for index, value in needed.items():
            chunk = stored.chunks[index]
            if isinstance(chunk, TaskRef):
                value.reference = chunk
            elif is_inline:
                value.constant = chunk
            else:
                key = (f"stored-{self._token}{node.serial:x}", value.slot)
                self.tasks[key], value.reference = DataNode(key, chunk), TaskRef(key)
        if stored.collection is not None:
            keys = [value.reference.key for value in needed.values()]
            self.borrowed[node.serial] = stored.collection, keys

    def _finish(self, draft: _Draft) -> None:
        program, references = draft.program, []
        for slot, value in draft.reads.items():
            if value.reference is not None:
                program.parameters.append(slot)
                references.append(value.reference)
            elif value.constant is not None:
                program.constants[slot] = value.constant
        self.tasks[draft.key] = Task(draft.key, program, *references)
        draft.reads.clear()  # they refer back to it
