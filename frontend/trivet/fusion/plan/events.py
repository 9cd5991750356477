"""What a plan does, in order. A block of events either completes or can be run again."""

from __future__ import annotations

from typing import Any, NamedTuple

from trivet.fusion.plan.graph import Node, Register
from trivet.fusion.plan.planner import Step
from trivet.fusion.plan.symbols import Symbol, simplest
from trivet.fusion.record.tape import Cell
from trivet.types.dtypes import DType
from trivet.types.errors import IndexCheck


class KernelLaunch(NamedTuple):
    step: Step
    buffers: list[Node]
    scalars: list[Any]
    checks: list[tuple[Any, IndexCheck, DType]]
    """For each report, where the tape has its verdict, and the dtype of its indices."""
    made: list[Register]
    """What it needs allocated."""
    reusable: dict[Register, Register]
    """For some of those, an input that would do in its place."""
    moved: tuple[int, int] | None = None
    """The bytes that it reads and writes, if it has no `Kernel` to count them from."""

    @property
    def registers(self) -> list[Register]:
        return [node.register for node in self.buffers] + self.made


class LibraryCall(NamedTuple):
    slot: int
    name: str
    args: list[Any]
    """Stored nodes stand for arrays."""
    results: list[Node]

    @property
    def made(self) -> list[Register]:
        return [node.register for node in self.results]

    @property
    def registers(self) -> list[Register]:
        return [arg.register for arg in self.args if type(arg) is Node] + self.made


Event = KernelLaunch | LibraryCall
Block = list[Event]


def varies(item: Any) -> bool:
    """Whether an argument may differ between runs of its plan."""
    if isinstance(item, tuple | list) and type(item) is not Cell:
        return any(map(varies, item))
    return type(simplest(item)) in (Symbol, Cell, Node)


def fixed(item: Any) -> Any:
    """The item with ints for its symbols, all of which guards have fixed."""
    if isinstance(item, tuple):
        return tuple.__new__(type(item), map(fixed, item))
    return list(map(fixed, item)) if type(item) is list else simplest(item)
