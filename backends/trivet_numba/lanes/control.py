"""Functions, loops, branches and variables. A loop is a generator that yields once for each copy
of its body."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir

from trivet_numba.lanes.values import (
    Building,
    Operand,
    Ramp,
    Value,
    alike,
    any_lane,
    suffix,
    where,
)

LINE = 64  # bytes
WORKSPACE_BYTES = 1 << 20


@contextlib.contextmanager
def inside(function: Any) -> Iterator[Any]:
    """Instructions go to this function meanwhile."""
    outer = Building.builder, Building.active
    Building.builder, Building.active = ir.IRBuilder(function.append_basic_block()), None
    function.attributes.add("nounwind")
    try:
        yield Building.builder
    finally:
        Building.builder, Building.active = outer


def outlined(definition: Callable[..., Value]) -> Callable[..., Value]:
    """Compile a long or rare computation once for a kernel, however often the kernel has it."""

    @functools.wraps(definition)
    def call(*operands: Value) -> Value:
        values, module = alike(*operands), Building.builder.module
        dtype, codes = values[0].dtype, [value.code for value in values]
        own_type = codes[0].type
        name = f"{definition.__name__}.{dtype}.{suffix(own_type)}"
        if name not in module.globals:
            function = ir.Function(module, ir.FunctionType(own_type, [own_type] * len(codes)), name)
            function.linkage = "internal"
            function.attributes.add("noinline")
            with inside(function) as builder:
                builder.ret(definition(*[Value(each, dtype) for each in function.args]).code)
        return Value(Building.builder.call(module.globals[name], codes), dtype)

    return call


def use_lanes(count: int) -> None:
    """8, 16, 32 or 64, before a kernel makes its first vector."""
    Building.lanes = count


def on_stack(llvm_type: Any, count: int | None = None) -> Any:
    """Room that lasts as long as the function runs."""
    builder = Building.builder
    block = builder.block
    builder.position_at_start(builder.function.entry_basic_block)
    address = builder.alloca(llvm_type, count)
    builder.position_at_end(block)
    return address


def in_workspace(nbytes: int) -> Any:
    """Room that lasts as long as the function runs, and may be too large for a thread's stack."""
    start = Building.workspace_used
    Building.workspace_used += nbytes + -nbytes % LINE
    assert Building.workspace_used <= WORKSPACE_BYTES
    byte, offset = ir.IntType(8), ir.IntType(64)(start)
    with Building.builder.goto_entry_block():
        return Building.builder.gep(Building.workspace, [offset], source_etype=byte)


class Variable:
    """A value that a loop or a branch can change."""

    def __init__(self, first: Value) -> None:
        code = first.code
        self._dtype, self._is_uniform = first.dtype, first.is_uniform
        self._address = on_stack(code.type)
        Building.builder.store(code, self._address)

    @property
    def value(self) -> Value:
        return Value(Building.builder.load(self._address), self._dtype)

    @value.setter
    def value(self, new: Value) -> None:
        Building.builder.store((new if self._is_uniform else new.spread()).code, self._address)


@contextlib.contextmanager
def when(condition: Value, *, rarely: bool = False) -> Iterator[None]:
    """The block runs if the condition holds in any lane."""
    with Building.builder.if_then(any_lane(condition).code, likely=False if rarely else None):
        yield


def either(
    condition: Value,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    *,
    rarely: bool = False,
) -> Value:
    """Only one of two computations runs: the first if the condition holds in any lane."""
    builder, results = Building.builder, []
    with builder.if_else(any_lane(condition).code, False if rarely else None) as branches:
        for branch, compute in zip(branches, (then, otherwise)):
            with branch:
                value = compute()
                results.append((value.code, builder.block))
    merged = builder.phi(results[0][0].type)
    for code, block in results:
        merged.add_incoming(code, block)
    return Value(merged, value.dtype)


def as_long_as(condition: Callable[[], Value]) -> Iterator[None]:
    builder = Building.builder
    test, body, after = (builder.append_basic_block(name) for name in ("test", "body", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(any_lane(condition()).code, body, after)
    builder.position_at_end(body)
    yield
    builder.branch(test).set_metadata("llvm.loop", _as_written(builder.module))
    builder.position_at_end(after)


def _as_written(module: Any) -> Any:
    """Tells LLVM neither to unroll nor to vectorise a loop, which would only cost compile time."""
    hints = [
        module.add_metadata(["llvm.loop.unroll.disable"]),
        module.add_metadata(["llvm.loop.isvectorized", ir.IntType(32)(1)]),
    ]
    loop = ir.MDValue(module, hints, str(len(module.metadata)))
    loop.operands = (loop, *hints)  # LLVM tells loops apart by a reference to themselves
    return loop


def each(first: Operand, last: Operand, step: Value | int = 1) -> Iterator[Value]:
    """As `range`."""
    first, last = alike(first, last)
    position = Variable(first)
    for _ in as_long_as(lambda: position.value < last):
        yield position.value
        position.value += step


def in_lanes(first: Operand, last: Operand) -> Iterator[Ramp]:
    """As `range`, with neighbours side by side in the lanes."""
    first, last = alike(first, last)
    rest = last - ((last - first) & (Building.lanes - 1))
    for position in each(first, rest, Building.lanes):
        yield Ramp(position)
    with when(rest < last):
        Building.active = Ramp(rest) < last
        yield Ramp(rest)
        Building.active = None


def runs(extents: Sequence[Value], begin: Operand, end: Value) -> Iterator[tuple[Value, ...]]:
    """Elements `begin` to `end` of a row-major space, in runs along its last axis.

    Each run is its position on the other axes, and then its first and last on that axis.
    """
    flat, end = alike(begin, end)
    left, coordinates = Variable(end - flat), list[Variable]()
    for extent in reversed(extents[1:]):
        coordinates.insert(0, Variable(flat % extent))
        flat //= extent
    coordinates.insert(0, Variable(flat))
    for _ in as_long_as(lambda: left.value > 0):
        *outer, first = [coordinate.value for coordinate in coordinates]
        room = extents[-1] - first
        last = first + where(left.value < room, left.value, room)
        yield *outer, first, last
        left.value -= room
        with contextlib.ExitStack() as carries:
            for axis in reversed(range(1, len(extents))):
                coordinates[axis].value *= 0
                coordinates[axis - 1].value += 1
                if axis > 1:
                    carries.enter_context(when(coordinates[axis - 1].value == extents[axis - 1]))
