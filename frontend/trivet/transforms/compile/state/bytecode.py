"""The names that each line of a function uses, and the exception handlers around it."""

from __future__ import annotations

import collections
import dataclasses
import dis
import itertools
import re
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, Literal, NamedTuple

Handler = Literal["try", "with"]

_GLOBALS = {"LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}
_ATTRIBUTES = _ATTRIBUTE_LOADS | {"STORE_ATTR", "DELETE_ATTR", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_FILLERS = {"EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP", "NOT_TAKEN"}
_COMPARING = ("COMPARE_OP", "CONTAINS_OP", "FORMAT_", "CONVERT_VALUE")
# A call whose result is dropped was made for its effect.
_CHANGING = (
    "STORE_ATTR",
    "STORE_SUBSCR",
    "STORE_SLICE",
    "STORE_GLOBAL",
    "STORE_DEREF",
    "DELETE_",
    "POP_TOP",
)
_CHANGING_METHODS = ("add", "append", "extend", "pop", "popitem", "popleft", "set", "setdefault")
_TAKING_NAMES = {"getattr", "hasattr", "setattr", "delattr"}


class Global(NamedTuple):
    """A global name, and the attributes that are taken straight from it, as in `np.linalg.inv`."""

    name: str
    attributes: tuple[str, ...]
    is_plain_call: bool
    """Whether it is `getattr(x, "name")`, `id(x)` or their like, which the line accounts for."""


@dataclasses.dataclass
class Line:
    globals: list[Global] = dataclasses.field(default_factory=list)
    attributes: set[str] = dataclasses.field(default_factory=set)
    values_taken: set[str] = dataclasses.field(default_factory=set)
    """The attributes that are not merely called."""
    variables: set[str] = dataclasses.field(default_factory=set)
    """Those of enclosing functions."""
    imports: list[str] = dataclasses.field(default_factory=list)
    """Modules, with a leading dot for each level of a relative import."""
    inspected: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    """Each `type(x)`, `id(x)` or `hash(x)` of a local variable that the line does not set."""
    handlers: set[Handler] = dataclasses.field(default_factory=set)
    may_change_state: bool = False
    compares_or_prints: bool = False
    defines_class: bool = False


def lines_of(code: CodeType) -> dict[int | None, Line]:
    lines: dict[int | None, Line] = collections.defaultdict(Line)
    bytecode: Any = dis.Bytecode(code)
    # A filler stays if a jump goes to it, and so ends any pattern that runs across it.
    steps = [step for step in bytecode if step.opname not in _FILLERS or step.is_jump_target]
    handlers = _handlers(bytecode.exception_entries, steps)
    stored = {
        (_number(step), name)
        for step in steps
        if "STORE_" in step.opname
        for name in _variables(step)
    }
    chained = 0
    for at, step in enumerate(steps):
        line = lines[_number(step)]
        name, opname = step.argval, step.opname
        line.handlers.update(handlers.get(step.offset, ()))
        line.may_change_state |= _may_change_state(step)
        line.defines_class |= opname == "LOAD_BUILD_CLASS"
        if opname in _ATTRIBUTES and not _is_called(step):
            line.values_taken.add(name)
        if chained:
            chained -= 1
        elif opname in _GLOBALS:
            line.globals.append(_global(line, name, steps[at + 1 :], stored))
            chained = len(line.globals[-1].attributes)
        elif opname in _ATTRIBUTES:
            if not (name == "format" and _is_plain_template(steps[at - 1], step)):
                line.attributes.add(_attribute(line, name, steps[at + 1 :]))
        elif opname.endswith("_DEREF") and name in code.co_freevars:
            line.variables.add(name)
        elif opname == "IMPORT_NAME":
            line.imports.append("." * steps[at - 2].argval + name)
        elif opname == "MATCH_CLASS":
            line.attributes.add("__match_args__")
        elif opname.startswith(_COMPARING) or step.argrepr == "%":
            line.compares_or_prints = True
    return lines


def nested_in(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from nested_in(constant)


def _may_change_state(step: dis.Instruction) -> bool:
    if step.opname == "BINARY_OP":
        return step.argrepr.endswith("=")
    is_changing_method = step.opname in _ATTRIBUTE_LOADS and step.argval in _CHANGING_METHODS
    return is_changing_method or step.opname.startswith(_CHANGING)


def _is_called(step: dis.Instruction) -> bool:
    # From Python 3.12 on, a method's load is that of an attribute, which is shown with a NULL.
    return step.opname == "LOAD_METHOD" or "NULL|self" in step.argrepr


def _is_plain_template(previous: dis.Instruction, step: dis.Instruction) -> bool:
    """Whether `format` is taken from a literal that names no attribute, as `"{0.rate}"` does."""
    is_literal = previous.opname == "LOAD_CONST" and type(previous.argval) is str
    return is_literal and not step.is_jump_target and not re.search(r"{[^:}]*\.", previous.argval)


def _number(step: dis.Instruction) -> int | None:
    return step.positions.lineno if step.positions else None


def _variables(step: dis.Instruction) -> tuple[Any, ...]:
    return step.argval if type(step.argval) is tuple else (step.argval,)


def _global(
    line: Line, name: str, following: Sequence[dis.Instruction], stored: set[tuple[int | None, str]]
) -> Global:
    loads = itertools.takewhile(
        lambda step: step.opname in _ATTRIBUTE_LOADS and not step.is_jump_target, following
    )
    attributes = [
        _attribute(line, step.argval, following[at + 1 :]) for at, step in enumerate(loads)
    ]
    is_plain_call = False
    if name in _TAKING_NAMES and not attributes:
        arguments = _simple_arguments(following)
        if is_plain_call := len(arguments) > 1 and _is_text(arguments[1]):
            line.attributes.add(arguments[1][1])
            line.values_taken.add(arguments[1][1])
    elif name in ("type", "id", "hash") and not attributes:
        arguments = _simple_arguments(following)
        is_local = len(arguments) == 1 and arguments[0][0] == "local"
        if is_plain_call := is_local and (_number(following[0]), arguments[0][1]) not in stored:
            line.inspected.append((name, arguments[0][1]))
    return Global(name, tuple(attributes), is_plain_call)


def _attribute(line: Line, name: str, following: Sequence[dis.Instruction]) -> str:
    """The attribute that is meant, which for `__setattr__(x, "name", value)` is `name`."""
    if name == "__setattr__":
        arguments = _simple_arguments(following)
        if len(arguments) > 1 and _is_text(arguments[-2]):
            line.values_taken.add(arguments[-2][1])
            return str(arguments[-2][1])
    return name


def _is_text(argument: tuple[str, Any]) -> bool:
    return argument[0] == "constant" and type(argument[1]) is str


def _simple_arguments(following: Sequence[dis.Instruction]) -> list[tuple[str, Any]]:
    """Those of the call that comes next, if each is a constant, a variable or an attribute."""
    arguments: list[tuple[str, Any]] = []
    for step in following:
        if step.is_jump_target:
            break
        if step.opname in _CONSTANTS:
            arguments.append(("constant", step.argval))
        elif step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            arguments += [("local", name) for name in _variables(step)]
        elif step.opname == "LOAD_GLOBAL":
            arguments.append(("other", None))
        elif step.opname == "LOAD_ATTR" and arguments:
            arguments[-1] = "other", None
        else:
            return arguments if step.opname == "CALL" and step.arg == len(arguments) else []
    return []


def _handlers(entries: Sequence[Any], steps: Sequence[dis.Instruction]) -> dict[int, set[Handler]]:
    """Those that an exception at each offset meets, without the interpreter's own clean-ups."""
    targets = {at: entry.target for entry in entries for at in range(entry.start, entry.end, 2)}
    starts: dict[int, Handler] = {
        step.offset: "with" if following.opname == "WITH_EXCEPT_START" else "try"
        for step, following in itertools.pairwise(steps)
        if step.opname == "PUSH_EXC_INFO"
    }
    handlers = {}
    for offset in targets:
        way = [offset]
        while way[-1] in targets and targets[way[-1]] not in way[1:]:
            way.append(targets[way[-1]])
        handlers[offset] = {starts[at] for at in way[1:] if at in starts}
    return handlers
