"""One trace of a function: the work that it logged, and how that is replayed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from trivet.backend.protocol import Replay
from trivet.core import primitives, writes
from trivet.core.bind import reraise, unwrap
from trivet.core.profiling import active_profiles
from trivet.core.tensor import Tensor, wrap
from trivet.core.tracking import is_batched, is_tracked
from trivet.transforms.compile import numbers
from trivet.transforms.compile.results import Results
from trivet.transforms.compile.state import values
from trivet.transforms.compile.state.guard import Found, Guard
from trivet.transforms.compile.tracer import Tracer
from trivet.types.errors import TrivetError
from trivet.types.symbolic import plain


class Trace:
    def __init__(
        self, tracer: Tracer, results: Results, guard: Guard, found: Found, handles_errors: bool
    ) -> None:
        self.guard = guard
        self.handles_errors = handles_errors
        """Whether the function has an `except`, a `finally` or the like around its work."""
        self.traced_floats = list(map(plain, found[1]))
        self._floats_vary = bool(tracer.numbers.arguments)
        self.may_generalise = bool(guard.variable) and not self._floats_vary
        self.was_replayed = False
        self._build = results.build
        self._arithmetic = tracer.numbers.operations
        self._types = [(x._shape, x._kind) for x in results.made]
        outputs = [tracer.slot_of(x) for x in results.made]
        positions = {id(item): at for at, item in enumerate([*found[0], *tracer.uploads])}
        self._uploads = tuple(tracer.uploads)
        self._inputs = [positions[id(x)] for x in tracer.inputs]
        self._written = sorted(tracer.written)
        self._devices = sorted(tracer.devices, key=str)
        self._needs_lock = bool(self._written) and (tracer.writes_parts or handles_errors)
        generate = functools.partial(tracer.program.function, outputs)
        self._replay = generate()
        self._reporting: Callable[[], Replay]
        self._reporting = functools.cache(functools.partial(generate, bound=True))
        if faster := tracer.captured(self._replay):
            self._replay = faster
            self._reporting = lambda: faster

    def numbers_for(self, floats: list[float]) -> list[Any] | None:
        """The varying numbers of a call with these floats, if the trace serves it."""
        if not self._floats_vary:
            return floats if values.are_same(floats, self.traced_floats) else None
        return numbers.compute(self._arithmetic, floats) if self._arithmetic else floats

    def is_tracked(self, found: Sequence[Any]) -> bool:
        """Whether a gradient or a `vmap` follows an input."""
        for x in self._inputs_among(found):
            base = x if x._view is None else x._view.base
            if base._node is not None and (is_tracked(base) or is_batched(base)):
                return True
        return False

    def _inputs_among(self, found: Sequence[Any]) -> list[Tensor]:
        everything = (*found, *self._uploads) if self._uploads else found
        return [everything[at] for at in self._inputs]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """A write to a part replaces the whole value, which could undo another thread's write."""
        with contextlib.ExitStack() as locks:
            for device in self._devices if self._written else ():
                locks.enter_context(device.write_lock)
            yield

    def checkpoint(self, found: Sequence[Any]) -> Callable[[], None]:
        """A function that undoes a replay's writes."""
        inputs = self._inputs_among(found)
        saved = [(inputs[at], primitives.copy(inputs[at])) for at in self._written]

        def restore() -> None:
            for base, old in saved:
                writes.replace(base, old)

        return restore

    def run(self, found: Sequence[Any], varying: list[Any]) -> Any:
        """The result. If the function handles errors, one leaves everything as it was."""
        self.was_replayed = True
        if not self._needs_lock:
            return self._run(found, varying)
        with self.locked():
            if not self.handles_errors:
                return self._run(found, varying)
            restore = self.checkpoint(found)
            try:
                return self._run(found, varying)
            except BaseException:
                restore()
                raise

    def _run(self, found: Sequence[Any], varying: list[Any]) -> Any:
        inputs = self._inputs_among(found)
        for at in self._written:
            writes.prepare_write(inputs[at])
        state = [x._array if x._view is None else unwrap(x) for x in inputs]
        try:
            arrays = (self._reporting() if active_profiles() else self._replay)(state, varying)
        except TrivetError:
            raise
        except Exception as error:
            suspects = [d for d in self._devices if d.backend.is_out_of_memory(error)]
            if suspects:
                reraise(error, suspects[0])
            raise
        finally:
            for at in self._written:
                writes.rebind(inputs[at], state[at])
        made = [wrap(array, shape, kind) for array, (shape, kind) in zip(arrays, self._types)]
        return self._build(made, found, varying)
