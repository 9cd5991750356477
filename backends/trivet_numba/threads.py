"""Runs a list of steps on the calling thread and on helpers, in one native call.

A step is a kernel and its tasks. The caller puts each on a board in turn. A thread claims tasks
from its own share, whose memory its cache may hold from the last step, and then from the others'.
The caller waits only for tasks that are under way, so a helper that comes late, or never, costs
nothing. It does all that in compiled code, where no exception can make it leave early.

A job is a list of launches that the caller posts without waiting. The first helper then takes the
caller's part, and the caller helps in its turn when it joins.
"""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

import trivet as tv
from trivet_numba import openblas
from trivet_numba.compiler import Definition, address_of
from trivet_numba.cores import thread_count
from trivet_numba.lanes import (
    Arguments,
    Value,
    Variable,
    as_long_as,
    constant,
    each,
    fence,
    minimum,
    when,
)
from trivet_numba.lanes.control import LINE, WORKSPACE_BYTES
from trivet_numba.lanes.memory import Word
from trivet_numba.lanes.values import Building

_PATIENCE = 1 << 18  # looks at the board: over a millisecond, in which Python records the next work
_CALLERS_PATIENCE = 1 << 16
_LOOKS_IN_A_ROW = 1024  # after which other work may have the core
_LINE = 16  # words that lie in one cache line, on any processor
_WORD = 8  # bytes
_FIRST_SHARE = 5  # the line of the board where those of the shares begin
_ALARM = 2  # the word of a share's line that has its helper's lock


class Head(NamedTuple):
    """The words that a step begins with. Its sizes follow, and a zero ends a list of steps."""

    kernel: Any
    """The address of the code."""
    addresses: Any
    """How many it takes, as for `scalars` and `sizes`."""
    scalars: Any
    sizes: Any
    flag_buffer: Any
    """The buffer whose first byte is set to `flag` beforehand, or -1."""
    flag: Any
    rows: Any
    rows_in_a_task: Any
    tasks: Any


def _word(number: int) -> Value:
    return constant(number, tv.int64)


def _call(address: Value, *arguments: Value) -> None:
    """A C function of words, whose result does not matter."""
    builder, codes = Building.builder, [argument.code for argument in arguments]
    signature = ir.FunctionType(ir.VoidType(), [code.type for code in codes])
    builder.call(builder.inttoptr(address.code, signature.as_pointer()), codes)


class _Step:
    """A step as compiled code sees it, given where it, its addresses and its scalars lie."""

    def __init__(self, places: Sequence[Value]) -> None:
        self.places, words = places, Arguments(places[0])
        self.head = Head(*[words.number(tv.int64) for _ in Head._fields])

    def reset_flag(self) -> None:
        with when(self.head.flag_buffer >= 0):
            flag = Arguments(self.places[1] + self.head.flag_buffer * _WORD).buffer(tv.uint8)
            flag.store(_word(0), self.head.flag)

    def run(self, task: Value, workspace: Value) -> None:
        head, (step, addresses, scalars) = self.head, self.places
        in_a_part = (head.rows - 1) // head.rows_in_a_task + 1
        begin = task % in_a_part * head.rows_in_a_task
        end, sizes = minimum(begin + head.rows_in_a_task, head.rows), step + len(head) * _WORD
        _call(head.kernel, addresses, scalars, sizes, begin, end, task // in_a_part, workspace)

    def next_places(self) -> list[Value]:
        head = self.head
        lengths = head.sizes + len(head), head.addresses, head.scalars
        return [place + length * _WORD for place, length in zip(self.places, lengths)]


class _Board:
    """What `Team` makes, as compiled code sees it. Words that change together share a line."""

    def __init__(self, address: Value, workspace: Value) -> None:
        self.workspace, words = workspace, Arguments(address)
        self.threads, self.give_way, self.acquire, self.release = (
            words.number(tv.int64) for _ in range(4)
        )
        self._first = Arguments(address).word()
        self.is_taken, self.finished = self._line(1), self._line(2)
        self.steps_so_far, self.shares, *self.places = (self._line(3, n) for n in range(5))
        self.job, self.job_tickets, self.is_job_done = (self._line(4, n) for n in range(3))

    def _line(self, line: Value | int, word: int = 0) -> Word:
        return self._first.after(_word(word) + line * _LINE)

    def unclaimed(self, share: Value) -> Word:
        return self._line(share + _FIRST_SHARE)

    def is_asleep(self, share: Value) -> Word:
        return self._line(share + _FIRST_SHARE, 1)

    def alarm(self, share: Value) -> Value:
        """The lock that a sleeping helper waits for."""
        return self._line(share + _FIRST_SHARE, _ALARM).read()

    def wake(self, share: Value) -> None:
        with when(self.is_asleep(share).read() != 0):
            self.is_asleep(share).write(_word(0))
            _call(self.release, self.alarm(share))

    def share_out(self, step: _Step, own_share: Value) -> None:
        tasks = step.head.tasks
        shares = minimum(self.threads, tasks)
        for word, value in zip(
            (self.finished, self.shares, *self.places), (_word(0), shares, *step.places)
        ):
            word.write(value)
        for share in each(0, shares):
            self.unclaimed(share).write((share + 1) * tasks // shares - share * tasks // shares)
        self.steps_so_far.add(1)
        for share in each(1, shares):
            self.wake(share)
        self.take_tasks(own_share)
        looks = Variable(_word(0))
        for _ in as_long_as(lambda: self.finished.watch() < tasks):
            looks.value += 1
            with when(looks.value > _CALLERS_PATIENCE):  # a helper may be waiting for this core
                _call(self.give_way)

    def take_tasks(self, own_share: Value) -> None:
        done, shares = Variable(_word(0)), self.shares.read()
        for turn in each(own_share, own_share + shares):
            share = turn % shares
            left = Variable(self.unclaimed(share).add(-1))
            for _ in as_long_as(lambda: left.value > 0):  # noqa: B023
                # Only now is the step sure to stay, since it waits for the claimed task.
                step = _Step([place.read() for place in self.places])
                end = (share + 1) * step.head.tasks // self.shares.read()
                step.run(end - left.value, self.workspace)
                left.value, done.value = self.unclaimed(share).add(-1), done.value + 1
        self.finished.add(done.value)


def _run_steps(board: _Board, steps: Value, arguments: Value, own_share: Value) -> None:
    """The first of the arguments is the number of addresses, which the scalars come after."""
    addresses = arguments + _WORD
    scalars = addresses + Arguments(arguments).number(tv.int64) * _WORD
    places = [Variable(place) for place in (steps, addresses, scalars)]
    for _turn in as_long_as(lambda: Arguments(places[0].value).number(tv.int64) != 0):
        step = _Step([place.value for place in places])
        step.reset_flag()
        own_tasks = Variable(step.head.tasks)
        # While another caller has the helpers, this one works alone.
        with when((step.head.tasks > 1) & (board.threads > 1)), when(board.is_taken.add(1) == 0):
            board.share_out(step, own_share)
            board.is_taken.write(_word(0))
            own_tasks.value = _word(0)
        for task in each(0, own_tasks.value):
            step.run(task, board.workspace)
        for place, following in zip(places, step.next_places()):
            place.value = following


def _lead(address: Value, workspace: Value, steps: Value, arguments: Value, *_: Value) -> None:
    _run_steps(_Board(address, workspace), steps, arguments, _word(0))


def framed(steps: bytes, arguments: bytes) -> bytes:
    """A launch as a job has it."""
    return struct.pack("2q", len(steps), len(arguments)) + steps + arguments


def job_of(launches: Sequence[bytes]) -> bytes:
    return b"".join([*launches, bytes(_WORD)])


def _run_job(board: _Board, own_share: Value) -> None:
    """If there is one, and no other thread has taken it."""
    with when(board.job_tickets.read() > 0), when(board.job_tickets.add(-1) > 0):
        launch = Variable(board.job.read())
        for _turn in as_long_as(lambda: Arguments(launch.value).number(tv.int64) != 0):
            frame, steps = Arguments(launch.value), launch.value + 2 * _WORD
            arguments = steps + frame.number(tv.int64)
            launch.value = arguments + frame.number(tv.int64)
            _run_steps(board, steps, arguments, own_share)
        board.is_job_done.write(_word(1))


def _post(address: Value, workspace: Value, job: Value, *_: Value) -> None:
    board = _Board(address, workspace)
    for word, value in (
        (board.job, job),
        (board.is_job_done, _word(0)),
        (board.job_tickets, _word(1)),
    ):
        word.write(value)
    fence()
    board.wake(_word(1))


def _join(address: Value, workspace: Value, *_: Value) -> None:
    board = _Board(address, workspace)
    _run_job(board, _word(0))
    looks, seen = Variable(_word(0)), Variable(_word(0))
    for _turn in as_long_as(lambda: board.is_job_done.watch() == 0):
        looks.value += 1
        with when(looks.value > _CALLERS_PATIENCE):
            _call(board.give_way)
        with when((latest := board.steps_so_far.watch()) != seen.value):
            seen.value, looks.value = latest, _word(0)
            board.take_tasks(_word(0))


def _help(address: Value, workspace: Value, own_share: Value, *_: Value) -> None:
    board = _Board(address, workspace)
    looks, seen = Variable(_word(_PATIENCE)), Variable(_word(0))
    for _turn in as_long_as(lambda: constant(True, tv.bool)):
        looks.value += 1
        with when((own_share == 1) & (board.job_tickets.read() > 0)):
            _run_job(board, own_share)
            looks.value = _word(0)
        with when(looks.value % _LOOKS_IN_A_ROW == 0):
            _call(board.give_way)
        with when(looks.value > _PATIENCE):
            board.is_asleep(own_share).add(1)
            # A step that came just now has not seen that, and would not wake this thread.
            with when(board.steps_so_far.watch() != seen.value):
                board.take_tasks(own_share % board.shares.read())
            _call(board.acquire, board.alarm(own_share), _word(1))
            looks.value = _word(0)
        with when((latest := board.steps_so_far.watch()) != seen.value):
            seen.value = latest
            with when(own_share < board.shares.read()):
                board.take_tasks(own_share)
                looks.value = _word(0)


@functools.cache
def _compiled(definition: Definition) -> Any:
    """ctypes lets go of the interpreter's lock during a call. It passes bytes by their address."""
    address = address_of(definition)
    function: Any = ctypes.CFUNCTYPE(None)(address)
    function.argtypes = None
    function.address = address  # which keeps the code loaded
    return function


def _system_functions() -> list[Any]:
    """One that lets another thread have this core, and two on Python's locks that need no GIL."""
    is_windows = os.name == "nt"
    give_way = (
        ctypes.CDLL("kernel32").SwitchToThread if is_windows else ctypes.CDLL(None).sched_yield
    )
    locks = ctypes.pythonapi.PyThread_acquire_lock, ctypes.pythonapi.PyThread_release_lock
    return [ctypes.cast(function, ctypes.c_void_p).value for function in (give_way, *locks)]


def _held_lock() -> Any:
    lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
    return lock


def _workspace() -> Any:
    """A pointer that keeps its memory. Pages are taken only once a kernel touches them."""
    block = np.empty(WORKSPACE_BYTES + LINE, np.uint8)
    return block[-block.ctypes.data % LINE :].ctypes.data_as(ctypes.c_void_p)


class _Caller(threading.local):
    def __init__(self) -> None:
        self.workspace = _workspace()


_CALLER = _Caller()


class Team:
    """The caller and its helpers, who watch the board for a while after a step and then sleep."""

    def __init__(self, threads: int) -> None:
        self.size = threads
        # It is never freed, since helpers watch it until the process ends.
        allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
        lines = _FIRST_SHARE + max(threads, 2)  # a job wakes the first helper, if there is one
        room = allocate(("PyMem_RawCalloc", ctypes.pythonapi))(lines + 1, _LINE * _WORD)
        board = (ctypes.c_int64 * (lines * _LINE)).from_address(room + -room % (_LINE * _WORD))
        board[:4] = [threads, *_system_functions()]
        self._board, self._lead = ctypes.byref(board), _compiled(_lead)
        self._post, self._join = _compiled(_post), _compiled(_join)
        for share in range(1, threads):
            board[(_FIRST_SHARE + share) * _LINE + _ALARM] = _held_lock()
            arguments = board, _workspace(), ctypes.c_void_p(share)
            threading.Thread(None, _compiled(_help), "trivet-numba", arguments, daemon=True).start()

    def run(self, steps: bytes, arguments: bytes) -> None:
        """It returns when all is done."""
        self._lead(self._board, _CALLER.workspace, steps, arguments)

    def post(self, job: bytes) -> None:
        """Start it. It must be kept until `join`, which must come before the next."""
        self._post(self._board, _CALLER.workspace, job)

    def join(self) -> None:
        self._join(self._board, _CALLER.workspace)


@functools.cache
def team() -> Team:
    if (threads := thread_count()) > 1:
        openblas.shorten_waiting()
    return Team(threads)


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=team.cache_clear)
