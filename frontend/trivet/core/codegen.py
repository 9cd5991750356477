"""Straight-line Python functions, which run a fixed list of calls faster than a loop over it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

_compiled = functools.lru_cache(maxsize=256)(compile)


class Source:
    def __init__(self, title: str, parameters: str, names: Mapping[str, Any] = {}) -> None:
        self.lines: list[str] = []
        self._title = title
        self._parameters = parameters
        self._constants: dict[str, Any] = dict(names)

    def name(self, constant: object) -> str:
        """The name by which the lines can refer to this object."""
        name = f"c{len(self._constants)}"
        self._constants[name] = constant
        return name

    def function(self) -> Callable[..., Any]:
        text = "\n ".join([f"def {self._title}({self._parameters}):", *self.lines])
        exec(_compiled(text, f"<trivet {self._title}>", "exec"), self._constants)
        return self._constants.pop(self._title)  # type: ignore[no-any-return]
