"""Runs a kernel's tasks on the calling thread and on helpers.

Whoever is free claims the next task. The caller starts at once and waits only for tasks that are
under way, so a helper that wakes late, or never, costs nothing.
"""

from __future__ import annotations

import ctypes
import functools
import os
import queue
import struct
import threading
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir

import trivet as tv
from trivet_numba import lanes
from trivet_numba.compiler import SIGNATURE, address_of
from trivet_numba.lanes import Arguments, Value, Variable
from trivet_numba.lanes.values import Building

_HEADER = "7q"  # what `_work` reads, before the kernel's own arguments
_LEAST_SHARED_TASKS = 4


def _atomically(operation: str, word: lanes.Buffer, operand: Value) -> Value:
    """The word's earlier value."""
    code = Building.builder.atomic_rmw(operation, word.address, operand.code, "seq_cst")
    return Value(code, tv.int64)


def _work(arguments: Arguments, is_caller: Value, *unused: Value) -> None:
    next_task, finished = arguments.word(), arguments.word()
    tasks, rows, rows_each, kernel, give_way = (arguments.number(tv.int64) for _ in range(5))
    own_arguments, builder = arguments.word().address, Building.builder
    zero, one = lanes.constant(0, tv.int64), lanes.constant(1, tv.int64)
    # No task is on offer until the caller is in here, where no exception can make it leave.
    with lanes.when(is_caller != 0):
        _atomically("xchg", next_task, zero)
    tasks_in_a_part = (rows + rows_each - 1) // rows_each
    task, done = Variable(_atomically("add", next_task, one)), Variable(zero)
    for _ in lanes.as_long_as(lambda: task.value < tasks):
        begin, part = task.value % tasks_in_a_part * rows_each, task.value // tasks_in_a_part
        span = begin.code, lanes.minimum(begin + rows_each, rows).code, part.code
        builder.call(builder.inttoptr(kernel.code, SIGNATURE.as_pointer()), [own_arguments, *span])
        task.value, done.value = _atomically("add", next_task, one), done.value + 1
    _atomically("add", finished, done.value)
    for _ in lanes.as_long_as(
        lambda: (is_caller != 0) & (_atomically("or", finished, zero) < tasks)
    ):
        without_arguments = ir.FunctionType(ir.VoidType(), []).as_pointer()
        builder.call(builder.inttoptr(give_way.code, without_arguments), [])


@functools.cache
def _compiled_work() -> Callable[[Any, int], None]:
    """ctypes lets go of the interpreter's lock during a call."""
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(address_of(_work))


@functools.cache
def _give_way() -> int | None:
    """The system's function that lets another thread have this core."""
    if os.name == "nt":
        return ctypes.cast(ctypes.CDLL("kernel32").SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value


def thread_count() -> int:
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        first = os.environ.get(name, "").partition(",")[0].strip()
        if first.isdecimal() and int(first):
            return int(first)
    return int(numba.config.NUMBA_DEFAULT_NUM_THREADS)


class Helpers:
    def __init__(self, count: int) -> None:
        self.count = count
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(count):
            threading.Thread(target=self._serve, name="trivet-numba", daemon=True).start()

    def _serve(self) -> None:
        while True:
            _compiled_work()(self._jobs.get(), False)

    def invite(self, job: Any, most: int) -> None:
        for _ in range(min(most, self.count - self._jobs.qsize())):
            self._jobs.put(job)


@functools.cache
def _helpers() -> Helpers:
    return Helpers(thread_count() - 1)


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


class Job:
    """A kernel over `rows`, `rows_each` and one of `parts` in a task, on arguments so packed."""

    def __init__(self, kernel: int, packing: str, rows: int, rows_each: int, parts: int) -> None:
        self._tasks = tasks = -(-rows // rows_each) * parts
        self._header = tasks, 0, tasks, rows, rows_each, kernel, _give_way()
        self._layout = struct.Struct(_HEADER + packing)
        self._block = ctypes.c_int64 * (self._layout.size // 8)
        self._work = _compiled_work()

    def run(self, *arguments: Any) -> Any:
        """It gives all words when every task is done: the last ones are the arguments."""
        block = self._block()
        self._layout.pack_into(block, 0, *self._header, *arguments)
        if self._tasks >= _LEAST_SHARED_TASKS:
            _helpers().invite(block, self._tasks // 2)
        self._work(block, True)
        return block
