"""Notes the backend calls of one run of a function, and writes code that repeats them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from trivet.core.codegen import Source
from trivet.core.tensor import Tensor, wrap

R = TypeVar("R")

active_rehearsal: ContextVar[Rehearsal | None] = ContextVar("trivet.rehearsal", default=None)

_LARGEST_UPLOAD = 256  # elements


class Held(NamedTuple):
    """What a tensor has in place of its array during a rehearsal."""

    array: Any
    variable: str
    rehearsal: Rehearsal


class _Line(NamedTuple):
    code: str
    reads: list[str]


class Rehearsal:
    """The code gives None as soon as a backend answers otherwise than it did here."""

    def __init__(self, name: str, operands: int) -> None:
        self.is_repeatable = True
        """False once the host has read values, or sent more than are worth keeping."""
        self._source = Source(name, ", ".join(f"x{at}" for at in range(operands)))
        self._lines: list[_Line] = []
        self._operands: dict[str, str] = {}
        self._variables = 0

    def _hold(self, array: Any) -> Held:
        self._variables += 1
        return Held(array, f"v{self._variables}", self)

    def stand_in(self, position: int, x: Tensor, array: Any) -> Tensor:
        held, name = self._hold(array), f"x{position}"
        value = f"{name}._data if {name}._view is None else {name}._view.current()._data"
        self._operands[held.variable] = value
        return wrap(held, x._shape, x._kind)

    def spell(self, item: Any, reads: list[str]) -> str:
        if type(item) is Held:
            reads.append(item.variable)
            return item.variable
        if _is_list_of_held(item):
            return f"[{', '.join([self.spell(part, reads) for part in item])}]"
        return self._source.name(item)

    def _spell_call(self, function: Callable[..., Any], args: Sequence[Any]) -> _Line:
        reads: list[str] = []
        spelled = ", ".join([self.spell(arg, reads) for arg in args])
        return _Line(f"{self._source.name(function)}({spelled})", reads)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run a backend's function, which may decline. Its result is held whole, and unseen."""
        result = function(*map(_arrays, args))
        code, reads = self._spell_call(function, args)
        if result is NotImplemented:
            self._lines.append(_Line(f"if {code} is not NotImplemented: return", reads))
            return result
        held = self._hold(result)
        self._lines.append(
            _Line(f"if ({held.variable} := {code}) is NotImplemented: return", reads)
        )
        return held

    def ask(self, function: Callable[..., R], *args: Any) -> R:
        """Run a function whose answer, a bool or `NotImplemented`, decides what happens next."""
        answer = function(*map(_arrays, args))
        code, reads = self._spell_call(function, args)
        self._lines.append(_Line(f"if {code} != {self._source.name(answer)}: return", reads))
        return answer

    def unpack(self, whole: Held) -> list[Held]:
        """The arrays of a function that is known to have several results."""
        parts = list(map(self._hold, whole.array))
        names = ", ".join([part.variable for part in parts])
        self._lines.append(_Line(f"[{names}] = {whole.variable}", [whole.variable]))
        return parts

    def kept_upload(self, array: Any, donate: bool) -> tuple[Any, bool]:
        """The arguments for `from_host`, with which it can be called again."""
        self.is_repeatable &= array.size <= _LARGEST_UPLOAD
        return (array.copy(), False) if self.is_repeatable else (array, donate)

    def note_write(self, position: int, rebind: Callable[..., None], value: Held) -> None:
        line = f"{self._source.name(rebind)}(x{position}, {value.variable}, None)"
        self._lines.append(_Line(line, [value.variable]))

    def finish(self, build: Callable[..., Any] | None, results: Sequence[Tensor]) -> Any:
        """The function. It returns `build(*results)`, or without `build` the one result."""
        calls = [self._spell_call(wrap, (x._data, x._shape, x._kind)) for x in results]
        made = [call.code for call in calls]
        value = made[0] if build is None else f"{self._source.name(build)}({', '.join(made)})"
        backwards, needed = [f"return {value}"], {name for call in calls for name in call.reads}
        for line in reversed(self._lines):
            # An array is let go after its last use, which keeps the peak of memory low.
            backwards += [f"del {name}" for name in sorted(set(line.reads) - needed)]
            backwards.append(line.code)
            needed.update(line.reads)
        backwards += [f"{name} = {code}" for name, code in self._operands.items() if name in needed]
        self._source.lines += reversed(backwards)
        return self._source.function()


def _is_list_of_held(item: Any) -> bool:
    """Any other list is a constant, such as a backend's own operand for a Python number."""
    return type(item) is list and Held in map(type, item)


def _arrays(item: Any) -> Any:
    if _is_list_of_held(item):
        return list(map(_arrays, item))
    return item.array if type(item) is Held else item
