"""A kernel's arguments, and its loads and stores."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from llvmlite import ir

import trivet as tv
from trivet.backend import DType
from trivet_numba.lanes import halves
from trivet_numba.lanes.control import LINE, either, on_stack, when
from trivet_numba.lanes.values import (
    Building,
    Ramp,
    Value,
    call,
    constant,
    register_type,
    suffix,
)

POINTER = ir.PointerType()
SHORT_STEP = 4


def held_as(dtype: DType) -> DType:
    return tv.float32 if dtype.is_half else dtype


def fence() -> None:
    Building.builder.fence("seq_cst")


def _as_word(address: Any) -> Value:
    return Value(Building.builder.ptrtoint(address, ir.IntType(64)), tv.int64)


def _all_of(guards: Sequence[Value]) -> Value | None:
    return functools.reduce(operator.and_, guards) if guards else None


def _direction(offset: Value) -> int:
    """1 or -1 if the lanes are neighbours in memory, and else 0."""
    step = offset.step if isinstance(offset, Ramp) else 0
    return step if isinstance(step, int) and abs(step) == 1 else 0


def _short_step(offset: Value) -> int:
    """The step between lanes, if whole vectors of neighbours are the quickest way to reach them."""
    step = offset.step if isinstance(offset, Ramp) else 0
    return step if isinstance(step, int) and 1 < step <= SHORT_STEP else 0


def _pieces(offset: Value) -> Iterator[tuple[Value, list[int]]]:
    """Runs of neighbours from the first lane's element to the last's, and the lane of each element.

    An element between two lanes, or one that an earlier run has, gets a lane past the last.
    """
    step, lanes = _short_step(offset), Building.lanes
    for start in range(0, step * lanes, lanes):
        first = min(start, step * (lanes - 1) + 1 - lanes)
        elements = range(first, first + lanes)
        owners = [lanes if at % step or at < start else at // step for at in elements]
        yield Ramp(offset.lane(0) + first), owners


def _mask_of(owners: Sequence[int], mask: Value | None) -> Value:
    lanes = constant(True, tv.bool) if mask is None else mask
    return lanes.spread().shuffled(owners, constant(False, tv.bool))


def _in_memory_order(value: Value, offset: Value) -> Value:
    value = value.spread()
    return value.shuffled(reversed(range(Building.lanes))) if _direction(offset) < 0 else value


class Buffer:
    """Elements at an address. No access touches a lane that is guarded or past its loop's end."""

    def __init__(self, address: Any, dtype: DType) -> None:
        self.address, self.dtype = address, dtype
        self._stored = tv.uint8 if dtype.is_bool else tv.uint16 if dtype.is_half else dtype
        self._alignment = ir.IntType(32)(dtype.itemsize)
        self._streams: Value | None = None

    def stream_unless_among(self, *loaded: Buffer) -> None:
        """Have whole lines stored without being fetched first. A `fence` must follow the last."""
        if Building.lanes * self.dtype.itemsize >= LINE:
            differ = [_as_word(self.address) != _as_word(other.address) for other in loaded]
            self._streams = _all_of([constant(True, tv.bool), *differ])

    def at(self, offset: Value) -> Any:
        """The address of an element, of the lowest of neighbours, or of each lane's element."""
        if direction := _direction(offset):
            offset = offset.lane(0 if direction > 0 else Building.lanes - 1)
        element = register_type(self._stored)
        address = Building.builder.gep(self.address, [offset.code], source_etype=element)
        address.type = POINTER if offset.is_uniform else ir.VectorType(POINTER, Building.lanes)
        return address

    def after(self, elements: Value) -> Self:
        return type(self)(self.at(elements), self.dtype)

    @property
    def location(self) -> Value:
        return _as_word(self.address)

    @staticmethod
    def located(location: Value, dtype: DType) -> Buffer:
        return Buffer(Building.builder.inttoptr(location.code, POINTER), dtype)

    def load(self, offset: Value, *guards: Value) -> Value:
        """The elements, or zero where a guard is false."""
        raw = self._load(offset, guards)
        if self.dtype.is_half:
            return halves.from_bits(raw, self.dtype)
        return raw != 0 if self.dtype.is_bool else raw

    def load_likely_neighbours(self, offset: Value, step: int, *guards: Value) -> Value:
        """As `load`, for offsets that mostly go up by `step`, as those that wrap round an axis."""
        run = Ramp(offset.lane(0), step)
        differs = offset != run if Building.active is None else (offset != run) & Building.active
        return either(differs, lambda: self.load(offset, *guards), lambda: self.load(run, *guards))

    def _load(self, offset: Value, guards: Sequence[Value]) -> Value:
        zero = constant(0, self._stored)
        if offset.is_uniform:
            if (wanted := _all_of(guards)) is None:
                return self._read(offset, True)
            if not wanted.is_uniform and Building.active is not None:
                wanted &= Building.active
            return either(wanted, lambda: self._read(offset, True), lambda: zero)
        by_lane = [guard for guard in guards if not guard.is_uniform]
        if (wanted := _all_of([guard for guard in guards if guard.is_uniform])) is not None:
            return either(wanted, lambda: self._load(offset, by_lane), zero.spread)
        if Building.active is not None:
            return self._load_masked(
                offset, functools.reduce(operator.and_, by_lane, Building.active)
            )
        if (mask := _all_of(by_lane)) is None:
            return self._load_all(offset)

        # Many processors take a masked load one lane at a time.
        def some() -> Value:
            return either(mask, lambda: self._load_masked(offset, mask), zero.spread)

        return either(~mask, some, lambda: self._load_all(offset))

    def _read(self, offset: Value, is_uniform: bool) -> Value:
        own_type = register_type(self._stored, is_uniform)
        code = Building.builder.load(self.at(offset), typ=own_type, align=self.dtype.itemsize)
        return Value(code, self._stored)

    def _load_all(self, offset: Value) -> Value:
        if _direction(offset):
            return _in_memory_order(self._read(offset, False), offset)
        if _short_step(offset):
            return self._load_pieces(offset, lambda piece, _: self._read(piece, False))
        return self._load_masked(offset, constant(True, tv.bool))

    def _load_pieces(self, offset: Value, load: Callable[[Value, list[int]], Value]) -> Value:
        result, lanes = constant(0, self._stored).spread(), range(Building.lanes)
        for piece, owners in _pieces(offset):
            sources = [len(lanes) + owners.index(n) if n in owners else n for n in lanes]
            result = result.shuffled(sources, load(piece, owners))
        return result

    def _load_masked(self, offset: Value, mask: Value) -> Value:
        if _short_step(offset):
            return self._load_pieces(
                offset, lambda piece, owners: self._load_masked(piece, _mask_of(owners, mask))
            )
        address, zero = self.at(offset), constant(0, self._stored).spread().code
        kind = "load" if _direction(offset) else "gather"
        name = f"llvm.masked.{kind}.{suffix(zero.type)}.{suffix(address.type)}"
        mask = _in_memory_order(mask, offset)
        code = call(name, zero.type, address, self._alignment, mask.code, zero)
        return _in_memory_order(Value(code, self._stored), offset)

    def store(self, offset: Value, value: Value, *guards: Value) -> None:
        """Where several lanes have one offset, the last wins."""
        raw = halves.to_bits(value, self.dtype) if self.dtype.is_half else value.to(self._stored)
        if all(each.is_uniform for each in (offset, raw, *guards)):
            wanted = _all_of(guards)
            with contextlib.nullcontext() if wanted is None else when(wanted):
                Building.builder.store(raw.code, self.at(offset), self.dtype.itemsize)
            return
        offset = offset.spread()
        mask = _all_of(guards if Building.active is None else (*guards, Building.active))
        if not _short_step(offset):
            self._store_lanes(offset, raw, mask)
            return
        for piece, owners in _pieces(offset):
            self._store_lanes(piece, raw.spread().shuffled(owners), _mask_of(owners, mask))

    def _store_lanes(self, offset: Value, raw: Value, mask: Value | None) -> None:
        address, code = self.at(offset), _in_memory_order(raw, offset).code
        if mask is None and _direction(offset):
            self._store_all(address, code)
            return
        mask = _in_memory_order(constant(True, tv.bool) if mask is None else mask, offset)
        kind = "store" if _direction(offset) else "scatter"
        name = f"llvm.masked.{kind}.{suffix(code.type)}.{suffix(address.type)}"
        call(name, ir.VoidType(), code, address, self._alignment, mask.code)

    def _store_all(self, address: Any, code: Any) -> None:
        builder = Building.builder
        if self._streams is None:
            builder.store(code, address, self.dtype.itemsize)
            return
        is_streamed = self._streams & ((_as_word(address) & LINE - 1) == 0)
        with builder.if_else(is_streamed.code) as (streamed, plain):
            with streamed:
                hint = builder.module.add_metadata([ir.IntType(32)(1)])
                builder.store(code, address, LINE).set_metadata("nontemporal", hint)
                # LLVM would otherwise merge the two stores, and drop the hint.
                call("llvm.sideeffect", ir.VoidType())
            with plain:
                builder.store(code, address, self.dtype.itemsize)

    def prefetch(self, offset: Value, ahead: Value | int = 0) -> None:
        """Ask for the elements so far `ahead` of these, which may be out of range."""
        to_read, into_all_caches, as_data = map(ir.IntType(32), (0, 3, 1))
        step = abs(_direction(offset)) or _short_step(offset)
        spacing = LINE // (self.dtype.itemsize * step) if step else 4
        for lane in range(0, 1 if offset.is_uniform else Building.lanes, spacing):
            address = self.at(offset.lane(lane) + ahead)
            call("llvm.prefetch.p0", ir.VoidType(), address, to_read, into_all_caches, as_data)


class Row:
    """Room on the stack for a row's floats, between two passes along it."""

    def __init__(self, dtype: DType, length: int) -> None:
        self._dtype, self._vector = dtype, register_type(dtype, False)
        room = on_stack(self._vector, -(-length // Building.lanes))
        self._elements = Buffer(room, dtype)

    def keep(self, position: Value, value: Value) -> None:
        Building.builder.store(value.spread().code, self._elements.at(position), LINE)

    def recall(self, position: Value) -> Value:
        address = self._elements.at(position)
        return Value(Building.builder.load(address, typ=self._vector, align=LINE), self._dtype)


class Word(Buffer):
    """An integer that threads share."""

    def read(self) -> Value:
        code = Building.builder.load_atomic(self.address, "seq_cst", 8, typ=ir.IntType(64))
        return Value(code, tv.int64)

    def watch(self) -> Value:
        """A read for a waiting loop, which a fence keeps from hogging a shared core."""
        fence()
        return self.read()

    def write(self, value: Value) -> None:
        """A thread that sees it also sees all that this thread wrote before."""
        builder, word = Building.builder, value.code.type
        # llvmlite takes only a typed pointer here.
        typed = builder.inttoptr(_as_word(self.address).code, word.as_pointer())
        builder.store_atomic(value.code, typed, "release", 8)

    def add(self, term: Value | int) -> Value:
        """Add atomically, and give the earlier value."""
        code = (term if isinstance(term, Value) else constant(term, tv.int64)).code
        return Value(Building.builder.atomic_rmw("add", self.address, code, "seq_cst"), tv.int64)


class Arguments:
    """Eight bytes for each, which are read in order. `packing` says how to write a number."""

    def __init__(self, address: Value) -> None:
        self._address = Building.builder.inttoptr(address.code, POINTER)
        self._read = 0

    def word(self) -> Word:
        """The next argument's own place."""
        self._read += 1
        return Word(self._address, tv.int64).after(constant(self._read - 1, tv.int32))

    def number(self, dtype: DType) -> Value:
        word = self.word().load(constant(0, tv.int32))
        if dtype.is_float:
            return word.view(tv.float64).to(held_as(dtype))
        return word != 0 if dtype.is_bool else word.to(dtype)

    def buffer(self, dtype: DType) -> Buffer:
        return Buffer.located(self.number(tv.int64), dtype)


def packing(dtype: DType) -> str:
    """The `struct` code of an argument."""
    return "d" if dtype.is_float else "Q" if dtype is tv.uint64 else "q"
