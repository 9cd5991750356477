"""Watches the lines that a call runs, and keeps a snapshot of Python's state ahead of them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from trivet.transforms.compile.state.bytecode import Handler, Line, lines_of
from trivet.transforms.compile.state.libraries import Sight, is_pure, is_trusted, module_name
from trivet.transforms.compile.state.snapshot import Place, Read, Snapshot, Unguardable
from trivet.transforms.compile.state.values import BUFFERS
from trivet.transforms.compile.state.walk import NotYetImported, Walk
from trivet.types.errors import TrivetError

if TYPE_CHECKING:
    from trivet.transforms.compile.tracer import Tracer

R = TypeVar("R")
TraceFunction = Callable[[FrameType, str, Any], Any]


class Refusal(NamedTuple):
    """Why a call cannot be replayed."""

    cause: str
    """It completes "since it"."""
    place: Place | None = None
    is_first_use: bool = False
    """Whether the next call may well be free of the cause, as after filling a cache."""


class Watcher:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.snapshot = Snapshot()
        self.walk = Walk(self.snapshot, tracer.meet)
        self._lines: dict[int, dict[int | None, Line]] = {}
        self._followed: set[tuple[int, int, int]] = set()
        self._handlers: set[Handler] = set()
        self._has_own_manager = False
        self._is_in_library = False
        self._suspects: list[tuple[Place, Line]] = []
        self._blamed: dict[Read, Place] = {}
        # A debugger or a coverage tool still gets its events.
        self._outer: Any = sys.gettrace()
        self._on_call: TraceFunction = self._start
        self._is_changed_at_times = False
        tracer.on_fallible_step = self._look_for_changes
        tracer.on_opening = functools.partial(self.attempt, self.walk.open_whole)

    def run(self, function: Callable[[], R]) -> R:
        try:
            try:
                sys.settrace(self._on_call)
                return function()
            finally:
                if sys.gettrace() is not self._on_call:
                    self._tracer.refuse(
                        Refusal("was stopped in a debugger, or set a trace function")
                    )
                self._stop()
        finally:
            self._stop()  # again, in case of Ctrl-C

    def _stop(self) -> None:
        if sys.gettrace() is self._on_call:
            sys.settrace(self._outer)

    def close(self) -> None:
        """Let go of the program's objects, which cycles would keep until the next collection."""
        for holder in (vars(self.snapshot), vars(self.walk), self._blamed):
            holder.clear()

    @property
    def handles_errors(self) -> bool:
        """Whether a failure of a backend's call would run a handler, or leave state changed."""
        has_manager = self._has_own_manager or self.snapshot.has_context_manager
        is_handled = "try" in self._handlers or (has_manager and "with" in self._handlers)
        return is_handled or self._is_changed_at_times

    def change(self) -> Refusal | None:
        """What the call has changed, once it is over."""
        # Even a write that is undone could show through another buffer on the same memory.
        written = [read for read in self._blamed if issubclass(type(read.owner.value), BUFFERS)]
        if not (changed := self.snapshot.changed() or written):
            return None
        lasting = [read for read in changed if not read.is_first_use()]
        read = (lasting or changed)[0]
        # A line is checked only the first time that it runs, so it may have got away.
        name = read.path.rpartition(".")[2]
        suspects = [place for place, line in self._suspects if name in line.attributes]
        place = self._blamed.get(read) or (suspects[-1] if suspects else read.place)
        return Refusal(f"changes `{read.path}`", place, is_first_use=not lasting)

    def attempt(self, action: Callable[..., R], *args: Any) -> R | None:
        """Extend the snapshot. No error may reach the watched code, which did not cause it."""
        place = self.snapshot.place
        try:
            return action(*args)
        except Unguardable as error:
            is_first_use = isinstance(error, NotYetImported) or self._is_in_library
            self._tracer.refuse(Refusal(str(error), place, is_first_use))
        except Exception as error:
            self._tracer.refuse(Refusal(f"uses an object that cannot be read ({error!r})", place))
        return None

    def _start(self, frame: FrameType, event: str, argument: Any) -> TraceFunction | None:
        code, outer = frame.f_code, None
        if self._outer:
            outer = self._outer(frame, event, argument)
            sys.settrace(self._on_call)  # coverage.py puts itself back when it is called
        elif self._tracer.refusal:
            self._stop()  # so that the rest of the call runs at full speed
        if not self._tracer.is_active:
            return outer
        if id(code) not in self.snapshot.watched:
            if frame.f_back and id(frame.f_back.f_code) in self._lines:
                self._check_library_call(frame)
            return outer
        if id(code) not in self._lines:
            self._lines[id(code)] = lines_of(code)
            self._has_own_manager |= _may_manage_context(code, self._lines[id(code)])
            self.attempt(self.walk.start, code)
            if "KeyboardInterrupt" in code.co_names:
                self._tracer.refuse(Refusal("may catch KeyboardInterrupt", place_of(frame)))
        return self._frame_watcher(frame, outer)

    def _check_library_call(self, frame: FrameType) -> None:
        """The function may have got at it by no name that was followed."""
        module, name = module_name(frame.f_globals), frame.f_code.co_name
        if is_trusted(module) and not is_pure(module, name):
            self._tracer.refuse(Refusal(f"uses `{name}`", place_of(frame)))

    def _frame_watcher(self, frame: FrameType, outer: TraceFunction | None) -> TraceFunction:
        lines, tracer = self._lines[id(frame.f_code)], self._tracer
        # A generator goes on in the middle of a line.
        line, steps = lines[frame.f_lineno], len(tracer.program.steps)
        suspect: Place | None = None

        def on_event(frame: FrameType, event: str, argument: Any) -> TraceFunction:
            nonlocal line, steps, suspect, outer
            outer = outer and outer(frame, event, argument)
            if tracer.refusal:
                return on_event
            if len(tracer.program.steps) > steps:
                self._handlers |= line.handlers
            if suspect:
                self.attempt(self._blame, suspect)
            line, steps, suspect = lines[frame.f_lineno], len(tracer.program.steps), None
            if event == "exception":
                self._note_exception(frame, line, argument[1])
            elif event == "line":
                suspect = self._prepare(frame, line)
            return on_event

        return on_event

    def _prepare(self, frame: FrameType, line: Line) -> Place | None:
        """Follow a line's names, and give its place if the state is to be compared after it."""
        snapshot = self.snapshot
        for function, name in line.inspected:
            if type(value := frame.f_locals.get(name)) is float:
                snapshot.sight |= Sight.EXACT_TYPE
            elif function != "type" and (node := snapshot.nodes.get(id(value))):
                hashing: Any = type(value).__hash__
                node.is_constant |= function == "id" or hashing is object.__hash__
            elif function == "id":
                self._tracer.refuse(Refusal("takes the `id` of a new object", place_of(frame)))
        key = id(frame.f_code), frame.f_lineno, id(frame.f_globals)
        if key in self._followed:
            return None
        self._followed.add(key)
        snapshot.place = place = place_of(frame)
        self._is_in_library = _is_installed(frame)
        self.attempt(self.walk.follow, line, frame)
        if not (place and line.may_change_state):
            return None
        self._suspects.append((place, line))
        return place

    def _blame(self, place: Place) -> None:
        for read in self.snapshot.changed():
            self._blamed.setdefault(read, place)

    def _look_for_changes(self) -> None:
        """An error here would leave a change that the function means to undo."""
        if not self._is_changed_at_times:
            self._is_changed_at_times = bool(self.attempt(self.snapshot.changed))

    def _note_exception(self, frame: FrameType, line: Line, error: BaseException) -> None:
        """If the call still returns, the exception was caught. Other values may not raise it."""
        # What a library catches of its own, as `os.getenv` does, follows from guarded state.
        is_routine = isinstance(error, StopIteration | GeneratorExit) or _is_installed(frame)
        if isinstance(error, TrivetError) or (line.handlers and not is_routine):
            self._tracer.refuse(Refusal(f"catches {type(error).__name__}", place_of(frame)))


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For a long run of trivet's own code, which a trace function would slow several times."""
    current = sys.gettrace()
    if not isinstance(watcher := getattr(current, "__self__", None), Watcher):
        yield
        return
    try:
        sys.settrace(watcher._outer)
        yield
    finally:
        sys.settrace(current)


def _may_manage_context(code: CodeType, lines: dict[int | None, Line]) -> bool:
    is_generator = code.co_flags & inspect.CO_GENERATOR
    return bool(is_generator) and any(line.handlers for line in lines.values())


def _is_installed(frame: FrameType) -> bool:
    """Whether it runs a library's code, or code that `dataclasses` wrote."""
    is_generated = frame.f_code.co_qualname.startswith("__create")
    return is_generated or frame.f_code.co_filename.startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return "<frozen", *[sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]


def place_of(frame: FrameType | None) -> Place | None:
    """The line of the user's own program that led here, or failing that, of a library's."""
    frames = []
    while frame is not None and frame.f_code is not Watcher.run.__code__:
        if not is_trusted(module_name(frame.f_globals)):
            frames.append(frame)
        frame = frame.f_back
    chosen = min(frames, key=_is_installed, default=None)
    return chosen and Place(chosen.f_code.co_filename, chosen.f_lineno)
