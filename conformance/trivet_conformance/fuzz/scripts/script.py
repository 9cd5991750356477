"""A script is the body of one function, which makes its own inputs and state."""

from __future__ import annotations

import ast
import copy
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from trivet_conformance.fuzz.inputs import whole_numbers

_MODULES = (
    "array", "collections", "contextlib", "contextvars", "dataclasses", "functools", "itertools",
    "math", "operator", "random", "threading", "types", "weakref",
)  # fmt: skip
_BLOCKS = ("body", "orelse", "finalbody")


@dataclass(frozen=True)
class Script:
    body: str

    def __str__(self) -> str:
        return f"def program(xp, read):\n{textwrap.indent(self.body, '    ')}"

    @property
    def has_threads(self) -> bool:
        """Whether several run at once. A lambda is only ever given to one."""
        return bool(re.search(r"in_threads\((?!lambda)", self.body))

    def _imports(self) -> str:
        used = [name for name in _MODULES if re.search(rf"(?<![.\w]){name}\b", self.body)]
        return "".join(f"import {name}\n" for name in [*used, "numpy as np"])

    def function(self) -> Callable[..., None]:
        scope: dict[str, Any] = {"__name__": "script", "whole_numbers": whole_numbers}
        exec(compile(f"{self._imports()}{self}", "<script>", "exec", dont_inherit=True), scope)
        function: Callable[..., None] = scope["program"]
        return function

    def script(self, device: str, mode: str) -> str:
        """A file that checks this program, and raises if trivet gets it wrong."""
        option = ", runs=100" if self.has_threads else ""
        return (
            f"{self._imports()}"
            f"from trivet_conformance.fuzz import check_script, whole_numbers\n\n{self}\n\n"
            f"check_script(program, {device!r}, {mode!r}{option})\n"
        )

    def simpler(self) -> Iterator[Script]:
        """Scripts with one change, the largest first. Not all are valid."""
        tree = ast.parse(self.body)
        for change in [*_removals(tree), *_simplifications(tree, self.has_threads)]:
            yield Script(change())


Change = Callable[[], str]


def _change(tree: ast.AST, node: ast.AST, name: str, value: Any) -> Change:
    def changed() -> str:
        old = getattr(node, name)
        setattr(node, name, value)
        try:
            return ast.unparse(tree)
        finally:
            setattr(node, name, old)

    return changed


def _blocks(tree: ast.AST) -> Iterator[tuple[ast.AST, str, list[ast.stmt]]]:
    for node in ast.walk(tree):
        for name in _BLOCKS:
            if isinstance(block := getattr(node, name, None), list) and block:
                yield node, name, block


def _removals(tree: ast.AST) -> Iterator[Change]:
    for length in (16, 4, 1):
        for node, name, block in _blocks(tree):
            for start in reversed(range(0, len(block), length)):
                rest = [*block[:start], *block[start + length :]]
                yield _change(tree, node, name, rest or [ast.Pass()] * (name == "body"))


def _simplifications(tree: ast.AST, has_threads: bool) -> Iterator[Change]:
    """Threads keep their expressions and conditions, which say who owns what."""
    for node, name, block in _blocks(tree):
        for at, statement in enumerate(block):
            for inner in _replacements(statement, has_threads):
                yield _change(tree, node, name, [*block[:at], *inner, *block[at + 1 :]])
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("range"), [ast.Constant(int(number)) as constant]) | ast.Assign(
                [ast.Name("width")], ast.Constant(int(number)) as constant
            ):
                for smaller in sorted({3, number // 2, number * 7 // 8} & set(range(1, number))):
                    yield _change(tree, constant, "value", smaller)
            case ast.FunctionDef(decorator_list=[_, *_]):
                yield _change(tree, node, "decorator_list", [])


def _replacements(statement: ast.stmt, has_threads: bool) -> Iterator[list[ast.stmt]]:
    if isinstance(statement, ast.Try):
        yield [*statement.body, *statement.finalbody]
    elif has_threads:
        return
    elif isinstance(statement, ast.For | ast.If | ast.With):
        yield statement.body
    elif isinstance(statement, ast.Assign) and isinstance(statement.value, ast.BinOp):
        for operand in (statement.value.left, statement.value.right):
            shorter = copy.copy(statement)
            shorter.value = operand
            yield [shorter]
