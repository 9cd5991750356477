"""Runs a kernel's tasks on the calling thread and on helpers.

The caller puts a job on a board. Each thread claims tasks from its own share, whose memory its
cache may hold from the last job, and then from the others'. The caller waits only for tasks that
are under way, so a helper that comes late, or never, costs nothing. It does all that in compiled
code, where no exception can make it leave early.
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

from llvmlite import ir

import trivet as tv
from trivet_numba.compiler import SIGNATURE, Address, Definition, address_of
from trivet_numba.lanes import Arguments, Value, Variable, as_long_as, constant, each, minimum, when
from trivet_numba.lanes.memory import Word
from trivet_numba.lanes.values import Building

_LEAST_SHARED_TASKS = 4
_PATIENCE = 1 << 15  # looks at the board, a few hundred microseconds; waking a thread takes tens
_LOOKS_IN_A_ROW = 256  # after which other work may have the core
_WITHOUT_ARGUMENTS = ir.FunctionType(ir.VoidType(), [])
_LINE = 16  # words that lie in one cache line, on any processor


def _new_board(threads: int) -> Any:
    return (ctypes.c_int64 * (_LINE * (threads + 2)))(threads)


class _Board:
    """What `_new_board` makes, as compiled code sees it."""

    def __init__(self, words: Arguments) -> None:
        self.threads = words.number(tv.int64)
        self.awake, self.job, self.jobs_so_far = (words.word() for _ in range(3))
        self.finished = self.job.after(constant(_LINE, tv.int64))

    def unclaimed(self, share: Value) -> Word:
        return self.finished.after((share + 1) * _LINE)

    def end_of(self, share: Value, tasks: Value) -> Value:
        return (share + 1) * tasks // self.threads

    def take_tasks(self, own_share: Value) -> None:
        done = Variable(constant(0, tv.int64))
        for turn in each(own_share, own_share + self.threads):
            share = turn % self.threads
            left = Variable(self.unclaimed(share).add(-1))
            for _ in as_long_as(lambda: left.value > 0):  # noqa: B023
                # Only now is the job sure to stay, since it waits for the claimed task.
                header = Arguments.at(self.job.read())
                tasks, rows, rows_each, kernel = (header.number(tv.int64) for _ in range(4))
                task, in_a_part = (
                    self.end_of(share, tasks) - left.value,
                    (rows - 1) // rows_each + 1,
                )
                begin, part = task % in_a_part * rows_each, task // in_a_part
                span = begin.code, minimum(begin + rows_each, rows).code, part.code
                _call(kernel, SIGNATURE, header.word().address, *span)
                left.value, done.value = self.unclaimed(share).add(-1), done.value + 1
        self.finished.add(done.value)


def _call(address: Value, signature: Any, *arguments: Any) -> None:
    builder = Building.builder
    builder.call(builder.inttoptr(address.code, signature.as_pointer()), arguments)


def _lead(words: Arguments, job: Value, give_way: Value, _: Value) -> None:
    board, tasks, zero = _Board(words), Arguments.at(job).number(tv.int64), constant(0, tv.int64)
    board.job.write(job)
    board.finished.write(zero)
    for share in each(0, board.threads):
        board.unclaimed(share).write(board.end_of(share, tasks) - board.end_of(share - 1, tasks))
    board.jobs_so_far.add(1)
    board.take_tasks(zero)
    looks = Variable(zero)
    for _turn in as_long_as(lambda: board.finished.read() < tasks):
        looks.value += 1
        with when(looks.value > _PATIENCE):  # a helper may be waiting for this very core
            _call(give_way, _WITHOUT_ARGUMENTS)


def _help(words: Arguments, own_share: Value, give_way: Value, _: Value) -> None:
    board, zero = _Board(words), constant(0, tv.int64)
    board.awake.add(1)
    looks, seen = Variable(zero), Variable(zero)
    for _turn in as_long_as(lambda: looks.value < _PATIENCE):
        looks.value += 1
        with when(looks.value % _LOOKS_IN_A_ROW == 0):
            _call(give_way, _WITHOUT_ARGUMENTS)
        with when((latest := board.jobs_so_far.read()) != seen.value):
            board.take_tasks(own_share)
            looks.value, seen.value = zero, latest
    board.awake.add(-1)


@functools.cache
def _compiled(definition: Definition) -> Any:
    """ctypes lets go of the interpreter's lock during a call."""
    address = address_of(definition)
    function: Any = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(address)
    function.address = address  # which keeps the code loaded
    return function


@functools.cache
def _give_way() -> Any:
    """The system's function that lets another thread have this core."""
    if os.name == "nt":
        return ctypes.CDLL("kernel32").SwitchToThread
    return ctypes.CDLL(None).sched_yield


def thread_count() -> int:
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        first = os.environ.get(name, "").partition(",")[0].strip()
        if first.isdecimal() and int(first):
            return int(first)
    import joblib  # slow to import, and small kernels never need it

    return int(joblib.cpu_count())  # which heeds the affinity and a container's quota


class Team:
    """The caller and its helpers, who watch the board for a while after a job and then sleep."""

    def __init__(self, threads: int) -> None:
        self._helpers = threads - 1
        self._board, self._lock = _new_board(threads), threading.Lock()
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()
        for share in range(1, threads):
            work = _compiled(_help), share
            threading.Thread(None, self._serve, "trivet-numba", work, daemon=True).start()

    def _serve(self, help_out: Callable[[Any, Any, Any], None], share: int) -> None:
        while True:
            self._calls.get()
            help_out(self._board, share, _give_way())

    def run(self, job: Any, tasks: int) -> None:
        with self._lock:
            coming = self._board[1] + self._calls.qsize()
            for _ in range(min(self._helpers, tasks // 2) - coming):
                self._calls.put(None)
            _compiled(_lead)(self._board, job, _give_way())


@functools.cache
def team() -> Team:
    return Team(thread_count())


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=team.cache_clear)


class Job:
    """Work over `rows`, `rows_each` and one of `parts` in a task, on arguments so packed."""

    def __init__(self, packing: str, rows: int, rows_each: int, parts: int) -> None:
        self._tasks = -(-rows // rows_each) * parts
        self._header = self._tasks, rows, rows_each
        self._layout = struct.Struct("4q" + packing)
        self._words = ctypes.c_int64 * (self._layout.size // 8)

    def run(self, kernel: Address, *arguments: Any) -> None:
        """It returns when every task is done, and holds the kernel's code until then."""
        words = self._words()
        self._layout.pack_into(words, 0, *self._header, kernel, *arguments)
        if self._tasks >= _LEAST_SHARED_TASKS:
            team().run(words, self._tasks)
        else:
            _compiled(_lead)(_new_board(1), words, None)
