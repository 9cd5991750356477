"""What the arguments of several runs of one tape have in common.

A pattern is an argument in which `VARIES` stands for each integer that has had two values.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from trivet.core.codegen import Source
from trivet.fusion.plan.symbols import Symbols

VARIES: Any = object()

_PARTS_OF_SLICE = ("start", "step")  # a view's shape is an argument too, so its stop is never read


class MismatchError(Exception):
    """Two arguments differ in more than their integers."""


def generalised(pattern: Any, value: Any) -> Any:
    """The narrowest pattern that covers both."""
    if pattern is value or (type(pattern) is type(value) and pattern == value):
        return pattern
    if isinstance(value, int | np.integer) and type(value) is not bool:
        if pattern is VARIES or isinstance(pattern, int | np.integer):
            return VARIES
    elif type(pattern) is type(value) is slice:
        start, step = [generalised(getattr(pattern, p), getattr(value, p)) for p in _PARTS_OF_SLICE]
        return slice(start, VARIES, step)
    elif type(pattern) is type(value) and isinstance(value, tuple) and len(pattern) == len(value):
        return _like(value, list(map(generalised, pattern, value)))
    raise MismatchError


def _like(example: tuple[Any, ...], parts: list[Any]) -> tuple[Any, ...]:
    return tuple.__new__(type(example), parts)


def _is_constant(pattern: Any) -> bool:
    if type(pattern) is slice:
        return pattern.stop is not VARIES
    return all(map(_is_constant, pattern)) if isinstance(pattern, tuple) else pattern is not VARIES


class Matcher:
    """Gives arguments with symbols for what varies, and writes the code that tests the rest."""

    def __init__(self, patterns: Sequence[Any], examples: Sequence[Any]) -> None:
        self.symbols = Symbols()
        self.source = Source("match", "arguments", {"index": operator.index})
        self._lines: list[str] = []
        self.arguments = self._sequence(patterns, examples, "arguments")

    def _sequence(self, patterns: Sequence[Any], examples: Sequence[Any], path: str) -> list[Any]:
        parts, name = list(patterns), self.source.name
        fixed = [at for at, pattern in enumerate(patterns) if _is_constant(pattern)]
        if fixed:
            # In a tuple, even a NaN equals itself.
            pick = f"{name(operator.itemgetter(*fixed))}({path})"
            picked = f"({path}[{fixed[0]}],)" if len(fixed) == 1 else pick
            self._require(f"{picked} == {name(tuple([patterns[at] for at in fixed]))}")
        for at in sorted(set(range(len(parts))).difference(fixed)):
            parts[at] = self._symbolic(patterns[at], examples[at], f"{path}[{at}]")
        return parts

    def _symbolic(self, pattern: Any, example: Any, path: str) -> Any:
        if pattern is VARIES:
            return self.symbols.symbol(f"index({path})", (), int(example))
        if _is_constant(pattern):
            self._require(f"{path} == {self.source.name(pattern)}")
            return pattern
        if type(pattern) is slice:
            start, step = [
                self._symbolic(getattr(pattern, part), getattr(example, part), f"{path}.{part}")
                for part in _PARTS_OF_SLICE
            ]
            return slice(start, None, step)
        self._require(f"len(a{len(self._lines)} := {path}) == {len(pattern)}")
        return _like(pattern, self._sequence(pattern, example, f"a{len(self._lines) - 1}"))

    def _require(self, test: str) -> None:
        self._lines.append(f"if not ({test}): return None")

    def function(self, needed: set[Any]) -> tuple[Any, list[str]]:
        """A function of arguments for the values of these variables or None, and their names."""
        names = sorted(variable.name for variable in needed)
        # An argument may have another form than its pattern, such as a slice for an integer.
        lines = [*self._lines, *self.symbols.lines(set(needed)), f"return [{', '.join(names)}]"]
        refusal = "except (TypeError, AttributeError, ZeroDivisionError): return None"
        self.source.lines = ["try:", *[f" {line}" for line in lines], refusal]
        return self.source.function(), names
